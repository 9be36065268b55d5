// Package drops finds where packets died: inside a switch, or between two. docs/drops.md gives the rules.
//
// A sighting is one record of a packet, and a place is where it was made: a stream, a pair of ports and a TTL.
// A packet's route is the places of its sightings. A witness is a packet of the same flow, from the same place,
// that did reach the next switch.
//
// The work goes by slices of time, in four steps:
//
//	load.go        turns a slice's records into sightings, in whatever order the sources have them
//	match.go       joins the sightings of each connection into packets
//	connection.go  keeps, for each place, the stretches of packets that took the same route
//	judge.go       looks for the stretches whose route ends early, and proof.go for a proof that they died
package drops

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"time"

	"github.com/ringtap/ringtap/internal/query"
	"github.com/ringtap/ringtap/internal/query/scan"
	"github.com/ringtap/ringtap/store"
)

const (
	// DefaultWindow allows for clocks that are 100 ms ahead at one switch and 100 ms behind at another, and for queues.
	DefaultWindow = 300 * time.Millisecond
	// MinWindow is the shortest Window of a request.
	MinWindow = 20 * time.Millisecond
	// MaxWindow is the longest.
	MaxWindow = 30 * time.Second
	// MaxTrace is the most packets whose hops can be listed.
	MaxTrace = 100_000
)

// Request asks where packets died. A packet counts if any of its records passes the scope's
// filter, and its last one lies in the time range. Other records are read as evidence.
type Request struct {
	scan.Scope
	// Path, unless it is empty, names switches in their order. Packets may pass them either way.
	Path []string
	// Window is how far the times of one packet's records may lie apart. Zero means DefaultWindow.
	Window time.Duration
	// Memory caps the tables, in bytes. Zero means query.DefaultMemory.
	Memory int64
	// Trace is the most packets whose hops are listed, if all that count belong to one connection.
	Trace int
}

// Result is where packets died.
type Result struct {
	// Rows has the most packets first.
	Rows []Row
	// Proved adds up the rows' Packets. Uncertain counts each packet once, though it may be in several rows.
	Proved, Uncertain uint64
	// LedgerAlone is how many of the proved drops between switches no counters of the next switch have confirmed.
	LedgerAlone uint64
	// Packets counts all that the question is about, and Followed those of them that two or more switches recorded.
	Packets, Followed uint64
	// Unfollowed is empty if the request has a path. Those packets then count as uncertain.
	Unfollowed []Unfollowed
	// Silent names the switches of the path that have no record of any connection that was read.
	Silent []string

	// OneConnection means that there are packets, and that all belong to one connection. Trace then has the first of them.
	OneConnection bool
	Trace         []Packet

	// Passes is how often the records were read.
	Passes   int
	Coverage *scan.Coverage
}

// Row is the drops inside one switch for one reason, or those between two switches.
type Row struct {
	From, To string
	// Inside means that From recorded the drops itself, with a Reason. To is then the same switch.
	Inside bool
	Reason store.DropReason
	// Packets are proved to have died here. Uncertain ones may have, and Doubts splits them by why that is not proved.
	Packets, Uncertain uint64
	Doubts             [Doubts]uint64
	// First and Last are the times of the first and the last of them at From, in ns since the Unix epoch.
	First, Last int64
	// Example is the earliest of the proved packets, or if there is none of the uncertain ones.
	Example Example
}

// Example is one packet of a row. A request with its flow and its time lists its hops.
type Example struct {
	// Ends are in no particular order.
	Ends     [2]netip.AddrPort
	Proto    uint8
	HasPorts bool
	// Time is when the packet was last seen, in ns since the Unix epoch. That of a repeated packet may be an earlier twin's.
	Time int64
}

// Unfollowed is the packets that left a switch by a port that leads to another, which recorded nothing
// of their flows. Either it does not watch those flows, or they went elsewhere, or they all died.
type Unfollowed struct {
	From    string `json:"from"`
	To      string `json:"to"`
	Packets uint64 `json:"packets"`
}

// ErrFlowTooFast means that the records of one connection, within a few windows, do not fit in the memory.
var ErrFlowTooFast = errors.New("one connection has more packets at a time than the memory holds")

// Check says what is wrong with a request, if anything is.
func (q Request) Check() error {
	if q.Window != 0 && (q.Window < MinWindow || q.Window > MaxWindow) {
		return fmt.Errorf("a window of %v is out of range: use %v to %v", q.Window, MinWindow, MaxWindow)
	}
	if q.Trace < 0 || q.Trace > MaxTrace {
		return fmt.Errorf("the hops of %d packets cannot be listed: ask for at most %d", q.Trace, MaxTrace)
	}
	if len(q.Path) == 1 {
		return errors.New("a path needs two switches or more: name them in order, such as leaf1,spine1,leaf2")
	}
	for i, name := range q.Path {
		switch {
		case name == "":
			return errors.New("the path has an empty name: name each switch, such as leaf1,spine1,leaf2")
		case slices.Contains(q.Path[:i], name):
			return fmt.Errorf("the path has %q twice: name each switch once", name)
		case len(q.Switches) > 0 && !slices.Contains(q.Switches, name):
			return fmt.Errorf("the path has %q, which is not among the chosen switches: choose it too, or choose none", name)
		}
	}
	return nil
}

// Run answers the question. Its error is Check's, ErrFlowTooFast, or one of reading the source.
func (q Request) Run(ctx context.Context, source scan.Source) (Result, error) {
	if err := q.Check(); err != nil {
		return Result{}, err
	}
	q.Window = cmp.Or(q.Window, DefaultWindow)
	q.Memory = cmp.Or(q.Memory, query.DefaultMemory)
	s := newSearch(q)
	if err := s.survey(ctx, source); err != nil {
		return Result{}, err
	}
	if err := s.allPasses(ctx); err != nil {
		return Result{}, err
	}
	return s.result(), nil
}
