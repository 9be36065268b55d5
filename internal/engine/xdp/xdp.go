// Package xdp takes chosen RoCE frames off an interface through AF_XDP, before
// the kernel's network stack spends anything on them.
package xdp

import "net/netip"

// Options configures a Listener.
type Options struct {
	// QueuePairs is how many can be claimed at once. Their numbers must differ modulo this power of two.
	QueuePairs uint32
	// Run is called for each queue, on a goroutine of its own. It calls receive,
	// which hands over batches of frames until the Listener is closed.
	Run func(queue int, receive func(handle func(frames [][]byte)))
}

// Claim is the frames to one queue pair at one address or GID.
type Claim struct {
	QP   uint32
	Addr netip.Addr
}
