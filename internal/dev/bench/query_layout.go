package bench

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"time"

	"github.com/ringtap/ringtap/internal/dev/traffic"
	"github.com/ringtap/ringtap/store"
)

// This file writes the histories that questions are timed on. No record in them repeats.

// layout is how a history's records are spread.
type layout struct {
	// suffix ends the names of its results.
	suffix   string
	switches int
	// segmentRecords is how many records a segment has, or 0 for as many as fit.
	segmentRecords uint64
}

// The scattered layout has 5,000 segments at 100 million records.
var (
	compact   = layout{switches: 1}
	scattered = layout{suffix: "-scattered", switches: 100, segmentRecords: 20_000}
)

// landmarks are what the questions look for in a history.
type landmarks struct {
	// usual opens the first connection after the history's middle. long is the last TCP packet before it.
	usual, long store.Record
	// inMiddleSecond counts the records in the second that middleSecond gives.
	inMiddleSecond uint64
}

// middleSecond returns the start of a second in the middle of a history of count records, on the switch's clock.
func middleSecond(count uint64) time.Duration {
	return time.Duration(count/2/historyRate) * time.Second
}

// layoutWriter spreads generated traffic over the streams of a layout.
type layoutWriter struct {
	generator *traffic.Generator
	records   []byte
	streams   []store.Batch

	made, middle uint64
	landmarks    landmarks
}

// write makes a history of count records of everyday traffic.
func (l layout) write(ctx context.Context, dir string, count uint64) (landmarks, error) {
	w := layoutWriter{generator: traffic.NewGenerator(traffic.Everyday, historyRate, 1), middle: count / 2}
	for i := range l.switches {
		stream := store.Batch{Switch: fmt.Sprintf("leaf%02d", i), Epoch: historyEpoch + uint32(i)}
		stream.Clock.Wall = historyStart.UnixNano()
		w.streams = append(w.streams, stream)
	}
	for w.made < count {
		end := count
		if l.segmentRecords > 0 {
			end = min(count, w.made+l.segmentRecords)
		}
		// Each writer starts a segment.
		history, err := store.CreateHistory(dir, store.HistoryOptions{Wait: true})
		if err != nil {
			return landmarks{}, err
		}
		for w.made < end && ctx.Err() == nil {
			w.appendNext(history, min(end-w.made, uint64(l.switches)*batchRecords))
		}
		if err := errors.Join(history.Close(), ctx.Err()); err != nil {
			return landmarks{}, err
		}
	}
	return w.landmarks, nil
}

// appendNext appends count records, as a batch for each switch. Both directions of a connection go through the same one.
func (w *layoutWriter) appendNext(history *store.HistoryWriter, count uint64) {
	w.records = append(w.records[:0], make([]byte, count*store.RecordSize)...)
	w.generator.Records(w.records, w.made, historyEpoch)
	for i := range int(count) {
		r := recordAt(w.records, i)
		w.noteLandmark(r)
		w.made++
		s := &w.streams[hashOfHosts(r)%uint32(len(w.streams))]
		be.PutUint32(r[:], uint32(s.First)+uint32(s.Len()))
		r.Seal(s.Epoch)
		s.Records = append(s.Records, r[:]...)
	}
	for i := range w.streams {
		s := &w.streams[i]
		if s.Len() > 0 {
			history.Append(s)
			s.First += uint64(s.Len())
			s.Records = s.Records[:0]
		}
	}
}

func hashOfHosts(r *store.Record) uint32 {
	src, dst := r.Src().As16(), r.Dst().As16()
	return crc32.ChecksumIEEE(src[12:]) + crc32.ChecksumIEEE(dst[12:])
}

func (w *layoutWriter) noteLandmark(r *store.Record) {
	const syn = 0x02
	if time.Duration(r.SwitchTime()).Truncate(time.Second) == middleSecond(2*w.middle) {
		w.landmarks.inMiddleSecond++
	}
	tcp := r.TCP()
	if w.made >= w.middle && !w.landmarks.usual.Known() && tcp != nil && tcp.Flags() == syn {
		w.landmarks.usual = *r
	}
	// A packet at random is most likely one of a long flow.
	if w.made <= w.middle && tcp != nil {
		w.landmarks.long = *r
	}
}
