// Package smc puts gRPC's connections on SMC-R, by which Linux moves a TCP
// connection's data by RDMA. Where either host cannot, they stay plain TCP.
package smc

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"sync"
	"syscall"
)

// ModuleRemedy says how to get SMC.
const ModuleRemedy = "run `modprobe -a smc smc_diag`, on Linux 6.12 or later"

// Connection describes a connection: its peer, and what it runs on.
type Connection struct {
	Peer string
	// Protocol is "SMC-R", "SMC-D" or "TCP", and Fallback says why it is TCP.
	Protocol, Fallback string
}

func (c Connection) String() string {
	if c.Fallback != "" {
		return fmt.Sprintf("%s, not SMC-R: %s", c.Protocol, c.Fallback)
	}
	return c.Protocol
}

// Describe asks the kernel about a connection that Dial or a Listener made.
func Describe(conn net.Conn) Connection { return describeAll([]net.Conn{conn})[0] }

func describeAll(conns []net.Conn) (described []Connection) {
	absent := Available()
	sockets, diagErr := listSockets()
	for _, conn := range conns {
		c := Connection{Peer: conn.RemoteAddr().String(), Protocol: "TCP"}
		local, _ := netip.ParseAddrPort(conn.LocalAddr().String())
		remote, _ := netip.ParseAddrPort(c.Peer)
		remote = netip.AddrPortFrom(remote.Addr().Unmap().WithZone(""), remote.Port())
		s, found := sockets[ends{localPort: local.Port(), remote: remote}]
		switch {
		case absent != nil:
			c.Fallback = absent.Error()
		case diagErr != nil:
			c.Protocol = "SMC or TCP (`modprobe smc_diag` lets the kernel say which)"
		case !found:
			c.Fallback = "SMC came to this host after the socket was made: start the program again"
		case s.mode == modeFallback:
			c.Fallback = s.explain()
		default:
			c.Protocol = map[uint8]string{modeSMCR: "SMC-R", modeSMCD: "SMC-D"}[s.mode]
		}
		described = append(described, c)
	}
	return described
}

// control puts an SMC socket in the place of the one that package net has made, if it can.
func control(network, _ string, raw syscall.RawConn) error {
	return raw.Control(func(fd uintptr) { _ = replaceSocket(int(fd), network == "tcp6") }) // Describe says why not
}

// Dial connects with an SMC socket.
func Dial(ctx context.Context, address string) (net.Conn, error) {
	return (&net.Dialer{Control: control}).DialContext(ctx, "tcp", address)
}

// Listener takes SMC and plain-TCP peers, and knows which each is.
type Listener struct {
	net.Listener
	mu    sync.Mutex
	conns []net.Conn
}

// Listen opens an SMC socket.
func Listen(address string) (*Listener, error) {
	config := net.ListenConfig{Control: control}
	config.SetMultipathTCP(false)
	network := "tcp"
	addr, err := netip.ParseAddrPort(address)
	if err == nil && addr.Addr().Is4() {
		network = "tcp4" // SMC-Rv2 takes no IPv6 socket, which 0.0.0.0 would get
	}
	listener, err := config.Listen(context.Background(), network, address)
	return &Listener{Listener: listener}, err
}

// Accept implements net.Listener.
func (l *Listener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err == nil {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.conns = append(slices.DeleteFunc(l.conns, isClosed), conn)
	}
	return conn, err
}

func isClosed(conn net.Conn) bool {
	socket, ok := conn.(syscall.Conn)
	if !ok {
		return true
	}
	raw, err := socket.SyscallConn()
	return errors.Join(err, raw.Control(func(uintptr) {})) != nil
}

// Connections describes the connections that are open.
func (l *Listener) Connections() []Connection {
	l.mu.Lock()
	l.conns = slices.DeleteFunc(l.conns, isClosed)
	conns := slices.Clone(l.conns)
	l.mu.Unlock()
	return describeAll(conns)
}
