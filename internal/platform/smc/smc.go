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

// Link says what a connection runs on.
type Link struct {
	Peer string
	// Protocol is "SMC-R", "SMC-D" or "TCP", and Fallback says why it is TCP.
	Protocol, Fallback string
}

func (l Link) String() string {
	if l.Fallback != "" {
		return fmt.Sprintf("%s, not SMC-R: %s", l.Protocol, l.Fallback)
	}
	return l.Protocol
}

// Describe asks the kernel about a connection that Dial or a Listener made.
func Describe(conn net.Conn) Link { return describeAll([]net.Conn{conn})[0] }

func describeAll(conns []net.Conn) (links []Link) {
	absent := Available()
	sockets, diagErr := listSockets()
	for _, conn := range conns {
		link := Link{Peer: conn.RemoteAddr().String(), Protocol: "TCP"}
		local, _ := netip.ParseAddrPort(conn.LocalAddr().String())
		remote, _ := netip.ParseAddrPort(link.Peer)
		switch s, found := sockets[ends{local.Port(), netip.AddrPortFrom(remote.Addr().Unmap().WithZone(""), remote.Port())}]; {
		case absent != nil:
			link.Fallback = absent.Error()
		case diagErr != nil:
			link.Protocol = "SMC or TCP (`modprobe smc_diag` lets the kernel say which)"
		case !found:
			link.Fallback = "SMC came to this host after the socket was made: start the program again"
		case s.mode == modeFallback:
			link.Fallback = s.explain()
		default:
			link.Protocol = map[uint8]string{modeSMCR: "SMC-R", modeSMCD: "SMC-D"}[s.mode]
		}
		links = append(links, link)
	}
	return links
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
	config, network := net.ListenConfig{Control: control}, "tcp"
	config.SetMultipathTCP(false)
	if addr, err := netip.ParseAddrPort(address); err == nil && addr.Addr().Is4() {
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

// Links describes the connections that are open.
func (l *Listener) Links() []Link {
	l.mu.Lock()
	l.conns = slices.DeleteFunc(l.conns, isClosed)
	conns := slices.Clone(l.conns)
	l.mu.Unlock()
	return describeAll(conns)
}
