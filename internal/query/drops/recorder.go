package drops

import (
	"slices"

	"github.com/ringtap/ringtap/internal/query/scan"
)

// recorder adds the packets that a matcher has found to their connection's stretches. It also counts the drops inside switches.
type recorder struct {
	*search
	matcher    *matcher
	connection *connection
	cursors    []cursor
	// stretches and times are a new connection's until their size is known.
	stretches []stretch
	times     []int64
}

// cursor is the latest stretch of a track, and the latest packet that this slice has added to it.
type cursor struct {
	track
	stretch int
	packet  *packet
}

// record takes the matcher's sightings that lie in a span.
func (r *recorder) record(c *connection, due scan.Span) {
	m := r.matcher
	r.connection = c
	r.cursors = r.cursors[:0]
	isNew := c.stretches == nil
	if isNew {
		c.stretches, c.times = r.stretches[:0], r.times[:0]
	}
	packetsBefore := r.findings.packets
	for i := range m.sightings {
		s := &m.sightings[i]
		c.newest = max(c.newest, s.time)
		if s.time >= due.From && s.time < due.To && m.packetOf[i] != none {
			r.add(int32(i), &m.packets[m.packetOf[i]])
		}
	}
	for i := range r.cursors {
		r.noteLastPacket(&r.cursors[i])
	}
	if isNew {
		r.stretches, r.times = c.stretches, c.times
		c.stretches = append([]stretch(nil), c.stretches...)
		c.times = append([]int64(nil), c.times...)
	}
	if r.findings.packets > packetsBefore {
		r.findings.trace.add(r, due)
	}
}

// counts reports whether the question is about a packet at one of its sightings.
func (r *recorder) counts(p *packet, s *sighting) bool {
	return p.marks.has(markChosen) && s.time >= r.counted.From && s.time < r.counted.To
}

func (r *recorder) add(i int32, p *packet) {
	s := &r.matcher.sightings[i]
	at := r.cursorOf(track{place: s.place, direction: s.marks.direction()})
	shared := (s.marks&^markAmbiguous | p.marks) & stretchMarks
	if r.goesOn(at, p, shared) {
		r.noteReordering(at.packet, p)
	} else {
		r.startStretch(at, s, p, shared)
	}
	at.packet = p

	current := &r.connection.stretches[at.stretch]
	current.span.From = min(current.span.From, s.time)
	current.span.To = max(current.span.To, s.time+1)
	if shared&(markRepeated|markAmbiguous) == markRepeated {
		current.span = current.span.With(r.spanOfTwins(p, s.place))
	}
	if r.atlas.routes[p.route].hasTies && current.isUnique() {
		r.connection.noteTies(r.matcher, p, i)
	}
	if r.counts(p, s) {
		current.counted++
		r.count(s, p, r.matcher.hops[p.hops] == i)
	}
}

func (r *recorder) count(s *sighting, p *packet, isFirstHop bool) {
	taken := &r.atlas.routes[p.route]
	if isFirstHop {
		r.findings.packets++
	}
	if isFirstHop && taken.manySwitches {
		r.findings.followed++
	}
	place := &r.atlas.places[s.place]
	if place.dropped && slices.ContainsFunc(taken.places, func(id placeID) bool { return r.atlas.isShown(r.atlas.switchOf(id)) }) {
		r.findings.addInside(r.connection, place, s.time)
	}
}

func (r *recorder) cursorOf(t track) *cursor {
	for i := range r.cursors {
		if r.cursors[i].track == t {
			return &r.cursors[i]
		}
	}
	stretches := r.connection.stretches
	latest := len(stretches) - 1
	for latest != none && stretches[latest].track() != t {
		latest--
	}
	r.cursors = append(r.cursors, cursor{track: t, stretch: latest})
	return &r.cursors[len(r.cursors)-1]
}

// goesOn reports whether a packet belongs in its track's latest stretch.
func (r *recorder) goesOn(at *cursor, p *packet, shared marks) bool {
	if at.stretch == none {
		return false
	}
	latest := &r.connection.stretches[at.stretch]
	return latest.route == p.route && latest.marks == shared && latest.twinRoute == p.twinRoute && !latest.judged
}

func (r *recorder) startStretch(at *cursor, s *sighting, p *packet, shared marks) {
	c := r.connection
	r.noteLastPacket(at)
	at.stretch = len(c.stretches)
	c.stretches = append(c.stretches, stretch{
		span:      scan.Through(s.time, s.time),
		place:     s.place,
		route:     p.route,
		twinRoute: p.twinRoute,
		marks:     shared,
		times:     uint32(len(c.times)),
	})
	c.oldest = min(c.oldest, s.time)
	for range 2 {
		for _, hop := range r.matcher.hopsOf(p) {
			c.times = append(c.times, r.matcher.time(hop))
		}
	}
}

// noteLastPacket keeps the times of a cursor's packet with its stretch.
func (r *recorder) noteLastPacket(at *cursor) {
	if at.packet == nil {
		return
	}
	_, last := r.connection.timesOf(&r.connection.stretches[at.stretch], r.atlas)
	for i, hop := range r.matcher.hopsOf(at.packet) {
		last[i] = r.matcher.time(hop)
	}
}

// noteReordering takes two packets of one route in their order at one place. It goes
// by the order of records at the others, so that a clock that steps is not taken for it.
func (r *recorder) noteReordering(earlier, later *packet) {
	if earlier == nil || later.marks.has(markRepeated|markAmbiguous) {
		return
	}
	m := r.matcher
	earlierHops := m.hops[earlier.hops:]
	for i, hop := range m.hopsOf(later) {
		if hop < earlierHops[i] {
			r.connection.reordering = max(r.connection.reordering, m.time(earlierHops[i])-m.time(hop))
		}
	}
}

// spanOfTwins returns the times at one place of all packets that are identical to one.
func (r *recorder) spanOfTwins(p *packet, place placeID) (span scan.Span) {
	for _, hop := range r.matcher.hops[p.twins[0]:p.twins[1]] {
		s := &r.matcher.sightings[hop]
		if s.place == place {
			span = span.With(scan.Through(s.time, s.time))
		}
	}
	return span
}
