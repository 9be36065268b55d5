package tests

import (
	"errors"
	"io"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/ringtap/ringtap/internal/engine/afpacket"
	"github.com/ringtap/ringtap/internal/source/capture"
)

func readFrames(t *testing.T, path string) (frames [][]byte) {
	t.Helper()
	reader, err := capture.Open(path)
	check(t, err)
	defer func() { check(t, reader.Close()) }()
	for p := new(capture.Packet); ; {
		err := reader.Next(p)
		if errors.Is(err, io.EOF) {
			return frames
		}
		check(t, err)
		if p.Data != nil {
			frames = append(frames, slices.Clone(p.Data))
		}
	}
}

func writeFrames(t *testing.T, frames [][]byte, at func(i int) time.Time) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "frames.pcap")
	w, err := capture.Create(path)
	check(t, err)
	for i, frame := range frames {
		w.Write(at(i), frame)
	}
	check(t, w.Close())
	return path
}

func everySecond(i int) time.Time { return time.Unix(int64(i), 0) }

// cable is the test's end of a veth pair. It keeps the frames that arrive.
type cable struct {
	socket *afpacket.Socket
	mu     sync.Mutex
	frames [][]byte
}

func (h host) plug(name string) *cable { return h.plugWith(name, nil) }

// plugWith is plug, except that a pass which is not nil gets the frames that arrive, and the cable keeps none.
func (h host) plugWith(name string, pass func([][]byte)) *cable {
	return h.openCable(name, false, pass)
}

// sniff keeps the frames of both directions.
func (h host) sniff(name string) *cable { return h.openCable(name, true, nil) }

func (h host) openCable(name string, outgoing bool, pass func([][]byte)) *cable {
	h.Helper()
	c := new(cable)
	check(h.T, h.ns.Do(func() error {
		ifc, err := afpacket.Interface(name)
		if err == nil {
			c.socket, err = afpacket.Open(ifc, afpacket.Options{RingSize: 32 << 20, Promiscuous: true, Outgoing: outgoing})
		}
		return err
	}))
	h.Cleanup(func() { check(h.T, c.socket.Close()) })
	go c.socket.Receive(func(b *afpacket.Batch) {
		if pass != nil {
			pass(b.Frames)
			return
		}
		c.mu.Lock()
		defer c.mu.Unlock()
		for _, frame := range b.Frames {
			c.frames = append(c.frames, slices.Clone(frame))
		}
	})
	return c
}

func (c *cable) send(t *testing.T, frames ...[]byte) {
	t.Helper()
	sent := c.socket.Send(frames)
	if sent != len(frames) {
		t.Fatalf("the kernel took %d of %d frames", sent, len(frames))
	}
}

// receivedWithin waits for at least n frames, and returns all that have come.
func (c *cable) receivedWithin(n int, limit time.Duration) [][]byte {
	for deadline := time.Now().Add(limit); ; time.Sleep(time.Millisecond) {
		c.mu.Lock()
		frames := slices.Clip(c.frames)
		c.mu.Unlock()
		if len(frames) >= n || time.Now().After(deadline) {
			return frames
		}
	}
}

func (c *cable) received(t *testing.T, n int) [][]byte {
	t.Helper()
	frames := c.receivedWithin(n, 30*time.Second)
	if len(frames) < n {
		t.Fatalf("%d of %d frames have come", len(frames), n)
	}
	return frames
}
