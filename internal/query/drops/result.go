package drops

import (
	"cmp"
	"net/netip"
	"slices"
)

// This file turns the findings into a result.

func (s *search) result() Result {
	f := s.findings
	r := Result{Passes: s.passes, Coverage: s.coverage, Packets: f.packets, Followed: f.followed, LedgerAlone: f.ledgerAlone}
	r.Unfollowed = s.placeEndings()
	r.Uncertain = f.uncertain
	for key, counts := range f.rows {
		row := s.rowOf(key, counts)
		r.Proved += row.Packets
		r.Rows = append(r.Rows, row)
	}
	slices.SortFunc(r.Rows, func(a, b Row) int {
		return cmp.Or(
			cmp.Compare(b.Packets, a.Packets),
			cmp.Compare(b.Uncertain, a.Uncertain),
			cmp.Compare(a.From, b.From),
			cmp.Compare(a.To, b.To),
			cmp.Compare(a.Reason, b.Reason),
		)
	})
	for id, name := range s.Path {
		if !slices.ContainsFunc(s.atlas.places, func(p placeKey) bool { return p.switchID == switchID(id) }) {
			r.Silent = append(r.Silent, name)
		}
	}
	r.OneConnection = f.trace.connections == 1
	if r.OneConnection {
		r.Trace = f.trace.result(s)
	}
	return r
}

func (s *search) rowOf(key rowKey, counts rowCounts) Row {
	row := Row{
		From:    s.atlas.switchNames[key.from],
		To:      s.atlas.switchNames[key.to],
		Inside:  key.inside,
		Reason:  key.reason,
		Packets: counts.packets,
		Doubts:  counts.doubts,
		First:   counts.span.From,
		Last:    counts.span.To - 1,
	}
	flow := &counts.example.connection
	row.Example = Example{
		Ends:     [2]netip.AddrPort{flow.end(0), flow.end(1)},
		Proto:    uint8(flow.proto),
		HasPorts: flow.hasPorts,
		Time:     counts.example.time,
	}
	for _, packets := range counts.doubts {
		row.Uncertain += packets
	}
	return row
}

// placeEndings finds the packets whose flows never reached the switch that their exit leads to.
// If the request has a path, it adds them to the rows, and returns none.
func (s *search) placeEndings() (unfollowed []Unfollowed) {
	f := s.findings
	roads := s.newRoads()
	packets := map[link]uint64{}
	for e, counts := range f.endings {
		next, found := roads.after(e)
		l := link{from: e.from, to: next}
		switch {
		case !found:
		case len(s.Path) == 0:
			packets[l] += counts.packets
		default:
			f.addToRow(rowKey{link: l}, NoWitness, counts.packets, counts.span, counts.example.connection)
			f.uncertain += counts.packets
		}
	}
	for l, count := range packets {
		unfollowed = append(unfollowed, Unfollowed{From: s.atlas.switchNames[l.from], To: s.atlas.switchNames[l.to], Packets: count})
	}
	slices.SortFunc(unfollowed, func(a, b Unfollowed) int {
		return cmp.Or(cmp.Compare(b.Packets, a.Packets), cmp.Compare(a.From, b.From), cmp.Compare(a.To, b.To))
	})
	return unfollowed
}

// roads says which switch follows an exit, as other flows have shown.
type roads struct {
	atlas *atlas
	// next has the busiest first.
	next map[exit][]switchID
	used map[link]bool
}

func (s *search) newRoads() roads {
	r := roads{atlas: s.atlas, next: map[exit][]switchID{}, used: map[link]bool{}}
	leads := s.findings.leads
	for l := range leads {
		r.next[l.exit] = append(r.next[l.exit], l.next)
		r.used[link{from: l.switchID, to: l.next}] = true
	}
	for e, all := range r.next {
		slices.SortFunc(all, func(a, b switchID) int {
			busier := cmp.Compare(leads[lead{exit: e, next: b}], leads[lead{exit: e, next: a}])
			return cmp.Or(busier, cmp.Compare(s.atlas.switchNames[a], s.atlas.switchNames[b]))
		})
	}
	return r
}

// after returns the switch that an ending's packets were heading for, if any is known.
func (r roads) after(e ending) (next switchID, found bool) {
	for _, next := range r.next[r.atlas.places[e.place].exit()] {
		if !r.atlas.passes(e.route, next) {
			return next, true
		}
	}
	// If no packet at all has crossed a link of the request's path, nothing shows which port it starts from.
	next = e.from + 1
	return next, r.atlas.isNamed(next) && !r.used[link{from: e.from, to: next}] && !r.atlas.passes(e.route, next)
}
