// Package clib calls C libraries that are loaded at run time, so that a build
// needs neither cgo nor their headers.
package clib

import (
	"fmt"
	"runtime"
	"sync"
	"syscall"
	"unsafe"

	"github.com/ebitengine/purego"
)

// Func is a C function whose arguments and result are integers or pointers.
type Func uintptr

// Load opens a shared library, and finds each of its functions by name.
func Load(file string, funcs map[string]*Func) error {
	if runtime.GOOS != "linux" || unsafe.Sizeof(uintptr(0)) != 8 {
		return fmt.Errorf("%s needs 64-bit Linux, and this is %s on %s", file, runtime.GOOS, runtime.GOARCH)
	}
	library, err := purego.Dlopen(file, purego.RTLD_NOW|purego.RTLD_GLOBAL)
	if err != nil {
		return fmt.Errorf("%s is not installed", file)
	}
	for name, f := range funcs {
		address, err := purego.Dlsym(library, name)
		if err != nil {
			return fmt.Errorf("%s is too old: it lacks %s", file, name)
		}
		*f = Func(address)
	}
	return nil
}

// Call calls f and returns its result.
//
//go:uintptrescapes
func (f Func) Call(args ...uintptr) uintptr {
	result, _, _ := purego.SyscallN(uintptr(f), args...)
	return result
}

var errnoLocation = sync.OnceValue(func() Func {
	address, _ := purego.Dlsym(purego.RTLD_DEFAULT, "__errno_location") // every Linux C library has it
	return Func(address)
})

func (f Func) callWithErrno(args []uintptr) (uintptr, syscall.Errno) {
	runtime.LockOSThread() // each thread has its own errno
	defer runtime.UnlockOSThread()
	errno := At[int32](errnoLocation().Call())
	*errno = int32(syscall.EIO) // for a function that fails and does not say why
	result := f.Call(args...)
	return result, syscall.Errno(*errno)
}

// Make calls a function that returns a pointer, or NULL with errno set.
//
//go:uintptrescapes
func (f Func) Make(args ...uintptr) (uintptr, error) {
	result, errno := f.callWithErrno(args)
	if result == 0 {
		return 0, errno
	}
	return result, nil
}

// Do calls a function that returns 0, an error's number, or -1 with errno set.
//
//go:uintptrescapes
func (f Func) Do(args ...uintptr) error {
	result, errno := f.callWithErrno(args)
	code := int32(result)
	switch code {
	case 0:
		return nil
	case -1:
		return errno
	default:
		return syscall.Errno(max(code, -code)) // some drivers return the number negated
	}
}

// At turns an address that C returned into a Go pointer.
func At[T any](address uintptr) *T { return *(**T)(unsafe.Pointer(&address)) }
