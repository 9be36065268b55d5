package tests

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/ringtap/ringtap/internal/dev/lab"
	"github.com/ringtap/ringtap/internal/dev/testkit"
)

// These tests run each benchmark briefly, to check that it works. None checks how fast it is.

type sweep struct {
	Interrupted bool
	MaxLossless map[string]float64 `json:"max_lossless_pps"`
	Runs        []struct {
		Link, Engine, Buffer           string
		RingBytes                      uint64  `json:"ring_bytes"`
		Target                         float64 `json:"target_pps"`
		Offered                        float64 `json:"offered_pps"`
		RateMet                        bool    `json:"rate_met"`
		Sent, Collected, Lost, Overrun uint64
		Unstored, Gaps                 *uint64
		Lanes                          int
		StoredBytes                    *uint64 `json:"stored_bytes"`
	}
}

func (h host) sweep(flags string, more ...string) (s sweep, dir string) {
	h.Helper()
	dir = h.TempDir()
	args := slices.Concat([]string{"loss", "--json", "--out", dir}, strings.Fields(flags), more)
	s = decode[sweep](h.T, h.run("bench", args...).stdout)[0]
	for _, r := range s.Runs {
		nearTarget := r.Offered > 0.98*r.Target && r.Offered < 1.02*r.Target
		if r.Sent != r.Collected+r.Lost+r.Overrun || r.Collected == 0 || r.RateMet != nearTarget {
			h.Errorf("%+v", r)
		}
	}
	return s, dir
}

func TestLossOnEveryLink(t *testing.T) {
	for link, engine := range map[string]string{"dma": "dma", "memory": "memory", "udp": "udp", "veth": "xdp", "bmv2": "packet"} {
		t.Run(link, func(t *testing.T) {
			rates := "20k,40k"
			switch link {
			case "bmv2":
				testkit.Want(t, lab.CheckBMv2())
				rates = "700,800"
			case "veth":
				testkit.Need(t, lab.CheckNamespaces())
			}
			s, dir := host{T: t}.sweep("--runs 1 --duration 300ms --link " + link + " --rates " + rates)
			if len(s.Runs) != 4 || s.Runs[0].Link != link || s.Runs[0].Engine != engine || s.Runs[1].Buffer != "disk" ||
				s.Runs[0].Target*0.3*128 < 3*float64(s.Runs[0].RingBytes) {
				t.Errorf("%+v", s)
			}
			for suffix, part := range map[string]string{
				"json": `"rate_met"`,
				"csv":  "\n" + link + "," + engine,
				"svg":  "Loss on the " + link + " link",
				"png":  "PNG",
			} {
				paths, _ := filepath.Glob(filepath.Join(dir, "*."+suffix))
				content, err := os.ReadFile(strings.Join(paths, ""))
				if err != nil || !strings.Contains(string(content), part) {
					t.Errorf("the %s lacks %q: %v", suffix, part, err)
				}
			}
		})
	}
}

// The benchmark itself fails unless the ledgers of all lanes add up to what was generated.
func TestLossWithLanes(t *testing.T) {
	for _, flags := range []string{"--link dma", "--link memory --store", "--link udp"} {
		s, _ := host{T: t}.sweep("--lanes 3 --runs 1 --duration 300ms --rates 100k --buffer memory " + flags)
		r := s.Runs[0]
		if r.Lanes != 3 || r.Gaps == nil || (*r.Gaps == 0) != (r.Collected == r.Sent) {
			t.Errorf("%s: %+v", flags, r)
		}
	}
}

// The benchmark itself fails unless the history holds every record that it does not count as unstored.
func TestLossWithAHistoryStoresEverydayTraffic(t *testing.T) {
	for _, link := range []string{"dma", "memory"} {
		s, _ := host{T: t}.sweep("--store --runs 1 --duration 300ms --rates 200k --buffer memory --link " + link)
		r := s.Runs[0]
		if r.Unstored == nil || r.StoredBytes == nil {
			t.Fatalf("%s: %+v", link, r)
		}
		if *r.Unstored != 0 || *r.StoredBytes < 8*r.Collected {
			t.Errorf("%s: %d records take %d bytes, and %d are unstored", link, r.Collected, *r.StoredBytes, *r.Unstored)
		}
	}
}

func TestARateThatIsMissedIsNotPlotted(t *testing.T) {
	s, dir := host{T: t}.sweep("--runs 1 --duration 50ms --link memory --buffer memory --rates 2G --ring 1MiB")
	paths, _ := filepath.Glob(filepath.Join(dir, "*.svg"))
	plot, _ := os.ReadFile(paths[0])
	if s.Runs[0].RateMet || !strings.Contains(string(plot), "1 of 1 runs missed") || strings.Contains(string(plot), "memory buffer") {
		t.Errorf("%+v", s)
	}
}

func TestFindMaxHalvesTheInterval(t *testing.T) {
	s, _ := host{T: t}.sweep("--find-max --runs 1 --duration 50ms --buffer memory --rates 2G --ring 16MiB")
	if _, found := s.MaxLossless["memory"]; !found || len(s.Runs) != 8 || s.Runs[1].Target != 1e9 || s.MaxLossless["memory"] >= 1e9 {
		t.Errorf("%+v", s)
	}
}

func TestCtrlCKeepsTheRunsSoFar(t *testing.T) {
	h, dir := host{T: t}, t.TempDir()
	p := h.start("bench", "loss", "--rates", "100k", "--runs", "100", "--duration", "100ms", "--out", dir)
	h.await(p, "3 of 200: dma link.* left")
	p.Signal(syscall.SIGINT)
	<-p.Exited()
	paths, _ := filepath.Glob(filepath.Join(dir, "*.json"))
	saved, err := os.ReadFile(strings.Join(paths, ""))
	check(t, err)
	state := p.Stop()
	s := decode[sweep](t, string(saved))[0]
	if !state.Success() || !s.Interrupted || len(s.Runs) < 2 {
		t.Errorf("%s", saved)
	}
}

func TestLossOnAnExternalSwitch(t *testing.T) {
	h, rate := newHost(t), testkit.WriteFile(t, "rate", "0\n")
	h.serve("collector", "serve", "--ring", "2MiB")
	h.serve("softswitch", "--generate", "--rate-file", rate)
	s, _ := h.sweep("--link external --lanes 2 --rates 20k,40k --runs 1 --duration 500ms",
		"--config", testkit.Root("examples", "loopback.yaml"), "--set-rate", "echo {rate} >"+rate)
	if len(s.Runs) != 2 || s.Runs[0].Engine != "udp" || s.Runs[0].Buffer != "memory" ||
		s.Runs[0].RingBytes != 2<<20 || s.Runs[0].Lanes != 2 || s.Runs[1].Sent <= s.Runs[0].Sent {
		t.Errorf("%+v", s)
	}
}

// measures runs a benchmark that must give figures for all the names.
func (h host) measures(command string, names ...string) {
	h.Helper()
	results := decode[struct{ Results []map[string]any }](h.T, h.run("bench", strings.Fields(command+" --json")...).stdout)[0].Results
	for _, name := range names {
		i := slices.IndexFunc(results, func(r map[string]any) bool { return r["name"] == name })
		switch {
		case i >= 0 && results[i]["skipped"] != nil:
			testkit.Need(h.T, fmt.Errorf("%s: %v", name, results[i]["skipped"]))
		case i < 0 || results[i]["mpps"] == nil || results[i]["cpu_ns_per_record"] == nil:
			h.Errorf("%s has no figures in %v", name, results)
		case results[i]["loss"] != nil && name != "dpdk" && results[i]["drain_ns_per_record"] == nil:
			h.Errorf("%s has no drain time in %v", name, results[i])
		}
	}
}

func TestComparisonsGiveTheirFigures(t *testing.T) {
	const everyPeer = "udp-socket ringtap-packet ringtap-xdp ringtap-probe ringtap-mirror ringtap-mirror-socket tcpdump dpdk"
	for command, names := range map[string]string{
		"cpu --duration 100ms":                             "icrc icrc-naive responder responder-naive reader reader-naive copy icrc-isal",
		"scale --duration 100ms --ring 128MiB --streams 4": "reader-1x128MiB responder-4x64MiB",
		"disk --size 4MiB --runs 1":                        "disk history history-raw history-flood verify tshark",
		"peers --duration 100ms --runs 1 --rate 50k":       everyPeer,
		"drops --records 200k --runs 1":                    "flows drops",
		"import --packets 5k --runs 1":                     "import-headers tshark-headers import-whole tshark-whole",
		"query --records 50k --tshark-records 5k --runs 1": "scan tshark scan-50000 second-50000 flows-50000 " +
			"duckdb-top duckdb-flows-scattered",
		"console --records 50k --runs 1 --rate 100k --duration 700ms": "collection collection-with-pages " +
			"overview duckdb-overview traffic-src top-src zoom-100us duckdb-top-src-scattered",
	} {
		t.Run(strings.Fields(command)[0], func(t *testing.T) {
			if strings.HasPrefix(command, "peers") {
				testkit.Need(t, lab.CheckNamespaces())
			}
			host{T: t}.measures(command, strings.Fields(names)...)
		})
	}
}

func TestBenchmarksThatMakeNoSenseAreRefused(t *testing.T) {
	for flags, says := range map[string]string{
		"--rates 15M,fast":       "such as 250k",
		"--rates 0":              "--rates",
		"--runs 0":               "--runs",
		"--duration 0s":          "10ms to 1h",
		"--buffer tape":          "memory or disk",
		"--rates 1k --ring 1GiB": "lower --ring",
		"--rates 2G --duration 1h --ring 64GiB --buffer memory": "lower --ring",
		"--link external":   "--set-rate",
		"--dir /dev/null/x": "--dir",
		"--out /dev/null/x": "--out",
	} {
		host{T: t}.refuses(strings.Fields("bench loss "+flags), says)
	}
}
