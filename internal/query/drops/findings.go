package drops

import (
	"cmp"
	"maps"

	"github.com/ringtap/ringtap/internal/query/scan"
	"github.com/ringtap/ringtap/store"
)

// findings is what the passes have counted so far.
type findings struct {
	packets, followed      uint64
	uncertain, ledgerAlone uint64
	rows                   map[rowKey]rowCounts
	// leads counts the packets that went from each exit to each next switch.
	leads map[lead]uint64
	// endings counts the packets whose track has no packet that went further. Most have simply left the last switch.
	endings map[ending]endingCounts
	trace   trace
}

type rowKey struct {
	link
	inside bool
	reason store.DropReason
}

type rowCounts struct {
	packets uint64
	span    scan.Span
	doubts  [Doubts]uint64
	example example
}

// example is a packet that stands for many. The zero value is none.
type example struct {
	isSet, isUncertain bool
	time               int64
	connection         connectionKey
}

// orBetter returns the proved one of two examples, or else the earlier. The order in which they are offered does not matter.
func (e example) orBetter(other example) example {
	if !e.isSet {
		return other
	}
	if e.isUncertain != other.isUncertain {
		if e.isUncertain {
			return other
		}
		return e
	}
	a, b := &e.connection, &other.connection
	if cmp.Or(cmp.Compare(e.time, other.time), a.end(0).Compare(b.end(0)), a.end(1).Compare(b.end(1)), cmp.Compare(a.proto, b.proto)) > 0 {
		return other
	}
	return e
}

// exit is the port by which packets leave a switch, or for a mirror the port by which their copies come in.
type exit struct {
	switchID switchID
	port     uint16
	mirrored bool
}

func (k *placeKey) exit() exit {
	if k.hasOut {
		return exit{switchID: k.switchID, port: k.out}
	}
	return exit{switchID: k.switchID, port: k.in, mirrored: true}
}

type lead struct {
	exit
	next switchID
}

type ending struct {
	route routeID
	place placeID
	from  switchID // the last switch of the route that a row may name
}

type endingCounts struct {
	packets uint64
	span    scan.Span
	example example
}

func newFindings() *findings {
	return &findings{rows: map[rowKey]rowCounts{}, leads: map[lead]uint64{}, endings: map[ending]endingCounts{}}
}

// clone returns a copy that later counting does not change.
func (f *findings) clone() *findings {
	clone := *f
	clone.rows = maps.Clone(f.rows)
	clone.leads = maps.Clone(f.leads)
	clone.endings = maps.Clone(f.endings)
	return &clone
}

func (f *findings) addInside(c *connection, place *placeKey, at int64) {
	key := rowKey{link: link{from: place.switchID, to: place.switchID}, inside: true, reason: place.reason}
	f.addToRow(key, noDoubt, 1, scan.Through(at, at), c.key)
}

// addToRow takes some packets, and the connection of the first.
func (f *findings) addToRow(key rowKey, doubt Doubt, packets uint64, span scan.Span, first connectionKey) {
	row := f.rows[key]
	if doubt == noDoubt {
		row.packets += packets
	} else {
		row.doubts[doubt] += packets
	}
	row.span = row.span.With(span)
	row.example = row.example.orBetter(example{isSet: true, isUncertain: doubt != noDoubt, time: span.From, connection: first})
	f.rows[key] = row
}

func (f *findings) addVerdict(c *connection, s *stretch, v verdict, counted scan.Span) {
	for _, suspect := range v.suspects {
		f.addToRow(rowKey{link: suspect.link}, suspect.doubt, s.counted, s.span.Within(counted), c.key)
	}
	switch {
	case !v.isProved():
		f.uncertain += s.counted
	case !v.confirmed:
		f.ledgerAlone += s.counted
	}
}

// addLead takes a stretch whose packets went on to some switches.
func (f *findings) addLead(a *atlas, s *stretch, onward []switchID) {
	for _, next := range onward {
		if a.isShown(next) {
			f.leads[lead{exit: a.places[s.place].exit(), next: next}] += s.counted
			return
		}
	}
}

func (f *findings) addEnding(c *connection, s *stretch, from switchID, counted scan.Span) {
	key := ending{route: s.route, place: s.place, from: from}
	counts := f.endings[key]
	counts.packets += s.counted
	span := s.span.Within(counted)
	counts.span = counts.span.With(span)
	counts.example = counts.example.orBetter(example{isSet: true, time: span.From, connection: c.key})
	f.endings[key] = counts
}
