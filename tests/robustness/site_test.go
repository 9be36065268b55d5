package robustness

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/ringtap/ringtap/internal/dev/lab"
	"github.com/ringtap/ringtap/internal/dev/testkit"
)

const (
	switchAddress     = "127.0.0.1:9559"
	controllerMetrics = "127.0.0.1:7480"
)

// site is a soft switch, its controller and two collectors, in a network namespace of their own.
// Packets go from port 1 to port 2. The collectors lie behind ports 3 and 4.
type site struct {
	*testing.T
	*wire
	ns             *lab.Namespace
	sw, controller *lab.Process
	c1, c2         *collector

	layout     layout
	configPath string
	stopLoad   func()
	cuts       int
	// reconfigured is for judge.Books. Only the chaos test sets it.
	reconfigured bool
}

// layout is what the controller's config says. It lists only the collectors that it uses.
type layout struct {
	name       string
	collectors []*collector
	standby    *collector
	// lanes is how many streams each collector has, but for the standby.
	lanes int
	dscp  int
}

// newSite starts the switch, and lays out c1 as its one collector.
func newSite(t *testing.T) *site {
	testkit.Need(t, lab.CheckNamespaces())
	testkit.Need(t, testkit.Program("nft"))
	t.Parallel()
	ns, err := lab.NewNamespace()
	check(t, err)
	t.Cleanup(func() { check(t, ns.Close()) })

	s := &site{T: t, ns: ns, configPath: filepath.Join(t.TempDir(), "ringtap.yaml"), stopLoad: func() {}}
	for port := 1; port <= 4; port++ {
		check(t, ns.Veth(fmt.Sprint("sw", port), ns, fmt.Sprint("end", port), 1500))
	}
	s.c1 = newCollector(s, 1)
	s.c2 = newCollector(s, 2)
	s.wire = newWire(t, ns, s.collectors())
	s.layout = layout{name: "edge1", collectors: []*collector{s.c1}, lanes: 1}
	s.startSwitch()
	return s
}

func (s *site) collectors() []*collector { return []*collector{s.c1, s.c2} }

// begin starts the collectors with some flags, programs the switch, and starts the controller.
func (s *site) begin(flags string) {
	s.Helper()
	for _, c := range s.collectors() {
		c.flags = strings.Fields(strings.NewReplacer("STORE", c.store(), "EXPORT", c.export).Replace(flags))
	}
	for _, c := range s.layout.used() {
		c.start()
	}
	s.writeConfig()
	s.apply()
	s.startController()
	s.awaitReady()
}

func (s *site) load() { s.stopLoad = s.startLoad() }

func (l layout) used() []*collector {
	if l.standby == nil {
		return l.collectors
	}
	return append(slices.Clone(l.collectors), l.standby)
}

func (l layout) String() string {
	reference := func(c *collector) string { return fmt.Sprintf("{name: %s, port: %d}", c.name, c.port) }
	var references []string
	for _, c := range l.collectors {
		references = append(references, reference(c))
	}
	text := fmt.Sprintf("collector: [%s], dscp: %d", strings.Join(references, ", "), l.dscp)
	if l.lanes > 1 {
		text += fmt.Sprint(", lanes: ", l.lanes)
	}
	if l.standby != nil {
		text += ", standby: " + reference(l.standby)
	}
	return text
}

func (s *site) writeConfig() {
	var collectors []string
	for _, c := range s.layout.used() {
		collectors = append(collectors, fmt.Sprintf("{name: %s, address: %q}", c.name, c.advertised))
	}
	text := fmt.Sprintf(`collectors: [%s]
switches:
  - name: %s
    address: %s
    target: soft
    telemetry: {%v, mac: "02:00:00:00:00:01", ip: 192.0.2.1}
    forward: [{from: 1, to: 2}]
`, strings.Join(collectors, ", "), s.layout.name, switchAddress, s.layout)
	check(s.T, os.WriteFile(s.configPath+".new", []byte(text), 0o600))
	check(s.T, os.Rename(s.configPath+".new", s.configPath))
}

// replaceStreams changes the config so that every stream must be replaced.
func (s *site) replaceStreams() {
	s.layout.dscp++
	s.layout.dscp %= 64
	s.writeConfig()
}

func (s *site) apply() { s.run("controller", "apply", "--config", s.configPath) }

func (s *site) startSwitch() {
	s.sw = s.start("softswitch", "--port", "1=sw1", "--port", "2=sw2", "--port", "3=sw3", "--port", "4=sw4")
	s.await(s.sw, "msg=serving")
}

func (s *site) killSwitch() {
	s.sw.Kill()
	s.switchKilled()
}

func (s *site) startController() {
	s.controller = s.start("controller", "run", "--config", s.configPath, "--metrics-listen", controllerMetrics)
	s.await(s.controller, "msg=running")
}

func (s *site) ready() error {
	code, text := s.get(controllerMetrics + "/readyz")
	if code != http.StatusOK {
		return fmt.Errorf("the controller is not ready: %s", text)
	}
	return nil
}

func (s *site) awaitReady() {
	s.Helper()
	testkit.Eventually(s.T, s.ready)
}

// settle waits until the controller is content, and records come to each collector of the layout.
func (s *site) settle() {
	s.Helper()
	s.awaitReady()
	for _, c := range s.layout.collectors {
		c.awaitRecords()
	}
	s.tapRestored()
}

// cut drops the packets that match, until mend is called.
func (s *site) cut(matches ...string) (mend func()) {
	s.cuts++
	table := fmt.Sprint("inet cut", s.cuts)
	script := fmt.Sprintf("add table %s; add chain %[1]s in { type filter hook input priority 0; };", table)
	for _, match := range matches {
		script += fmt.Sprintf("add rule %s in %s drop;", table, match)
	}
	check(s.T, s.ns.Run("nft", script))
	return func() { check(s.T, s.ns.Run("nft", "delete table "+table)) }
}

// cutService drops both directions of the connections to a TCP address.
func (s *site) cutService(address string) (mend func()) {
	_, port, _ := net.SplitHostPort(address)
	return s.cut("tcp dport "+port, "tcp sport "+port)
}

// note adds a line to the test's log, with the time that the programs' logs can be matched to.
func (s *site) note(format string, args ...any) {
	s.Helper()
	s.Log(time.Now().Format("15:04:05.000"), fmt.Sprintf(format, args...))
}

func (s *site) command(program string, args ...string) *exec.Cmd {
	return s.ns.Command(filepath.Join(binDir, program), args...)
}

// start starts a program that runs until the test ends.
func (s *site) start(program string, args ...string) *lab.Process {
	s.Helper()
	p, err := lab.Start(s.command(program, args...))
	check(s.T, err)
	s.Cleanup(func() {
		p.Kill()
		crashed := strings.Contains(p.Output(), "\ngoroutine ") || strings.Contains(p.Output(), "DATA RACE")
		if crashed {
			s.Errorf("%s has crashed, or has a data race", program)
		}
		if s.Failed() {
			s.Logf("%s printed:\n%s", program, p.Output())
		}
	})
	return p
}

func (s *site) await(p *lab.Process, pattern string) {
	s.Helper()
	_, err := p.Await(pattern, 30*time.Second)
	check(s.T, err)
}

// try runs a program to its end.
func (s *site) try(program string, args ...string) (stdout []byte, stderr string, err error) {
	var out, notes bytes.Buffer
	cmd := s.command(program, args...)
	cmd.Stdout = &out
	cmd.Stderr = &notes
	if err := cmd.Start(); err != nil {
		return nil, "", err
	}
	timeout := time.AfterFunc(3*time.Minute, func() { _ = cmd.Process.Signal(syscall.SIGQUIT) }) // which shows where it hangs
	defer timeout.Stop()
	if err := cmd.Wait(); err != nil {
		return nil, "", fmt.Errorf("%s %s: %w\n%.2000s%s", program, strings.Join(args, " "), err, &out, &notes)
	}
	return out.Bytes(), notes.String(), nil
}

// run runs a program that must succeed.
func (s *site) run(program string, args ...string) (stdout []byte, stderr string) {
	s.Helper()
	stdout, stderr, err := s.try(program, args...)
	check(s.T, err)
	return stdout, stderr
}

func (s *site) connect(_ context.Context, address string) (c net.Conn, err error) {
	err = s.ns.Do(func() error {
		c, err = net.DialTimeout("tcp", address, time.Second)
		return err
	})
	return c, err
}

func (s *site) dial(address string) *grpc.ClientConn {
	soon := backoff.Config{BaseDelay: 20 * time.Millisecond, Multiplier: 1, MaxDelay: 20 * time.Millisecond}
	conn, err := grpc.NewClient("passthrough:///"+address,
		grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithContextDialer(s.connect),
		grpc.WithConnectParams(grpc.ConnectParams{Backoff: soon, MinConnectTimeout: time.Second}))
	check(s.T, err)
	s.Cleanup(func() { _ = conn.Close() })
	return conn
}

func (s *site) get(url string) (code int, text string) {
	dial := func(ctx context.Context, _, address string) (net.Conn, error) { return s.connect(ctx, address) }
	client := http.Client{Timeout: 10 * time.Second, Transport: &http.Transport{DisableKeepAlives: true, DialContext: dial}}
	resp, err := client.Get("http://" + url)
	if err != nil {
		return 0, err.Error()
	}
	defer func() { _ = resp.Body.Close() }()
	body, _ := io.ReadAll(resp.Body)
	return resp.StatusCode, string(body)
}

func (s *site) awaitDone(done <-chan struct{}) {
	s.Helper()
	select {
	case <-done:
	case <-time.After(30 * time.Second):
		s.Fatal("the call that the test waits for has not come")
	}
}
