package rdma

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"sync"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/ringtap/ringtap/internal/engine/clib"
)

// This file is what both ends of the RDMA connection manager share. They use only
// what iWARP and RoCE have in common: RC, plain WRITEs, and private data.

// cm holds the functions of librdmacm.
var cm struct {
	createChannel, destroyChannel clib.Func
	getEvent, ackEvent            clib.Func
	createID, destroyID           clib.Func
	bind, listen, accept, reject  clib.Func
	resolveAddr, resolveRoute     clib.Func
	connect, disconnect           clib.Func
	createQP, destroyQP           clib.Func
}

var loadCM = sync.OnceValue(func() error {
	if err := Load(); err != nil {
		return err
	}
	err := clib.Load("librdmacm.so.1", map[string]*clib.Func{
		"rdma_create_event_channel":  &cm.createChannel,
		"rdma_destroy_event_channel": &cm.destroyChannel,
		"rdma_get_cm_event":          &cm.getEvent,
		"rdma_ack_cm_event":          &cm.ackEvent,
		"rdma_create_id":             &cm.createID,
		"rdma_destroy_id":            &cm.destroyID,
		"rdma_bind_addr":             &cm.bind,
		"rdma_listen":                &cm.listen,
		"rdma_accept":                &cm.accept,
		"rdma_reject":                &cm.reject,
		"rdma_resolve_addr":          &cm.resolveAddr,
		"rdma_resolve_route":         &cm.resolveRoute,
		"rdma_connect":               &cm.connect,
		"rdma_disconnect":            &cm.disconnect,
		"rdma_create_qp":             &cm.createQP,
		"rdma_destroy_qp":            &cm.destroyQP,
	})
	if err != nil {
		return fmt.Errorf("%w: run `apt install librdmacm1`", err)
	}
	return nil
})

// deviceRemedy says how to get a device for the connection manager.
const deviceRemedy = "see `rdma link`, or add one with `modprobe rdma_ucm` and " +
	"`rdma link add rdma0 type rxe netdev INTERFACE` (type siw for iWARP)"

// CheckCM says why the connection manager cannot be used here, or is nil.
func CheckCM() error {
	c, err := openChannel()
	if err != nil {
		return err
	}
	c.destroy()
	return nil
}

// channel is a struct rdma_event_channel. It delivers the events of the ids that were made on it.
type channel uintptr

func openChannel() (channel, error) {
	if err := loadCM(); err != nil {
		return 0, err
	}
	c, err := cm.createChannel.Make()
	if errors.Is(err, unix.EACCES) {
		return 0, errors.New("the RDMA connection manager is closed to this user: let it read and write /dev/infiniband/rdma_cm")
	}
	if err != nil {
		return 0, errors.New("this host has no RDMA device with a connection manager: " + deviceRemedy)
	}
	return channel(c), nil
}

func (c channel) fd() int32 { return *clib.At[int32](uintptr(c)) }

func (c channel) destroy() { cm.destroyChannel.Call(uintptr(c)) }

// newID makes an id, which is to the connection manager what a socket is to TCP.
func (c channel) newID() (uintptr, error) {
	id := new(uintptr)
	err := cm.createID.Do(uintptr(c), uintptr(unsafe.Pointer(id)), 0, rdmaPSTCP)
	return *id, err
}

// cmEvent is a copy of an event, which has been acknowledged.
type cmEvent struct {
	id           uintptr
	kind, status int32
	private      []byte
}

// next returns an event, once awaitReadable has seen one.
func (c channel) next() (cmEvent, bool) {
	address := new(uintptr)
	if err := cm.getEvent.Do(uintptr(c), uintptr(unsafe.Pointer(address))); err != nil {
		return cmEvent{}, false
	}
	defer cm.ackEvent.Call(*address)
	e := clib.At[rdmaCMEvent](*address)
	event := cmEvent{id: e.id, kind: e.kind, status: e.status}
	if e.param.private != nil {
		event.private = slices.Clone(unsafe.Slice(e.param.private, e.param.privateLen))
	}
	return event, true
}

// sockaddr has room for either family, and is aligned as C wants.
type sockaddr [7]uint32

func newSockaddr(a netip.AddrPort) *sockaddr {
	s := new(sockaddr)
	b := (*[28]byte)(unsafe.Pointer(s))
	binary.BigEndian.PutUint16(b[2:], a.Port())
	if a.Addr().Is4() {
		binary.NativeEndian.PutUint16(b[:], unix.AF_INET)
		copy(b[4:], a.Addr().AsSlice())
	} else {
		binary.NativeEndian.PutUint16(b[:], unix.AF_INET6)
		copy(b[8:], a.Addr().AsSlice())
	}
	return s
}

// newConnParam allows one RDMA READ under way in each direction (ORD and IRD), which an iWARP
// peer must agree on. ringtap reads nothing, but some NICs start a connection with a READ of no bytes.
func newConnParam(private []byte) *rdmaConnParam {
	const retries = 6
	return &rdmaConnParam{private: &private[0], privateLen: uint8(len(private)), ird: 1, ord: 1, retries: retries}
}

// connection is an id with a queue pair and one region.
type connection struct {
	domain
	id uintptr
}

// raw returns the library's struct for the id.
func (c *connection) raw() *rdmaCMID { return clib.At[rdmaCMID](c.id) }

// addressOf returns where memory starts. It must lie outside the Go heap.
func addressOf(memory []byte) uint64 { return uint64(uintptr(unsafe.Pointer(&memory[0]))) }

// setUp registers memory at its own address, since not every iWARP driver takes another.
func (c *connection) setUp(memory []byte, access uintptr, sends uint32) error {
	device := &Device{context: c.raw().context}
	if err := c.open(device, memory, addressOf(memory), access, int(sends)+1); err != nil {
		return err
	}
	attr := c.initAttr(ibvQPTRC, sends)
	err := cm.createQP.Do(c.id, c.pd, uintptr(unsafe.Pointer(attr)))
	return explainCreate(err, device.Name(), true)
}

// describe names the peer, the protocol and the device.
func (c *connection) describe() string {
	peer := c.raw().peer // a sockaddr
	addr := netip.AddrFrom16([16]byte(peer[8:]))
	if binary.NativeEndian.Uint16(peer[:]) == unix.AF_INET {
		addr = netip.AddrFrom4([4]byte(peer[4:]))
	}
	protocol := "RoCE"
	if c.device.IsIWARP() {
		protocol = "iWARP"
	}
	return fmt.Sprintf("%v by %s on %s", addr, protocol, c.device.Name())
}

// destroy returns once the NIC has let go of the memory. A second call does nothing.
func (c *connection) destroy() error {
	if c.id != 0 && c.raw().qp != 0 {
		cm.disconnect.Call(c.id)
		cm.destroyQP.Call(c.id)
	}
	return errors.Join(c.free(), release(cm.destroyID, &c.id))
}
