package lab

import (
	"context"
	"encoding/binary"
	"hash/crc32"
	"net/netip"
	"sync"
	"time"

	"github.com/ringtap/ringtap/internal/controller/config"
	"github.com/ringtap/ringtap/internal/demo"
	"github.com/ringtap/ringtap/internal/engine"
	"github.com/ringtap/ringtap/internal/platform/host"
	"github.com/ringtap/ringtap/internal/softswitch"
	"github.com/ringtap/ringtap/roce"
	"github.com/ringtap/ringtap/store"
)

// placerRecords share all of their numbers but the last byte, and so one change to their seals.
const placerRecords = 256

// seal is where a record's seal lies.
const seal = store.RecordSize - 4

// blankCRC is what a CRC has beside its linear part.
var blankCRC = crc32.ChecksumIEEE(make([]byte, seal))

// Placer puts sealed records in a ring as a NIC would: whole, in order, and past the CPU's cache.
type Placer struct {
	ring    []byte
	records [placerRecords * store.RecordSize]byte // the first 256, at time 0
	change  [store.RecordSize]byte                 // from those to the next ones, as XOR
}

// NewPlacer returns a placer of generated traffic's records.
func NewPlacer(ring []byte, epoch uint32) *Placer {
	p := &Placer{ring: ring}
	softswitch.NewGenerator(1).Records(p.records[:], 0, 0, epoch)
	return p
}

// Place writes count records from number first on, with the time given.
func (p *Placer) Place(first, count, switchTime uint64) {
	be, slots := binary.BigEndian, uint64(len(p.ring)/store.RecordSize)
	for count > 0 {
		from, slot := first%placerRecords, first%slots
		n := min(count, placerRecords-from, slots-slot)
		be.PutUint32(p.change[:], uint32(first-from))
		be.PutUint64(p.change[8:], switchTime<<16>>16)
		binary.LittleEndian.PutUint32(p.change[seal:], crc32.ChecksumIEEE(p.change[:seal])^blankCRC)
		host.StreamXOR(p.ring[slot*store.RecordSize:], p.records[from*store.RecordSize:][:n*store.RecordSize], &p.change)
		first, count = first+n, count-n
	}
}

// DMALink stands in for a switch's chip, the wire and a NIC together: no frame is
// made, and the collector does only what it does behind a NIC. Like a NIC, it
// cannot write to a file on disk. It is its own engine, for one stream.
type DMALink struct {
	// MAC and Addr, if set, are what the switch is told to send to.
	MAC  roce.MAC
	Addr netip.Addr

	mu     sync.Mutex
	placer *Placer
}

// Connect implements demo.Link.
func (l *DMALink) Connect(t *config.Telemetry, _ func([]byte)) (engine.Engine, error) {
	if t.Addr = demo.DocumentationAddr(t); !l.Addr.IsValid() {
		l.Addr = t.Addr.Next()
	}
	return dmaEngine{l}, nil
}

// Send implements demo.Link. It discards the frames.
func (*DMALink) Send([][]byte) {}

// Close implements demo.Link.
func (*DMALink) Close() {}

// Play places records at a rate, and has the switch count them as sent.
func (l *DMALink) Play(ctx context.Context, sw *softswitch.Switch, rate float64, count uint64) softswitch.Played {
	const batch = 4 * placerRecords
	played, _ := softswitch.Pace(ctx, rate, count, batch, func(n int) (int, error) {
		l.mu.Lock()
		defer l.mu.Unlock()
		if l.placer != nil {
			l.placer.Place(sw.CountAsSent(uint64(n)), uint64(n), softswitch.Clock(time.Now()))
		}
		return n, nil
	})
	return played
}

type dmaEngine struct{ link *DMALink }

func (e dmaEngine) Open(_ engine.Peer, region engine.Region) (engine.QueuePair, error) {
	if !region.Pinnable() {
		return nil, engine.ErrCannotPin
	}
	e.link.mu.Lock()
	defer e.link.mu.Unlock()
	e.link.placer = NewPlacer(region.Bytes, region.Epoch)
	return dmaQP{e.link, engine.Endpoint{MAC: e.link.MAC, Addr: e.link.Addr, QP: 2, VA: engine.ChooseVA(len(region.Bytes))}}, nil
}

func (dmaEngine) Flush()                {}
func (dmaEngine) Device() engine.Device { return engine.Device{Engine: "dma", Name: "this process"} }
func (dmaEngine) Close() error          { return nil }

type dmaQP struct {
	link     *DMALink
	endpoint engine.Endpoint
}

func (q dmaQP) Endpoint() engine.Endpoint   { return q.endpoint }
func (dmaQP) Causes() (engine.Causes, bool) { return engine.Causes{}, false }
func (dmaQP) Err() error                    { return nil }

func (q dmaQP) Close() error {
	q.link.mu.Lock()
	defer q.link.mu.Unlock()
	q.link.placer = nil
	return nil
}
