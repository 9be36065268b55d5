package engine

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ringtap/ringtap/internal/engine/rdma"
	"github.com/ringtap/ringtap/roce"
)

var (
	errQPFailed   = errors.New("the NIC has stopped the queue pair, as it does after an RC WRITE with a wrong rkey, range or length")
	errGIDChanged = errors.New("the collector's address has left the NIC's GID table")
	errNICGone    = errors.New("the RDMA device has failed or been removed")
)

// Verbs lets an RDMA NIC place the WRITEs. No frame reaches this process.
type Verbs struct {
	port       Port
	log        *slog.Logger
	neighbours neighbours
	linkDowns  atomic.Uint64
	watching   sync.WaitGroup

	mu     sync.Mutex // held for every call on the device and its queue pairs
	device *rdma.Device
	number uint8             // of the device's port
	before map[string]uint64 // its counters when it was opened
	stop   func()
	qps    []*verbsQP
}

// OpenVerbs starts an engine on the RDMA device of port.
func OpenVerbs(port Port, log *slog.Logger) (*Verbs, error) {
	v := &Verbs{port: port, log: log}
	v.mu.Lock()
	defer v.mu.Unlock()
	return v, v.attach()
}

// attach opens the device, unless it is open. After a failure, such as a reload
// of the driver, the interface may have a new index. The caller holds mu.
func (v *Verbs) attach() error {
	if v.device != nil {
		return nil
	}
	port, err := FindPort(v.port.Name, v.port.Addr)
	if err != nil {
		return err
	}
	device, number, err := rdma.Open(port.Index, port.Name)
	if err != nil {
		return err
	}
	ctx, stop := context.WithCancel(context.Background())
	v.port, v.device, v.number, v.stop = port, device, number, stop
	v.before = device.Counters(number)
	v.watching.Go(func() { device.Watch(ctx, v.notice) })
	return nil
}

func (v *Verbs) notice(event rdma.Event) {
	v.mu.Lock()
	defer v.mu.Unlock()
	switch event {
	case rdma.PortDown:
		v.linkDowns.Add(1)
		v.log.Warn("the RDMA port is down", "interface", v.port.Name)
	case rdma.PortUp:
		v.log.Info("the RDMA port is up", "interface", v.port.Name)
		v.neighbours.restore()
	case rdma.DeviceFatal:
		// The kernel waits for all this before it lets a device go.
		v.log.Error(errNICGone.Error(), "interface", v.port.Name)
		for _, q := range slices.Clone(v.qps) {
			q.failure = errors.Join(errNICGone, q.release())
		}
		_ = v.detach() // it has failed already
	}
}

func (v *Verbs) detach() error {
	device := v.device
	if v.device = nil; device == nil {
		return nil
	}
	v.stop()
	return device.Close()
}

// Open implements Engine.
func (v *Verbs) Open(peer Peer, region Region) (QueuePair, error) {
	if !region.Pinnable() {
		return nil, ErrCannotPin
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	if err := v.attach(); err != nil {
		return nil, err
	}
	gid, port, err := FindGID(v.device, v.port, peer)
	if err != nil {
		return nil, err
	}
	q := &verbsQP{engine: v, gid: gid, endpoint: Endpoint{
		MAC: port.MAC(), Addr: gid.Addr, VA: ChooseVA(len(region.Bytes)), FirstPSN: roce.PSN(Random()).Add(0),
	}}
	if q.responder, err = rdma.NewResponder(v.device, region.Bytes, q.endpoint.VA, peer.Transport == roce.RC); err != nil {
		if region.Path != "" && !errors.Is(err, rdma.ErrLockLimit) && !errors.Is(err, rdma.ErrNoUC) {
			err = ErrCannotPin
		}
		return nil, err
	}
	v.qps = append(v.qps, q)
	if q.forget, err = v.neighbours.hold(port.Interface, peer); err == nil {
		err = q.responder.Connect(gid, peer.Addr, peer.QP, uint32(q.endpoint.FirstPSN))
	}
	if err != nil {
		return nil, errors.Join(err, q.release())
	}
	q.endpoint.QP, q.endpoint.RKey = q.responder.Number(), q.responder.RKey()
	return q, nil
}

// Flush implements Engine. A NIC places a frame within microseconds, and Soft-RoCE within a time slice.
func (*Verbs) Flush() { time.Sleep(10 * time.Millisecond) }

// Device implements Engine. The counters are the NIC's own, since the engine started.
func (v *Verbs) Device() Device {
	v.mu.Lock()
	defer v.mu.Unlock()
	d := Device{Engine: "verbs", Name: v.port.Name, Counters: map[string]uint64{}}
	if v.device != nil {
		d.Name, d.Counters = fmt.Sprintf("%s (%s)", v.device.Name(), v.port.Name), v.device.Counters(v.number)
	}
	for name, n := range d.Counters {
		d.Counters[name] = n - min(n, v.before[name])
	}
	d.Counters["port_down_events"] = v.linkDowns.Load()
	return d
}

// Close implements Engine.
func (v *Verbs) Close() error {
	v.mu.Lock()
	v.stop()
	v.mu.Unlock()
	v.watching.Wait()
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.detach()
}

type verbsQP struct {
	engine    *Verbs
	endpoint  Endpoint
	gid       rdma.GID
	responder *rdma.Responder // nil once it is released
	forget    func() error    // the neighbour
	failure   error
}

func (q *verbsQP) Endpoint() Endpoint { return q.endpoint }

// Causes has none: a NIC counts them for the whole port.
func (*verbsQP) Causes() (Causes, bool) { return Causes{}, false }

func (q *verbsQP) Err() error {
	q.engine.mu.Lock()
	defer q.engine.mu.Unlock()
	switch {
	case q.failure != nil || q.responder == nil:
	case q.responder.Failed():
		q.failure = errQPFailed
	case !q.engine.device.HasGID(q.gid):
		q.failure = errGIDChanged
	}
	return q.failure
}

func (q *verbsQP) Close() error {
	q.engine.mu.Lock()
	defer q.engine.mu.Unlock()
	return q.release()
}

func (q *verbsQP) release() error {
	responder := q.responder
	if q.responder = nil; responder == nil {
		return nil
	}
	q.engine.qps = slices.DeleteFunc(q.engine.qps, func(other *verbsQP) bool { return other == q })
	return errors.Join(responder.Close(), q.forget())
}
