package softswitch

import (
	"encoding/binary"
	"net/netip"

	"github.com/ringtap/ringtap/internal/engine/probe"
	"github.com/ringtap/ringtap/internal/p4rt"
	"github.com/ringtap/ringtap/internal/source/ipproto"
	"github.com/ringtap/ringtap/roce"
	"github.com/ringtap/ringtap/store"
)

// Direct takes a switch's records as they are, with no frame round each. Its methods must not wait.
type Direct interface {
	// Streams is told of all the streams, whenever the tables have changed.
	Streams([]probe.Ticket)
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
		s.ownTraffic = append(s.ownTraffic, ownTraffic{addressOf(p4rt.Addr(c.Addr())), c.Port()})
	}
}

// ownTraffic is RoCE with an address, or iWARP's TCP with a port there.
type ownTraffic struct {
	addr address
	port uint16
}

func (s *Switch) isOwnTraffic(h *headers) bool {
	for i := range s.ownTraffic {
		own := &s.ownTraffic[i]
		from, to := h.src.low == own.addr.low && h.src.high == own.addr.high, h.dst.low == own.addr.low && h.dst.high == own.addr.high
		if !from && !to {
			continue
		}
		sport, dport, _ := h.ports()
		if h.proto == ipproto.UDP && dport == roce.UDPPort || h.proto == ipproto.TCP && (from && sport == own.port || to && dport == own.port) {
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
		binary.LittleEndian.PutUint32(b.records[end-4:], b.seals[i])
		if to := b.routes[i].stream; i+1 == b.count || b.routes[i+1].stream != to {
			b.direct.Write(to.epoch, b.records[first:end])
			first = end
		}
	}
	b.count = 0
}
