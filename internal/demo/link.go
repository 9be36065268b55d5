package demo

import (
	"net/netip"
	"time"

	"github.com/ringtap/ringtap/internal/controller/config"
	"github.com/ringtap/ringtap/internal/engine"
	"github.com/ringtap/ringtap/internal/platform/host"
	"github.com/ringtap/ringtap/internal/softswitch"
	"github.com/ringtap/ringtap/roce"
)

// Link carries frames from a rig's switch to an engine of its own making.
type Link interface {
	// Connect starts the engine, and gives the switch its address. Frames that
	// the engine sends back go to reply.
	Connect(t *config.Telemetry, reply func(frame []byte)) (engine.Engine, error)
	// Send sends frames, and does not keep them.
	Send(frames [][]byte)
	// Close releases what the link holds beside the engine.
	Close()
}

// LinkWithSwitch is a link that brings a switch of its own. A rig programs that one in place of its soft switch.
type LinkWithSwitch interface {
	Link
	// Switch returns the switch's target kind and P4Runtime address.
	Switch() (target, address string)
}

// DocumentationAddr returns a switch's address from the ranges kept for documentation.
func DocumentationAddr(t *config.Telemetry) netip.Addr {
	return map[roce.Form]netip.Addr{
		roce.V1: t.MAC.GID(), roce.V2IPv4: netip.MustParseAddr("192.0.2.1"), roce.V2IPv6: netip.MustParseAddr("2001:db8::1"),
	}[t.Form]
}

// MemoryLink is a queue in this process.
type MemoryLink struct {
	// Queue is its size in bytes. When it is full, Send waits if Wait is set, and otherwise drops.
	Queue int
	Wait  bool

	engine *engine.Memory
}

// Connect implements Link.
func (l *MemoryLink) Connect(t *config.Telemetry, reply func([]byte)) (engine.Engine, error) {
	l.engine, t.Addr = engine.NewMemory(l.Queue, l.Wait), DocumentationAddr(t)
	l.engine.OnReply(reply)
	return l.engine, nil
}

// Send implements Link.
func (l *MemoryLink) Send(frames [][]byte) { l.engine.Send(frames) }

// Close implements Link.
func (*MemoryLink) Close() {}

// UDPLink is a pair of sockets on loopback.
type UDPLink struct {
	// Wait holds the sender back while the receiver's buffer could overflow, as a
	// lossless network would.
	Wait bool

	engine *engine.UDP
	port   softswitch.UDPPort
	sent   uint64
	window uint64
}

// Connect implements Link.
func (l *UDPLink) Connect(t *config.Telemetry, reply func([]byte)) (engine.Engine, error) {
	const costPerFrame = 1024 // what the kernel charges a buffer for a small datagram, at worst
	if t.Addr = netip.IPv6Loopback(); t.Form == roce.V2IPv4 {
		t.Addr = netip.AddrFrom4([4]byte{127, 0, 0, 1})
	}
	var err error
	if l.engine, err = engine.ListenUDP(netip.AddrPortFrom(t.Addr, 0), nil); err != nil {
		return nil, err
	}
	granted, _ := l.engine.Buffer()
	l.window = uint64(max(granted/costPerFrame, 16))
	if t.Transport == roce.RC {
		l.window = min(l.window, 64) // all that is in flight after a loss is lost too
	}
	l.port = softswitch.UDPPort{Reply: reply, To: l.engine.Addr().Port()}
	from, err := l.port.Bind(netip.AddrPortFrom(t.Addr, 0))
	if t.SourcePort = from.Port(); err != nil {
		_ = l.engine.Close() // it has taken nothing
		return nil, err
	}
	return l.engine, nil
}

// Send implements Link.
func (l *UDPLink) Send(frames [][]byte) {
	if !l.Wait {
		l.port.Send(frames)
		return
	}
	for len(frames) > 0 {
		n := min(len(frames), int(l.window/2))
		for start := time.Now(); l.sent+uint64(n) > l.engine.Frames()+l.window; host.Nap(20 * time.Microsecond) {
			if time.Since(start) > 2*time.Second {
				l.sent = l.engine.Frames() // the kernel dropped some after all
			}
		}
		l.sent += uint64(l.port.Send(frames[:n]))
		frames = frames[n:]
	}
}

// Close implements Link.
func (l *UDPLink) Close() { l.port.Close() }
