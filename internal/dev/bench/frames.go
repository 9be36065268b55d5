package bench

import (
	"fmt"
	"net/netip"

	"github.com/ringtap/ringtap/internal/dev/lab"
	"github.com/ringtap/ringtap/internal/engine"
	"github.com/ringtap/ringtap/internal/softswitch"
	"github.com/ringtap/ringtap/roce"
	"github.com/ringtap/ringtap/store"
)

const (
	// frameStep is the number of frames in a step: 400 KiB, as a NIC or the kernel leaves them in the cache.
	frameStep = 2048
	// frameRoom is more than a frame of one record takes.
	frameRoom = 256
	// frameEpoch seals the records in a frameSource's frames.
	frameEpoch = 1
	// stagger is how many slots each stream is ahead of the one before. Real streams do
	// not move in step, which would put all their slots in one set of the cache.
	stagger = 4099
)

var benchPath = roce.Path{
	Form: roce.V2IPv4, SrcMAC: roce.MAC{2, 0, 0, 0, 0, 1}, DstMAC: roce.MAC{2, 0, 0, 0, 0, 2},
	Src: netip.MustParseAddr("192.0.2.1"), Dst: lab.VethAddr, SrcPort: 61000,
}

// frameSource makes the frames of some streams, which take turns frame by frame.
type frameSource struct {
	rings     rings
	endpoints []engine.Endpoint
	made      int

	// The latest step: frame i carries record i to slot i.
	frames  [][]byte
	records [frameStep * store.RecordSize]byte
	slots   [frameStep]*store.Record
	buffer  []byte // holds the frames
}

func newFrameSource(r rings, endpoints []engine.Endpoint) *frameSource {
	s := &frameSource{rings: r, endpoints: endpoints, buffer: make([]byte, 0, frameStep*frameRoom)}
	softswitch.NewGenerator(1).Records(s.records[:], 0, 0, frameEpoch)
	return s
}

// next makes the frames of one step. Each record gets a new number, so that
// what an earlier lap left in its slot cannot pass for it.
func (s *frameSource) next() {
	s.buffer = s.buffer[:0]
	s.frames = s.frames[:0]
	for i := range frameStep {
		stream := s.made % len(s.rings)
		number := s.made / len(s.rings)
		ring := s.rings[stream]
		slot := uint64(number+stagger*stream) % ring.Slots()
		s.slots[i] = slotOf(ring, slot)

		record := recordAt(s.records[:], i)
		be.PutUint32(record[:], uint32(number))
		record.Seal(frameEpoch)

		to := s.endpoints[stream]
		va := to.VA + slot*store.RecordSize
		write := roce.Write{Transport: roce.UC, DestQP: to.QP, PSN: to.FirstPSN.Add(number), RKey: to.RKey, VA: va}
		start := len(s.buffer)
		s.buffer = benchPath.AppendWrite(s.buffer, write, record[:])
		s.frames = append(s.frames, s.buffer[start:])
		s.made++
	}
}

// checkRings fails unless every record of the latest step is in its slot.
func (s *frameSource) checkRings() error {
	for i, slot := range s.slots {
		if *slot != *recordAt(s.records[:], i) {
			return fmt.Errorf("the ring does not hold the record of frame %d", s.made-frameStep+i)
		}
	}
	return nil
}

// packetOf returns the part of a frame that its ICRC covers.
func packetOf(frame []byte) []byte {
	return frame[benchPath.PacketOffset() : len(frame)-icrcSize]
}
