package query

import (
	"fmt"
	"time"
)

// TooManyError refuses a question whose answer would be too large, and gives a coarser one.
type TooManyError struct {
	What Counted
	// Limit is the most that there is room for. Memory is the cap that this follows from, or 0 if the limit is fixed.
	Limit, Memory int64

	// Group is a coarser grouping, if Regroup is set. It may be empty.
	Group   Grouping
	Regroup bool
	// Step, unless it is 0, is a longer step.
	Step time.Duration
	// LowerTop means that it would help to keep fewer.
	LowerTop bool
}

// Counted is what there can be too many of.
type Counted string

// The things that are counted.
const (
	CountedGroups      Counted = "groups"
	CountedIntervals   Counted = "intervals"
	CountedPoints      Counted = "rows"
	CountedPorts       Counted = "ports"
	CountedConnections Counted = "connections"
)

func (e *TooManyError) Error() string { return fmt.Sprintf("more than %d %s", e.Limit, e.What) }
