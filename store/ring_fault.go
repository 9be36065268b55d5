package store

import (
	"fmt"
	"runtime/debug"
	"unsafe"
)

// An I/O error under a mapped file arrives as the signal SIGBUS, which ends a process.
// This file turns it into an error of the one ring.

// Err says why the ring's file can no longer be used, or is nil. From then on the ring's Reader
// counts every record that it has not collected as lost. Err may run beside all other methods.
func (r *Ring) Err() error {
	err := r.fault.Load()
	if err == nil {
		return nil
	}
	return *err
}

// guard calls touch, which may use the mapping. If the file fails under it, touch ends there and Err says so.
func (r *Ring) guard(touch func()) {
	before := debug.SetPanicOnFault(true)
	defer debug.SetPanicOnFault(before)
	defer r.recoverFault()
	touch()
}

// recoverFault ends a panic that came from the ring's mapping, and lets any other go on.
func (r *Ring) recoverFault() {
	cause := recover()
	if cause == nil {
		return
	}
	fault, isFault := cause.(interface{ Addr() uintptr })
	start := uintptr(unsafe.Pointer(unsafe.SliceData(r.mapping)))
	if !isFault || r.file == nil || fault.Addr()-start >= uintptr(len(r.mapping)) {
		panic(cause)
	}
	err := fmt.Errorf("ring file %s has an I/O error, or was cut short: check its disk with `dmesg` and `df`", r.file.Name())
	r.fault.CompareAndSwap(nil, &err)
}
