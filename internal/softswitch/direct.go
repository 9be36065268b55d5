package softswitch

import (
	"net/netip"

	"github.com/ringtap/ringtap/internal/engine/probe"
	"github.com/ringtap/ringtap/internal/p4rt"
	"github.com/ringtap/ringtap/internal/source"
	"github.com/ringtap/ringtap/internal/source/ipproto"
	"github.com/ringtap/ringtap/roce"
	"github.com/ringtap/ringtap/store"
)

// Direct takes a switch's records as they are, with no frame round each. Its methods must not wait.
type Direct interface {
	// Streams gets the tickets of all the streams, whenever the tables have changed.
	Streams([]probe.Ticket)
	// Connected reports whether a stream's records can reach its collector.
	Connected(epoch uint32) bool
	// Write gets consecutive sealed records of one stream, and must not keep them.
	Write(epoch uint32, records []byte)
}

// SendDirect makes the switch hand its records to d. Its RDMA traffic with the
// collectors is then never recorded. Call it before the switch is programmed.
func (s *Switch) SendDirect(d Direct, collectors []netip.AddrPort) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.clones.direct = d
	for _, c := range collectors {
		s.ownTraffic = append(s.ownTraffic, ownTraffic{addr: addressOf(p4rt.Addr(c.Addr())), port: c.Port()})
	}
}

// ownTraffic describes the switch's own RDMA traffic with one collector: any RoCE
// to or from addr, and iWARP, which is TCP to or from addr and port.
type ownTraffic struct {
	addr source.Address
	port uint16
}

func (s *Switch) isOwnTraffic(h *source.Headers) bool {
	for i := range s.ownTraffic {
		own := &s.ownTraffic[i]
		from := h.Src.Low == own.addr.Low && h.Src.High == own.addr.High
		to := h.Dst.Low == own.addr.Low && h.Dst.High == own.addr.High
		if !from && !to {
			continue
		}
		sport, dport, _ := h.Ports()
		if h.Proto == ipproto.UDP && dport == roce.UDPPort {
			return true
		}
		atOwnPort := (from && sport == own.port) || (to && dport == own.port)
		if h.Proto == ipproto.TCP && atOwnPort {
			return true
		}
	}
	return false
}

// sendDirect seals the records where they lie, and hands on each stream's run of them.
func (b *clones) sendDirect() {
	first := 0
	for i := range b.count {
		end := (i + 1) * store.RecordSize
		le.PutUint32(b.records[i*store.RecordSize+sealAt:], b.seals[i])
		to := b.routes[i].stream
		lastForStream := i+1 == b.count || b.routes[i+1].stream != to
		if lastForStream {
			b.direct.Write(to.epoch, b.records[first:end])
			first = end
		}
	}
	b.count = 0
}
