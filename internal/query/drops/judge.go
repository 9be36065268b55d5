package drops

import (
	"cmp"
	"slices"
)

// This file finds the stretches whose packets went less far than others of their track, and where they may have died.

// judge looks at one connection at a time.
type judge struct {
	*search
	connection *connection
	// tracks has the connection's stretches, parted by track.
	tracks [][]stretch
	// own is the track that is being judged, and ways what its routes come to.
	own  []stretch
	ways []way
	// index is what only a track with absences needs, or nil.
	index *trackIndex
}

// way is a route as one track sees it.
type way struct {
	route  routeID
	places []placeID // in the order of the flow
	// at is the index of the track's own place.
	at int
	// onward is the other switches that follow.
	onward []switchID
	// isReal means that a unique packet took it. Identical ones that went different ways can make up a route.
	isReal bool
}

// endsHere reports whether the way's packets were last seen at the track's place, and left it.
func (w *way) endsHere(a *atlas) bool { return w.at == len(w.places)-1 && !a.routes[w.route].dropped }

// judge judges the stretches that end before a time, and have not been judged.
func (j *judge) judge(c *connection, horizon int64) {
	j.connection = c
	slices.SortStableFunc(c.stretches, func(a, b stretch) int {
		return cmp.Or(cmp.Compare(a.place, b.place), cmp.Compare(a.marks.direction(), b.marks.direction()))
	})
	j.tracks = j.tracks[:0]
	start := 0
	for end := 1; end <= len(c.stretches); end++ {
		if end == len(c.stretches) || c.stretches[end].track() != c.stretches[start].track() {
			j.tracks = append(j.tracks, c.stretches[start:end])
			start = end
		}
	}

	for _, j.own = range j.tracks {
		j.findWays()
		j.index = nil
		for i := range j.own {
			s := &j.own[i]
			if s.judged || s.span.To > horizon {
				continue
			}
			s.judged = true
			if s.counted > 0 {
				j.judgeStretch(i)
			}
		}
	}
	j.findings.trace.putInOrder(j)
}

func (j *judge) findWays() {
	own := j.own[0].track()
	j.ways = j.ways[:0]
	for i := range j.own {
		id := j.own[i].route
		known := j.wayOf(id)
		if known != nil {
			known.isReal = known.isReal || j.own[i].isUnique()
			continue
		}
		w := way{route: id, isReal: j.own[i].isUnique(), places: j.connection.inOrder(j.atlas, own.direction, id)}
		w.at = slices.Index(w.places, own.place)
		for _, later := range w.places[w.at+1:] {
			s := j.atlas.switchOf(later)
			if s != j.atlas.switchOf(own.place) && !slices.Contains(w.onward, s) {
				w.onward = append(w.onward, s)
			}
		}
		j.ways = append(j.ways, w)
	}
}

func (j *judge) wayOf(id routeID) *way {
	for i := range j.ways {
		if j.ways[i].route == id {
			return &j.ways[i]
		}
	}
	return nil
}

func (j *judge) judgeStretch(i int) {
	s := &j.own[i]
	w := j.wayOf(s.route)
	if len(w.onward) > 0 {
		j.findings.addLead(j.atlas, s, w.onward)
	}
	if !w.endsHere(j.atlas) {
		return
	}
	from, isShown := j.lastShown(w)
	if !isShown {
		return
	}

	var v verdict
	if len(j.ways) > 1 {
		v = j.verdictOn(i, from)
	}
	if len(v.suspects) == 0 {
		j.findings.addEnding(j.connection, s, from, j.counted)
		return
	}
	j.findings.addVerdict(j.connection, s, v, j.counted)
	j.findings.trace.addVerdict(j, s, v)
}

// lastShown returns the last switch of a way that a row may name.
func (j *judge) lastShown(w *way) (last switchID, found bool) {
	for _, place := range slices.Backward(w.places) {
		if j.atlas.isShown(j.atlas.switchOf(place)) {
			return j.atlas.switchOf(place), true
		}
	}
	return 0, false
}

// link is two switches that packets pass in this order.
type link struct{ from, to switchID }

// suspect is a link on which some packets died, or with a doubt may have.
type suspect struct {
	link
	doubt Doubt
}

// verdict is where a stretch's packets died: on one link without a doubt, or else perhaps on any of several.
type verdict struct {
	suspects []suspect
	// confirmed means that the proof rests on more than the ledger.
	confirmed bool
}

func (v *verdict) isProved() bool { return len(v.suspects) == 1 && v.suspects[0].doubt == noDoubt }

func (v *verdict) add(l link, doubt Doubt) {
	if !slices.ContainsFunc(v.suspects, func(s suspect) bool { return s.link == l }) {
		v.suspects = append(v.suspects, suspect{link: l, doubt: doubt})
	}
}

// verdictOn takes a stretch whose packets were last seen at the track's place.
func (j *judge) verdictOn(i int, from switchID) (v verdict) {
	if j.index == nil {
		j.index = newTrackIndex(j)
	}
	expected := j.index.expectedWays(i)
	for _, w := range expected {
		j.follow(&v, i, from, w, len(expected) > 1)
	}
	if len(expected) == 0 {
		j.suspectOrder(&v, i, from)
	}
	return v
}

// follow adds the links of a way to a verdict, up to the first switch that is proved not to have got the packets.
// If a switch before that one may have got them, they may as well have died after it.
func (j *judge) follow(v *verdict, i int, from switchID, w *way, hasRival bool) {
	earlier := noDoubt
	if hasRival {
		earlier = OtherPath
	}
	isAbsent := false
	for _, next := range w.onward {
		if j.atlas.passes(j.own[i].route, next) {
			continue
		}
		if !isAbsent {
			doubt, confirmed := j.prove(i, next, w)
			isAbsent = doubt == noDoubt
			v.confirmed = confirmed
			if earlier == noDoubt {
				earlier = doubt
			}
		}
		if !j.atlas.isShown(next) {
			continue
		}
		v.add(link{from: from, to: next}, earlier)
		if isAbsent {
			return
		}
		from = next
	}
}

// suspectOrder takes packets that missed a switch which seems to come before the track's place.
// If only clocks or the request's path say so, it may come after, and they may have died on the way to it.
func (j *judge) suspectOrder(v *verdict, i int, from switchID) {
	s := &j.own[i]
	for k := range j.ways {
		w := &j.ways[k]
		for _, place := range w.places[:w.at] {
			missed := j.atlas.switchOf(place)
			_, firm := j.connection.compare(j.atlas, s.marks.direction(), place, s.place)
			if firm || j.atlas.passes(s.route, missed) || !j.atlas.isShown(missed) {
				continue
			}
			doubt, _ := j.prove(i, missed, w)
			if doubt == noDoubt {
				v.add(link{from: from, to: missed}, Clocks)
			}
		}
	}
}
