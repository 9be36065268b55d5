package robustness

import (
	"fmt"
	"regexp"
	"strconv"
	"testing"
	"time"

	"github.com/ringtap/ringtap/internal/dev/testkit"
)

const secondControllerMetrics = "127.0.0.1:7490"

// usage is what a service holds.
type usage struct{ heap, goroutines, descriptors float64 }

func (s *site) usage(metrics string) usage {
	s.Helper()
	_, page := s.get(metrics + "/metrics")
	value := func(name string) float64 {
		match := regexp.MustCompile(`(?m)^` + name + ` (\S+)$`).FindStringSubmatch(page)
		if match == nil {
			s.Fatalf("%s has no %s: %.200s", metrics, name, page)
		}
		number, err := strconv.ParseFloat(match[1], 64)
		check(s.T, err)
		return number
	}
	return usage{value("go_memstats_next_gc_bytes"), value("go_goroutines"), value("process_open_fds")}
}

// awaitUsage waits until a service holds little more than it once did.
func (s *site) awaitUsage(metrics string, before usage) {
	s.Helper()
	testkit.Eventually(s.T, func() error {
		now := s.usage(metrics)
		if now.heap > before.heap+32e6 || now.goroutines > before.goroutines+16 || now.descriptors > before.descriptors+8 {
			return fmt.Errorf("%s has grown from %+v to %+v", metrics, before, now)
		}
		s.note("%s went from %.0f to %.0f", metrics, before, now)
		return nil
	})
}

// The second collector and a second controller live through all the faults, and must not grow.
// The first round of faults warms them up, and the others go on for RINGTAP_CHAOS.
func TestNothingGrowsUnderChaos(t *testing.T) {
	seed, length := chaosSettings(t)
	c := newChaos(t, seed)
	c.layout.collectors = c.collectors()
	c.begin("--store STORE --buffer disk --store-max-size 16MiB")
	c.load()
	second := c.start("controller", "run", "--config", c.configPath, "--election-id", "5", "--metrics-listen", secondControllerMetrics)
	c.await(second, "standing by")

	round := func() {
		for _, i := range c.random.Perm(len(faults)) {
			if !regexp.MustCompile("^(kill|cut|replace)").MatchString(faults[i].name) {
				continue
			}
			victim := c.c1
			if faults[i].holds != "process" {
				victim = c.c2
			}
			c.inject(faults[i], victim)
			c.pause()
			c.mendAll()
		}
	}
	round()
	collector := c.usage(c.c2.metrics)
	controller := c.usage(secondControllerMetrics)
	for start := time.Now(); time.Since(start) < length; {
		round()
	}
	c.awaitUsage(c.c2.metrics, collector)
	c.awaitUsage(secondControllerMetrics, controller)

	second.Stop() // it would put back what finish removes
	c.finish()
}
