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
	switch t.Form {
	case roce.V1:
		return t.MAC.GID()
	case roce.V2IPv4:
		return netip.MustParseAddr("192.0.2.1")
	case roce.V2IPv6:
		return netip.MustParseAddr("2001:db8::1")
	}
	return netip.Addr{}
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
	t.Addr = DocumentationAddr(t)
	l.engine = engine.NewMemory(l.Queue, l.Wait)
	l.engine.OnReply(reply)
	return l.engine, nil
}

// Send implements Link.
func (l *MemoryLink) Send(frames [][]byte) { l.engine.Send(frames) }

// Close implements Link.
func (*MemoryLink) Close() {}

const (
	// costPerFrame is the bytes that the kernel charges a socket's buffer for a small datagram, at worst.
	costPerFrame = 1024

	minWindow = 16
	// maxRCWindow is small because under RC all that is in flight after a loss is lost too.
	maxRCWindow = 64

	// windowTimeout is how long a sender waits for frames in flight before it takes them as dropped.
	windowTimeout = 2 * time.Second
	windowNap     = 20 * time.Microsecond
)

// UDPLink is a pair of sockets on loopback.
type UDPLink struct {
	// Wait holds the sender back while the receiver's buffer could overflow, as a
	// lossless network would.
	Wait bool

	engine *engine.UDP
	port   softswitch.UDPPort
	sent   uint64
	window uint64 // how many frames may be in flight
}

// Connect implements Link.
func (l *UDPLink) Connect(t *config.Telemetry, reply func([]byte)) (engine.Engine, error) {
	t.Addr = netip.IPv6Loopback()
	if t.Form == roce.V2IPv4 {
		t.Addr = netip.AddrFrom4([4]byte{127, 0, 0, 1})
	}
	var err error
	l.engine, err = engine.ListenUDP(netip.AddrPortFrom(t.Addr, 0), nil)
	if err != nil {
		return nil, err
	}

	granted, _ := l.engine.Buffer()
	l.window = uint64(max(granted/costPerFrame, minWindow))
	if t.Transport == roce.RC {
		l.window = min(l.window, maxRCWindow)
	}

	l.port = softswitch.UDPPort{Reply: reply, To: l.engine.Addr().Port()}
	from, err := l.port.Bind(netip.AddrPortFrom(t.Addr, 0))
	if err != nil {
		_ = l.engine.Close() // it has taken nothing
		return nil, err
	}
	t.SourcePort = from.Port()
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
		l.awaitRoom(uint64(n))
		l.sent += uint64(l.port.Send(frames[:n]))
		frames = frames[n:]
	}
}

// awaitRoom waits until so many more frames fit in the window.
func (l *UDPLink) awaitRoom(frames uint64) {
	start := time.Now()
	for l.sent+frames > l.engine.Frames()+l.window {
		if time.Since(start) > windowTimeout {
			l.sent = l.engine.Frames() // the kernel dropped some after all
		}
		host.Nap(windowNap)
	}
}

// Close implements Link.
func (l *UDPLink) Close() { l.port.Close() }
