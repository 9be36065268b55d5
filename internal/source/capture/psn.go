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
	minMTU = 256
	maxMTU = 4096
	// anyMTU is the set of all path MTUs. Each is a power of two, so a set of them is their bitwise OR.
	anyMTU = 2*maxMTU - minMTU

	// maxHoles bounds the memory of one queue pair. Older holes can no longer be filled.
	maxHoles = 4096
)

// flowKey is one direction of a connection.
type flowKey struct {
	src, dst netip.Addr
	qp       uint32
}

// span is the PSNs from first up to, and not including, end. They count on where a PSN wraps.
type span struct{ first, end int64 }

// hole is PSNs that were skipped. If a READ request came before it, readLength is that READ's.
type hole struct {
	span
	readLength uint32
}

func newHole(first, end int64, readLength uint32) hole {
	return hole{span: span{first: first, end: end}, readLength: readLength}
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

	// mtus holds, for a pair of hosts, the set of path MTUs that their full packets showed.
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

// flow returns the state of one direction of a connection, or nil if there are too many to follow it.
func (t *psnTracker) flow(key flowKey) *flow {
	fl := t.flows[key]
	if fl == nil && len(t.flows) < maxQueuePairs {
		fl = &flow{key: key}
		t.flows[key] = fl
		t.order = append(t.order, fl)
	}
	return fl
}

func (t *psnTracker) observe(f *roce.Frame) {
	key := flowKey{src: f.Src, dst: f.Dst, qp: f.BTH.DestQP()}
	if t.last == nil || t.last.key != key {
		t.last = t.flow(key)
	}
	fl := t.last
	if fl == nil {
		t.untracked++
		return
	}

	opcode := f.BTH.Opcode()
	transport := opcode.Transport()
	if transport != roce.RC && transport != roce.UC && transport != roce.XRC {
		return
	}

	// A packet that is not its message's last is full, so it shows the path MTU.
	op := opcode.Operation()
	switch op {
	case roce.SendFirst, roce.SendMiddle, roce.WriteFirst, roce.WriteMiddle, roce.ReadResponseFirst, roce.ReadResponseMiddle:
		mtu := f.PayloadLen
		if mtu >= minMTU && mtu <= maxMTU && mtu&(mtu-1) == 0 {
			t.mtus[hostPair(key)] |= mtu
		}
	default:
	}

	psn := f.BTH.PSN()
	switch {
	case op == roce.Acknowledge || op == roce.AtomicAcknowledge:
		return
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

// add notes a PSN. If it skips past the highest so far, gapAfter says whether the PSNs between
// count as missing. If it lies below the lowest so far, gapBefore says the same.
func (s *sequence) add(psn roce.PSN, readLength uint32, gapAfter, gapBefore bool) {
	if !s.started {
		s.started = true
		s.seen = span{first: int64(psn), end: int64(psn) + 1}
		s.lastRead = readLength
		return
	}
	expected := roce.PSN(s.seen.end).Add(0) // Add keeps the low 24 bits
	n := s.seen.end + int64(psn.Sub(expected))
	switch {
	case n >= s.seen.end:
		if n > s.seen.end && gapAfter {
			s.insert(len(s.holes), newHole(s.seen.end, n, s.lastRead))
		}
		s.seen.end = n + 1
		s.lastRead = readLength
	case n < s.seen.first:
		// A resend of what came before the capture began. The rest may be resent too, or not.
		if n+1 < s.seen.first && gapBefore {
			s.insert(0, newHole(n+1, s.seen.first, unknownLength))
		}
		s.seen.first = n
	default:
		s.fill(n, readLength)
	}
}

func (s *sequence) insert(at int, h hole) {
	s.holes = slices.Insert(s.holes, at, h)
	if len(s.holes) > maxHoles {
		missing := s.holes[0].missing(anyMTU)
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

	// The PSN splits its hole in two, and either part may be empty.
	old := s.holes[i]
	before := newHole(old.first, n, old.readLength)
	after := newHole(n+1, old.end, readLength)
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

// missing returns the part of a hole that the READ before it does not explain. mtus is the set of possible path MTUs.
func (h hole) missing(mtus int) span {
	none := span{first: h.end, end: h.end}
	if h.readLength == unknownLength {
		return none
	}
	// A smaller MTU makes a READ take more PSNs. Use the smallest at which they fit in the hole.
	for mtu := int64(minMTU); mtu <= maxMTU; mtu *= 2 {
		extra := (max(int64(h.readLength), 1) - 1) / mtu // beyond the request's own
		if int64(mtus)&mtu != 0 && h.first+extra <= h.end {
			return span{first: h.first + extra, end: h.end}
		}
	}
	return none
}

// conclude adds what the tracker found to v.
func (t *psnTracker) conclude(v *Verdict) {
	v.QueuePairs = len(t.flows)
	v.Untracked = t.untracked
	for _, fl := range t.order {
		mtus := cmp.Or(t.mtus[hostPair(fl.key)], anyMTU)
		for _, s := range []*sequence{&fl.requests, &fl.responses} {
			v.PSNDuplicate += s.duplicates
			v.PSNMissing += s.forgotten
			for _, h := range s.holes {
				m := h.missing(mtus)
				v.PSNMissing += uint64(m.end - m.first)
				if m.end > m.first && len(v.Gaps) < maxListed {
					v.Gaps = append(v.Gaps, Gap{
						Src:   fl.key.src,
						Dst:   fl.key.dst,
						QP:    fl.key.qp,
						First: roce.PSN(m.first).Add(0),
						Last:  roce.PSN(m.end).Add(-1),
					})
				}
			}
		}
	}
}
