package bench

import (
	"bytes"
	"cmp"
	"encoding/csv"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/ringtap/ringtap/internal/output/report"
	"github.com/ringtap/ringtap/internal/platform/units"
	"github.com/ringtap/ringtap/store"
)

// fullPort is how many records a second fill a 100 GbE port, as RoCE v2 over IPv4.
const fullPort = 55e6

// point is the runs of one buffer at one rate.
type point struct {
	buffer  string
	rate    float64
	runs    []Run
	losses  []float64 // of the runs that met the rate
	offered []float64
	// collected has the rates of the runs that met theirs.
	collected []float64
}

func (s *Sweep) points() (points []point) {
	for _, r := range s.Runs {
		i := slices.IndexFunc(points, func(p point) bool { return p.buffer == r.Buffer && p.rate == r.TargetPPS })
		if i < 0 {
			i = len(points)
			points = append(points, point{buffer: r.Buffer, rate: r.TargetPPS})
		}
		p := &points[i]
		p.runs = append(p.runs, r)
		p.offered = append(p.offered, r.OfferedPPS)
		if r.RateMet {
			p.losses = append(p.losses, r.loss())
			p.collected = append(p.collected, r.collectedPPS())
		}
	}
	slices.SortFunc(points, func(a, b point) int { return cmp.Or(cmp.Compare(b.buffer, a.buffer), cmp.Compare(a.rate, b.rate)) })
	return points
}

func (s *Sweep) String() string {
	rows := [][]string{{
		"LINK", "BUFFER", "RING", "TARGET", "OFFERED", "RATE MET", "LOSSLESS", "MEDIAN LOSS", "WORST", "TO DISK",
		"COLLECTED", "BETWEEN GAPS",
	}}
	stores := len(s.Runs) > 0 && s.Runs[0].Unstored != nil
	if stores {
		rows[0] = append(rows[0], "ALL STORED", "BYTES EACH")
	}
	for _, p := range s.points() {
		row := p.row(s.Link)
		if stores {
			row = append(row, p.storeCells()...)
		}
		rows = append(rows, row)
	}
	text := fmt.Sprintf("%s\nLink %s: %s. Each run takes %g s.\n\n%s", s.Machine, s.Link, Links[s.Link], s.Seconds, report.Table(rows))
	if s.DiskSpeed != nil {
		text += fmt.Sprintf("\nThe disk itself writes %s/s.\n", units.Size(int64(*s.DiskSpeed)))
	}
	for _, buffer := range slices.Sorted(maps.Keys(s.MaxLossless)) {
		rate := units.Rate(s.MaxLossless[buffer])
		text += fmt.Sprintf("\nHighest rate without loss on the %s link, %s buffer: %s\n", s.Link, buffer, rate)
		percent := 100 * s.MaxLossless[buffer] / fullPort
		text += fmt.Sprintf("That is %.0f%% of the %s that fill a 100 GbE port.\n", percent, units.Rate(fullPort))
	}
	if !slices.ContainsFunc(s.Runs, func(r Run) bool { return r.RateMet }) {
		text += "\nNo run came within 2% of its rate, so the plot is empty: lower --rates, raise --duration, or check the generator.\n"
	}
	if s.Interrupted {
		text += "\nInterrupted: these are the runs that were complete.\n"
	}
	return text
}

func (p *point) row(link string) []string {
	lossless := 0
	for _, loss := range p.losses {
		if loss == 0 {
			lossless++
		}
	}
	typical, worst := "-", "-"
	collected := "-"
	if len(p.losses) > 0 {
		collected = units.Rate(median(p.collected))
		typical = fmt.Sprintf("%.3g%%", 100*median(p.losses))
		worst = fmt.Sprintf("%.3g%%", 100*slices.Max(p.losses))
	}
	return []string{
		link, p.label(), p.rings(), units.Rate(p.rate), units.Rate(median(p.offered)),
		fmt.Sprintf("%d of %d", len(p.losses), len(p.runs)), fmt.Sprintf("%d of %d", lossless, len(p.losses)),
		typical, worst, p.toDisk(), collected, p.betweenGaps(),
	}
}

// rings gives the size of a ring, and their number if there are several.
func (p *point) rings() string {
	first := p.runs[0]
	if first.Lanes > 1 {
		return fmt.Sprintf("%d x %s", first.Lanes, units.Size(first.RingBytes))
	}
	return units.Size(first.RingBytes)
}

// betweenGaps gives how many records were collected in a row, on average, in the median run that had gaps.
func (p *point) betweenGaps() string {
	var lengths []float64
	for _, r := range p.runs {
		if r.Gaps != nil && *r.Gaps > 0 {
			lengths = append(lengths, float64(r.Collected)/float64(*r.Gaps+uint64(r.Lanes)))
		}
	}
	if len(lengths) == 0 {
		return "-"
	}
	return units.Count(uint64(median(lengths)))
}

// toDisk sets the median of the bytes that reached the disk beside those that a run sent.
func (p *point) toDisk() string {
	var written []float64
	var sent int64
	for _, r := range p.runs {
		if r.DiskBytes != nil {
			written = append(written, float64(*r.DiskBytes))
			sent = int64(r.Sent) * store.RecordSize
		}
	}
	if len(written) == 0 {
		return "-"
	}
	return units.Size(int64(median(written))) + " of " + units.Size(sent)
}

func (p *point) label() string {
	mode := p.runs[0].DiskMode
	if mode == nil {
		return p.buffer
	}
	return fmt.Sprintf("%s (%s)", p.buffer, *mode)
}

func (s *Sweep) csv() []byte {
	rows := [][]string{{
		"link", "engine", "buffer", "ring_bytes",
		"target_pps", "offered_pps", "rate_met",
		"switch_dropped", "sent", "collected", "lost", "overrun", "disk_bytes",
		"unstored", "stored_bytes", "lanes", "gaps",
	}}
	for _, r := range s.Runs {
		rows = append(rows, []string{
			r.Link, r.Engine, r.Buffer, fmt.Sprint(r.RingBytes),
			fmt.Sprintf("%.0f", r.TargetPPS), fmt.Sprintf("%.0f", r.OfferedPPS), fmt.Sprint(r.RateMet),
			fmt.Sprint(r.SwitchDropped), fmt.Sprint(r.Sent), fmt.Sprint(r.Collected), fmt.Sprint(r.Lost), fmt.Sprint(r.Overrun),
			orBlank(r.DiskBytes), orBlank(r.Unstored), orBlank(r.StoredBytes), fmt.Sprint(r.Lanes), orBlank(r.Gaps),
		})
	}
	var text bytes.Buffer
	_ = csv.NewWriter(&text).WriteAll(rows) // a Buffer never fails
	return text.Bytes()
}

func orBlank[T any](value *T) string {
	if value == nil {
		return ""
	}
	return fmt.Sprint(*value)
}

// Save writes stem.json, stem.csv, stem.svg and stem.png.
func (s *Sweep) Save(stem string) error {
	if err := s.writeFiles(stem); err != nil {
		return fmt.Errorf("cannot save the results: %w; name another --out", err)
	}
	return nil
}

func (s *Sweep) writeFiles(stem string) error {
	text, err := json.MarshalIndent(s, "", "  ")
	if err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(stem), 0o755); err != nil {
		return err
	}
	return errors.Join(
		os.WriteFile(stem+".json", append(text, '\n'), 0o644),
		os.WriteFile(stem+".csv", s.csv(), 0o644),
		s.plot(stem, "svg", "png"),
	)
}
