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
	"strings"

	"github.com/ringtap/ringtap/internal/output/report"
	"github.com/ringtap/ringtap/internal/platform/units"
	"github.com/ringtap/ringtap/store"
)

// point is the runs of one buffer at one rate.
type point struct {
	buffer  string
	rate    float64
	runs    []Run
	losses  []float64 // of the runs that met the rate
	offered []float64
}

func (s *Sweep) points() (points []point) {
	for _, r := range s.Runs {
		i := slices.IndexFunc(points, func(p point) bool { return p.buffer == r.Buffer && p.rate == r.TargetPPS })
		if i < 0 {
			i, points = len(points), append(points, point{buffer: r.Buffer, rate: r.TargetPPS})
		}
		p := &points[i]
		if p.runs, p.offered = append(p.runs, r), append(p.offered, r.OfferedPPS); r.RateMet {
			p.losses = append(p.losses, r.loss())
		}
	}
	slices.SortFunc(points, func(a, b point) int { return cmp.Or(cmp.Compare(b.buffer, a.buffer), cmp.Compare(a.rate, b.rate)) })
	return points
}

func (s *Sweep) String() string {
	rows := [][]string{{"LINK", "BUFFER", "RING", "TARGET", "OFFERED", "RATE MET", "LOSSLESS", "MEDIAN LOSS", "WORST", "TO DISK"}}
	for _, p := range s.points() {
		lossless, typical, worst, toDisk := 0, "-", "-", "-"
		for _, loss := range p.losses {
			if loss == 0 {
				lossless++
			}
		}
		if len(p.losses) > 0 {
			typical, worst = fmt.Sprintf("%.3g%%", 100*median(p.losses)), fmt.Sprintf("%.3g%%", 100*slices.Max(p.losses))
		}
		var written []float64
		for _, r := range p.runs {
			if r.DiskBytes != nil {
				written = append(written, float64(*r.DiskBytes))
				toDisk = units.Size(int64(median(written))) + " of " + units.Size(int64(r.Sent)*store.RecordSize)
			}
		}
		rows = append(rows, []string{
			s.Link, p.label(), units.Size(p.runs[0].RingBytes), units.Rate(p.rate), units.Rate(median(p.offered)),
			fmt.Sprintf("%d of %d", len(p.losses), len(p.runs)), fmt.Sprintf("%d of %d", lossless, len(p.losses)), typical, worst, toDisk,
		})
	}
	text := fmt.Sprintf("%s\nLink %s: %s. Each run takes %g s.\n\n%s", s.Machine, s.Link, Links[s.Link], s.Seconds, report.Table(rows))
	if s.DiskSpeed != nil {
		text += fmt.Sprintf("\nThe disk itself writes %s/s.\n", units.Size(int64(*s.DiskSpeed)))
	}
	for _, buffer := range slices.Sorted(maps.Keys(s.MaxLossless)) {
		text += fmt.Sprintf("\nHighest rate without loss on the %s link, %s buffer: %s\n", s.Link, buffer, units.Rate(s.MaxLossless[buffer]))
	}
	if s.Interrupted {
		text += "\nInterrupted: these are the runs that were complete.\n"
	}
	return text
}

func (p *point) label() string {
	if mode := p.runs[0].DiskMode; mode != nil {
		return fmt.Sprintf("%s (%s)", p.buffer, *mode)
	}
	return p.buffer
}

func (s *Sweep) csv() []byte {
	var text bytes.Buffer
	rows := [][]string{strings.Fields("link engine buffer ring_bytes target_pps offered_pps rate_met switch_dropped sent collected lost overrun disk_bytes")}
	for _, r := range s.Runs {
		row := []string{r.Link, r.Engine, r.Buffer}
		row = append(row, strings.Fields(fmt.Sprintf("%d %.0f %.0f %v %d %d %d %d %d", r.RingBytes, r.TargetPPS, r.OfferedPPS, r.RateMet, r.SwitchDropped, r.Sent, r.Collected, r.Lost, r.Overrun))...)
		if row = append(row, ""); r.DiskBytes != nil {
			row[len(row)-1] = fmt.Sprint(*r.DiskBytes)
		}
		rows = append(rows, row)
	}
	_ = csv.NewWriter(&text).WriteAll(rows) // a Buffer never fails
	return text.Bytes()
}

// Save writes stem.json, stem.csv, stem.svg and stem.png.
func (s *Sweep) Save(stem string) error {
	text, err := json.MarshalIndent(s, "", "  ")
	if err = errors.Join(err, os.MkdirAll(filepath.Dir(stem), 0o755)); err == nil {
		err = errors.Join(os.WriteFile(stem+".json", append(text, '\n'), 0o644), os.WriteFile(stem+".csv", s.csv(), 0o644), s.plot(stem+".svg", stem+".png"))
	}
	if err != nil {
		return fmt.Errorf("cannot save the results: %w; name another --out", err)
	}
	return nil
}
