package store

import (
	"fmt"
	"os"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

func residentBytes(t *testing.T) int {
	text, err := os.ReadFile("/proc/self/statm")
	check(t, err)
	var size, resident int
	_, err = fmt.Sscan(string(text), &size, &resident)
	check(t, err)
	return resident * os.Getpagesize()
}

// mapsWhileFilling counts how often the process could map a page while a new ring was between a quarter and three quarters resident.
func mapsWhileFilling(t *testing.T) (count int) {
	const size = 128 << 20
	before := residentBytes(t)
	var ring *Ring
	made := make(chan error, 1)
	go func() {
		var err error
		ring, err = NewRing(RingOptions{Size: size, Epoch: testEpoch})
		made <- err
	}()

	for last := 0; len(made) == 0; {
		page, err := unix.Mmap(-1, 0, os.Getpagesize(), unix.PROT_READ, unix.MAP_ANON|unix.MAP_PRIVATE)
		check(t, err)
		check(t, unix.Munmap(page))
		filled := residentBytes(t) - before
		if filled > max(last, size/4) && filled < size*3/4 {
			count++
		}
		last = filled
	}
	check(t, <-made)
	check(t, ring.Close())
	if ring.HugePages() {
		t.Skip("reserved huge pages do not count as resident")
	}
	return count
}

// The Go runtime maps memory to grow its heap, and every goroutine that allocates waits for that.
func TestMakingARingDoesNotHoldUpTheProcess(t *testing.T) {
	deadline := time.Now().Add(30 * time.Second) // a loaded machine may need many tries to run both threads at once
	for mapsWhileFilling(t) < 3 {
		if time.Now().After(deadline) {
			t.Fatal("no page can be mapped while a ring is being filled")
		}
	}
}
