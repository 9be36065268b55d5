package store

import (
	"math/rand/v2"
	"runtime"
	"sync"
	"testing"
	"time"
)

// stream appends the records of one epoch, whose numbers they hold.
type stream struct {
	Batch
}

func newStream(epoch uint32) *stream { return &stream{Batch{Switch: "edge 1", Epoch: epoch}} }

func (s *stream) appendTo(w *HistoryWriter, count int) {
	s.Records = s.Records[:0]
	for i := range uint64(count) {
		s.Records = append(s.Records, numbered(s.First + i)[:]...)
	}
	w.Append(&s.Batch)
	s.First += uint64(count)
}

// wantAccounted checks that a history's records and gaps leave out no number of the streams. It returns the unstored of each.
func wantAccounted(t *testing.T, dir string, streams ...*stream) (unstored map[uint32]uint64) {
	t.Helper()
	next := map[uint32]uint64{}
	unstored = map[uint32]uint64{}
	check(t, (&History{dir: dir}).Scan(time.Time{}, time.Time{}, func(b *Batch) error {
		if b.First != next[b.Epoch]+b.Gap.Unstored {
			t.Fatalf("stream %d goes on at %d after %d and the gap %+v", b.Epoch, b.First, next[b.Epoch], b.Gap)
		}
		for i := range b.Len() {
			if *b.Record(i) != *numbered(b.First + uint64(i)) {
				t.Fatalf("record %d of stream %d is %x", b.First+uint64(i), b.Epoch, b.Record(i))
			}
		}
		next[b.Epoch] = b.First + uint64(b.Len())
		unstored[b.Epoch] += b.Gap.Unstored
		return nil
	}))
	for _, s := range streams {
		if next[s.Epoch] != s.First {
			t.Fatalf("stream %d ends at %d, want %d", s.Epoch, next[s.Epoch], s.First)
		}
	}
	return unstored
}

func TestStreamsAppendSideBySideInOrder(t *testing.T) {
	dir := t.TempDir()
	w, err := CreateHistory(dir, HistoryOptions{Wait: true})
	check(t, err)
	var streams []*stream
	var readers sync.WaitGroup
	for epoch := range uint32(8) {
		s := newStream(epoch)
		streams = append(streams, s)
		readers.Go(func() {
			for turn := range 300 {
				s.appendTo(w, 1+turn%(50+int(epoch)*30))
				if turn == 100 {
					w.Flush()
				}
				runtime.Gosched()
			}
		})
	}
	readers.Wait()
	check(t, w.Close())
	for epoch, count := range wantAccounted(t, dir, streams...) {
		if count > 0 {
			t.Errorf("stream %d has %d unstored", epoch, count)
		}
	}
}

func TestAppendTakesNoLockWhileItsBlockHasRoom(t *testing.T) {
	w, err := CreateHistory(t.TempDir(), HistoryOptions{})
	check(t, err)
	w.mu.Lock()
	w.takeBlock()
	w.memory.mu.Lock()
	w.progressMu.Lock()
	appended := make(chan struct{})
	go func() {
		newStream(1).appendTo(w, 100)
		newStream(2).appendTo(w, 100)
		close(appended)
	}()
	select {
	case <-appended:
	case <-time.After(20 * time.Second):
		t.Error("Append waits for a lock")
	}
	w.progressMu.Unlock()
	w.memory.mu.Unlock()
	w.mu.Unlock()
	check(t, w.Close())
}

func TestEncodersThatLagTradeRoomForTime(t *testing.T) {
	sizeOf := func(maxRooms int) int64 {
		dir := t.TempDir()
		w, err := CreateHistory(dir, HistoryOptions{})
		check(t, err)
		w.memory.mu.Lock()
		w.memory.maxRooms = maxRooms
		w.memory.mu.Unlock()
		s := newStream(1)
		s.appendTo(w, blockRecords)
		check(t, w.Close())
		wantAccounted(t, dir, s)
		end, _ := w.Written()
		return end.Offset
	}
	// With so few rooms, one block is a backlog.
	lagging, keepingUp := sizeOf(2), sizeOf(20)
	if lagging < keepingUp*3/2 {
		t.Errorf("the records take %d bytes if the encoders lag, and %d if not", lagging, keepingUp)
	}
}

// Here the writer is stuck, as on a stalled disk, until the streams have appended far more than it has memory for.
func TestOverloadCostsOnlyWhatFindsNoRoom(t *testing.T) {
	dir := t.TempDir()
	w, err := CreateHistory(dir, HistoryOptions{})
	check(t, err)
	const (
		rooms = 3
		kept  = rooms * blockRecords
		each  = kept
	)
	w.memory.mu.Lock()
	w.memory.maxRooms = rooms
	w.memory.mu.Unlock()
	stalled := new(encodedBlock)
	stalled.Data = make([]byte, encodedMemory)
	w.memory.hold(stalled)

	stuck, resume := make(chan struct{}), make(chan struct{})
	go w.await(func() {
		close(stuck)
		<-resume
	})
	<-stuck
	streams := []*stream{newStream(1), newStream(2), newStream(3)}
	for range each / 512 {
		for _, s := range streams {
			s.appendTo(w, 512)
		}
	}
	close(resume)
	w.memory.mu.Lock()
	w.memory.blocks++
	w.memory.mu.Unlock()
	w.memory.free(stalled)
	w.Flush()

	counted := map[uint32]uint64{}
	for _, s := range streams {
		s.appendTo(w, 512)
		counted[s.Epoch] = w.Unstored(s.Epoch)
	}
	check(t, w.Close())
	for epoch, unstored := range wantAccounted(t, dir, streams...) {
		if unstored != counted[epoch] || unstored == 0 || each-unstored < kept/3 {
			t.Errorf("stream %d lacks %d of %d records, and %d are counted", epoch, unstored, each, counted[epoch])
		}
	}
}

// Random records do not compress, and each is a flow, so they take the most memory. The bounds are those of docs/operations.md.
func TestAStalledDiskCostsBoundedMemory(t *testing.T) {
	w, err := CreateHistory(t.TempDir(), HistoryOptions{})
	check(t, err)
	thaw := make(chan struct{})
	w.work <- func() { <-thaw }
	b := Batch{Epoch: 1, Records: make([]byte, blockRecords*RecordSize)}
	_, _ = rand.NewChaCha8([32]byte{}).Read(b.Records)
	before := liveHeap()
	for ; b.First < 100*blockRecords; b.First += blockRecords {
		w.Append(&b)
		time.Sleep(10 * time.Millisecond) // for the encoders
	}

	heap := liveHeap() - before
	w.memory.mu.Lock()
	waiting := w.memory.rooms * w.memory.roomRecords * RecordSize
	w.memory.mu.Unlock()
	if waiting > 104<<20 || heap > int64(150+26*encoderCount(w.opts))<<20 || w.Unstored(b.Epoch) == 0 {
		t.Errorf("%d MiB of records wait, the heap has %d MiB, and %d are unstored", waiting>>20, heap>>20, w.Unstored(b.Epoch))
	}
	close(thaw)
	check(t, w.Close())
}

func liveHeap() int64 {
	runtime.GC()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}
