package tests

import (
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/ringtap/ringtap/internal/dev/testkit"
)

// path is two hosts whose packets pass the soft switch and then a router: client, switch, router, server.
// The router delays or drops packets by the server's port.
type path struct {
	client, middle, router, server host
	history                        string
	finish                         func()
}

const (
	serverIPv4, serverIPv6 = "198.51.100.2", "2001:db8:2::2"
	// The router has no way to these.
	nowhereIPv4, nowhereIPv6 = "192.0.2.9", "2001:db8:9::9"
)

// The server's ports. An upload meets the router after the switch, and a download before it.
const (
	lossyUpload = 5000 + iota
	lossyDownload
	queuedUpload
	queuedDownload
	smallBufferUpload
	smallBufferDownload
	slowReader
	stallingServer
	quietSender
	resetByServer
	leftOpen
	nobodyListens
	filtered
	prohibited
)

// A queued transfer passes at queueRate bits a second, and its queue holds all of it.
const transferSize, queueRate = 600_000, 4_000_000

func newPath(t *testing.T) *path {
	for _, program := range []string{"nft", "tc", "ethtool"} {
		testkit.Need(t, testkit.Program(program))
	}
	p := &path{client: newHost(t), middle: newHost(t), router: newHost(t), server: newHost(t), history: t.TempDir()}
	check(t, p.client.ns.Veth("eth", p.middle.ns, "sw1", 1500))
	check(t, p.router.ns.Veth("near", p.middle.ns, "sw2", 1500))
	check(t, p.router.ns.Veth("far", p.server.ns, "eth", 1500))
	join := func(h host, name, ipv4, ipv6 string) {
		linkLocal := "fe80::" + ipv6[len(ipv6)-1:]
		for _, address := range []string{ipv4 + "/24", ipv6 + "/64 nodad", linkLocal + "/64 nodad"} {
			check(t, h.ns.IP("address add "+address+" dev "+name))
		}
		check(t, h.ns.Run("ethtool", "-K", name, "tx", "off", "tso", "off", "gso", "off")) // so that frames are as on a wire
	}
	join(p.client, "eth", "203.0.113.2", "2001:db8:1::2")
	join(p.router, "near", "203.0.113.1", "2001:db8:1::1")
	join(p.router, "far", "198.51.100.1", "2001:db8:2::1")
	join(p.server, "eth", serverIPv4, serverIPv6)
	check(t, p.client.ns.IP("route add default via 203.0.113.1", "route add default via 2001:db8:1::1"))
	check(t, p.server.ns.IP("route add default via 198.51.100.1", "route add default via 2001:db8:2::1"))
	p.setUpRouter()

	h := p.middle
	h.startSwitch("soft", 2)
	collector, _ := h.serve("collector", "serve", "--store", p.history)
	config := testkit.Root("examples", "loopback.yaml")
	h.run("controller", "apply", "--config", config)
	p.finish = func() {
		h.run("controller", "remove", "--config", config)
		collector.Stop()
	}
	return p
}

func (p *path) setUpRouter() {
	r := p.router
	check(r.T, r.ns.Run("sh", "-ec", fmt.Sprintf(`
		echo 1 > /proc/sys/net/ipv4/ip_forward
		echo 1 > /proc/sys/net/ipv6/conf/all/forwarding
		for dev in near far; do
			tc qdisc add dev $dev root handle 1: htb
			tc class add dev $dev parent 1: classid 1:1 htb rate %d quantum 1514
			tc qdisc add dev $dev parent 1:1 bfifo limit %d
		done`, queueRate, 2*transferSize)))
	check(r.T, r.ns.Run("nft", fmt.Sprintf(`table inet hop { chain pass { type filter hook forward priority 0
		tcp dport %d meta length > 1000 numgen inc mod 20 == 19 drop
		tcp sport %d meta length > 1000 numgen inc mod 20 == 19 drop
		tcp dport %d meta priority set 1:1
		tcp sport %d meta priority set 1:1
		tcp dport %d drop
		tcp dport %d reject with icmpx admin-prohibited
	}; }`, lossyUpload, lossyDownload, queuedUpload, queuedDownload, filtered, prohibited)))
}

// buffered returns what gives a socket a receive buffer of some size, and a congestion control that fills queues.
func buffered(size int) func(_, _ string, c syscall.RawConn) error {
	return func(_, _ string, c syscall.RawConn) (err error) {
		controlErr := c.Control(func(fd uintptr) {
			err = errors.Join(
				unix.SetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_RCVBUFFORCE, size),
				unix.SetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_SNDBUFFORCE, largeBuffer),
				unix.SetsockoptString(int(fd), unix.IPPROTO_TCP, unix.TCP_CONGESTION, "reno"))
		})
		return errors.Join(controlErr, err)
	}
}

const smallBuffer, largeBuffer = 8 << 10, 4 << 20

func (p *path) dial(address string, port, buffer int, patience time.Duration) (c *net.TCPConn, err error) {
	err = p.client.ns.Do(func() error {
		dialer := net.Dialer{Control: buffered(buffer), Timeout: patience}
		c, err = dialer.DialTCP(p.client.Context(), "tcp", netip.AddrPort{}, netip.AddrPortFrom(netip.MustParseAddr(address), uint16(port)))
		return err
	})
	return c, err
}

// exchange is what the two ends of a connection do, and what `connections` must say of it.
type exchange struct {
	port           int
	address        string
	buffer         int
	client, server func(*net.TCPConn) error
	outcome, limit string
}

// play runs an exchange, and returns how many segments the client's kernel sent again.
func (p *path) play(e exchange) (retransmissions uint32, err error) {
	var listener net.Listener
	err = p.server.ns.Do(func() error {
		config := net.ListenConfig{Control: buffered(e.buffer)}
		config.SetMultipathTCP(false)
		listener, err = config.Listen(p.server.Context(), "tcp", net.JoinHostPort(e.address, fmt.Sprint(e.port)))
		return err
	})
	if err != nil {
		return 0, err
	}
	defer listener.Close() //nolint:errcheck // it has served
	client, err := p.dial(e.address, e.port, e.buffer, time.Minute)
	if err != nil {
		return 0, err
	}
	p.client.Cleanup(func() { _ = client.Close() })
	server, err := listener.Accept()
	if err != nil {
		return 0, err
	}
	p.server.Cleanup(func() { _ = server.Close() })

	deadline := time.Now().Add(time.Minute)
	err = errors.Join(client.SetDeadline(deadline), server.SetDeadline(deadline))
	served := make(chan error)
	go func() { served <- e.server(server.(*net.TCPConn)) }()
	err = errors.Join(err, e.client(client), <-served)

	raw, rawErr := client.SyscallConn()
	if err != nil || rawErr != nil {
		return 0, errors.Join(err, rawErr)
	}
	err = raw.Control(func(fd uintptr) {
		info, _ := unix.GetsockoptTCPInfo(int(fd), unix.IPPROTO_TCP, unix.TCP_INFO)
		retransmissions = info.Total_retrans
	})
	return retransmissions, err
}

// sends returns an end that writes some bytes some times, with a pause before each but the first, and waits for the other to close.
func sends(size, times int, pause time.Duration) func(*net.TCPConn) error {
	return func(c *net.TCPConn) error {
		for i := range times {
			time.Sleep(time.Duration(min(i, 1)) * pause)
			if _, err := c.Write(make([]byte, size)); err != nil {
				return err
			}
		}
		err := c.CloseWrite()
		_, readErr := io.Copy(io.Discard, c)
		return errors.Join(err, readErr)
	}
}

// reads returns an end that reads to the end, with a pause after each 50 kB.
func reads(pause time.Duration) func(*net.TCPConn) error {
	return func(c *net.TCPConn) error {
		for {
			_, err := io.CopyN(io.Discard, c, 50_000)
			if errors.Is(err, io.EOF) {
				return c.CloseWrite()
			}
			if err != nil {
				return err
			}
			time.Sleep(pause)
		}
	}
}

const requests, stall = 4, 300 * time.Millisecond

func asks(c *net.TCPConn) error {
	for range requests {
		_, err := c.Write(make([]byte, 200))
		_, readErr := io.CopyN(io.Discard, c, 5000)
		if err != nil || readErr != nil {
			return errors.Join(err, readErr)
		}
	}
	return sends(0, 0, 0)(c)
}

func stalls(c *net.TCPConn) error {
	for range requests {
		_, readErr := io.CopyN(io.Discard, c, 200)
		time.Sleep(stall)
		_, err := c.Write(make([]byte, 5000))
		if err != nil || readErr != nil {
			return errors.Join(err, readErr)
		}
	}
	return reads(0)(c)
}

func resets(c *net.TCPConn) error { return errors.Join(c.SetLinger(0), c.Close()) }
func idles(*net.TCPConn) error    { return nil }

func awaitsReset(c *net.TCPConn) error {
	_, err := io.Copy(io.Discard, c)
	if errors.Is(err, syscall.ECONNRESET) {
		return nil
	}
	return fmt.Errorf("it was not reset: %w", err)
}
