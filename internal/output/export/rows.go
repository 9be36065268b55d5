package export

import (
	"net/netip"

	"github.com/ringtap/ringtap/internal/platform/names"
	"github.com/ringtap/ringtap/internal/query"
	"github.com/ringtap/ringtap/store"
)

// The three tables. Every integer is signed, and every timestamp in µs, because Spark takes no others.

type recordRow struct {
	Seq        int64  `parquet:"seq,delta"`
	Time       int64  `parquet:"time,timestamp(microsecond),delta"`
	Switch     string `parquet:"switch,dict"`
	Src        string `parquet:"src,dict"`
	Dst        string `parquet:"dst,dict"`
	Proto      int32  `parquet:"proto"`
	SrcPort    *int32 `parquet:"sport"`
	DstPort    *int32 `parquet:"dport"`
	TCPSeq     *int64 `parquet:"tcp_seq"`
	TCPAck     *int64 `parquet:"tcp_ack"`
	TCPFlags   *int32 `parquet:"tcp_flags"`
	FrameLen   int32  `parquet:"frame_len"`
	VLAN       *int32 `parquet:"vlan"`
	InPort     int32  `parquet:"in_port"`
	OutPort    *int32 `parquet:"out_port"`
	Latency    int64  `parquet:"latency_ns"`
	QueueDepth int32  `parquet:"queue_depth"`
	PayloadLen *int32 `parquet:"payload_len"`
	TCPWindow  *int32 `parquet:"tcp_window"`
	TimeNanos  int64  `parquet:"time_ns,delta"`
	Stream     string `parquet:"stream,dict"`
}

type gapRow struct {
	Switch   string `parquet:"switch"`
	Stream   string `parquet:"stream"`
	From     int64  `parquet:"from_time,timestamp(microsecond)"`
	To       int64  `parquet:"to_time,timestamp(microsecond)"`
	NextSeq  int64  `parquet:"next_seq"`
	Lost     int64  `parquet:"lost"`
	Overrun  int64  `parquet:"overrun"`
	Unstored int64  `parquet:"unstored"`
	Skipped  int64  `parquet:"skipped"`
}

type ledgerRow struct {
	Switch    string     `parquet:"switch"`
	Stream    string     `parquet:"stream"`
	Opened    int64      `parquet:"opened,timestamp(microsecond)"`
	Closed    int64      `parquet:"closed,timestamp(microsecond)"`
	Exact     bool       `parquet:"exact"`
	Sent      int64      `parquet:"sent"`
	Collected int64      `parquet:"collected"`
	Lost      int64      `parquet:"lost"`
	Overrun   int64      `parquet:"overrun"`
	Unstored  int64      `parquet:"unstored"`
	Missing   []rangeRow `parquet:"missing,list"`
	Truncated bool       `parquet:"missing_truncated"`
}

type rangeRow struct {
	First int64 `parquet:"first"`
	Last  int64 `parquet:"last"`
}

func newLedgerRow(s *store.ClosedStream) ledgerRow {
	row := ledgerRow{
		s.Switch, names.Epoch(s.Epoch), s.Opened.UnixMicro(), s.Closed.UnixMicro(), s.Exact,
		int64(s.Sent), int64(s.Collected), int64(s.Lost), int64(s.Overrun), int64(s.Unstored), nil, s.MissingTruncated,
	}
	for _, r := range s.Missing {
		row.Missing = append(row.Missing, rangeRow{int64(r[0]), int64(r[1])})
	}
	return row
}

// partRows is the rows of one part of a source. It keeps its memory from part to part.
type partRows struct {
	records []recordRow
	gaps    []gapRow
	small   []int32 // what the rows point to
	large   []int64
	texts   map[netip.Addr]string
}

func nullable[T int32 | int64](pool *[]T, v T, known bool) *T {
	if !known {
		return nil
	}
	*pool = append(*pool, v)
	return &(*pool)[len(*pool)-1]
}

func (p *partRows) text(addr netip.Addr) string {
	text, known := p.texts[addr]
	if !known {
		text = addr.String()
		p.texts[addr] = text
	}
	return text
}

func (p *partRows) fill(part *query.Part) {
	const mostTexts = 1 << 16
	if p.texts == nil || len(p.texts) > mostTexts {
		p.texts = map[netip.Addr]string{}
	}
	p.records, p.gaps, p.small, p.large = p.records[:0], p.gaps[:0], p.small[:0], p.large[:0]
	epoch, stream := uint32(0), ""
	for i := range part.Batches {
		b := &part.Batches[i]
		if b.Epoch != epoch || stream == "" {
			epoch, stream = b.Epoch, names.Epoch(b.Epoch)
		}
		if g := b.Gap; g != (store.Gap{}) {
			from, to := b.GapSpan()
			row := gapRow{b.Switch, stream, from / 1e3, to / 1e3, int64(b.First), int64(g.Lost), int64(g.Overrun), int64(g.Unstored), int64(g.Skipped)}
			// What sampling leaves out takes one row, and not one for each record that it keeps.
			if last := len(p.gaps) - 1; g.Missed() == 0 && last >= 0 && p.gaps[last].Stream == stream && p.gaps[last].Lost+p.gaps[last].Overrun+p.gaps[last].Unstored == 0 {
				row.From, row.Skipped, p.gaps = p.gaps[last].From, row.Skipped+p.gaps[last].Skipped, p.gaps[:last]
			}
			p.gaps = append(p.gaps, row)
		}
		for j := range b.Len() {
			p.records = append(p.records, p.row(b, j, stream))
		}
	}
}

func (p *partRows) row(b *store.Batch, i int, stream string) recordRow {
	r := b.Record(i)
	t := b.Clock.UnixNano(r)
	sport, dport, hasPorts := r.Ports()
	tci, tagged := r.VLAN()
	out, forwarded := r.OutPort()
	payload, hasPayload := query.PayloadLength(r)
	row := recordRow{
		Seq: int64(b.First) + int64(i), Time: t / 1e3, TimeNanos: t, Switch: b.Switch, Stream: stream, Src: p.text(r.Src()), Dst: p.text(r.Dst()),
		Proto: int32(r.Proto()), FrameLen: int32(r.FrameLen()), InPort: int32(r.InPort()), Latency: int64(r.Latency()), QueueDepth: int32(r.QueueDepth()),
		SrcPort: nullable(&p.small, int32(sport), hasPorts), DstPort: nullable(&p.small, int32(dport), hasPorts),
		VLAN: nullable(&p.small, int32(tci&0xfff), tagged), OutPort: nullable(&p.small, int32(out), forwarded), PayloadLen: nullable(&p.small, int32(payload), hasPayload),
	}
	if tcp := r.TCP(); tcp != nil {
		row.TCPSeq, row.TCPAck = nullable(&p.large, int64(tcp.Seq()), true), nullable(&p.large, int64(tcp.Ack()), true)
		row.TCPFlags, row.TCPWindow = nullable(&p.small, int32(tcp.Flags()), true), nullable(&p.small, int32(tcp.Window()), true)
	}
	return row
}
