// Package softswitch is the P4 program's twin in Go, behind a real P4Runtime
// server. For the same input it sends the same bytes as BMv2, except that it
// has no queues: latency and queue depth are 0.
package softswitch

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ringtap/ringtap/p4src"
	"github.com/ringtap/ringtap/roce"
)

// BatchSize is the most frames that a switch hands to its ports at once.
const BatchSize = 256

// Packet is a frame that enters the switch.
type Packet struct {
	Data []byte
	// Length is the frame's length on the wire. Data may be only its start.
	Length int
	// Time is in ns on the switch's clock.
	Time uint64
	Port uint16
}

// Ports is where frames leave a switch. One call runs at a time, and must not keep the frames.
type Ports interface {
	// Send sends telemetry.
	Send(port uint16, frames [][]byte)
	// Forward sends a packet on.
	Forward(port uint16, p *Packet)
}

// Switch is the data plane. It is safe for concurrent use.
type Switch struct {
	ports  Ports
	tables atomic.Pointer[tables]

	// A reply may come while a batch waits for the receiver that sends it, so it
	// takes no lock. It leaves its PSN plus one here, for the next batch.
	rewinds   [p4src.Cells]atomic.Uint32
	rewinding atomic.Bool

	// mu is held for a whole batch, so counters and entries change between batches.
	mu              sync.Mutex
	cells           [p4src.Cells]cell
	sent            [p4src.Cells]uint64
	matched, cloned uint64
	hits            map[string]*uint64 // by the key of a watchlist entry
	rateCap         bucket
	changed         time.Time
	clones          clones
	flowKey         [18]byte
	ownTraffic      []ownTraffic
	probePorts      []uint16 // tap-only unless they forward; set before the switch is programmed
}

// New returns a switch with no program.
func New(ports Ports) *Switch { return &Switch{ports: ports} }

// Process takes packets through the pipeline. It returns when their frames have been sent.
func (s *Switch) Process(packets []Packet) {
	s.mu.Lock()
	defer s.mu.Unlock()
	t := s.tables.Load()
	if t == nil {
		return
	}
	s.rateCap.refill()
	s.takeRewinds()
	var h headers
	for i := range packets {
		p := &packets[i]
		h.parse(p.Data, p.Length)
		if h.reply != nil && s.takeReply(t, &h, p.Port) {
			s.takeRewinds()
			continue
		}
		rule := t.ports[p.Port%numPorts]
		forwarded := rule.out != dropPort && !rule.tapOnly
		if forwarded {
			s.ports.Forward(rule.out, p)
		}
		if h.ip == nil || len(s.ownTraffic) > 0 && s.isOwnTraffic(&h) || !t.watched(&h, p.Port) {
			continue
		}
		s.matched++
		l := t.lane(&h, &s.flowKey)
		if l == nil || !forwarded && !rule.tapOnly {
			continue
		}
		for _, port := range l.ports {
			if s.cloned++; s.rateCap.take() && l.stream != nil {
				s.record(l.stream, port, p, &h, rule)
			}
		}
	}
	s.clones.send(s.ports)
}

// Reply takes a frame that a collector sent back. Unlike Process it never waits.
func (s *Switch) Reply(port uint16, frame []byte) {
	var h headers
	h.parse(frame, len(frame))
	if t := s.tables.Load(); t != nil && h.reply != nil {
		s.takeReply(t, &h, port)
	}
}

// takeReply applies the replies table, and reports whether the packet hit it.
func (s *Switch) takeReply(t *tables, h *headers, port uint16) bool {
	bth, aeth := roce.BTH(h.reply), roce.AETH(h.reply[12:])
	for i := range t.replies {
		r := &t.replies[i]
		if r.inPort != port || r.src != h.src || r.dst != h.dst || bth.DestQP()&r.qpMask != r.qp {
			continue
		}
		if r.rewind && bth.Opcode() == roce.RC.Opcode(roce.Acknowledge) && aeth.Syndrome() == roce.NAKSequence {
			s.rewinds[r.cell%p4src.Cells].Store(uint32(bth.PSN()) + 1)
			s.rewinding.Store(true)
		}
		return true
	}
	return false
}

// takeRewinds sets PSNs back. The record numbers go on, so the loss can be counted.
func (s *Switch) takeRewinds() {
	if !s.rewinding.Load() {
		return
	}
	s.rewinding.Store(false)
	for i := range s.rewinds {
		if psn := s.rewinds[i].Swap(0); psn != 0 {
			s.cells[i].psn = roce.PSN(psn - 1)
		}
	}
}

// Sent returns the frames sent in each recent stream, by epoch.
func (s *Switch) Sent() map[uint32]uint64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	sent := map[uint32]uint64{}
	for _, c := range s.cells {
		if c.epoch != 0 {
			sent[c.epoch] = c.seq
		}
	}
	return sent
}

// Tapping reports whether the switch has a stream and a watchlist, and its
// controller has written nothing for the time given.
func (s *Switch) Tapping(quiet time.Duration) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	t := s.tables.Load()
	direct := s.clones.direct
	return t != nil && len(t.streams) > 0 && len(t.rules) > 0 && time.Since(s.changed) >= quiet &&
		(direct == nil || slices.ContainsFunc(t.streams, func(to *stream) bool { return direct.Connected(to.epoch) }))
}

// bucket is a meter. With a rate below 0 it passes everything.
type bucket struct {
	rate, burst, tokens float64
	filled              time.Time
}

func (b *bucket) refill() {
	if b.rate >= 0 {
		now := time.Now()
		b.tokens, b.filled = min(b.tokens+now.Sub(b.filled).Seconds()*b.rate, b.burst), now
	}
}

func (b *bucket) take() bool {
	if b.rate < 0 {
		return true
	}
	if b.tokens < 1 {
		return false
	}
	b.tokens--
	return true
}
