package softswitch

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"sync"

	"github.com/ringtap/ringtap/roce"
)

// maxUDPSockets bounds the sockets of streams that have been replaced.
const maxUDPSockets = 32

// UDPPort carries RoCE v2 frames through ordinary UDP sockets, which needs no
// privileges. Each frame leaves from the address and port that its headers
// name, since the ICRC covers them. One goroutine may send at a time.
type UDPPort struct {
	// Reply gets each frame that a collector sends back.
	Reply func(frame []byte)
	// Failed is told why a stream's frames cannot be sent, once for each.
	Failed func(error)
	// To, if set, is the collector's UDP port in place of 4791.
	To uint16

	sockets   []udpSocket // oldest first
	listeners sync.WaitGroup
	frame     roce.Frame
	datagram  []byte
	noGSO     bool
}

type udpSocket struct {
	from netip.AddrPort
	conn *net.UDPConn // nil if it could not be opened
}

// Bind opens the socket that frames from an address will leave by, and returns
// its address. With port 0 it takes a free one.
func (u *UDPPort) Bind(from netip.AddrPort) (netip.AddrPort, error) {
	if len(u.sockets) == maxUDPSockets {
		if oldest := u.sockets[0].conn; oldest != nil {
			_ = oldest.Close() // only ends its listener
		}
		u.sockets = u.sockets[1:]
	}
	conn, err := net.ListenUDP("udp", net.UDPAddrFromAddrPort(from))
	if err != nil {
		u.sockets = append(u.sockets, udpSocket{from: from})
		return from, fmt.Errorf("cannot send RoCE from %v: %w; make the switch's ip an address of this host, or give its telemetry port an interface with --port", from, err)
	}
	if local, ok := conn.LocalAddr().(*net.UDPAddr); ok {
		from = netip.AddrPortFrom(from.Addr(), uint16(local.Port))
	}
	fixHeaders(conn, from.Addr().Is4())
	u.sockets = append(u.sockets, udpSocket{from, conn})
	u.listeners.Go(func() { u.listen(conn, from) })
	return from, nil
}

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
		} else if err == nil {
			path.Src, path.SrcPort = sender.Addr().Unmap(), sender.Port()
			frame = append(path.AppendHeaders(frame[:0], n), datagram[:n]...)
			u.Reply(frame)
		}
	}
}

func (u *UDPPort) socket(from netip.AddrPort) *net.UDPConn {
	for _, s := range u.sockets {
		if s.from == from {
			return s.conn
		}
	}
	if u.frame.Form == roce.V1 {
		u.sockets = append(u.sockets, udpSocket{from: from})
		u.Failed(errors.New("RoCE v1 cannot travel by UDP: use roce: v2, or give the telemetry port an interface with --port"))
	} else if _, err := u.Bind(from); err != nil {
		u.Failed(err)
	}
	return u.sockets[len(u.sockets)-1].conn
}

// Send sends frames, and returns how many the kernel took.
func (u *UDPPort) Send(frames [][]byte) (sent int) {
	const maxSegments = 64 // the most that every kernel's UDP offload takes
	for f := &u.frame; len(frames) > 0; {
		run, first := 1, frames[0]
		if f.Parse(first) != nil {
			frames = frames[1:]
			continue
		}
		head, to := f.BTHOffset(), netip.AddrPortFrom(f.Dst, roce.UDPPort)
		if u.To != 0 {
			to = netip.AddrPortFrom(f.Dst, u.To)
		}
		// Offload numbers the IPv4 ids of its segments, which only a socket on this host cannot see.
		u.datagram = append(u.datagram[:0], first[head:]...)
		for ; canSegment && !u.noGSO && f.Dst.IsLoopback() && run < min(len(frames), maxSegments) &&
			len(frames[run]) == len(first) && string(frames[run][:head]) == string(first[:head]); run++ {
			u.datagram = append(u.datagram, frames[run][head:]...)
		}
		if conn := u.socket(netip.AddrPortFrom(f.Src, f.SrcPort)); conn != nil {
			if err := writeSegments(conn, u.datagram, len(first)-head, to); err == nil {
				sent += run
			} else if run > 1 {
				u.noGSO = true
				continue
			}
		}
		frames = frames[run:]
	}
	return sent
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
