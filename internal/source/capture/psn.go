package capture

import (
	"cmp"
	"net/netip"
	"slices"

	"github.com/ringtap/ringtap/roce"
)

// The PSN rules, by opcode:
//
//   - Each request packet on a connection (RC, UC, XRC) takes the next PSN.
//   - A READ request takes one PSN for each packet of its response, which
//     depends on a path MTU that no header states.
//   - Acknowledgements repeat a request's PSN, and may cover several.
//   - The packets of a READ response count up from the request's PSN.
//   - Datagrams (UD, which carries connection management, and RD) and congestion
//     notifications have no sequence that a receiver checks.

const (
	minMTU, maxMTU = 256, 4096

	// maxHoles bounds the memory of one queue pair. Older holes can no longer be filled.
	maxHoles = 4096
)

// flowKey is one direction of a connection.
type flowKey struct {
	src, dst netip.Addr
	qp       uint32
}

// span is the PSNs from first up to end, counted past the wrap.
type span struct{ first, end int64 }

// hole is PSNs that were skipped. If a READ request came before it, readLength is that READ's.
type hole struct {
	span
	readLength uint32
}

// sequence follows the PSNs that one queue pair is sent.
type sequence struct {
	started    bool
	seen       span   // from the lowest to the highest
	lastRead   uint32 // the length of the READ that has the highest PSN, if one has
	holes      []hole // in order
	forgotten  uint64 // PSNs in holes that were dropped
	duplicates uint64
}

type flow struct {
	key                 flowKey
	requests, responses sequence
	inResponse          bool // between the first and last packet of a READ response
}

type psnTracker struct {
	flows     map[flowKey]*flow
	order     []*flow
	last      *flow
	untracked uint64

	// mtus holds, for a pair of hosts, the sum of the path MTUs that their full packets showed.
	mtus map[[2]netip.Addr]int
}

func newPSNTracker() *psnTracker {
	return &psnTracker{flows: map[flowKey]*flow{}, mtus: map[[2]netip.Addr]int{}}
}

func hostPair(k flowKey) [2]netip.Addr {
	if k.dst.Less(k.src) {
		return [2]netip.Addr{k.dst, k.src}
	}
	return [2]netip.Addr{k.src, k.dst}
}

func (t *psnTracker) observe(f *roce.Frame) {
	key := flowKey{f.Src, f.Dst, f.BTH.DestQP()}
	fl := t.last
	if fl == nil || fl.key != key {
		if fl = t.flows[key]; fl == nil {
			if len(t.flows) == maxQueuePairs {
				t.untracked++
				return
			}
			fl = &flow{key: key}
			t.flows[key], t.order = fl, append(t.order, fl)
		}
		t.last = fl
	}
	opcode, psn := f.BTH.Opcode(), f.BTH.PSN()
	if transport := opcode.Transport(); transport != roce.RC && transport != roce.UC && transport != roce.XRC {
		return
	}
	op := opcode.Operation()
	switch op {
	case roce.SendFirst, roce.SendMiddle, roce.WriteFirst, roce.WriteMiddle, roce.ReadResponseFirst, roce.ReadResponseMiddle:
		if mtu := f.PayloadLen; mtu >= minMTU && mtu <= maxMTU && mtu&(mtu-1) == 0 {
			t.mtus[hostPair(key)] |= mtu
		}
	default:
	}
	switch {
	case op == roce.Acknowledge || op == roce.AtomicAcknowledge:
	case opcode.IsResponse():
		// PSNs between two responses belong to other requests.
		continues := op == roce.ReadResponseMiddle || op == roce.ReadResponseLast
		fl.responses.add(psn, 0, fl.inResponse && continues, false)
		fl.inResponse = op == roce.ReadResponseFirst || op == roce.ReadResponseMiddle
	case op == roce.ReadRequest && f.RETH == nil:
		fl.requests.add(psn, 0, true, true)
		fl.requests.lastRead = unknownLength
	case op == roce.ReadRequest:
		fl.requests.add(psn, f.RETH.Length(), true, true)
	default:
		fl.requests.add(psn, 0, true, true)
	}
}

// unknownLength stands for the length of a READ that the snap length hid.
const unknownLength = 1<<32 - 1

// add notes a PSN. gapAfter says whether PSNs skipped to reach it are missing,
// and gapBefore whether those between it and a higher first PSN are.
func (s *sequence) add(psn roce.PSN, readLength uint32, gapAfter, gapBefore bool) {
	if !s.started {
		s.started, s.seen, s.lastRead = true, span{int64(psn), int64(psn) + 1}, readLength
		return
	}
	n := s.seen.end + int64(psn.Sub(roce.PSN(s.seen.end).Add(0)))
	switch {
	case n >= s.seen.end:
		if n > s.seen.end && gapAfter {
			s.insert(len(s.holes), hole{span{s.seen.end, n}, s.lastRead})
		}
		s.seen.end, s.lastRead = n+1, readLength
	case n < s.seen.first:
		// A resend of what came before the capture began. The rest may be resent too, or not.
		if n+1 < s.seen.first && gapBefore {
			s.insert(0, hole{span{n + 1, s.seen.first}, unknownLength})
		}
		s.seen.first = n
	default:
		s.fill(n, readLength)
	}
}

func (s *sequence) insert(at int, h hole) {
	s.holes = slices.Insert(s.holes, at, h)
	if len(s.holes) > maxHoles {
		missing := s.holes[0].missing(0)
		s.forgotten += uint64(missing.end - missing.first)
		s.holes = s.holes[1:]
	}
}

// fill takes a PSN that came late: out of its hole, or as a duplicate.
func (s *sequence) fill(n int64, readLength uint32) {
	i, _ := slices.BinarySearchFunc(s.holes, n, func(h hole, n int64) int { return cmp.Compare(h.end, n+1) })
	if i == len(s.holes) || n < s.holes[i].first {
		s.duplicates++
		return
	}
	before, after := s.holes[i], hole{span{n + 1, s.holes[i].end}, readLength}
	before.end = n
	if before.readLength == unknownLength {
		after.readLength = unknownLength
	}
	s.holes = slices.Delete(s.holes, i, i+1)
	for _, h := range []hole{after, before} {
		if h.first < h.end {
			s.insert(min(i, len(s.holes)), h)
		}
	}
}

// missing returns the part of a hole that its READ does not explain. mtus is the
// sum of the possible path MTUs, or 0 for any.
func (h hole) missing(mtus int) span {
	if h.readLength == unknownLength {
		return span{h.end, h.end}
	}
	if mtus == 0 {
		mtus = 2*maxMTU - minMTU
	}
	// The MTU that explains the most without explaining too much.
	for mtu := int64(minMTU); mtu <= maxMTU; mtu *= 2 {
		extra := (max(int64(h.readLength), 1) - 1) / mtu
		if int64(mtus)&mtu != 0 && h.first+extra <= h.end {
			return span{h.first + extra, h.end}
		}
	}
	return span{h.end, h.end}
}

func (t *psnTracker) conclude(v *Verdict) {
	v.QueuePairs, v.Untracked = len(t.flows), t.untracked
	for _, fl := range t.order {
		for _, s := range []*sequence{&fl.requests, &fl.responses} {
			v.PSNDuplicate += s.duplicates
			v.PSNMissing += s.forgotten
			for _, h := range s.holes {
				m := h.missing(t.mtus[hostPair(fl.key)])
				v.PSNMissing += uint64(m.end - m.first)
				if m.end > m.first && len(v.Gaps) < maxListed {
					v.Gaps = append(v.Gaps, Gap{fl.key.src, fl.key.dst, fl.key.qp, roce.PSN(m.first).Add(0), roce.PSN(m.end).Add(-1)})
				}
			}
		}
	}
}
