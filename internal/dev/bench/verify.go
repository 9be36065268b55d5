package bench

import (
	"bytes"
	"context"
	"errors"
	"fmt"

	"github.com/ringtap/ringtap/internal/engine"
	"github.com/ringtap/ringtap/internal/source/capture"
	"github.com/ringtap/ringtap/store"
)

const (
	// pcapHeaderSize is what a capture adds to each frame.
	pcapHeaderSize = 16
	// roceFilter makes tshark dissect a frame as far as its BTH.
	roceFilter = "infiniband.bth.psn"
)

// addVerify times verify and tshark on a capture of size bytes.
func (c *Comparison) addVerify(ctx context.Context, path string, size int64) (err error) {
	r, err := newRings(1, store.MinRingSize)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, r.Close()) }()
	source := newFrameSource(r, make([]engine.Endpoint, 1))
	if err := writeCapture(path, size, source); err != nil {
		return err
	}
	count := uint64(source.made)
	ours, err := timed("verify", count, func() error { return verify(ctx, path, count, 0) })
	if err != nil {
		return err
	}
	theirs, _ := tshark(ctx, count, "-r", path, "-q", "-Y", roceFilter)
	c.Results = append(c.Results, ours, theirs)
	c.faster("verify", "tshark", 20)

	// Good frames alone do not show that either program looked at them. A short capture with a damaged record does.
	if err := writeDamagedCapture(path, source); err != nil {
		return err
	}
	if err := verify(ctx, path, frameStep, 1); err != nil {
		return err
	}
	if theirs.Skipped != nil {
		return nil
	}
	_, lines := tshark(ctx, frameStep, "-r", path, "-Y", roceFilter)
	dissected := bytes.Count(lines, []byte("\n"))
	if dissected != frameStep {
		return fmt.Errorf("tshark takes %d of %d frames for RoCE", dissected, frameStep)
	}
	return nil
}

func writeCapture(path string, size int64, source *frameSource) error {
	w, err := capture.Create(path)
	if err != nil {
		return err
	}
	var written int64
	for written < size {
		source.next()
		for _, frame := range source.frames {
			w.Write(historyStart, frame)
			written += int64(pcapHeaderSize + len(frame))
		}
	}
	return w.Close()
}

// writeDamagedCapture writes the frames of one step, with one bit of one record changed.
func writeDamagedCapture(path string, source *frameSource) error {
	w, err := capture.Create(path)
	if err != nil {
		return err
	}
	source.next()
	damaged := packetOf(source.frames[frameStep/2])
	damaged[len(damaged)-1] ^= 1
	for _, frame := range source.frames {
		w.Write(historyStart, frame)
	}
	return w.Close()
}

// verify runs ringtap's verify, and fails unless it finds all of a capture's frames good but the damaged ones.
func verify(ctx context.Context, path string, frames, damaged uint64) (err error) {
	reader, err := capture.Open(path)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, reader.Close()) }()
	verdict, err := capture.Verify(ctx, reader)
	if err != nil {
		return err
	}
	if verdict.ICRCGood != frames-damaged {
		return fmt.Errorf("verify finds %d of %d frames good, and %d are", verdict.ICRCGood, frames, frames-damaged)
	}
	if damaged == 0 && !verdict.Sound() {
		return errors.New("verify finds fault with a sound capture")
	}
	return nil
}
