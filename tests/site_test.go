package tests

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ringtap/ringtap/internal/dev/lab"
	"github.com/ringtap/ringtap/internal/dev/testkit"

	api "github.com/ringtap/ringtap/api/ringtap/v1"
)

// site is a switch under load and its controller in one namespace, and collectors in their own.
type site struct {
	host
	target, config string
	ports          int
	sw, controller *lab.Process
	racks          []*rack
	offered        atomic.Uint64
	stopLoad       func()
}

// rack is a collector behind port 3 or above of the switch.
type rack struct {
	host
	address, dir string
	flags        []string
	process      *lab.Process
	service      api.CollectorServiceClient
}

// newSite starts the switch, the collectors, the controller and the load.
// telemetry names the collectors c1, c2 and so on; newSite fills in their ports and addresses.
func newSite(h host, target string, racks int, telemetry string, flags ...string) *site {
	testkit.Need(h.T, testkit.Program("nft"))
	s := &site{host: h, target: target, ports: 2 + racks}
	h.wirePorts(2)
	var collectors []string
	for n := 1; n <= racks; n++ {
		r := &rack{host: newHost(h.T), address: fmt.Sprintf("198.18.%d.2:7470", n), dir: h.TempDir()}
		check(h.T, h.ns.Veth(fmt.Sprint("sw", 2+n), r.ns, "data", 1500))
		check(h.T, h.ns.Veth(fmt.Sprint("control", n), r.ns, "control", 1500))
		check(h.T, h.ns.IP(fmt.Sprintf("address add 198.18.%d.1/24 dev control%[1]d", n)))
		check(h.T, r.ns.IP(
			fmt.Sprintf("address add 198.18.%d.2/24 dev control", n),
			fmt.Sprintf("address add 192.0.2.%d/24 dev data", 100+n)))
		for _, flag := range flags {
			r.flags = append(r.flags, strings.ReplaceAll(flag, "DIR", r.dir))
		}
		r.startCollector()
		s.racks = append(s.racks, r)
		collectors = append(collectors, fmt.Sprintf("{name: c%d, address: %q, insecure: true}", n, r.address))
		telemetry = strings.ReplaceAll(telemetry, fmt.Sprint("c", n), fmt.Sprintf("{name: c%d, port: %d}", n, 2+n))
	}
	s.config = testkit.WriteFile(h.T, "ringtap.yaml", fmt.Sprintf(`collectors: [%s]
switches:
  - name: edge1
    address: %s
    target: %s
    telemetry: {%s, mac: "02:00:00:00:00:01", ip: 192.0.2.1}
    forward: [{from: 1, to: 2}]
`, strings.Join(collectors, ", "), switchAddress, target, telemetry))
	s.sw = h.startSwitch(target, s.ports)
	h.run("controller", "apply", "--config", s.config)
	s.startController()
	s.startLoad()
	s.racks[0].awaitRecords()
	return s
}

// startCollector uses the udp engine, whose frames pass through the firewall.
func (r *rack) startCollector() {
	args := []string{
		"serve", "--listen", r.address, "--insecure", "--engine", "udp", "--interface", "data", "--metrics-listen", "127.0.0.1:7471",
	}
	r.process, _ = r.serve("collector", append(args, r.flags...)...)
	r.service = api.NewCollectorServiceClient(r.dial(r.address))
}

func (s *site) startController(flags ...string) {
	args := []string{"run", "--config", s.config, "--metrics-listen", "127.0.0.1:7472"}
	s.controller = s.start("controller", append(args, flags...)...)
	s.await(s.controller, "msg=running")
}

// startLoad sends both directions of 64 flows, no faster than BMv2 takes them.
func (s *site) startLoad() {
	in := s.plugWith("end1", func([][]byte) {})
	pause := time.Millisecond
	if s.target == "bmv2" {
		pause = 40 * time.Millisecond
	}
	var stopped atomic.Bool
	var sending sync.WaitGroup
	deadline := time.Now().Add(10 * time.Minute)
	sending.Go(func() {
		for n := 0; !stopped.Load() && time.Now().Before(deadline); n++ {
			port := uint16(40000 + n%64)
			s.offered.Add(uint64(in.socket.Send([][]byte{
				testkit.Ethernet(testkit.IPv4(1, 2, 6, 0, testkit.TCP(port, 443, uint32(n), 1, 0x10, nil, 10)), 0x0800),
				testkit.Ethernet(testkit.Reversed(testkit.IPv4(1, 2, 6, 0, testkit.TCP(443, port, 1, uint32(n), 0x10, nil, 0))), 0x0800),
			})))
			time.Sleep(pause)
		}
	})
	s.stopLoad = func() {
		stopped.Store(true)
		sending.Wait()
	}
	s.Cleanup(s.stopLoad)
}

// partition drops the packets that match in both directions, until heal is called.
func (h host) partition(matches ...string) (heal func()) {
	script := "add table inet cut; " +
		"add chain inet cut in { type filter hook input priority 0; }; " +
		"add chain inet cut out { type filter hook output priority 0; };"
	for _, match := range matches {
		script += fmt.Sprintf("add rule inet cut in %s drop; add rule inet cut out %[1]s drop;", match)
	}
	check(h.T, h.ns.Run("nft", script))
	return func() { check(h.T, h.ns.Run("nft", "delete table inet cut")) }
}

const (
	fromTheSwitch = "tcp sport 9559"
	toTheSwitch   = "tcp dport 9559"
	offLoopback   = `iifname != "lo" oifname != "lo"`
)

// collected returns what the collector's open streams have collected.
func (r *rack) collected() (n uint64) {
	status, _ := r.service.GetStatus(r.Context(), new(api.GetStatusRequest))
	for _, s := range status.GetStreams() {
		if s.GetState() == api.StreamState_STREAM_STATE_OPEN {
			n += s.GetLedger().GetCollected()
		}
	}
	return n
}

// awaitRecords waits until more records come, and returns how long that took.
func (r *rack) awaitRecords() time.Duration {
	r.Helper()
	start, least := time.Now(), r.collected()
	testkit.Eventually(r.T, func() error {
		n := r.collected()
		least = min(least, n)
		if n < least+4 {
			return fmt.Errorf("no records come to %s", r.address)
		}
		return nil
	})
	return time.Since(start)
}

func (r *rack) status() report {
	return r.report("collector", "status", "--collector", r.address, "--insecure")
}

// finish stops the load, closes the streams, and returns the ledgers of all collectors together.
func (s *site) finish() (all report) {
	s.Helper()
	s.stopLoad()
	s.controller.Stop()
	for before, now := -1, 0; now != before; { // until the switch's queues are empty
		time.Sleep(300 * time.Millisecond)
		before, now = now, 0
		for _, r := range s.racks {
			now += int(r.collected())
		}
	}
	// This is tried again because, after a partition, the switch may not know yet that the old controller has gone.
	testkit.Eventually(s.T, func() error {
		r := s.try("controller", "remove", "--config", s.config, "--election-id", "99")
		if r.code != 0 {
			return fmt.Errorf("%+v", r)
		}
		return nil
	})
	for _, r := range s.racks {
		b := r.status()
		all.Streams, all.Switches = append(all.Streams, b.Streams...), b.Switches
		for _, stream := range b.Streams {
			all.Sent += stream.Sent
			all.Collected += stream.Collected
			all.Lost += stream.Lost
		}
	}
	return all
}

func (s *site) editConfig(old, replacement string) {
	text, err := os.ReadFile(s.config)
	check(s.T, err)
	check(s.T, os.WriteFile(s.config+".new", []byte(strings.Replace(string(text), old, replacement, 1)), 0o600))
	check(s.T, os.Rename(s.config+".new", s.config))
}

func (h host) transport() *http.Transport {
	dial := func(_ context.Context, network, address string) (c net.Conn, err error) {
		err = h.ns.Do(func() error {
			c, err = net.Dial(network, address)
			return err
		})
		return c, err
	}
	return &http.Transport{DisableKeepAlives: true, DialContext: dial}
}

// get fetches a URL from inside the host's namespace.
func (h host) get(url string) (int, string) {
	client := http.Client{Timeout: 10 * time.Second, Transport: h.transport()}
	resp, err := client.Get(url)
	if err != nil {
		return 0, err.Error()
	}
	defer func() { _ = resp.Body.Close() }()
	body, _ := io.ReadAll(resp.Body)
	return resp.StatusCode, string(body)
}

// metric returns a sample from a service's port, or -1 if there is none.
func (h host) metric(port int, sample string) float64 {
	_, page := h.get(fmt.Sprintf("http://127.0.0.1:%d/metrics", port))
	match := regexp.MustCompile(`(?m)^` + regexp.QuoteMeta(sample) + ` (\S+)$`).FindStringSubmatch(page)
	if match == nil {
		return -1
	}
	value, _ := strconv.ParseFloat(match[1], 64)
	return value
}

func (h host) awaitMetric(port int, sample string, want float64) {
	h.Helper()
	testkit.Eventually(h.T, func() error {
		got := h.metric(port, sample)
		if got != want {
			return fmt.Errorf("%s is %v, not %v", sample, got, want)
		}
		return nil
	})
}
