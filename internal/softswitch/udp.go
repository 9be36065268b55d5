package softswitch

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"sync"
	"syscall"

	"github.com/ringtap/ringtap/icrc"
	"github.com/ringtap/ringtap/roce"
)

// maxUDPSockets bounds the sockets of streams that have been replaced.
const maxUDPSockets = 32

// ErrPortTaken is wrapped by the report of a stream whose frames leave from another port than they name. None is lost by that.
var ErrPortTaken = errors.New("another socket has the stream's source port")

// UDPPort carries RoCE v2 frames through ordinary UDP sockets, which needs no
// privileges. Each frame leaves from the address and port that its headers
// name, since the ICRC covers them. If another socket has that port, the frame
// leaves from a free one, with its ICRC corrected. One goroutine may send at a time.
type UDPPort struct {
	// Reply gets each frame that a collector sends back.
	Reply func(frame []byte)
	// Failed gets the reason why a stream's frames cannot be sent as they are, once for each stream.
	Failed func(error)
	// To, if set, is the collector's UDP port in place of 4791.
	To uint16

	sockets   []udpSocket // oldest first
	listeners sync.WaitGroup
	frame     roce.Frame
	datagram  []byte
	packet    []byte // scratch for icrcChange
	noGSO     bool   // the kernel has refused segmentation offload
}

type udpSocket struct {
	from netip.AddrPort // as the frames name it
	port uint16         // that the socket has
	conn *net.UDPConn   // nil if it could not be opened
}

// Bind opens the socket that frames from an address will leave by, and returns
// its address. With port 0, or one that is taken, it takes a free one.
func (u *UDPPort) Bind(from netip.AddrPort) (netip.AddrPort, error) {
	if len(u.sockets) == maxUDPSockets {
		oldest := u.sockets[0].conn
		if oldest != nil {
			_ = oldest.Close() // only ends its listener
		}
		u.sockets = u.sockets[1:]
	}
	conn, err := net.ListenUDP("udp", net.UDPAddrFromAddrPort(from))
	if errors.Is(err, syscall.EADDRINUSE) {
		conn, err = net.ListenUDP("udp", net.UDPAddrFromAddrPort(netip.AddrPortFrom(from.Addr(), 0)))
	}
	if err != nil {
		u.sockets = append(u.sockets, udpSocket{from: from})
		const remedy = "make the switch's ip an address of this host, or give its telemetry port an interface with --port"
		return from, fmt.Errorf("cannot send RoCE from %v: %w; %s", from, err, remedy)
	}
	bound := from
	if local, ok := conn.LocalAddr().(*net.UDPAddr); ok {
		bound = netip.AddrPortFrom(from.Addr(), uint16(local.Port))
	}
	if from.Port() == 0 {
		from = bound
	}
	fixHeaders(conn, from.Addr().Is4())
	u.sockets = append(u.sockets, udpSocket{from: from, port: bound.Port(), conn: conn})
	u.listeners.Go(func() { u.listen(conn, bound) })
	return bound, nil
}

// listen passes each datagram to Reply, with the headers that the socket took off built again.
func (u *UDPPort) listen(conn *net.UDPConn, local netip.AddrPort) {
	datagram := make([]byte, 2048)
	path := roce.Path{Form: roce.V2IPv6, Dst: local.Addr()}
	if local.Addr().Is4() {
		path.Form = roce.V2IPv4
	}
	var frame []byte
	for {
		n, sender, err := conn.ReadFromUDPAddrPort(datagram)
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil {
			continue
		}
		path.Src = sender.Addr().Unmap()
		path.SrcPort = sender.Port()
		frame = path.AppendHeaders(frame[:0], n)
		frame = append(frame, datagram[:n]...)
		u.Reply(frame)
	}
}

// socket returns the socket for frames from an address. It has no conn if there can be none.
// A failure is remembered, so that it is reported once.
func (u *UDPPort) socket(from netip.AddrPort, form roce.Form) udpSocket {
	for _, s := range u.sockets {
		if s.from == from {
			return s
		}
	}
	if form == roce.V1 {
		u.sockets = append(u.sockets, udpSocket{from: from})
		u.Failed(errors.New("RoCE v1 cannot travel by UDP: use roce: v2, or give the telemetry port an interface with --port"))
		return udpSocket{}
	}
	bound, err := u.Bind(from)
	if err != nil {
		u.Failed(err)
	} else if bound != from {
		u.Failed(fmt.Errorf("%w, %v, so its frames leave from port %d", ErrPortTaken, from, bound.Port()))
	}
	return u.sockets[len(u.sockets)-1]
}

// icrcChange returns what to XOR a frame's ICRC with if it leaves from another source port.
// A CRC is linear, so that is the same for all frames of one length and one source port.
func (u *UDPPort) icrcChange(f *roce.Frame, port uint16) uint32 {
	const udpSize = 8
	bth := cap(f.Packet) - cap(f.BTH) // f.BTH is a slice of f.Packet
	u.packet = append(u.packet[:0], f.Packet...)
	be.PutUint16(u.packet[bth-udpSize:], port)
	return icrc.Checksum(f.Form, u.packet) ^ icrc.Checksum(f.Form, f.Packet)
}

// Send sends frames, and returns how many the kernel took.
func (u *UDPPort) Send(frames [][]byte) (sent int) {
	f := &u.frame
	for len(frames) > 0 {
		if err := f.Parse(frames[0]); err != nil {
			frames = frames[1:]
			continue
		}
		socket := u.socket(netip.AddrPortFrom(f.Src, f.SrcPort), f.Form)
		if socket.conn == nil {
			frames = frames[1:]
			continue
		}

		// Segmentation offload gives each segment its own IPv4 id, which the ICRC covers.
		// So it is used only towards a socket on this host, which never sees the ids.
		head := f.BTHOffset()
		run := 1
		if canSegment && !u.noGSO && f.Dst.IsLoopback() {
			run = countAlike(frames, head)
		}
		u.datagram = u.datagram[:0]
		for _, frame := range frames[:run] {
			u.datagram = append(u.datagram, frame[head:]...)
		}
		size := len(frames[0]) - head
		if socket.port != f.SrcPort {
			changeICRCs(u.datagram, size, u.icrcChange(f, socket.port))
		}

		to := netip.AddrPortFrom(f.Dst, cmp.Or(u.To, roce.UDPPort))
		err := writeSegments(socket.conn, u.datagram, size, to)
		if err != nil && run > 1 {
			u.noGSO = true
			continue // with the same frames, one at a time
		}
		if err == nil {
			sent += run
		}
		frames = frames[run:]
	}
	return sent
}

// changeICRCs XORs change into the ICRC of each segment of size bytes.
func changeICRCs(segments []byte, size int, change uint32) {
	for segment := range slices.Chunk(segments, size) {
		sum := segment[size-icrcSize:]
		le.PutUint32(sum, le.Uint32(sum)^change)
	}
}

// countAlike returns how many leading frames can go in one offloaded send: those
// with the same length as the first, and the same first head bytes.
func countAlike(frames [][]byte, head int) int {
	const maxSegments = 64 // the most that every kernel's UDP offload takes
	first := frames[0]
	limit := min(len(frames), maxSegments)
	for n := 1; n < limit; n++ {
		if len(frames[n]) != len(first) || !bytes.Equal(frames[n][:head], first[:head]) {
			return n
		}
	}
	return limit
}

// Close closes the sockets, and waits for their listeners.
func (u *UDPPort) Close() {
	for _, s := range u.sockets {
		if s.conn != nil {
			_ = s.conn.Close() // nothing is buffered
		}
	}
	u.listeners.Wait()
}
