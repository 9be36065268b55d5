package bench

import (
	"fmt"
	"slices"
	"time"

	"github.com/ringtap/ringtap/internal/dev/lab"
	"github.com/ringtap/ringtap/store"
)

const (
	// recordStep is the number of records in a step. They come from main memory.
	recordStep = 1 << 16
	// batchRecords is the most records that ringtap's reader hands on at once.
	batchRecords = 256
)

// filledRing is a ring that is filled as by a NIC, a step at a time, with its reader.
type filledRing struct {
	*store.Ring
	placer *lab.Placer
	reader *store.Reader
	// The latest step placed the records from first up to end.
	first, end uint64

	// What the stage under test has handed on since then.
	delivered uint64
	samples   []sample
}

// sample is a copy of a record that was handed on, with the number that was due.
type sample struct {
	number uint64
	record store.Record
}

// place writes the next records, with the number of the first as their time.
func (f *filledRing) place(count uint64) {
	f.first = f.end
	f.end += count
	f.placer.Place(f.first, count, f.first)
}

// poll hands all that the reader has not read yet to deliver.
func (f *filledRing) poll(now time.Time, deliver func(*store.Batch)) {
	for more := true; more; {
		more = f.reader.Poll(now, deliver)
	}
}

// take counts a batch and copies one of its records, from another place each time. The batch
// is gone when the step ends, and to copy all of it would cost as much as the work that is timed.
func (f *filledRing) take(records []byte) {
	count := len(records) / store.RecordSize
	if count == 0 {
		return
	}
	i := len(f.samples) % count
	f.samples = append(f.samples, sample{f.first + f.delivered + uint64(i), *recordAt(records, i)})
	f.delivered += uint64(count)
}

// checkDelivered fails unless all records of the latest step were handed on, and the samples are what was placed.
func (f *filledRing) checkDelivered() error {
	if f.delivered != f.end-f.first {
		return fmt.Errorf("it handed on %d of %d records", f.delivered, f.end-f.first)
	}
	for _, s := range f.samples {
		if s.record != f.placer.Record(s.number, f.first) {
			return fmt.Errorf("record %d is not the one that was placed", s.number)
		}
	}
	return nil
}

// checkPlaced fails unless every record of the latest step is in its slot.
func (f *filledRing) checkPlaced() error {
	for number := f.first; number < f.end; number++ {
		if *slotOf(f.Ring, number) != f.placer.Record(number, f.first) {
			return fmt.Errorf("the ring does not hold record %d", number)
		}
	}
	return nil
}

// catchUp has the reader read what other stages left, so that it is never lapped, and forgets what was handed on.
func (f *filledRing) catchUp() {
	f.poll(time.Now(), func(*store.Batch) {})
	f.delivered = 0
	f.samples = f.samples[:0]
}

// filledRings share the records of a step evenly.
type filledRings []*filledRing

func newFilledRings(r rings) (filled filledRings) {
	for _, ring := range r {
		filled = append(filled, &filledRing{
			Ring:   ring,
			placer: lab.NewPlacer(ring.Bytes(), ring.Epoch()),
			reader: store.NewReader(ring, store.ReaderOptions{}),
		})
	}
	return filled
}

// stage times read on fresh records. It must give them all to their ring's take.
func (r filledRings) stage(name string, read func()) stage {
	return stage{
		name: name,
		size: recordStep,
		prepare: func() {
			for _, f := range r {
				f.catchUp()
			}
			for _, f := range r {
				f.place(uint64(recordStep / len(r)))
			}
		},
		step: read,
		check: func() error {
			for _, f := range r {
				if err := f.checkDelivered(); err != nil {
					return err
				}
			}
			return nil
		},
	}
}

// readerStage times ringtap's reader.
func (r filledRings) readerStage(name string) stage {
	return r.stage(name, func() {
		now := time.Now()
		for _, f := range r {
			f.poll(now, func(b *store.Batch) { f.take(b.Records) })
		}
	})
}

// baselineStages returns what the reader of one ring is set beside: the naive reader,
// a bare copy in batches of the same size, and the placing of the records.
func baselineStages(f *filledRing) []stage {
	batch := make([]byte, batchRecords*store.RecordSize)
	naive := filledRings{f}.stage("reader-naive", func() {
		naiveRead(f.Bytes(), batch, f.Epoch(), f.first, f.take)
	})
	bareCopy := filledRings{f}.stage("copy", func() {
		start := f.first % f.Slots() * store.RecordSize
		fresh := f.Bytes()[start:][:recordStep*store.RecordSize]
		for part := range slices.Chunk(fresh, len(batch)) {
			copy(batch, part)
			f.take(batch)
		}
	})
	dma := stage{name: "dma", size: recordStep, prepare: f.catchUp, step: func() { f.place(recordStep) }, check: f.checkPlaced}
	return []stage{naive, bareCopy, dma}
}
