// Package judge checks what ringtap says against what a test saw on the wire.
//
// It is a model with no I/O, and shares no code with the product. Its rules are:
//
//   - each record is stored once, or counted as missing once;
//   - nothing is counted that was not sent;
//   - any shortfall is declared.
//
// Each check returns nil, or the lies that it found, joined.
package judge

import (
	"errors"
	"fmt"
	"time"
)

// The kinds of lie.
var (
	// ErrInvented is a record or a count that the switch never sent, or sent elsewhere.
	ErrInvented = errors.New("invented")
	// ErrTwice is a record that is stored twice, counted as missing twice, or both stored and missing.
	ErrTwice = errors.New("counted twice")
	// ErrHidden is a record that is neither stored nor counted, with nothing to say that there may be such.
	ErrHidden = errors.New("hidden")
	// ErrContradiction is two figures that cannot both be right.
	ErrContradiction = errors.New("contradiction")
)

// Truth is what left the switch.
type Truth struct {
	// Streams is by epoch, as ringtap prints it.
	Streams map[string]*Stream
	// Untapped counts the packets that were forwarded with no record, while the switch had its program.
	Untapped uint64
	// Unwatched counts the same around a restart of the switch, when no counter can have them.
	Unwatched uint64
	// Slack is how far ringtap's times may be from the wire's.
	Slack time.Duration
}

// Stream is the frames of one epoch.
type Stream struct {
	Collector string
	// Frames is by record number.
	Frames []Frame
	// CountGone means that the switch has restarted since, and so has forgotten how many it sent.
	CountGone bool
}

// Frame is one record on the wire.
type Frame struct {
	// Packet is the number that the test gave the packet.
	Packet uint32
	At     time.Time
}

// sent returns how many frames a stream had. A stream that was opened and never used is not on the wire.
func (t *Truth) sent(epoch string) uint64 {
	if t.Streams[epoch] == nil {
		return 0
	}
	return uint64(len(t.Streams[epoch].Frames))
}

// count returns how many frames to a collector pass a test.
func (t *Truth) count(collector string, passes func(Frame) bool) (n uint64) {
	for _, s := range t.Streams {
		if s.Collector != collector {
			continue
		}
		for _, f := range s.Frames {
			if passes(f) {
				n++
			}
		}
	}
	return n
}

// verdict gathers lies. It keeps the first few, since one fault can spoil every record.
type verdict struct{ lies []error }

const maxLies = 8

func (v *verdict) add(err error) {
	if err != nil && len(v.lies) < maxLies {
		v.lies = append(v.lies, err)
	}
}

func (v *verdict) lie(kind error, format string, args ...any) {
	v.add(fmt.Errorf("%w: %s", kind, fmt.Sprintf(format, args...)))
}

func (v *verdict) err() error { return errors.Join(v.lies...) }
