package bench

import (
	"context"
	"fmt"

	"github.com/ringtap/ringtap/internal/dev/lab"
	"github.com/ringtap/ringtap/internal/softswitch"
	"github.com/ringtap/ringtap/store"
)

// samplingLink is a rig's link that leads nowhere. It counts the frames, and copies one of each batch.
type samplingLink struct {
	lab.DMALink
	sent    uint64
	samples []frameSample
}

// frameSample is a copy of a frame, with its place among those that were sent.
type frameSample struct {
	number uint64
	size   int
	bytes  [frameRoom]byte
}

func (l *samplingLink) Send(frames [][]byte) {
	if len(frames) == 0 {
		return
	}
	i := len(l.samples) % len(frames)
	l.samples = append(l.samples, frameSample{number: l.sent + uint64(i)})
	s := &l.samples[len(l.samples)-1]
	s.size = copy(s.bytes[:], frames[i])
	l.sent += uint64(len(frames))
}

// checkSamples fails unless each sample has a good ICRC, and carries the sealed record that was due.
func (l *samplingLink) checkSamples() error {
	scratch := make([]byte, 2*frameRoom)
	for _, s := range l.samples {
		frame := s.bytes[:s.size]
		packet := packetOf(frame)
		if naiveICRC(scratch, packet) != le.Uint32(frame[len(frame)-icrcSize:]) {
			return fmt.Errorf("frame %d has a bad ICRC", s.number)
		}
		record := (*store.Record)(packet[len(packet)-store.RecordSize:])
		if record.Seq() != uint32(s.number) {
			return fmt.Errorf("frame %d carries record %d", s.number, record.Seq())
		}
		if !record.Sealed(l.Epoch()) {
			return fmt.Errorf("record %d has a bad seal", s.number)
		}
	}
	return nil
}

// generatorStage times a programmed switch that floods a link.
func generatorStage(sw *softswitch.Switch, link *samplingLink) stage {
	var sentBefore uint64
	return stage{
		name: "generator",
		size: recordStep,
		prepare: func() {
			sentBefore = link.sent
			link.samples = link.samples[:0]
		},
		step: func() { sw.Flood(context.Background(), 0, recordStep) }, // a step is never cut short
		check: func() error {
			sent := link.sent - sentBefore
			if sent != recordStep {
				return fmt.Errorf("it sent %d of %d frames", sent, recordStep)
			}
			return link.checkSamples()
		},
	}
}
