package query

import (
	"encoding/binary"
	"net/netip"

	"github.com/ringtap/ringtap/store"
)

const flagFIN, flagSYN, flagRST, flagACK = 0x01, 0x02, 0x04, 0x10

// FlowKey is one direction of a flow, as one switch saw it.
type FlowKey struct {
	src, dst         [16]byte // IPv4 is in the first four
	SrcPort, DstPort uint16
	switchID         uint16
	Proto            uint8
	kind             uint8
}

const kindIPv6, kindPorts = 1, 2

func keyOf(r *store.Record, switchID uint16) (k FlowKey) {
	k.switchID, k.Proto = switchID, r.Proto()
	if ip := r.IPHeader(); r.IsIPv6() {
		k.src, k.dst, k.kind = [16]byte(ip[8:]), [16]byte(ip[24:]), kindIPv6
	} else {
		*(*[4]byte)(k.src[:]), *(*[4]byte)(k.dst[:]) = [4]byte(ip[12:]), [4]byte(ip[16:])
	}
	if src, dst, ok := r.Ports(); ok {
		k.SrcPort, k.DstPort, k.kind = src, dst, k.kind|kindPorts
	}
	return k
}

func (k *FlowKey) addr(b [16]byte) netip.Addr {
	if k.kind&kindIPv6 != 0 {
		return netip.AddrFrom16(b)
	}
	return netip.AddrFrom4([4]byte(b[:]))
}

// Src returns the sender's address.
func (k *FlowKey) Src() netip.Addr { return k.addr(k.src) }

// Dst returns the receiver's address.
func (k *FlowKey) Dst() netip.Addr { return k.addr(k.dst) }

// HasPorts is false but for TCP and UDP, and for their later fragments.
func (k *FlowKey) HasPorts() bool { return k.kind&kindPorts != 0 }

// IPLength returns the bytes of a record's IP packet. Where segmentation offload
// has left the header's length open, the frame's tells.
func IPLength(r *store.Record) int {
	ip, header := r.IPHeader(), 0
	length := int(binary.BigEndian.Uint16(ip[2:]))
	if r.IsIPv6() {
		length, header = int(binary.BigEndian.Uint16(ip[4:])), len(ip)
	}
	if length > 0 || r.IsIPv6() && r.TransportHeader() == nil {
		return header + length
	}
	if _, tagged := r.VLAN(); tagged {
		return max(r.FrameLen()-18, 0)
	}
	return max(r.FrameLen()-14, 0)
}

// PayloadLength returns the bytes that followed the transport header in a record's packet, if it has that header.
func PayloadLength(r *store.Record) (int, bool) {
	header := r.TransportHeader()
	size := len(header)
	if r.TCP() != nil {
		size = max(int(header[12]>>4)*4, size) // a record may lack the last options
	}
	return max(IPLength(r)-r.TransportOffset()-size, 0), header != nil
}

// Flow is what the records of one direction add up to.
type Flow struct {
	FlowKey
	Switch                  string
	Packets, Bytes, IPBytes uint64
	// First and Last are times in ns since the Unix epoch.
	First, Last                          int64
	Retransmissions, ZeroWindows, Resets uint64
	// Handshake is the ns from the SYN to this side's first ACK after it, or -1.
	Handshake            int64
	MaxLatency, MaxQueue uint32
	TCPFlags             uint16
	InPort, OutPort      uint16 // of the first packet

	synTime           int64
	nextSeq, firstSeq uint32 // after the highest sent, and of the last SYN
	hasNext, hasSYN   bool
	awaitsACK         bool
}

func (f *Flow) begin(r *store.Record, b *store.Batch, t int64) {
	f.Switch, f.First, f.Last, f.Handshake, f.InPort = b.Switch, t, t, -1, r.InPort()
	f.OutPort, _ = r.OutPort()
}

func (f *Flow) add(r *store.Record, t int64) {
	f.Packets, f.Bytes, f.IPBytes = f.Packets+1, f.Bytes+uint64(r.FrameLen()), f.IPBytes+uint64(IPLength(r))
	f.First, f.Last = min(f.First, t), max(f.Last, t)
	f.MaxLatency, f.MaxQueue = max(f.MaxLatency, uint32(r.Latency())), max(f.MaxQueue, r.QueueDepth())
	if tcp := r.TCP(); tcp != nil {
		payload, _ := PayloadLength(r)
		f.addSegment(tcp, uint32(payload), t)
	}
}

// addSegment follows the rules that docs/queries.md states.
func (f *Flow) addSegment(tcp store.TCPHeader, payload uint32, t int64) {
	seq, flags := tcp.Seq(), tcp.Flags()
	if f.TCPFlags |= flags; flags&flagRST != 0 {
		f.Resets++
		return
	}
	control := uint32(flags&flagFIN + flags&flagSYN/flagSYN)
	if flags&flagSYN != 0 {
		if !f.hasSYN || seq != f.firstSeq { // a new connection between the same ports
			f.hasSYN, f.firstSeq, f.hasNext = true, seq, false
		}
		f.synTime, f.awaitsACK = t, flags&flagACK == 0
	} else if f.awaitsACK && flags&flagACK != 0 {
		if f.awaitsACK = false; f.Handshake < 0 {
			f.Handshake = max(t-f.synTime, 0)
		}
	}
	if control == 0 && tcp.Window() == 0 {
		f.ZeroWindows++
	}
	behind := int32(f.nextSeq - seq)
	keepAlive := control == 0 && payload <= 1 && behind == 1
	if f.hasNext && behind > 0 && payload+control > 0 && !keepAlive {
		f.Retransmissions++
	}
	if end := seq + payload + control; !f.hasNext || int32(end-f.nextSeq) > 0 {
		f.nextSeq, f.hasNext = end, true
	}
}
