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
	portDowns  atomic.Uint64
	watching   sync.WaitGroup

	mu             sync.Mutex // held for every call on the device and its queue pairs
	device         *rdma.Device
	devicePort     uint8
	countersAtOpen map[string]uint64
	stop           func() // ends the watch for the device's events
	qps            []*verbsQP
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
	device, devicePort, err := rdma.Open(port.Index, port.Name)
	if err != nil {
		return err
	}
	v.port = port
	v.device = device
	v.devicePort = devicePort
	v.countersAtOpen = device.Counters(devicePort)

	ctx, stop := context.WithCancel(context.Background())
	v.stop = stop
	v.watching.Go(func() { device.Watch(ctx, v.handleEvent) })
	return nil
}

func (v *Verbs) handleEvent(event rdma.Event) {
	v.mu.Lock()
	defer v.mu.Unlock()
	switch event {
	case rdma.PortDown:
		v.portDowns.Add(1)
		v.log.Warn("the RDMA port is down", "interface", v.port.Name)
	case rdma.PortUp:
		v.log.Info("the RDMA port is up", "interface", v.port.Name)
		v.neighbours.restore()
	case rdma.DeviceFatal:
		// The kernel lets a device go only once its queue pairs and the device itself are closed.
		v.log.Error(errNICGone.Error(), "interface", v.port.Name)
		for _, q := range slices.Clone(v.qps) {
			q.failure = errors.Join(errNICGone, q.release())
		}
		_ = v.detach() // it has failed already
	}
}

// detach closes the device, if it is open. The caller holds mu.
func (v *Verbs) detach() error {
	device := v.device
	if device == nil {
		return nil
	}
	v.device = nil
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

	endpoint := Endpoint{MAC: port.MAC(), Addr: gid.Addr, VA: ChooseVA(len(region.Bytes)), FirstPSN: randomPSN()}
	responder, err := rdma.NewResponder(v.device, region.Bytes, endpoint.VA, peer.Transport == roce.RC)
	if err != nil {
		causeKnown := errors.Is(err, rdma.ErrLockLimit) || errors.Is(err, rdma.ErrNoUC)
		if region.Path != "" && !causeKnown {
			return nil, ErrCannotPin
		}
		return nil, err
	}
	endpoint.QP = responder.Number()
	endpoint.RKey = responder.RKey()
	q := &verbsQP{engine: v, gid: gid, endpoint: endpoint, responder: responder}
	v.qps = append(v.qps, q)

	q.releaseNeighbour, err = v.neighbours.hold(port.Interface, peer)
	if err != nil {
		return nil, errors.Join(err, q.release())
	}
	if err := responder.Connect(gid, peer.Addr, peer.QP, uint32(endpoint.FirstPSN)); err != nil {
		return nil, errors.Join(err, q.release())
	}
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
		d.Name = fmt.Sprintf("%s (%s)", v.device.Name(), v.port.Name)
		d.Counters = v.device.Counters(v.devicePort)
	}
	for name, n := range d.Counters {
		d.Counters[name] = n - min(n, v.countersAtOpen[name])
	}
	d.Counters["port_down_events"] = v.portDowns.Load()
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
	engine           *Verbs
	endpoint         Endpoint
	gid              rdma.GID
	responder        *rdma.Responder // nil once it is released
	releaseNeighbour func() error
	failure          error
}

func (q *verbsQP) Endpoint() Endpoint { return q.endpoint }

// Causes has none: a NIC counts them for the whole port.
func (*verbsQP) Causes() (Causes, bool) { return Causes{}, false }

func (q *verbsQP) Err() error {
	q.engine.mu.Lock()
	defer q.engine.mu.Unlock()
	if q.failure != nil || q.responder == nil {
		return q.failure
	}
	switch {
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

// release destroys the queue pair, once. The caller holds the engine's mu.
func (q *verbsQP) release() error {
	responder := q.responder
	if responder == nil {
		return nil
	}
	q.responder = nil
	q.engine.qps = slices.DeleteFunc(q.engine.qps, func(other *verbsQP) bool { return other == q })
	return errors.Join(responder.Close(), q.releaseNeighbour())
}
