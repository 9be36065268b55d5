package rdma

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/ringtap/ringtap/internal/engine/clib"
)

const (
	// MaxWrite is the most bytes in one WRITE.
	MaxWrite = 32 << 10
	// writeSlots is how many can be under way. Together they stay within the default locked-memory limit.
	writeSlots = 128

	stepTimeout = 5 * time.Second
)

// Writer is the connecting end. One goroutine may use it at a time, and another may call AwaitEnd.
type Writer struct {
	connection
	channel channel
	slots   []byte
	// Reply is the listener's private data, perhaps with zeros after it.
	Reply []byte

	posted, completed uint64
	moved             time.Time // when a write last completed, or was posted with none under way
	request           ibvSendWR
	piece             ibvSGE
	rejected          uintptr
	completions       [16]ibvWC
}

// Dial connects to a listener, and gives it the private data.
func Dial(ctx context.Context, addr netip.AddrPort, private []byte) (*Writer, error) {
	c, err := openChannel()
	if err != nil {
		return nil, err
	}
	w := &Writer{channel: c}
	if err := w.connect(ctx, addr, private); err != nil {
		return nil, errors.Join(err, w.Close())
	}
	return w, nil
}

func (w *Writer) connect(ctx context.Context, addr netip.AddrPort, private []byte) (err error) {
	if w.id, err = w.channel.newID(); err != nil {
		return err
	}
	timeout := uintptr(stepTimeout.Milliseconds())
	if _, err = w.await(ctx, rdmaEventAddrResolved, cm.resolveAddr.Do(w.id, 0, uintptr(unsafe.Pointer(newSockaddr(addr))), timeout)); err == nil {
		_, err = w.await(ctx, rdmaEventRouteResolved, cm.resolveRoute.Do(w.id, timeout))
	}
	if err != nil {
		return fmt.Errorf("no RDMA device reaches %v (%w): %s", addr.Addr(), err, deviceRemedy)
	}
	if w.slots, err = unix.Mmap(-1, 0, writeSlots*MaxWrite, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_ANON|unix.MAP_PRIVATE); err != nil {
		return err
	}
	if err := w.setUp(w.slots, ibvAccessLocalWrite, writeSlots); err != nil {
		return err
	}
	e, err := w.await(ctx, rdmaEventEstablished, cm.connect.Do(w.id, uintptr(unsafe.Pointer(newConnParam(private)))))
	if w.Reply = e.private; err == nil {
		return nil
	}
	if why := unix.ByteSliceToString(e.private); why != "" {
		return fmt.Errorf("%v refuses the connection: %q", addr, why)
	}
	return fmt.Errorf("%v does not answer by RDMA (%w): start `collector serve --rdma-listen` there", addr, err)
}

// await waits for the event that a call leads to, unless the call failed.
func (w *Writer) await(ctx context.Context, kind int32, failure error) (e cmEvent, _ error) {
	ctx, cancel := context.WithTimeout(ctx, 2*stepTimeout)
	defer cancel()
	for ok := false; !ok && failure == nil; e, ok = w.channel.next() {
		if !awaitReadable(ctx, w.channel.fd()) {
			return e, errors.New("timed out")
		}
	}
	switch {
	case failure != nil || e.kind == kind:
		return e, failure
	case e.status < 0:
		return e, syscall.Errno(-e.status)
	}
	return e, syscall.ECONNREFUSED
}

// Describe names the peer, the protocol and the device.
func (w *Writer) Describe() string { return w.describe() }

// AwaitEnd returns when the peer has ended the connection, or ctx ends.
func (w *Writer) AwaitEnd(ctx context.Context) {
	for ended := false; !ended && awaitReadable(ctx, w.channel.fd()); {
		_, ended = w.channel.next()
	}
}

// ErrBusy means that a write was not posted, because too many are under way.
var ErrBusy = errors.New("the connection has no room")

// Write copies up to MaxWrite bytes, and starts to write them. It never waits. Any error but ErrBusy is final.
func (w *Writer) Write(va uint64, rkey uint32, data []byte) error {
	if pending, err := w.Pending(); err != nil {
		return err
	} else if pending == writeSlots {
		return ErrBusy
	} else if pending == 0 {
		w.moved = time.Now()
	}
	slot := w.slots[w.posted%writeSlots*MaxWrite:][:MaxWrite]
	w.piece = ibvSGE{addr: uint64(uintptr(unsafe.Pointer(&slot[0]))), length: uint32(copy(slot, data)), lkey: clib.At[ibvMR](w.mr).lkey}
	w.request = ibvSendWR{pieces: &w.piece, count: 1, opcode: ibvWRRDMAWrite, flags: ibvSendSignaled, va: va, rkey: rkey}
	if errno := int32(w.device.c().postSend.Call(w.c().qp, uintptr(unsafe.Pointer(&w.request)), uintptr(unsafe.Pointer(&w.rejected)))); errno != 0 {
		return fmt.Errorf("the NIC takes no more writes: %w", syscall.Errno(errno))
	}
	w.posted++
	return nil
}

// Pending returns how many writes the NIC is not done with. That it is done with one
// frees the memory, and proves no arrival: on iWARP the bytes may only have reached TCP.
func (w *Writer) Pending() (int, error) {
	for w.completed < w.posted {
		n := int32(w.device.c().pollCQ.Call(w.cq, uintptr(len(w.completions)), uintptr(unsafe.Pointer(&w.completions))))
		if n == 0 && time.Since(w.moved) <= stepTimeout {
			break
		} else if n <= 0 {
			return 0, errors.New("the peer has stopped taking writes")
		}
		for _, c := range w.completions[:n] {
			if c.status != 0 {
				return 0, fmt.Errorf("a write failed with status %d", c.status)
			}
		}
		w.completed, w.moved = w.completed+uint64(n), time.Now()
	}
	return int(w.posted - w.completed), nil
}

// Close ends the connection. AwaitEnd must have returned.
func (w *Writer) Close() error {
	err := w.destroy()
	if w.channel.close(); w.slots != nil {
		err = errors.Join(err, unix.Munmap(w.slots))
	}
	return err
}
