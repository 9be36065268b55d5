package robustness

import (
	"fmt"
	"path/filepath"
	"time"
)

// fault is one kind of trouble that the chaos test can make.
type fault struct {
	name string
	// holds is the part that no other fault may have meanwhile.
	holds string
	// ofCollector means that it strikes one collector, and alone that it starts only while no other fault lasts.
	ofCollector, alone bool
	// live means that the collector's process must be there, and running.
	live bool
	// needs is a flag that the collectors must have.
	needs string
	// start returns what ends the fault, or nil if it is over.
	start func(c *chaos, victim *collector) (mend func())
}

var faults = []fault{
	{name: "kill", holds: "process", ofCollector: true, start: func(_ *chaos, victim *collector) func() {
		victim.process.Kill()
		return victim.start
	}},
	{name: "kill again during recovery", holds: "process", ofCollector: true, start: func(c *chaos, victim *collector) func() {
		victim.process.Kill()
		c.pause()
		victim.start()
		time.Sleep(time.Duration(c.random.IntN(500)) * time.Millisecond)
		victim.process.Kill()
		return victim.start
	}},
	{name: "stop", holds: "process", ofCollector: true, start: func(_ *chaos, victim *collector) func() {
		victim.process.Stop()
		return victim.start
	}},
	{name: "freeze", holds: "process", ofCollector: true, start: func(_ *chaos, victim *collector) func() {
		return freeze(victim.process)
	}},
	{name: "cut the frames of", holds: "link", ofCollector: true, start: func(_ *chaos, victim *collector) func() {
		return victim.cutFrames()
	}},
	{name: "cut the service of", holds: "service", ofCollector: true, start: func(c *chaos, victim *collector) func() {
		return c.cutService(victim.address)
	}},

	{name: "kill the controller", holds: "controller", start: func(c *chaos, _ *collector) func() {
		c.controller.Kill()
		return c.startController
	}},
	{name: "freeze the controller", holds: "controller", start: func(c *chaos, _ *collector) func() {
		return freeze(c.controller)
	}},
	{name: "kill the switch", holds: "switch", start: func(c *chaos, _ *collector) func() {
		c.killSwitch()
		return c.startSwitch
	}},
	{name: "freeze the switch", holds: "switch", start: func(c *chaos, _ *collector) func() {
		return freeze(c.sw)
	}},
	{name: "cut the switch's service", holds: "switch's service", start: func(c *chaos, _ *collector) func() {
		return c.cutService(switchAddress)
	}},

	{name: "replace the streams", start: func(c *chaos, _ *collector) func() {
		c.replaceStreams()
		return nil
	}},
	{name: "rename the switch", start: func(c *chaos, _ *collector) func() {
		c.layout.name = fmt.Sprint("edge", c.random.IntN(4))
		c.reconfigured = true
		c.writeConfig()
		return nil
	}},
	{name: "move to other collectors", start: func(c *chaos, _ *collector) func() {
		c.chooseCollectors()
		c.reconfigured = true
		c.note("%v", c.layout)
		c.writeConfig()
		return nil
	}},

	{name: "fill the disk of", holds: "disk", ofCollector: true, needs: "--store", start: func(_ *chaos, victim *collector) func() {
		return victim.fillDisk()
	}},
	{name: "fail the I/O of", holds: "disk", ofCollector: true, live: true, needs: "--store", start: failIO},
	{name: "exhaust the files of", holds: "disk", ofCollector: true, live: true, needs: "--store", start: exhaustFiles},
	{name: "delete a file of", ofCollector: true, needs: "--store", start: deleteFile},
	{name: "delete the history of", ofCollector: true, alone: true, needs: "--store", start: deleteHistory},
	{name: "flood past the size cap", alone: true, needs: "--store-max-size", start: func(c *chaos, _ *collector) func() {
		c.send(70000)
		return nil
	}},
}

func failIO(c *chaos, victim *collector) func() {
	calls := []string{"pwrite64", "fsync,msync", "pwrite64,fsync,msync", "pread64"}[c.random.IntN(4)]
	c.note("%s", calls)
	return victim.failCalls(calls)
}

func exhaustFiles(c *chaos, victim *collector) func() { return victim.exhaustFiles(c.random.IntN(2)) }

func deleteFile(c *chaos, victim *collector) func() {
	pattern := []string{"*.rts", "*.rts", "*.rts", "rings/*", "streams.json", "ringtap.lock"}[c.random.IntN(6)]
	which := c.random.Int()
	paths, _ := filepath.Glob(filepath.Join(victim.store(), pattern))
	if len(paths) > 0 {
		c.note("%s", paths[which%len(paths)])
		victim.erase(paths[which%len(paths)])
	}
	return nil
}

// deleteHistory waits until the collector has noticed. If it were killed before that, nothing would be left to tell of the history.
func deleteHistory(_ *chaos, victim *collector) func() {
	victim.awaitFailing(false)
	victim.erase(victim.store())
	victim.awaitFailing(true)
	victim.awaitFailing(false)
	return nil
}
