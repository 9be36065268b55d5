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
	progressed        time.Time // when a write last completed, or was posted with none under way

	// What the library's calls point to is kept here, so that a write does not allocate it.
	request     ibvSendWR
	piece       ibvSGE
	rejected    uintptr
	completions [16]ibvWC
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
	w.id, err = w.channel.newID()
	if err != nil {
		return err
	}
	if err := w.resolve(ctx, addr); err != nil {
		return fmt.Errorf("no RDMA device reaches %v (%w): %s", addr.Addr(), err, deviceRemedy)
	}

	w.slots, err = unix.Mmap(-1, 0, writeSlots*MaxWrite, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_ANON|unix.MAP_PRIVATE)
	if err != nil {
		return err
	}
	if err := w.setUp(w.slots, ibvAccessLocalWrite, writeSlots); err != nil {
		return err
	}

	w.Reply, err = w.handshake(ctx, private)
	if err == nil {
		return nil
	}
	why := unix.ByteSliceToString(w.Reply)
	if why != "" {
		return fmt.Errorf("%v refuses the connection: %q", addr, why)
	}
	return fmt.Errorf("%v does not answer by RDMA (%w): start `collector serve --rdma-listen` there", addr, err)
}

// resolve finds the device and the route that lead to addr.
func (w *Writer) resolve(ctx context.Context, addr netip.AddrPort) error {
	timeout := uintptr(stepTimeout.Milliseconds())
	if err := cm.resolveAddr.Do(w.id, 0, uintptr(unsafe.Pointer(newSockaddr(addr))), timeout); err != nil {
		return err
	}
	if _, err := w.await(ctx, rdmaEventAddrResolved); err != nil {
		return err
	}
	if err := cm.resolveRoute.Do(w.id, timeout); err != nil {
		return err
	}
	_, err := w.await(ctx, rdmaEventRouteResolved)
	return err
}

// handshake asks the listener to connect. It returns the listener's private data, even with a refusal.
func (w *Writer) handshake(ctx context.Context, private []byte) (reply []byte, err error) {
	if err := cm.connect.Do(w.id, uintptr(unsafe.Pointer(newConnParam(private)))); err != nil {
		return nil, err
	}
	e, err := w.await(ctx, rdmaEventEstablished)
	return e.private, err
}

// await returns the next event, with an error unless it is of the kind that is wanted.
func (w *Writer) await(ctx context.Context, want int32) (cmEvent, error) {
	ctx, cancel := context.WithTimeout(ctx, 2*stepTimeout)
	defer cancel()
	for awaitReadable(ctx, w.channel.fd()) {
		e, ok := w.channel.next()
		switch {
		case !ok:
			continue
		case e.kind == want:
			return e, nil
		case e.status < 0:
			return e, syscall.Errno(-e.status)
		}
		return e, syscall.ECONNREFUSED
	}
	return cmEvent{}, errors.New("timed out")
}

// Describe names the peer, the protocol and the device.
func (w *Writer) Describe() string { return w.describe() }

// AwaitEnd returns when the peer has ended the connection, or ctx ends.
func (w *Writer) AwaitEnd(ctx context.Context) {
	for awaitReadable(ctx, w.channel.fd()) {
		_, ok := w.channel.next()
		if ok {
			return // once it is established, any event is taken as a connection's end
		}
	}
}

// ErrBusy means that a write was not posted, because too many are under way.
var ErrBusy = errors.New("the connection has no room")

// Write copies up to MaxWrite bytes, and starts to write them. It never waits. Any error but ErrBusy is final.
func (w *Writer) Write(va uint64, rkey uint32, data []byte) error {
	pending, err := w.Pending()
	if err != nil {
		return err
	}
	if pending == writeSlots {
		return ErrBusy
	}
	if pending == 0 {
		w.progressed = time.Now()
	}

	slot := w.slots[w.posted%writeSlots*MaxWrite:][:MaxWrite]
	length := copy(slot, data)
	w.piece = ibvSGE{addr: addressOf(slot), length: uint32(length), lkey: clib.At[ibvMR](w.mr).lkey}
	w.request = ibvSendWR{pieces: &w.piece, count: 1, opcode: ibvWRRDMAWrite, flags: ibvSendSignaled, va: va, rkey: rkey}

	postSend := w.device.raw().postSend
	errno := int32(postSend.Call(w.raw().qp, uintptr(unsafe.Pointer(&w.request)), uintptr(unsafe.Pointer(&w.rejected))))
	if errno != 0 {
		return fmt.Errorf("the NIC takes no more writes: %w", syscall.Errno(errno))
	}
	w.posted++
	return nil
}

// Pending returns how many writes the NIC has not completed. A completion frees the write's
// memory, but does not prove that it arrived: on iWARP the bytes may only have reached TCP.
func (w *Writer) Pending() (int, error) {
	for w.completed < w.posted {
		n := int32(w.device.raw().pollCQ.Call(w.cq, uintptr(len(w.completions)), uintptr(unsafe.Pointer(&w.completions))))
		if n == 0 && time.Since(w.progressed) <= stepTimeout {
			break
		}
		if n <= 0 {
			return 0, errors.New("the peer has stopped taking writes")
		}
		for _, c := range w.completions[:n] {
			if c.status != 0 {
				return 0, fmt.Errorf("a write failed with status %d", c.status)
			}
		}
		w.completed += uint64(n)
		w.progressed = time.Now()
	}
	return int(w.posted - w.completed), nil
}

// Close ends the connection. AwaitEnd must have returned.
func (w *Writer) Close() error {
	err := w.destroy()
	w.channel.destroy()
	if w.slots != nil {
		err = errors.Join(err, unix.Munmap(w.slots))
	}
	return err
}
