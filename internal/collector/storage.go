package collector

import (
	"errors"
	"fmt"
	"os"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/ringtap/ringtap/store"
)

// openDirectories takes the history and the directory of the rings for this collector alone.
func (c *Collector) openDirectories() (err error) {
	if dir := c.config.HistoryDir; dir != "" {
		opts := c.config.History
		opts.Report, opts.Keep = c.reportHistory, c.config.keep()
		if c.history, err = store.CreateHistory(dir, opts); err != nil {
			return err
		}
	}
	if dir := c.config.RingDir; dir != "" {
		if c.ringDir, err = lockRingDir(dir); err != nil && c.history != nil {
			err = errors.Join(err, c.history.Close())
		}
	}
	return err
}

func lockRingDir(dir string) (lock *os.File, err error) {
	if err = os.MkdirAll(dir, 0o700); err == nil {
		lock, err = os.Open(dir)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot keep rings in %s: %w; name a directory that you can write to", dir, err)
	}
	if unix.Flock(int(lock.Fd()), unix.LOCK_EX|unix.LOCK_NB) != nil {
		return nil, errors.Join(fmt.Errorf("another collector keeps its rings in %s: stop it, or name another directory", dir), lock.Close())
	}
	return lock, nil
}

// keep returns what chooses the records for the history, or nil for all. A flow is kept in both directions.
func (c *Config) keep() func(string, *store.Record) bool {
	switches, oneIn := c.KeepSwitches, max(c.KeepFlows, 1)
	if len(switches) == 0 && oneIn == 1 {
		return nil
	}
	return func(name string, r *store.Record) bool {
		return (len(switches) == 0 || slices.Contains(switches, name)) && (oneIn == 1 || flowHash(r) <= ^uint64(0)/oneIn)
	}
}

func (c *Collector) reportHistory(err error) {
	if err != nil {
		c.log.Error("cannot write the history; collecting goes on, and its records count as unstored", "error", err)
	} else {
		c.log.Info("writing the history again")
	}
}

// HistoryEnd returns the position after all that has been written to the history. There must be one.
func (c *Collector) HistoryEnd() store.Position {
	end, _ := c.history.Written()
	return end
}
