package softswitch

import (
	"errors"
	"net"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/net/bpf"

	"github.com/ringtap/ringtap/internal/engine/afpacket"
)

const interfaceRing = 16 << 20

// probeSnap is how much of a packet the kernel copies for a probe.
const probeSnap = 320

// Host is a switch whose ports are this host's interfaces. Telemetry that
// leaves by a port with no interface goes through UDP sockets; packets that are
// forwarded to one end there.
type Host struct {
	*Switch
	sockets [numPorts]*afpacket.Socket
	probes  [numPorts]bool
	udp     UDPPort
	udpPort atomic.Uint32 // the last port that used udp
	padded  []byte
}

// Attachment joins a port to an interface.
type Attachment struct {
	Port      uint16
	Interface string
	// Probe takes what this host sends on the interface too, and never sends there itself.
	Probe bool
}

// NewHost opens the interfaces and starts to take their packets. failed is told
// of telemetry that cannot be sent.
func NewHost(attachments []Attachment, failed func(error)) (*Host, error) {
	h := new(Host)
	h.Switch = New(h)
	h.udp = UDPPort{Failed: failed, Reply: func(frame []byte) { h.Reply(uint16(h.udpPort.Load()), frame) }}
	for _, a := range attachments {
		ifc, err := afpacket.Interface(a.Interface)
		opts := afpacket.Options{RingSize: interfaceRing, Promiscuous: true}
		if a.Probe {
			opts = afpacket.Options{RingSize: interfaceRing, Outgoing: true, FewerWakeUps: true, Filter: []bpf.Instruction{bpf.RetConstant{Val: probeSnap}}}
			h.probePorts = append(h.probePorts, a.Port)
		}
		if err == nil {
			opts.Outgoing = opts.Outgoing && ifc.Flags&net.FlagLoopback == 0 // there, each packet also comes in
			h.sockets[a.Port], err = afpacket.Open(ifc, opts)
		}
		if err != nil {
			return nil, errors.Join(err, h.Close())
		}
		h.probes[a.Port] = a.Probe
	}
	for port, socket := range h.sockets {
		if socket != nil {
			go socket.Receive(h.receiver(uint16(port)))
		}
	}
	return h, nil
}

func (h *Host) receiver(port uint16) func(*afpacket.Batch) {
	var packets []Packet
	return func(b *afpacket.Batch) {
		now := time.Now()
		offset := Clock(now) - uint64(now.UnixNano())
		packets = slices.Grow(packets[:0], len(b.Frames))[:len(b.Frames)]
		for i, frame := range b.Frames {
			p := &packets[i]
			p.Data, p.Length, p.Time, p.Port = frame, b.Lengths[i], uint64(b.Times[i])+offset, port
		}
		h.Process(packets)
	}
}

// Send implements Ports.
func (h *Host) Send(port uint16, frames [][]byte) {
	if socket := h.sockets[port]; socket != nil && !h.probes[port] {
		socket.Send(frames)
		return
	}
	h.udpPort.Store(uint32(port))
	h.udp.Send(frames)
}

// Forward implements Ports. Zeros stand in for what a packet's Data lacks.
func (h *Host) Forward(port uint16, p *Packet) {
	if socket := h.sockets[port]; socket != nil && !h.probes[port] {
		h.padded = append(append(h.padded[:0], p.Data...), make([]byte, min(max(p.Length-len(p.Data), 0), 1<<16))...)
		socket.Send([][]byte{h.padded})
	}
}

// Dropped returns how many packets the interfaces had no room for, before the pipeline saw them.
func (h *Host) Dropped() (dropped uint64) {
	for _, socket := range h.sockets {
		if socket != nil {
			dropped += socket.Dropped()
		}
	}
	return dropped
}

// Close releases the interfaces. Nothing may be playing.
func (h *Host) Close() (err error) {
	h.mu.Lock()
	h.tables.Store(nil) // so that no port sends to one that is closed
	h.mu.Unlock()
	for _, socket := range h.sockets {
		if socket != nil {
			err = errors.Join(err, socket.Close())
		}
	}
	h.udp.Close()
	return err
}
