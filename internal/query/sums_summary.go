package query

import (
	"slices"
	"time"

	"github.com/ringtap/ringtap/internal/query/field"
	"github.com/ringtap/ringtap/internal/query/scan"
	"github.com/ringtap/ringtap/store"
)

// This file adds up a history's summaries in place of its records.

// These are the columns that a block's flows have, and that a segment's totals have.
var (
	totalFields = []*field.Field{field.Switch, field.OutPort}
	flowFields  = slices.Concat(totalFields, []*field.Field{
		field.InPort, field.VLAN, field.IPVersion, field.Src, field.Dst, field.Proto, field.SrcPort, field.DstPort,
		field.Tunnel, field.TunnelID, field.TunnelSrc, field.TunnelDst,
	})
)

// coarse returns the summaries that have all that the summer needs.
func (s summer) coarse() scan.Coarse {
	hasOnly := func(fields []*field.Field) bool {
		return !slices.ContainsFunc(s.grouping, func(key GroupKey) bool { return !slices.Contains(fields, key.Field) })
	}
	return scan.Coarse{
		Flows:           hasOnly(flowFields) && !s.peaks,
		FlowsWithMaxima: hasOnly(flowFields),
		Totals:          hasOnly(totalFields),
		AnyPort:         s.grouping.index(field.OutPort) < 0,
		Step:            time.Duration(s.step),
	}
}

// summaryRows is up to packedRows of one switch that wait to be added. Each is a record with the row's keys, and what it stands for.
type summaryRows struct {
	keys   store.Batch
	sums   []Sums
	starts []int64
}

func (s summer) addSummaries(part *partSums, p *scan.Part) {
	start := s.startOf(p.FlowsTime)
	for i := range p.Flows {
		f := &p.Flows[i]
		sums := Sums{Packets: f.Packets, Bytes: f.Bytes}
		if s.peaks {
			sums.MaxLatency = PeakOf(f.Maxima.Latency, f.Maxima.HasLatency)
			sums.MaxQueue = PeakOf(f.Maxima.QueueDepth, f.Maxima.HasQueueDepth)
		}
		if field.IsDropped(&f.Key) {
			sums = s.ofDropped(sums)
		}
		s.addRow(part, f.Switch, &f.Key, start, sums)
	}

	var key store.Record
	for i := range p.Totals {
		t := &p.Totals[i]
		key.Set(&store.Fields{OutPort: t.Port, TapOnly: t.TapOnly})
		sums := Sums{Packets: t.Packets, Bytes: t.Bytes}
		if s.peaks {
			sums.MaxLatency = PeakOf(uint32(t.MaxLatency), !t.NoLatency)
			sums.MaxQueue = PeakOf(t.MaxQueueDepth, !t.NoQueueDepth)
		}
		if t.Dropped() {
			sums = s.ofDropped(sums)
		}
		s.addRow(part, t.Switch, &key, s.startOf(t.Second*int64(time.Second)), sums)
	}
	s.flushRows(part)
}

func (s summer) startOf(t int64) int64 {
	if s.step == 0 {
		return 0
	}
	return intervalStart(t, s.step)
}

func (s summer) addRow(part *partSums, switchName string, key *store.Record, start int64, sums Sums) {
	rows := &part.summaries
	if len(rows.sums) == packedRows || rows.keys.Switch != switchName {
		s.flushRows(part)
		rows.keys.Switch = switchName
	}
	rows.keys.Records = append(rows.keys.Records, key[:]...)
	rows.sums = append(rows.sums, sums)
	rows.starts = append(rows.starts, start)
}

func (s summer) flushRows(part *partSums) {
	rows := &part.summaries
	if len(rows.sums) == 0 {
		return
	}
	s.pack(&rows.keys, part.keys, part.width)
	for i, sums := range rows.sums {
		key := part.keys[i*part.width:][:part.width]
		if s.step > 0 {
			key[len(key)-1] = uint64(rows.starts[i])
		}
		part.sums(part.row(key)).Add(sums)
	}
	rows.keys.Records = rows.keys.Records[:0]
	rows.sums = rows.sums[:0]
	rows.starts = rows.starts[:0]
}
