package robustness

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/ringtap/ringtap/internal/dev/lab"
	"github.com/ringtap/ringtap/internal/dev/testkit"
	"github.com/ringtap/ringtap/internal/engine/afpacket"
	"github.com/ringtap/ringtap/tests/robustness/judge"
)

// Offsets in the test's packets, and in the switch's frames of RoCE v2 over IPv4.
const (
	packetNumberAt    = 14 + 20 + 4 // the TCP sequence number
	lastAddressByteAt = 14 + 19
	recordAt          = 14 + 20 + 8 + 12 + 16
	recordSize        = 128
	frameSize         = recordAt + recordSize + 4

	recordPacketAt = 72
	recordSealAt   = 124
)

// flows is how many flows the packets go round.
const flows = 64

// wire is the test's end of the switch's cables. It numbers the packets that go in, and notes all that comes out.
type wire struct {
	t       *testing.T
	in      *afpacket.Socket
	sniffed []*afpacket.Socket

	sendMu sync.Mutex
	next   uint32

	mu            sync.Mutex
	forwarded     []uint32
	streams       map[string]*judge.Stream
	lastFramed    uint32
	unwatchedFrom []uint32 // the packets from each of these up to its unwatchedTo met a switch that was restarting
	unwatchedTo   []uint32
}

func newWire(t *testing.T, ns *lab.Namespace, collectors []*collector) *wire {
	w := &wire{t: t, streams: map[string]*judge.Stream{}}
	open := func(name string, opts afpacket.Options) (socket *afpacket.Socket) {
		check(t, ns.Do(func() error {
			ifc, err := afpacket.Interface(name)
			if err == nil {
				socket, err = afpacket.Open(ifc, opts)
			}
			return err
		}))
		t.Cleanup(func() { check(t, socket.Close()) })
		return socket
	}
	sniff := func(name string, note func(frame []byte, at time.Time)) {
		socket := open(name, afpacket.Options{RingSize: 32 << 20, Promiscuous: true})
		w.sniffed = append(w.sniffed, socket)
		go socket.Receive(func(b *afpacket.Batch) {
			w.mu.Lock()
			defer w.mu.Unlock()
			for i, frame := range b.Frames {
				note(frame, time.Unix(0, b.Times[i]))
			}
		})
	}

	w.in = open("end1", afpacket.Options{})
	sniff("end2", func(packet []byte, _ time.Time) {
		w.forwarded = append(w.forwarded, binary.BigEndian.Uint32(packet[packetNumberAt:]))
	})
	for _, c := range collectors {
		sniff(c.link(), w.noteFrame)
	}
	return w
}

// noteFrame reads a frame by docs/formats.md, with none of the product's code.
// A frame is a collector's by its address, even if it has left by the wrong port.
func (w *wire) noteFrame(frame []byte, at time.Time) {
	if len(frame) != frameSize {
		w.t.Errorf("the switch sent a frame that is no record: %x", frame)
		return
	}
	collector := fmt.Sprint("c", frame[lastAddressByteAt]-100)
	record := frame[recordAt:]
	epoch := fmt.Sprintf("%08x", binary.LittleEndian.Uint32(record[recordSealAt:])^crc32.ChecksumIEEE(record[:recordSealAt]))
	number := int(binary.BigEndian.Uint32(record))
	w.lastFramed = binary.BigEndian.Uint32(record[recordPacketAt:])

	if w.streams[epoch] == nil {
		w.streams[epoch] = &judge.Stream{Collector: collector}
	}
	s := w.streams[epoch]
	for len(s.Frames) <= number {
		s.Frames = append(s.Frames, judge.Frame{}) // the kernel may reorder frames
	}
	if s.Frames[number] != (judge.Frame{}) || s.Collector != collector {
		w.t.Errorf("record %d of stream %s was sent again, or to a second collector", number, epoch)
	}
	s.Frames[number] = judge.Frame{Packet: w.lastFramed, At: at}
}

// offer sends packets into the switch, and returns the number of the last.
func (w *wire) offer(count int) (last uint32) {
	w.sendMu.Lock()
	defer w.sendMu.Unlock()
	var packets [][]byte
	for range count {
		segment := testkit.TCP(uint16(40000+w.next%flows), 443, w.next, 1, 0x10, nil, 10)
		packets = append(packets, testkit.Ethernet(testkit.IPv4(1, 2, 6, 0, segment), 0x0800))
		w.next++
	}
	w.in.Send(packets)
	return w.next - 1
}

// send sends packets no faster than the switch forwards them, and waits until their frames are out.
func (w *wire) send(count int) {
	w.t.Helper()
	for ; count > 0; count -= 1000 {
		last := w.offer(min(count, 1000))
		testkit.Eventually(w.t, func() error {
			w.mu.Lock()
			defer w.mu.Unlock()
			if len(w.forwarded) == 0 || w.forwarded[len(w.forwarded)-1] < last {
				return fmt.Errorf("the switch has not forwarded packet %d", last)
			}
			return nil
		})
	}
	w.flush()
}

// startLoad sends about 2,000 packets a second until stop is called, or the test ends.
func (w *wire) startLoad() (stop func()) {
	stopped := make(chan struct{})
	var sending sync.WaitGroup
	sending.Go(func() {
		tick := time.NewTicker(4 * time.Millisecond)
		defer tick.Stop()
		for {
			select {
			case <-stopped:
				return
			case <-tick.C:
				w.offer(8)
			}
		}
	})
	stop = sync.OnceFunc(func() {
		close(stopped)
		sending.Wait()
	})
	w.t.Cleanup(stop)
	return stop
}

func (w *wire) flush() {
	for _, socket := range w.sniffed {
		socket.Flush()
	}
}

// frames returns how many frames have gone to a collector.
func (w *wire) frames(collector string) (n uint64) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, s := range w.streams {
		if s.Collector == collector {
			n += uint64(len(s.Frames))
		}
	}
	return n
}

// switchKilled notes that the counts have gone, and that packets get no records until tapRestored.
func (w *wire) switchKilled() {
	const heldBack = 512 // the most frames that the switch may have held when it was killed
	w.flush()
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, s := range w.streams {
		s.CountGone = true
	}
	if len(w.unwatchedFrom) == len(w.unwatchedTo) {
		w.unwatchedFrom = append(w.unwatchedFrom, w.lastFramed-min(w.lastFramed, heldBack))
	}
}

func (w *wire) tapRestored() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(w.unwatchedFrom) > len(w.unwatchedTo) {
		w.unwatchedTo = append(w.unwatchedTo, w.lastFramed)
	}
}

func (w *wire) wasUnwatched(packet uint32) bool {
	for i, from := range w.unwatchedFrom {
		if packet >= from && (i == len(w.unwatchedTo) || packet < w.unwatchedTo[i]) {
			return true
		}
	}
	return false
}

// truth returns all that has come out so far. The switch must be quiet.
func (w *wire) truth() *judge.Truth {
	w.t.Helper()
	w.flush()
	for _, socket := range w.sniffed {
		if socket.Dropped() > 0 {
			w.t.Fatal("the test itself has missed frames")
		}
	}

	w.mu.Lock()
	defer w.mu.Unlock()
	truth := &judge.Truth{Streams: map[string]*judge.Stream{}, Slack: 250 * time.Millisecond}
	framed := map[uint32]bool{}
	for epoch, s := range w.streams {
		truth.Streams[epoch] = &judge.Stream{Collector: s.Collector, Frames: slices.Clone(s.Frames), CountGone: s.CountGone}
		for number, f := range s.Frames {
			if f.At.IsZero() || framed[f.Packet] {
				w.t.Fatalf("record %d of stream %s was never sent, or its packet has two: %+v", number, epoch, f)
			}
			framed[f.Packet] = true
		}
	}
	for _, packet := range w.forwarded {
		switch {
		case framed[packet]:
		case w.wasUnwatched(packet):
			truth.Unwatched++
		default:
			truth.Untapped++
		}
	}
	return truth
}
