package store

import (
	"errors"
	"os"
	"path/filepath"
	"sync"
	"time"
)

const (
	probeName     = "ringtap.probe"
	probeSize     = 256 << 10
	probeInterval = time.Second

	// lossShownFor is how long a writer counts as failing after it has lost what it had written.
	lossShownFor = 3 * time.Second
)

// writerHealth is whether a history can be written. It is safe for concurrent use.
type writerHealth struct {
	report func(error) // may be nil

	mu       sync.Mutex
	failure  error
	failures uint64    // how many times fail has been called
	probeAt  time.Time // when the next probe is due
	probing  bool
	// mustProbe means that a write that works proves nothing, as after a failed fsync.
	mustProbe bool
	// failedSync is the first fsync that failed. No later one makes up for it.
	failedSync error
}

func (h *writerHealth) err() error {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.failure
}

// set changes the failure, and reports when one starts or ends. The caller holds mu, which set releases.
func (h *writerHealth) set(err error) {
	changed := (err == nil) != (h.failure == nil)
	h.failure = err
	h.mu.Unlock()
	if changed && h.report != nil {
		h.report(err)
	}
}

// fail takes the error of a write.
func (h *writerHealth) fail(err error) {
	h.mu.Lock()
	h.failures++
	if h.mustProbe {
		err = h.failure // the graver one
	} else {
		h.probeAt = time.Now().Add(probeInterval)
	}
	h.set(err)
}

// lose takes an error by which blocks that were written may be gone.
func (h *writerHealth) lose(err error) {
	h.mu.Lock()
	h.failures++
	h.mustProbe = true
	h.probeAt = time.Now().Add(lossShownFor)
	h.set(err)
}

// failSync takes the error of an fsync.
func (h *writerHealth) failSync(err error) {
	h.mu.Lock()
	if h.failedSync == nil {
		h.failedSync = err
	}
	h.mu.Unlock()
	h.lose(err)
}

// wroteRecords ends a failure to write.
func (h *writerHealth) wroteRecords() {
	h.mu.Lock()
	if h.mustProbe {
		h.mu.Unlock()
		return
	}
	h.set(nil)
}

// probeIfDue tries the disk in the background, so that a failure ends even if no record comes.
func (h *writerHealth) probeIfDue(dir string, background *sync.WaitGroup) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.failure == nil || h.probing || time.Now().Before(h.probeAt) {
		return
	}
	h.probing = true
	failuresBefore := h.failures
	background.Go(func() {
		err := probe(filepath.Join(dir, probeName))
		h.mu.Lock()
		h.probing = false
		if h.failures != failuresBefore {
			h.mu.Unlock()
			return
		}
		if err != nil {
			h.probeAt = time.Now().Add(probeInterval)
			h.mu.Unlock()
			return
		}
		h.mustProbe = false
		h.set(nil)
	})
}

// probe writes as much as a usual block, waits for the disk, and removes the file.
func probe(path string) error {
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	_, err = f.Write(make([]byte, probeSize))
	return errors.Join(err, syncFile(f), f.Close(), os.Remove(path))
}

// final returns what keeps a history that has closed from being whole on its disk.
func (h *writerHealth) final() error {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.failedSync != nil {
		return h.failedSync
	}
	return h.failure
}
