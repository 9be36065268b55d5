package bench

import (
	"errors"
	"net/netip"
	"slices"
	"time"

	"github.com/ringtap/ringtap/icrc"
	"github.com/ringtap/ringtap/internal/dev/lab"
	"github.com/ringtap/ringtap/internal/engine"
	"github.com/ringtap/ringtap/internal/softswitch"
	"github.com/ringtap/ringtap/roce"
	"github.com/ringtap/ringtap/store"
)

const (
	frameStep  = 2048    // frames in a step: 400 KiB, as a NIC or the kernel leaves them in the cache
	recordStep = 1 << 16 // records in a step, which come from main memory
)

var benchPath = roce.Path{
	Form: roce.V2IPv4, SrcMAC: roce.MAC{2, 0, 0, 0, 0, 1}, DstMAC: roce.MAC{2, 0, 0, 0, 0, 2},
	Src: netip.MustParseAddr("192.0.2.1"), Dst: lab.VethAddr, SrcPort: 61000,
}

// rings is one ring for each of some streams.
type rings []*store.Ring

func newRings(streams int, size int64) (r rings, err error) {
	for range streams {
		ring, err := store.NewRing(store.RingOptions{Size: size, Epoch: store.NewEpoch()})
		if err != nil {
			return nil, errors.Join(err, r.close())
		}
		r = append(r, ring)
	}
	return r, nil
}

func (r rings) close() (err error) {
	for _, ring := range r {
		err = errors.Join(err, ring.Close())
	}
	return err
}

// sumStage times run on the packets, and holds its sums to those of reference.
func sumStage(name string, packets [][]byte, reference func([]byte) uint32, run func(sums []uint32, rounds int)) stage {
	const rounds = 256
	sums, want := make([]uint32, len(packets)), make([]uint32, len(packets))
	for i, packet := range packets {
		want[i] = reference(packet)
	}
	return stage{name: name, size: rounds * len(packets), prepare: func() { clear(sums) }, step: func() int {
		if run(sums, rounds); !slices.Equal(sums, want) {
			return 0
		}
		return rounds * len(packets)
	}}
}

func icrcStages(packets [][]byte) []stage {
	scratch := make([]byte, 256)
	reference := func(packet []byte) uint32 { return icrc.Checksum(roce.V2IPv4, packet) }
	return []stage{
		sumStage("icrc", packets, reference, func(sums []uint32, rounds int) {
			for range rounds {
				icrc.Checksums(sums, roce.V2IPv4, packets)
			}
		}),
		sumStage("icrc-naive", packets, reference, func(sums []uint32, rounds int) {
			for range rounds {
				for i, packet := range packets {
					sums[i] = naiveICRC(scratch, packet)
				}
			}
		}),
	}
}

// frameSource makes the next frames of some streams, which take turns frame by frame.
type frameSource struct {
	rings     rings
	endpoints []engine.Endpoint
	records   [frameStep * store.RecordSize]byte
	buffer    []byte
	frames    [][]byte
	made      int
}

func newFrameSource(r rings, endpoints []engine.Endpoint) *frameSource {
	s := &frameSource{rings: r, endpoints: endpoints, buffer: make([]byte, 0, frameStep*256)}
	softswitch.NewGenerator(1).Records(s.records[:], 0, 0, 1)
	return s
}

func (s *frameSource) next() {
	const stagger = 4099 // real streams do not move in step, which would put all their slots in one set of the cache
	s.buffer, s.frames = s.buffer[:0], s.frames[:0]
	for i := range frameStep {
		stream, n := s.made%len(s.rings), s.made/len(s.rings)
		to, start := s.endpoints[stream], len(s.buffer)
		slot := uint64(n+stagger*stream) % s.rings[stream].Slots()
		s.buffer = benchPath.AppendWrite(s.buffer, roce.Write{
			Transport: roce.UC, DestQP: to.QP, PSN: to.FirstPSN.Add(n), RKey: to.RKey, VA: to.VA + slot*store.RecordSize,
		}, s.records[i*store.RecordSize:][:store.RecordSize])
		s.frames, s.made = append(s.frames, s.buffer[start:]), s.made+1
	}
}

// responderStage has the software responder check frames and write them to the rings.
func responderStage(name string, r rings) (stage, error) {
	responder := new(engine.Responder)
	var qps []engine.QueuePair
	var endpoints []engine.Endpoint
	for _, ring := range r {
		q, err := responder.Open(engine.Peer{Form: roce.V2IPv4, Transport: roce.UC, Addr: benchPath.Src}, ring.Bytes(), benchPath.DstMAC, benchPath.Dst)
		if err != nil {
			return stage{}, err
		}
		qps, endpoints = append(qps, q), append(endpoints, q.Endpoint())
	}
	source, receiver := newFrameSource(r, endpoints), responder.NewReceiver(nil)
	return stage{name: name, size: frameStep, prepare: source.next, step: func() int {
		receiver.Handle(source.frames)
		if causes, _ := qps[source.made/frameStep%len(qps)].Causes(); causes != (engine.Causes{}) {
			return 0
		}
		return frameStep
	}}, nil
}

func naiveResponderStage(r rings) stage {
	to := engine.Endpoint{QP: 9, RKey: engine.Random(), VA: 1 << 32}
	source := newFrameSource(r[:1], []engine.Endpoint{to})
	responder := &naiveResponder{scratch: make([]byte, 2*engine.PathMTU), qps: map[uint32]*naiveQP{
		to.QP: {mac: benchPath.DstMAC, src: benchPath.Src.As4(), dst: benchPath.Dst.As4(), rkey: to.RKey, va: to.VA, region: r[0].Bytes()},
	}}
	return stage{name: "responder-naive", size: frameStep, prepare: source.next, step: func() int { return responder.handle(source.frames) }}
}

// reading is rings that are filled as by a NIC, a step at a time.
type reading struct {
	rings   rings
	placers []*lab.Placer
	readers []*store.Reader
	placed  uint64 // in each ring
}

func newReading(r rings) *reading {
	g := &reading{rings: r}
	for _, ring := range r {
		g.placers, g.readers = append(g.placers, lab.NewPlacer(ring.Bytes(), ring.Epoch())), append(g.readers, store.NewReader(ring, store.ReaderOptions{}))
	}
	return g
}

func (g *reading) place() int {
	count := uint64(recordStep / len(g.rings))
	for _, p := range g.placers {
		p.Place(g.placed, count, g.placed)
	}
	g.placed += count
	return recordStep
}

func (g *reading) read() (read int) {
	now, deliver := time.Now(), func(b *store.Batch) { read += b.Len() }
	for _, r := range g.readers {
		for more := true; more; {
			more = r.Poll(now, deliver)
		}
	}
	return read
}

// stage runs step on fresh records. The real readers catch up first, so that none is lapped.
func (g *reading) stage(name string, step func() int) stage {
	return stage{name: name, size: recordStep, prepare: func() { g.read(); g.place() }, step: step}
}

// baselines read the first ring with the batch that the real reader uses.
func (g *reading) baselines() []stage {
	ring, batch := g.rings[0], make([]byte, 256*store.RecordSize)
	return []stage{
		g.stage("reader-naive", func() (delivered int) {
			naiveRead(ring.Bytes(), batch, ring.Epoch(), g.placed-recordStep, func(b []byte) { delivered += len(b) / store.RecordSize })
			return delivered
		}),
		g.stage("copy", func() (copied int) {
			fresh := ring.Bytes()[(g.placed-recordStep)%ring.Slots()*store.RecordSize:][:recordStep*store.RecordSize]
			for part := range slices.Chunk(fresh, len(batch)) {
				copied += copy(batch, part) / store.RecordSize
			}
			return copied
		}),
		{name: "dma", size: recordStep, prepare: func() { g.read() }, step: g.place},
	}
}
