package robustness

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"os"
	"regexp"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/ringtap/ringtap/internal/dev/testkit"
)

// storages are the ways in which a run's collectors may keep their records.
var storages = []string{
	"--store STORE --export EXPORT --export-every 1s",
	"--store STORE --buffer disk",
	"--store STORE --buffer disk --store-max-age 4s --export EXPORT --export-every 1s",
	smallSegments,
	"--store STORE",
	"",
}

// chaos is one seeded run. Its choices follow from the seed alone, though their timing does not.
type chaos struct {
	*site
	random *rand.Rand
	faults []fault
	active []activeFault
}

type activeFault struct {
	name, holds string
	mend        func()
}

func newChaos(t *testing.T, seed uint64) *chaos {
	return &chaos{site: newSite(t), random: rand.New(rand.NewPCG(seed, 0))}
}

func chaosSettings(t *testing.T) (seed uint64, length time.Duration) {
	seed, err := strconv.ParseUint(cmp.Or(os.Getenv("RINGTAP_SEED"), "0"), 10, 64)
	check(t, err)
	length, err = time.ParseDuration(cmp.Or(os.Getenv("RINGTAP_CHAOS"), "8s"))
	check(t, err)
	return seed, length
}

// TestChaos runs RINGTAP_SEEDS seeds from RINGTAP_SEED on, each with about RINGTAP_CHAOS of faults.
// RINGTAP_FAULTS is a regular expression that narrows the faults by name.
func TestChaos(t *testing.T) {
	testkit.Need(t, testkit.Program("strace"))
	first, length := chaosSettings(t)
	seeds, err := strconv.ParseUint(cmp.Or(os.Getenv("RINGTAP_SEEDS"), strconv.Itoa(len(storages))), 10, 64)
	check(t, err)

	for seed := first; seed < first+seeds; seed++ {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			c := newChaos(t, seed)
			c.prepare(storages[seed%uint64(len(storages))])
			c.injectFor(length)
			c.mendAll()
			c.finish()
		})
	}
}

// prepare starts the site, and chooses about half of the faults. Few faults meet each
// other often, and a run in which nothing is erased is held to the stricter rules.
func (c *chaos) prepare(storage string) {
	c.chooseCollectors()
	c.begin(storage)
	for _, other := range c.collectors() {
		if !other.running() {
			other.start()
		}
	}
	c.load()
	c.note("%v; flags: %s", c.layout, storage)

	allowed, err := regexp.Compile(os.Getenv("RINGTAP_FAULTS"))
	check(c.T, err)
	for _, f := range faults {
		chosen := c.random.IntN(2) == 0 && allowed.MatchString(f.name)
		if chosen && (f.needs == "" || c.c1.has(f.needs)) {
			c.faults = append(c.faults, f)
		}
	}
	if len(c.faults) == 0 {
		c.faults = faults[:1]
	}
}

func (c *chaos) chooseCollectors() {
	first := c.c1
	second := c.c2
	if c.random.IntN(2) == 0 {
		first, second = second, first
	}
	c.layout.collectors = []*collector{first}
	c.layout.standby = nil
	c.layout.lanes = 1 + c.random.IntN(2)
	switch c.random.IntN(3) {
	case 0:
		c.layout.standby = second
	case 1:
		c.layout.collectors = c.collectors()
	}
}

// injectFor starts and mends faults, up to three at a time, until its pauses add up to a length.
func (c *chaos) injectFor(length time.Duration) {
	for length > 0 {
		choice := c.random.IntN(10)
		switch {
		case choice == 0:
			c.mendAll()
		case choice <= 2*len(c.active) || len(c.active) == 3:
			c.mend(c.random.IntN(len(c.active)))
		default:
			c.inject(c.faults[c.random.IntN(len(c.faults))], c.chooseVictim())
		}
		length -= c.pause()
	}
}

// pause is often so short that the next fault comes during the recovery from the last.
func (c *chaos) pause() time.Duration {
	longest := []int{30, 300, 1500}[c.random.IntN(3)]
	pause := time.Duration(1+c.random.IntN(longest)) * time.Millisecond
	time.Sleep(pause)
	return pause
}

// chooseVictim prefers the collector that has the first lane.
func (c *chaos) chooseVictim() *collector {
	if c.random.IntN(4) == 0 {
		return c.collectors()[c.random.IntN(2)]
	}
	return c.layout.collectors[0]
}

// inject starts a fault, unless one that lasts is in its way.
func (c *chaos) inject(f fault, victim *collector) {
	name := f.name
	holds := f.holds
	if f.ofCollector {
		name += " " + victim.name
		holds += " " + victim.name
	}
	if c.held(holds) || f.alone && len(c.active) > 0 || f.live && c.held("process "+victim.name) {
		return
	}
	c.note("fault: %s", name)
	mend := f.start(c, victim)
	if mend != nil {
		c.active = append(c.active, activeFault{name, holds, mend})
	}
}

func (c *chaos) held(part string) bool {
	return slices.ContainsFunc(c.active, func(f activeFault) bool { return f.holds == part })
}

func (c *chaos) mend(i int) {
	f := c.active[i]
	c.active = slices.Delete(c.active, i, i+1)
	c.note("mend: %s", f.name)
	f.mend()
}

// mendAll ends every fault, waits until all is well, and asks each collector how it stands.
func (c *chaos) mendAll() {
	for len(c.active) > 0 {
		c.mend(c.random.IntN(len(c.active)))
	}
	c.settle()
	c.note("all is well")
	for _, each := range c.collectors() {
		each.status()
		if each.has("--store") {
			each.askLive()
		}
	}
}
