package rdma

import (
	"errors"
	"fmt"
	"net/netip"
	"syscall"
	"unsafe"

	"github.com/ringtap/ringtap/internal/engine/clib"
)

// ErrNoUC is wrapped by the error of a NIC that has no unreliable connections.
var ErrNoUC = errors.New("set `transport: rc` in the switch's telemetry")

// Responder is a queue pair that only takes WRITEs, into one region.
type Responder struct {
	domain
	qp       uintptr
	reliable bool
}

// A record's seal makes up for bytes that land in any order, and PCIe is faster so.
const ringAccess = ibvAccessLocalWrite | ibvAccessRemoteWrite | ibvAccessRelaxedOrdering

// NewResponder registers memory at the address va, and makes an RC or UC queue pair for it.
func NewResponder(device *Device, memory []byte, va uint64, reliable bool) (*Responder, error) {
	r := &Responder{reliable: reliable}
	err := r.open(device, memory, va, ringAccess, 2)
	if err == nil {
		kind := int32(ibvQPTUC)
		if reliable {
			kind = ibvQPTRC
		}
		r.qp, err = ibv.createQP.Make(r.pd, uintptr(unsafe.Pointer(r.initAttr(kind, 1))))
		err = explainCreate(err, device.Name(), reliable)
	}
	if err != nil {
		return nil, errors.Join(err, r.Close())
	}
	return r, nil
}

func explainCreate(err error, device string, reliable bool) error {
	switch {
	case err == nil:
		return nil
	case !reliable && (errors.Is(err, syscall.EOPNOTSUPP) || errors.Is(err, syscall.EINVAL) || errors.Is(err, syscall.ENOSYS)):
		return fmt.Errorf("%s has no UC queue pairs: %w", device, ErrNoUC)
	}
	return fmt.Errorf("%s cannot make a queue pair (%w): check `rdma resource` and `ulimit -l`", device, err)
}

// Connect makes the queue pair ready to receive from one peer, from firstPSN on.
// The kernel must be able to find the peer's MAC.
func (r *Responder) Connect(local GID, peer netip.Addr, peerQP, firstPSN uint32) error {
	const hops, rnrTimer = 64, 12
	port, err := r.device.queryPort(local.Port)
	attr := &ibvQPAttr{state: ibvQPSInit, port: local.Port, access: ibvAccessRemoteWrite}
	if err == nil {
		err = ibv.modifyQP.Do(r.qp, uintptr(unsafe.Pointer(attr)), ibvQPState|ibvQPPKeyIndex|ibvQPPort|ibvQPAccessFlags)
	}
	if err == nil {
		*attr = ibvQPAttr{
			state: ibvQPSRTR, pathMTU: min(port.activeMTU, ibvMTU1024), receivePSN: firstPSN, destQP: peerQP, minRNRTimer: rnrTimer,
			destGID: peer.As16(), gidIndex: local.Index, hopLimit: hops, isGlobal: 1, addressPort: local.Port,
		}
		mask := uintptr(ibvQPState | ibvQPAV | ibvQPPathMTU | ibvQPDestQPN | ibvQPRQPSN)
		if r.reliable {
			mask |= ibvQPMaxDestRdAtomic | ibvQPMinRNRTimer
		}
		err = ibv.modifyQP.Do(r.qp, uintptr(unsafe.Pointer(attr)), mask)
	}
	if err != nil {
		return fmt.Errorf("%s cannot reach %v from %v (%w): check `ip route get %[2]v`, and that its next hop answers", r.device.Name(), peer, local.Addr, err)
	}
	return nil
}

// Number returns the queue pair's number.
func (r *Responder) Number() uint32 { return clib.At[ibvQP](r.qp).number }

// Failed reports whether the queue pair has entered the error state.
func (r *Responder) Failed() bool {
	attr := new(ibvQPAttr)
	err := ibv.queryQP.Do(r.qp, uintptr(unsafe.Pointer(attr)), ibvQPState, uintptr(unsafe.Pointer(new(ibvQPInitAttr))))
	return err != nil || attr.state == ibvQPSErr
}

// Close returns once the NIC will write no more. A second Close does nothing.
func (r *Responder) Close() error { return errors.Join(release(ibv.destroyQP, &r.qp), r.close()) }
