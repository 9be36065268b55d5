package engine

import "errors"

// A region may map a file, and an I/O error under it arrives as the signal SIGBUS. Handle has the
// runtime turn that into a panic, and this file turns the panic into the failure of one queue pair.

var errRegionFailed = errors.New("its ring file has an I/O error, or was cut short: check that disk with `dmesg` and `df`")

// place copies a payload to its target in a region. It reports false if the region's file has failed.
func place(target, payload []byte) (placed bool) {
	defer func() { placed = !isFault(recover()) }()
	copy(target, payload)
	return true
}

// write is writeRecords, but it also stops at a record whose region fails. The full checks then find that failure again.
func (b *fastBatch) write(from, n int) (stopped int) {
	defer func() {
		if isFault(recover()) {
			stopped = b.writing
		}
	}()
	return writeRecords(b, from, n)
}

// isFault takes what recover returned, and reports whether that was a fault of memory. Any other panic goes on.
func isFault(recovered any) bool {
	if recovered == nil {
		return false
	}
	if _, hasAddress := recovered.(interface{ Addr() uintptr }); !hasAddress {
		panic(recovered)
	}
	return true
}
