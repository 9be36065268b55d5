package tests

import (
	"fmt"
	"math"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/ringtap/ringtap/internal/dev/lab"
	"github.com/ringtap/ringtap/internal/dev/testkit"

	api "github.com/ringtap/ringtap/api/ringtap/v1"
)

// startTap starts a collector, and a soft switch that taps what the test sends into the cable that is returned.
func (h host) startTap(collectorFlags ...string) (collector *lab.Process, in *cable) {
	h.wirePorts(2)
	collector, _ = h.serve("collector", append([]string{"serve", "--ring", "1MiB"}, collectorFlags...)...)
	h.startSwitch("soft", 2)
	config := h.config("soft", "ip: 127.0.0.1", "")
	h.run("controller", "apply", "--config", config)
	h.start("controller", "run", "--config", config)
	return collector, h.plug("end1")
}

func TestRecordsThatWaitOutAFreezeKeepTheirTimes(t *testing.T) {
	const count = 100
	const freeze = 3 * time.Second
	t.Parallel()
	h := newHost(t)
	dir := t.TempDir()
	collector, in := h.startTap("--store", dir)
	out := h.plug("end2")

	// sendFrozen returns when the switch had forwarded the packets.
	sendFrozen := func(first int) time.Time {
		collector.Signal(syscall.SIGSTOP)
		time.Sleep(100 * time.Millisecond) // for all its threads to stop
		in.send(t, segments(first, count)...)
		out.received(t, first+count)
		forwarded := time.Now()
		time.Sleep(freeze)
		collector.Signal(syscall.SIGCONT)
		h.awaitCollected(uint64(first + count))
		return forwarded
	}

	// Nothing can date a switch's very first records. After a record that did not wait, the clock is known.
	sendFrozen(0)
	h.await(collector, `level=WARN msg="the first records waited.* late" switch=`)
	time.Sleep(freeze)
	in.send(t, segments(count, count)...)
	h.awaitCollected(2 * count)
	h.await(collector, `records before \d+ may be up to \S+ late`)
	forwarded := sendFrozen(2 * count)

	collector.Stop()
	records := h.query(dir)
	late := records[len(records)-1].Time.Sub(forwarded)
	if len(records) != 3*count || late > freeze/2 {
		t.Errorf("the last of %d records is %v late", len(records), late)
	}
}

// Cutting a file short gives its mapping the same signal as a disk that fails.
func TestAStreamWhoseRingFileFailsIsReplaced(t *testing.T) {
	t.Parallel()
	h := newHost(t)
	dir := t.TempDir()
	collector, in := h.startTap("--store", dir, "--buffer", "disk")
	in.send(t, segments(0, 100)...)
	h.awaitCollected(100)

	rings, err := filepath.Glob(filepath.Join(dir, "rings", "*.ring"))
	check(t, err)
	check(t, os.Truncate(rings[0], 0))
	sent := 100
	testkit.Eventually(t, func() error {
		in.send(t, segments(sent, 10)...)
		sent += 10
		b := h.report("collector", "status")
		if len(b.Streams) != 2 || b.Streams[0].State != "closed" || b.Streams[1].Collected == 0 {
			return fmt.Errorf("%+v", b)
		}
		return nil
	})

	failed := h.report("collector", "status").Streams[0]
	h.awaitCollected(uint64(sent) - failed.Lost)
	h.await(collector, "I/O error")
	collector.Stop()
	stored := len(h.query(dir))
	if !failed.Exact || failed.Collected != 100 || stored+int(failed.Lost) != sent {
		t.Errorf("of %d packets %d are stored, and the failed stream is %+v", sent, stored, failed)
	}
}

func TestASuspendedTailCarriesOn(t *testing.T) {
	t.Parallel()
	h := newHost(t)
	collector, in := h.startTap()
	printed, err := os.Create(filepath.Join(t.TempDir(), "tail.json"))
	check(t, err)
	defer func() { check(t, printed.Close()) }()
	cmd := h.command("collector", "tail", "--json")
	cmd.Stdout = printed
	tail := h.launch("tail", cmd)
	h.await(tail, "following")

	tail.Signal(syscall.SIGSTOP)
	time.Sleep(10 * time.Second)
	in.send(t, segments(0, 100)...)
	h.awaitCollected(100)
	tail.Signal(syscall.SIGCONT)
	testkit.Eventually(t, func() error {
		text, _ := os.ReadFile(printed.Name())
		if strings.Count(string(text), `"seq"`) != 100 {
			return fmt.Errorf("it printed %.200s", text)
		}
		return nil
	})

	collector.Stop()
	<-tail.Exited()
	h.await(tail, "broke off: the collector has stopped")
	text, err := os.ReadFile(printed.Name())
	check(t, err)
	coverage := decode[struct{ Coverage map[string]any }](t, string(text))[0].Coverage
	if coverage["matched"] != 100.0 || coverage["lost"] != 0.0 || coverage["interrupted"] != true {
		t.Errorf("the coverage is %v", coverage)
	}
}

func TestALastSeenThatMakesNoSenseIsRefused(t *testing.T) {
	const escape = "\x1b[2J"
	h := newHost(t)
	_, address := h.serve("collector", "serve")
	client := api.NewCollectorServiceClient(h.dial(address))
	var epoch uint32
	closeWith := func(spoil func(*api.Stream)) error {
		epoch++
		seen := &api.Stream{Source: &api.Source{Switch: "a"}, Target: &api.Target{Epoch: epoch}, Opened: timestamppb.Now(), Error: escape}
		spoil(seen)
		_, err := client.CloseStream(t.Context(), &api.CloseStreamRequest{Epoch: epoch, FinalSent: new(uint64(5)), LastSeen: seen})
		return err
	}

	check(t, closeWith(func(*api.Stream) {}))
	for what, spoil := range map[string]func(*api.Stream){
		"the year 10000": func(s *api.Stream) { s.Opened = timestamppb.New(time.Date(10000, 1, 1, 0, 0, 0, 0, time.UTC)) },
		"the last time":  func(s *api.Stream) { s.Opened.Seconds = math.MaxInt64 },
		"the name":       func(s *api.Stream) { s.Source.Switch = escape },
		"the buffer":     func(s *api.Stream) { s.Buffer = escape },
		"the address":    func(s *api.Stream) { s.Source.Address = escape },
		"the probe":      func(s *api.Stream) { s.Probe = escape },
		"the epoch":      func(s *api.Stream) { s.Target.Epoch++ },
	} {
		err := closeWith(spoil)
		if status.Code(err) != codes.InvalidArgument {
			t.Errorf("%s gives %v", what, err)
		}
	}

	streams := h.report("collector", "status").Streams
	shown := h.run("collector", "status").stdout + h.run("collector", "status", "--json").stdout
	if len(streams) != 1 || streams[0].Lost != 5 || strings.Contains(shown, "[2J") {
		t.Errorf("the status is %q", shown)
	}
}

func TestCheckRefusesWhatServeWould(t *testing.T) {
	h := newHost(t)
	places := strings.NewReplacer("DIR", t.TempDir())
	for flags, says := range map[string]string{
		"--tls-cert x":                      "give both",
		"--tls-cert x --tls-key y":          "cannot use TLS certificate x",
		"--tls-ca x":                        "needs a certificate",
		"--listen 0.0.0.0:7470":             "--insecure",
		"--metrics-listen 7471":             "--metrics-listen",
		"--metrics-listen 0.0.0.0:7471":     "--insecure",
		"--engine xdp":                      "give --interface",
		"--address 0.0.0.0":                 "name the one address",
		"--store DIR --store-max-size 1MiB": "at least 16MiB",
	} {
		for _, command := range []string{"collector serve ", "collector serve --check "} {
			h.refuses(strings.Fields(command+places.Replace(flags)), says)
		}
	}
	if !strings.Contains(h.run("collector", "serve", "--help").stdout, "udp, or memory") {
		t.Error("the help of --engine lacks memory")
	}
}

func TestBufferMemoryWinsOverARingDirectory(t *testing.T) {
	h := newHost(t)
	rings := filepath.Join(t.TempDir(), "rings")
	config := testkit.WriteFile(t, "collector.yaml", "ring_dir: "+rings)
	settings := h.run("collector", "serve", "--check", "--config", config).stdout
	if !strings.Contains(settings, `buffer: "disk"`) {
		t.Errorf("with a directory alone, the settings are:\n%s", settings)
	}

	collector, _ := h.startTap("--config", config, "--buffer", "memory")
	h.await(collector, "rings is not used")
	served := h.report("collector", "status").Streams[0]
	demo := h.report("collector", "demo", "--count", "10", "--ring-dir", rings, "--buffer", "memory").Streams[0]
	_, err := os.Stat(rings)
	if served.Buffer != "memory" || demo.Buffer != "memory" || err == nil {
		t.Errorf("serve's buffer is %s and demo's %s, and the directory says %v", served.Buffer, demo.Buffer, err)
	}
}
