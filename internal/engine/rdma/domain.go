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

// LockError returns the error for size bytes that cannot be locked under a limit.
func LockError(size, limit int64) error {
	return fmt.Errorf("%s more cannot be locked under the locked-memory limit of %s: %w", units.Size(size), units.Size(limit), ErrLockLimit)
}

// domain is a protection domain with one memory region and one completion
// queue. Each stream has its own, so that its rkey opens nothing else.
type domain struct {
	device     *Device
	pd, mr, cq uintptr
}

// open makes the domain, and says what to do if that fails. memory must lie outside the Go heap.
func (d *domain) open(device *Device, memory []byte, va uint64, access uintptr, completions int) error {
	d.device = device
	limit, limited := host.LockLimit()
	err := d.allocate(memory, va, access, completions)
	if err == nil {
		return nil
	}
	size := int64(len(memory))
	if errors.Is(err, syscall.ENOMEM) && limited {
		return LockError(size, limit)
	}
	const remedy = "use a smaller ring or huge pages, and see `dmesg`"
	return fmt.Errorf("%s cannot register %s of memory (%w): %s", device.Name(), units.Size(size), err, remedy)
}

// allocate makes the protection domain and its completion queue, and registers memory at the address va.
func (d *domain) allocate(memory []byte, va uint64, access uintptr, completions int) (err error) {
	d.pd, err = ibv.allocPD.Make(d.device.context)
	if err != nil {
		return err
	}
	d.cq, err = ibv.createCQ.Make(d.device.context, uintptr(completions), 0, 0, 0)
	if err != nil {
		return err
	}
	d.mr, err = ibv.regMR.Make(d.pd, uintptr(unsafe.Pointer(&memory[0])), uintptr(len(memory)), uintptr(va), access)
	return err
}

// RKey returns the key that lets the peer write to the memory.
func (d *domain) RKey() uint32 { return clib.At[ibvMR](d.mr).rkey }

func (d *domain) initAttr(kind int32, sends uint32) *ibvQPInitAttr {
	return &ibvQPInitAttr{sendCQ: d.cq, recvCQ: d.cq, kind: kind, maxSendWR: sends, maxRecvWR: 1, maxSendSG: 1, maxRecvSG: 1}
}

func (d *domain) free() error {
	return errors.Join(release(ibv.deregMR, &d.mr), release(ibv.destroyCQ, &d.cq), release(ibv.deallocPD, &d.pd))
}

// release destroys an object once, if it was made.
func release(destroy clib.Func, object *uintptr) error {
	if *object == 0 {
		return nil
	}
	err := destroy.Do(*object)
	*object = 0
	if errors.Is(err, syscall.EIO) {
		return nil // the device has gone, and the object with it
	}
	return err
}
