package query

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/ringtap/ringtap/internal/platform/conf"
	"github.com/ringtap/ringtap/internal/source/ipproto"
	"github.com/ringtap/ringtap/store"
)

// MaxTop is the most flows that can be ranked.
const MaxTop = 100_000

// Measure is what flows are ranked by.
type Measure func(*Flow) int64

var measures = map[string]Measure{
	"packets":          func(f *Flow) int64 { return int64(f.Packets) },
	"bytes":            func(f *Flow) int64 { return int64(f.Bytes) },
	"duration_ns":      func(f *Flow) int64 { return f.Last - f.First },
	"retransmissions":  func(f *Flow) int64 { return int64(f.Retransmissions) },
	"handshake_rtt_ns": func(f *Flow) int64 { return f.Handshake },
	"zero_windows":     func(f *Flow) int64 { return int64(f.ZeroWindows) },
	"resets":           func(f *Flow) int64 { return int64(f.Resets) },
	"max_latency_ns":   func(f *Flow) int64 { return int64(f.MaxLatency) },
	"max_queue_depth":  func(f *Flow) int64 { return int64(f.MaxQueue) },
}

// ParseMeasure reads a column's name, or a part of one that no other has: rtt, latency, queue.
func ParseMeasure(s string) (Measure, error) {
	word, names := strings.ReplaceAll(strings.ToLower(s), "-", "_"), slices.Sorted(maps.Keys(measures))
	if found := slices.DeleteFunc(slices.Clone(names), func(name string) bool { return !strings.Contains(name, word) }); len(found) == 1 {
		return measures[found[0]], nil
	}
	return nil, fmt.Errorf("%q is no figure of a flow: %s", s, conf.Suggest(word, names))
}

// Flows adds up a source by flow.
type Flows struct {
	// Memory caps the table of flows, in bytes.
	Memory int64
	// Top, unless it is 0, keeps that many flows: the highest by By.
	Top int
	By  Measure
}

// FlowsRead is what Flows came to.
type FlowsRead struct {
	*Coverage
	// Flows counts all of them, and Passes how often the source was read.
	Flows  uint64
	Passes int
}

// Run calls emit with each flow: from the highest down, or without Top in the order of their first packets.
func (q Flows) Run(ctx context.Context, s Source, emit func(*Flow) error) (read FlowsRead, err error) {
	top := ranking[Flow]{size: q.Top, compare: func(a, b *Flow) int {
		return cmp.Or(cmp.Compare(q.By(b), q.By(a)), cmp.Compare(a.First, b.First), a.Src().Compare(b.Src()), cmp.Compare(a.SrcPort, b.SrcPort))
	}}
	read.Coverage, read.Passes, err = (&tally[Flow]{
		source: s, memory: cmp.Or(q.Memory, DefaultMemory),
		key: func(r *store.Record, switchID uint16) (FlowKey, bool) { return keyOf(r, switchID), true },
		add: func(f *Flow, k *FlowKey, b *store.Batch, r *store.Record) {
			t := b.Clock.UnixNano(r)
			if f.Packets == 0 {
				f.FlowKey = *k
				f.begin(r, b, t)
			}
			f.add(r, t)
		},
		done: func(f *Flow) error {
			if read.Flows++; q.Top == 0 {
				return emit(f)
			}
			top.offer(f)
			return nil
		},
	}).run(ctx)
	for _, f := range top.best() {
		if err == nil {
			err = emit(f)
		}
	}
	return read, err
}

// ranking keeps copies of the first few things in an order.
type ranking[T any] struct {
	size    int
	compare func(a, b *T) int
	kept    []*T
	bar     *T // the last of a full ranking
}

func (r *ranking[T]) offer(v *T) {
	if r.bar == nil || r.compare(v, r.bar) < 0 {
		if r.kept = append(r.kept, new(*v)); len(r.kept) > 2*r.size {
			r.bar = r.best()[r.size-1]
		}
	}
}

func (r *ranking[T]) best() []*T {
	slices.SortStableFunc(r.kept, r.compare)
	r.kept = r.kept[:min(len(r.kept), r.size)]
	return r.kept
}

// FlowPrinter prints flows, one to a row.
type FlowPrinter struct{ rows *rows }

// NewFlowPrinter returns a printer, which must be closed.
func NewFlowPrinter(w io.Writer, format Format) *FlowPrinter {
	columns := "switch src dst proto sport dport packets bytes ip_bytes first duration_ns retransmissions handshake_rtt_ns zero_windows resets max_latency_ns max_queue_depth"
	if format == Table {
		columns = "switch source destination proto packets bytes duration retrans handshake zero-win resets latency queue"
	}
	return &FlowPrinter{newRows(w, format, "flows", strings.Fields(columns))}
}

// Print prints a flow.
func (p *FlowPrinter) Print(f *Flow) error {
	out := p.rows
	out.userText(f.Switch)
	out.flowKey(&f.FlowKey)
	out.uint(f.Packets)
	if out.uint(f.Bytes); out.format != Table {
		out.uint(f.IPBytes)
		out.time(f.First)
	}
	out.duration(time.Duration(f.Last - f.First))
	out.uint(f.Retransmissions)
	if f.Handshake < 0 {
		out.null()
	} else {
		out.duration(time.Duration(f.Handshake))
	}
	out.uint(f.ZeroWindows)
	out.uint(f.Resets)
	out.duration(time.Duration(f.MaxLatency))
	out.uint(uint64(f.MaxQueue))
	return out.end()
}

// Close ends the output. A JSON object gets the coverage.
func (p *FlowPrinter) Close(c *Coverage) error { return p.rows.close(c) }

// flowKey prints three cells for people, and five for programs.
func (r *rows) flowKey(k *FlowKey) {
	if r.format == Table {
		r.word(endpoint(k.Src(), k.SrcPort, k.HasPorts()))
		r.word(endpoint(k.Dst(), k.DstPort, k.HasPorts()))
		r.word(ipproto.Name(k.Proto))
		return
	}
	r.addr(k.Src())
	r.addr(k.Dst())
	r.uint(uint64(k.Proto))
	r.uintIf(uint64(k.SrcPort), k.HasPorts())
	r.uintIf(uint64(k.DstPort), k.HasPorts())
}

func (k *FlowKey) String() string {
	return fmt.Sprintf("%s > %s %s", endpoint(k.Src(), k.SrcPort, k.HasPorts()), endpoint(k.Dst(), k.DstPort, k.HasPorts()), ipproto.Name(k.Proto))
}
