package tcptrack

// window follows the room that a receiver gives a sender, as the sender knows it. An ACK
// passes the switch before it reaches the sender, so that is not the latest that the switch has seen.
type window struct {
	// latest is what the switch saw last, and known what the sender knew at its last segment.
	latest, known advertised
	onTheWay      queue[advertised]
	seen          bool

	// scale is the receiver's. If that is unknown it is 0, and a window that seems full only may be.
	scale   uint8
	largest int64

	// full means that the sender's last segment left no room for another, and opened is when room passed the switch, or 0.
	full   bool
	opened int64
	// wasZero means that the window has been zero since the sender's last segment.
	wasZero bool
}

// advertised is a window: the place from which it counts, and its size without the scale.
type advertised struct {
	time, from int64
	size       uint16
	inSYN      bool
}

func (w *window) size(a advertised) int64 {
	if a.inSYN {
		return int64(a.size)
	}
	return int64(a.size) << w.scale
}

func (w *window) edge(a advertised) int64 { return a.from + w.size(a) }

func (w *window) isZero() bool { return w.seen && w.latest.size == 0 }

// hasRoom reports whether a sender that has come to a place would go on. It holds back a segment that is small for the window.
func (w *window) hasRoom(a advertised, next int64, segment uint32) bool {
	wanted := min(max(int64(segment), w.size(a)/8), w.largest/2)
	return a.size > 0 && w.edge(a)-next >= wanted
}

// arrive moves the windows that passed the switch up to some time on to the sender.
func (w *window) arrive(upTo int64) {
	for w.onTheWay.len() > 0 && w.onTheWay.front().time <= upTo {
		w.known = *w.onTheWay.front()
		w.onTheWay.pop()
	}
}

// scaleKnown reports whether the handshake showed the scale of a side's windows.
func (t *Tracker) scaleKnown(side Side) bool {
	own, other := &t.hosts[side], &t.hosts[side.Other()]
	agreed := own.offer.hasScale && (other.offer.hasScale || own.SentSYNACK)
	return agreed || own.offer.lacksScale || other.offer.lacksScale
}

// takeWindow takes the window of a side's segment.
func (t *Tracker) takeWindow(from Side, s *Segment, seen *SeenSegment) {
	receiver, sender := &t.hosts[from], &t.hosts[from.Other()]
	w := &sender.window
	if !s.has(SYN|FIN) && s.Window == 0 {
		receiver.ZeroWindows++
	}
	if !s.has(ACK) || seen.Ack < sender.acked {
		return
	}
	if t.scaleKnown(from) && !sender.offer.lacksScale {
		w.scale = receiver.offer.scale
	}

	a := advertised{time: s.Time, from: sender.acked, size: s.Window, inSYN: s.has(SYN)}
	if t.scaleKnown(from) || a.inSYN || a.size == 0 {
		seen.Window = w.size(a)
	}
	repeatsAck := w.seen && s.length() == 0 && a.from == w.latest.from && a.size == w.latest.size
	if repeatsAck && a.size > 0 && sender.acked < sender.next {
		sender.pace.duplicateAck = true
	}
	if !w.seen {
		w.known = a
		w.seen = true
	}
	w.latest = a
	w.largest = max(w.largest, w.size(a))
	w.send(a, int64(sender.trips.lowest))

	if a.size == 0 && !s.has(SYN|FIN) {
		w.full = true
		w.wasZero = true
		w.opened = 0
		return
	}
	if w.full && w.opened == 0 && (w.hasRoom(a, sender.next, sender.pace.segment) || !t.scaleKnown(from)) {
		w.opened = s.Time
	}
}

// send puts a window on its way to a sender that is some round trip away. Those that follow closely are kept as one.
func (w *window) send(a advertised, trip int64) {
	const kept = 32
	w.arrive(a.time - trip)
	if w.onTheWay.len() > 0 && a.time-w.onTheWay.back().time <= trip/kept {
		a.time = w.onTheWay.back().time
		*w.onTheWay.back() = a
		return
	}
	w.onTheWay.push(a)
}

// fillWindow takes a side's segment that has brought it to the place next.
func (t *Tracker) fillWindow(from Side, now, next int64) {
	sender := &t.hosts[from]
	w := &sender.window
	w.arrive(now - int64(sender.trips.lowest))
	if w.edge(w.known) < next && t.scaleKnown(from.Other()) { // the sender is nearer than it seemed
		w.known = w.latest
		w.onTheWay.clear()
	}

	w.full = w.seen && !w.hasRoom(w.known, next, sender.pace.segment)
	w.wasZero = false
	w.opened = 0
	if w.full && w.hasRoom(w.latest, next, sender.pace.segment) {
		w.opened = now
	}
}
