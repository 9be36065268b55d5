package rdma

import (
	"errors"
	"fmt"
	"syscall"
	"unsafe"

	"github.com/ringtap/ringtap/internal/engine/clib"
	"github.com/ringtap/ringtap/internal/platform/host"
	"github.com/ringtap/ringtap/internal/platform/units"
)

// ErrLockLimit is wrapped by the error for memory that may not be locked.
var ErrLockLimit = errors.New("run `ulimit -l unlimited` first (LimitMEMLOCK=infinity in systemd), or use a smaller ring")

// LockError words a failure to lock size bytes.
func LockError(size, limit int64) error {
	return fmt.Errorf("%s more cannot be locked under the locked-memory limit of %s: %w", units.Size(size), units.Size(limit), ErrLockLimit)
}

// domain is a protection domain with one memory region and one completion
// queue. Each stream has its own, so that its rkey opens nothing else.
type domain struct {
	device     *Device
	pd, mr, cq uintptr
}

// open registers memory, which must lie outside the Go heap, at the address va.
func (d *domain) open(device *Device, memory []byte, va uint64, access uintptr, completions int) (err error) {
	d.device = device
	limit, limited := host.LockLimit()
	if d.pd, err = ibv.allocPD.Make(device.context); err == nil {
		d.cq, err = ibv.createCQ.Make(device.context, uintptr(completions), 0, 0, 0)
	}
	if err == nil {
		d.mr, err = ibv.regMR.Make(d.pd, uintptr(unsafe.Pointer(&memory[0])), uintptr(len(memory)), uintptr(va), access)
	}
	switch {
	case err == nil:
		return nil
	case errors.Is(err, syscall.ENOMEM) && limited:
		return LockError(int64(len(memory)), limit)
	}
	return fmt.Errorf("%s cannot register %s of memory (%w): use a smaller ring or huge pages, and see `dmesg`", device.Name(), units.Size(int64(len(memory))), err)
}

// RKey returns the key that lets the peer write to the memory.
func (d *domain) RKey() uint32 { return clib.At[ibvMR](d.mr).rkey }

func (d *domain) initAttr(kind int32, sends uint32) *ibvQPInitAttr {
	return &ibvQPInitAttr{sendCQ: d.cq, recvCQ: d.cq, kind: kind, maxSendWR: sends, maxRecvWR: 1, maxSendSG: 1, maxRecvSG: 1}
}

func (d *domain) close() error {
	return errors.Join(release(ibv.deregMR, &d.mr), release(ibv.destroyCQ, &d.cq), release(ibv.deallocPD, &d.pd))
}

// release destroys an object once, if it was made.
func release(destroy clib.Func, object *uintptr) (err error) {
	if *object != 0 {
		err, *object = destroy.Do(*object), 0
	}
	if errors.Is(err, syscall.EIO) {
		return nil // the device has gone, and the object with it
	}
	return err
}
