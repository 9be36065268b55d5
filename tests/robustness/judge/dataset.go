package judge

import "slices"

// Dataset is the three tables of a Parquet export.
type Dataset struct {
	Records []Record
	Gaps    []Gap
	// Ledgers may have several rows for a stream, of which the one that counts most is the last.
	Ledgers []Ledger
}

// Gap is a row of Parquet's gaps: Count records of a stream, up to the number Next.
type Gap struct {
	Epoch       string
	Next, Count uint64
}

// Missing returns how many records the gaps count.
func (d Dataset) Missing() (n uint64) {
	for _, gap := range d.Gaps {
		n += gap.Count
	}
	return n
}

// LastLedgers returns each stream's last ledger, by epoch.
func (d Dataset) LastLedgers() map[string]Ledger {
	last := map[string]Ledger{}
	for _, l := range d.Ledgers {
		if l.Sent >= last[l.Epoch].Sent {
			last[l.Epoch] = l
		}
	}
	return last
}

// Dataset checks the export of a whole history, whose streams have all closed. Each number of a stream must be in one
// record or one gap, but for the end of a stream whose ledger is not exact. admitsRemoval means that the export has said
// that a part of the history had gone. Either end of any stream may then be left out, but nothing in between.
func (t *Truth) Dataset(collector string, d Dataset, admitsRemoval bool) error {
	var v verdict
	history, err := t.History(collector, d.Records)
	v.add(err)
	for _, l := range d.Ledgers {
		v.add(t.ledger(collector, l))
	}
	gaps := map[string][]Gap{}
	for _, gap := range d.Gaps {
		if gap.Count > gap.Next || gap.Next > t.sent(gap.Epoch) || t.sent(gap.Epoch) == 0 || t.Streams[gap.Epoch].Collector != collector {
			v.lie(ErrInvented, "the gap %+v lies outside the %d records of its stream", gap, t.sent(gap.Epoch))
			continue
		}
		gaps[gap.Epoch] = append(gaps[gap.Epoch], gap)
	}

	ledgers := d.LastLedgers()
	for epoch, s := range t.Streams {
		if s.Collector != collector {
			continue
		}
		covered := history.cover(&v, s, gaps[epoch])
		ledger, hasLedger := ledgers[epoch]
		switch {
		case admitsRemoval:
			covered = trimUncovered(covered)
		case hasLedger && !ledger.Exact:
			covered = covered[:min(ledger.Sent, t.sent(epoch))]
		}
		first := slices.Index(covered, false)
		if first >= 0 {
			const problem = "stream %s sent %d records, and %d of them are in no record or gap, from place %d on; its ledger is %+v"
			v.lie(ErrHidden, problem, epoch, len(s.Frames), countUncovered(covered), first, ledger)
		}
	}
	return v.err()
}

// cover returns which numbers of a stream are in a record or a gap.
func (h *History) cover(v *verdict, s *Stream, gaps []Gap) []bool {
	covered := make([]bool, len(s.Frames))
	for number, f := range s.Frames {
		covered[number] = h.stored[f.Packet]
	}
	for _, gap := range gaps {
		numbers := covered[gap.Next-gap.Count : gap.Next]
		if slices.Contains(numbers, true) {
			v.lie(ErrTwice, "%d records of the gap %+v are stored, or in another gap", len(numbers)-countUncovered(numbers), gap)
		}
		for i := range numbers {
			numbers[i] = true
		}
	}
	return covered
}

func trimUncovered(covered []bool) []bool {
	for len(covered) > 0 && !covered[0] {
		covered = covered[1:]
	}
	for len(covered) > 0 && !covered[len(covered)-1] {
		covered = covered[:len(covered)-1]
	}
	return covered
}

func countUncovered(covered []bool) (n int) {
	for _, is := range covered {
		if !is {
			n++
		}
	}
	return n
}
