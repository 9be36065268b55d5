package rdma

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"sync"
	"sync/atomic"
	"syscall"
	"unsafe"
)

// Listener takes connections whose peers write into memory here.
type Listener struct {
	channel channel
	id      uintptr
	stop    func()
	running sync.WaitGroup

	mu       sync.Mutex // held for every call on an id
	accepted map[uintptr]*Accepted
}

// Request is a peer that asks to connect.
type Request struct {
	// Private is what it sent along, perhaps with zeros after it.
	Private  []byte
	accepted *Accepted
}

// Accepted is the listener's end of a connection.
type Accepted struct {
	connection
	listener *Listener
	peer     string
	ended    atomic.Bool
}

// Listen calls decide for each request, one at a time. A request that it does
// not accept is rejected, and the peer is given the error's text.
func Listen(addr netip.AddrPort, decide func(*Request) error) (*Listener, error) {
	c, err := openChannel()
	if err != nil {
		return nil, err
	}
	l := &Listener{channel: c, stop: func() {}, accepted: map[uintptr]*Accepted{}}
	err = l.listen(addr)
	if errors.Is(err, syscall.EADDRINUSE) {
		return nil, errors.Join(fmt.Errorf("RDMA port %v is in use: listen on another", addr), l.Close())
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("no RDMA device listens at %v (%w): %s", addr, err, deviceRemedy), l.Close())
	}

	ctx, stop := context.WithCancel(context.Background())
	l.stop = stop
	l.running.Go(func() { l.serve(ctx, decide) })
	return l, nil
}

func (l *Listener) listen(addr netip.AddrPort) (err error) {
	const backlog = 64
	l.id, err = l.channel.newID()
	if err != nil {
		return err
	}
	if err := cm.bind.Do(l.id, uintptr(unsafe.Pointer(newSockaddr(addr)))); err != nil {
		return err
	}
	return cm.listen.Do(l.id, backlog)
}

// serve handles the channel's events until ctx ends.
func (l *Listener) serve(ctx context.Context, decide func(*Request) error) {
	for awaitReadable(ctx, l.channel.fd()) {
		req := l.takeEvent()
		if req == nil {
			continue
		}
		if err := decide(req); err != nil {
			req.reject(err)
		}
	}
}

// takeEvent reads one event. It returns a request to connect, and handles any other event itself.
func (l *Listener) takeEvent() *Request {
	l.mu.Lock()
	defer l.mu.Unlock()
	e, ok := l.channel.next()
	if !ok || e.kind == rdmaEventEstablished {
		return nil
	}
	switch {
	case e.kind == rdmaEventConnectRequest:
		return &Request{Private: e.private, accepted: &Accepted{connection: connection{id: e.id}, listener: l}}
	case l.accepted[e.id] != nil:
		_ = l.accepted[e.id].release() // the peer has gone, and there is nobody to tell
	}
	return nil
}

// Accept lets the peer write to memory, which must lie outside the Go heap. reply makes the private data for it.
func (r *Request) Accept(memory []byte, reply func(va uint64, rkey uint32) []byte) (*Accepted, error) {
	a := r.accepted
	a.listener.mu.Lock()
	defer a.listener.mu.Unlock()
	if err := a.setUp(memory, ringAccess, 1); err != nil {
		return nil, err
	}
	param := newConnParam(reply(addressOf(memory), a.RKey()))
	if err := cm.accept.Do(a.id, uintptr(unsafe.Pointer(param))); err != nil {
		return nil, fmt.Errorf("%s cannot accept the connection: %w", a.device.Name(), err)
	}
	a.peer = a.describe()
	a.listener.accepted[a.id] = a
	return a, nil
}

// reject refuses the connection, and sends the peer the reason.
func (r *Request) reject(reason error) {
	const longest = 148 // what RoCE's rejection holds
	text := []byte(reason.Error())
	cm.reject.Call(r.accepted.id, uintptr(unsafe.Pointer(&text[0])), uintptr(min(len(text), longest)))
	_ = r.accepted.Close() // nothing was written
}

// Peer describes the other end. It is empty once the connection has ended. It waits for no other call.
func (a *Accepted) Peer() string {
	if a.ended.Load() {
		return ""
	}
	return a.peer
}

// Close returns once the peer can write no more. A second Close does nothing.
func (a *Accepted) Close() error {
	a.listener.mu.Lock()
	defer a.listener.mu.Unlock()
	return a.release()
}

func (a *Accepted) release() error {
	delete(a.listener.accepted, a.id)
	a.ended.Store(true)
	return a.destroy()
}

// Close stops listening. Its connections must be closed first.
func (l *Listener) Close() error {
	l.stop()
	l.running.Wait()
	defer l.channel.destroy()
	return release(cm.destroyID, &l.id)
}
