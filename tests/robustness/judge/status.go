package judge

import "time"

// Status is what `collector status --json` prints.
type Status struct {
	Streams  []Ledger
	Switches []Switch
}

// Ledger is a stream in a status, or a row of Parquet's ledgers.
type Ledger struct {
	Epoch, Switch, State                              string
	Exact                                             bool
	Sent, Collected, Lost, Overrun, Pending, Unstored uint64
	// Missing holds the first and last number of each range of lost records.
	Missing   [][2]uint64
	Truncated bool `json:"missing_truncated"`
}

// Closed reports whether the stream has closed.
func (l Ledger) Closed() bool { return l.State == "closed" }

// Switch is a switch's counters in a status.
type Switch struct {
	Name        string
	Dropped     uint64 `json:"switch_dropped"`
	Unaccounted uint64
	Relayed     time.Time
}

// Status checks what must hold of a collector's status at any moment.
func (t *Truth) Status(collector string, s Status) error {
	var v verdict
	listed := map[string]bool{}
	for _, l := range s.Streams {
		if listed[l.Epoch] {
			v.lie(ErrTwice, "stream %s is listed twice", l.Epoch)
		}
		listed[l.Epoch] = true
		v.add(t.ledger(collector, l))
	}
	return v.err()
}

func (t *Truth) ledger(collector string, l Ledger) error {
	var v verdict
	sent := t.sent(l.Epoch)
	if l.Sent > sent {
		v.lie(ErrInvented, "%d records were sent, and the ledger is %+v", sent, l)
	}
	if sent > 0 && t.Streams[l.Epoch].Collector != collector {
		v.lie(ErrInvented, "stream %s went to %s", l.Epoch, t.Streams[l.Epoch].Collector)
	}
	if l.Closed() && l.Exact && l.Sent < sent {
		v.lie(ErrHidden, "%d records were sent, and the exact ledger is %+v", sent, l)
	}
	addsUp := l.Sent == l.Collected+l.Lost+l.Overrun+l.Pending && l.Unstored <= l.Collected
	if !addsUp || l.Closed() && l.Pending > 0 {
		v.lie(ErrContradiction, "the ledger does not add up: %+v", l)
	}

	var listed, next uint64
	for _, r := range l.Missing {
		if r[0] < next || r[1] < r[0] || r[1] >= l.Sent {
			v.lie(ErrContradiction, "the missing range %v is out of place in %+v", r, l)
		}
		listed += r[1] - r[0] + 1
		next = r[1] + 1
	}
	if listed > l.Lost || listed < l.Lost && !l.Truncated {
		v.lie(ErrContradiction, "%d records are listed as missing in %+v", listed, l)
	}
	return v.err()
}

// Books is all that is known of the streams once the controller has closed them, over all collectors.
type Books struct {
	// Kept is the ledgers of the last statuses and of the histories.
	Kept []Ledger
	// Forgotten is the streams that were settled, by a collector that has since lost its ledgers.
	Forgotten map[string]bool
	// Reconfigured means that the switch was renamed or moved. A controller then finds an older stream only by its note on the switch.
	// So one may be left open if the switch has restarted since, or never got it.
	Reconfigured bool
	// Switch is the counters that were relayed last.
	Switch Switch
}

// Books checks that every record that the switch still has a count of is in a ledger, or else in the switch's counters.
func (t *Truth) Books(b Books) error {
	var v verdict
	booked := map[string]uint64{}
	for _, l := range b.Kept {
		hasNoNote := t.sent(l.Epoch) == 0 || t.Streams[l.Epoch].CountGone
		mayBeLeftOpen := b.Reconfigured && hasNoNote
		if !l.Closed() && !mayBeLeftOpen {
			v.lie(ErrHidden, "a stream is left open: %+v", l)
		}
		booked[l.Epoch] = max(booked[l.Epoch], l.Sent)
	}

	var unbooked, forgotten uint64
	short := map[string]uint64{}
	for epoch, s := range t.Streams {
		rest := t.sent(epoch) - min(t.sent(epoch), booked[epoch])
		switch {
		case s.CountGone || rest == 0:
		case b.Forgotten[epoch]:
			forgotten += rest
		default:
			unbooked += rest
			short[epoch] = rest
		}
	}
	if b.Switch.Unaccounted < unbooked {
		v.lie(ErrHidden, "no ledger has %d records, by stream %v, and the switch has %d unaccounted", unbooked, short, b.Switch.Unaccounted)
	}
	if b.Switch.Unaccounted > unbooked+forgotten {
		v.lie(ErrTwice, "the switch has %d unaccounted, and the ledgers lack only %d", b.Switch.Unaccounted, unbooked+forgotten)
	}

	if b.Switch.Dropped < t.Untapped {
		v.lie(ErrHidden, "%d packets were forwarded with no record, and switch_dropped is %d", t.Untapped, b.Switch.Dropped)
	}
	if b.Switch.Dropped > t.Untapped+t.Unwatched {
		v.lie(ErrInvented, "only %d packets had no record, and switch_dropped is %d", t.Untapped+t.Unwatched, b.Switch.Dropped)
	}
	return v.err()
}
