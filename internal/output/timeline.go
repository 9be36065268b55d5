package output

import (
	"io"
	"slices"

	"github.com/ringtap/ringtap/internal/platform/units"
	"github.com/ringtap/ringtap/internal/query"
	"github.com/ringtap/ringtap/internal/query/tcptrack"
)

// Timeline prints a connection's intervals.
func Timeline(w io.Writer, format Format, result query.TimelineResult) error {
	type interval = query.TimelineInterval
	rate := func(c *cells, data uint64, v *interval) { c.rate(8*data, v.Length, units.BitRate) }
	columns := slices.Concat(
		[]column[interval]{
			{"time", "time", func(c *cells, v *interval) { c.intervalStart(v.Start, result.Step) }},
			{"segments", "segments", func(c *cells, v *interval) { c.number(v.Segments) }},
			{"client_data", "", func(c *cells, v *interval) { c.number(v.Data[client]) }},
			{"server_data", "", func(c *cells, v *interval) { c.number(v.Data[server]) }},
			{"data_bits_per_second", "", func(c *cells, v *interval) { rate(c, v.Data[client]+v.Data[server], v) }},
			{"", "from-client", func(c *cells, v *interval) { rate(c, v.Data[client], v) }},
			{"", "from-server", func(c *cells, v *interval) { rate(c, v.Data[server], v) }},
			{"rtt_ns", "rtt", func(c *cells, v *interval) { c.roundedDuration(v.RTT) }},
			{"max_rtt_ns", "", func(c *cells, v *interval) { c.roundedDuration(v.MaxRTT) }},
			{"retransmissions", "retrans", func(c *cells, v *interval) { c.number(v.Retransmissions) }},
			{"min_window", "window", func(c *cells, v *interval) { c.unlessNegative(v.Window) }},
			{"limit", "limit", func(c *cells, v *interval) { c.limit(v.Waits.Longest(), &v.Waits) }},
			{"", "missing", func(c *cells, v *interval) { c.word(missingText(v.Missing)) }},
			{"missing", "", func(c *cells, v *interval) { c.optional(v.Missing.AtMost, !v.Missing.Unbounded) }},
		},
		waitColumns(func(v *interval) *tcptrack.Times { return &v.Waits }),
	)
	return printAll(newPrinter(w, format, "intervals", columns), result.Intervals, result.Coverage)
}

// Segments prints a connection's segments.
func Segments(w io.Writer, format Format, result query.TimelineResult) error {
	type segment = tcptrack.SeenSegment
	columns := []column[segment]{
		{"time", "time", func(c *cells, s *segment) { c.time(s.Time) }},
		{"from", "from", func(c *cells, s *segment) { c.word([]string{client: "client", server: "server"}[s.From]) }},
		{"tcp_flags", "", func(c *cells, s *segment) { c.number(uint64(s.Flags)) }},
		{"", "flags", func(c *cells, s *segment) { c.word(flagLetters(uint64(s.Flags))) }},
		{"relative_seq", "seq", func(c *cells, s *segment) { c.unlessNegative(s.Seq) }},
		{"relative_ack", "ack", func(c *cells, s *segment) { c.unlessNegative(s.Ack) }},
		{"payload_len", "payload", func(c *cells, s *segment) { c.number(uint64(s.Payload)) }},
		{"window", "window", func(c *cells, s *segment) { c.unlessNegative(s.Window) }},
		{"retransmission", "retrans", func(c *cells, s *segment) { c.truth(s.Retransmission) }},
		{"answer_ns", "answer", func(c *cells, s *segment) { c.roundedDuration(s.Answer) }},
		{"rtt_ns", "rtt", func(c *cells, s *segment) { c.roundedDuration(s.RTT) }},
	}
	return printAll(newPrinter(w, format, "segments", columns), result.Segments, result.Coverage)
}

func (c *cells) unlessNegative(n int64) { c.optional(uint64(n), n >= 0) }
