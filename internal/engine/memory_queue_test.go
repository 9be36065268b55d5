package engine

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"testing"
)

func TestTheQueueGivesBackFramesOfAnySize(t *testing.T) {
	random := rand.NewChaCha8([32]byte{1})
	var sent, got [][]byte
	for _, size := range []int{0, 1, 127, 128, 129, chunkSize - 1, chunkSize, chunkSize + 1, 3 * chunkSize} {
		for range 3 {
			frame := make([]byte, size)
			_, _ = random.Read(frame)
			sent = append(sent, frame, frame[:size%202])
		}
	}
	q := newFrameQueue(2*chunkSize, true)
	defer close(q.stop)
	go q.receive(func(frames [][]byte) {
		for _, frame := range frames {
			got = append(got, bytes.Clone(frame))
		}
	})
	q.send(sent)
	q.flush()
	if !slices.EqualFunc(got, sent, bytes.Equal) {
		t.Errorf("%d frames went in, and %d came out or they differ", len(sent), len(got))
	}
}

func TestAnOverloadedQueuePassesLongRuns(t *testing.T) {
	const chunks, rounds = 64, 1000
	q := newFrameQueue(chunks*chunkSize, false)
	var passed, runs uint64
	inRun := false
	for range rounds { // two frames come for each that is taken
		for range 2 {
			before := q.dropped.Load()
			q.send([][]byte{{1}})
			taken := q.dropped.Load() == before
			if taken {
				passed++
			}
			if taken && !inRun {
				runs++
			}
			inRun = taken
		}
		q.free <- <-q.full
	}
	if passed+q.dropped.Load() != 2*rounds || passed < rounds || passed/runs < chunks/2 {
		t.Errorf("of %d frames, %d pass in %d runs, and %d are counted as dropped", 2*rounds, passed, runs, q.dropped.Load())
	}
}
