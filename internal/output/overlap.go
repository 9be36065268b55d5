package output

import (
	"fmt"

	"github.com/ringtap/ringtap/internal/query"
)

// What it leads to when an answer has a packet from two switches.
const (
	TwiceInSums    = "is counted twice"
	TwiceInCapture = "is there twice, which Wireshark takes for a retransmission"
)

// Overlap words a warning that an answer may have packets twice, with what that leads to. It is empty if there is no cause.
func Overlap(o *query.Overlap, effect string) string {
	cause := OverlapCause(o, effect)
	if cause == "" {
		return ""
	}
	return cause + ": choose one with --switch"
}

// OverlapCause is Overlap without the remedy.
func OverlapCause(o *query.Overlap, effect string) string {
	first, second := o.Switches[0], o.Switches[1]
	switch {
	case o.Shared:
		return fmt.Sprintf("the switches %q and %q recorded the same flows, and a packet that passed both %s", first, second, effect)
	case o.Unchecked && second != "":
		const cause = "the records are from several switches, such as %q and %q, and any packet that passed two %s"
		return fmt.Sprintf(cause, first, second, effect)
	}
	return ""
}
