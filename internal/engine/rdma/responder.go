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

// ringAccess lets bytes land in any order, which is faster over PCIe. A record's seal shows when all have landed.
const ringAccess = ibvAccessLocalWrite | ibvAccessRemoteWrite | ibvAccessRelaxedOrdering

// NewResponder registers memory at the address va, and makes an RC or UC queue pair for it.
func NewResponder(device *Device, memory []byte, va uint64, reliable bool) (*Responder, error) {
	r := &Responder{reliable: reliable}
	if err := r.open(device, memory, va, ringAccess, 2); err != nil {
		return nil, errors.Join(err, r.Close())
	}

	kind := int32(ibvQPTUC)
	if reliable {
		kind = ibvQPTRC
	}
	attr := r.initAttr(kind, 1)
	qp, err := ibv.createQP.Make(r.pd, uintptr(unsafe.Pointer(attr)))
	if err != nil {
		return nil, errors.Join(explainCreate(err, device.Name(), reliable), r.Close())
	}
	r.qp = qp
	return r, nil
}

// explainCreate adds the remedy to the error of making a queue pair. For nil it returns nil.
func explainCreate(err error, device string, reliable bool) error {
	if err == nil {
		return nil
	}
	// Each driver has its own way to say that it lacks a kind of queue pair.
	unsupported := errors.Is(err, syscall.EOPNOTSUPP) || errors.Is(err, syscall.EINVAL) || errors.Is(err, syscall.ENOSYS)
	if unsupported && !reliable {
		return fmt.Errorf("%s has no UC queue pairs: %w", device, ErrNoUC)
	}
	return fmt.Errorf("%s cannot make a queue pair (%w): check `rdma resource` and `ulimit -l`", device, err)
}

// Connect makes the queue pair ready to receive from one peer, from firstPSN on.
// The kernel must be able to find the peer's MAC.
func (r *Responder) Connect(local GID, peer netip.Addr, peerQP, firstPSN uint32) error {
	if err := r.makeReady(local, peer, peerQP, firstPSN); err != nil {
		remedy := fmt.Sprintf("check `ip route get %v`, and that its next hop answers", peer)
		return fmt.Errorf("%s cannot reach %v from %v (%w): %s", r.device.Name(), peer, local.Addr, err, remedy)
	}
	return nil
}

// makeReady takes the queue pair through the state INIT to RTR, ready to receive.
func (r *Responder) makeReady(local GID, peer netip.Addr, peerQP, firstPSN uint32) error {
	const (
		hopLimit = 64
		rnrTimer = 12
	)
	port, err := r.device.queryPort(local.Port)
	if err != nil {
		return err
	}

	attr := &ibvQPAttr{state: ibvQPSInit, port: local.Port, access: ibvAccessRemoteWrite}
	mask := uintptr(ibvQPState | ibvQPPKeyIndex | ibvQPPort | ibvQPAccessFlags)
	if err := ibv.modifyQP.Do(r.qp, uintptr(unsafe.Pointer(attr)), mask); err != nil {
		return err
	}

	attr = &ibvQPAttr{
		state:       ibvQPSRTR,
		pathMTU:     min(port.activeMTU, ibvMTU1024),
		receivePSN:  firstPSN,
		destQP:      peerQP,
		minRNRTimer: rnrTimer,
		destGID:     peer.As16(),
		gidIndex:    local.Index,
		hopLimit:    hopLimit,
		isGlobal:    1,
		addressPort: local.Port,
	}
	mask = ibvQPState | ibvQPAV | ibvQPPathMTU | ibvQPDestQPN | ibvQPRQPSN
	if r.reliable {
		mask |= ibvQPMaxDestRdAtomic | ibvQPMinRNRTimer
	}
	return ibv.modifyQP.Do(r.qp, uintptr(unsafe.Pointer(attr)), mask)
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
func (r *Responder) Close() error { return errors.Join(release(ibv.destroyQP, &r.qp), r.free()) }
