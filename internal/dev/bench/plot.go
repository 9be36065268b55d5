package bench

import (
	"errors"
	"fmt"
	"image/color"
	"slices"
	"strings"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"

	"github.com/ringtap/ringtap/internal/platform/units"
)

// curve is one buffer's median loss at each rate, and how far its runs spread.
type curve struct {
	plotter.XYs
	plotter.YErrors
	label string
}

// curves leaves out each run that missed its rate, and counts them.
func (s *Sweep) curves() (curves []*curve, missed int) {
	for _, p := range s.points() {
		if missed += len(p.runs) - len(p.losses); len(p.losses) == 0 {
			continue
		}
		label := fmt.Sprintf("%s buffer, ring of %s", p.label(), units.Size(p.runs[0].RingBytes))
		if len(curves) == 0 || curves[len(curves)-1].label != label {
			curves = append(curves, &curve{label: label})
		}
		c, middle := curves[len(curves)-1], median(p.losses)
		c.XYs = append(c.XYs, plotter.XY{X: p.rate / 1e6, Y: 100 * middle})
		c.YErrors = append(c.YErrors, struct{ Low, High float64 }{100 * (middle - slices.Min(p.losses)), 100 * (slices.Max(p.losses) - middle)})
	}
	return curves, missed
}

func (s *Sweep) plot(paths ...string) error {
	p := plot.New()
	p.Title.Text, p.Title.Padding = fmt.Sprintf("Loss on the %s link: %s", s.Link, Links[s.Link]), vg.Points(10)
	p.Y.Label.Text = "records not collected (%)"
	curves, missed := s.curves()
	notes := []string{"offered rate (million packets a second)", "", fmt.Sprintf("Median, lowest and highest of runs of %g s.", s.Seconds), s.Machine}
	if missed > 0 {
		notes[2] += fmt.Sprintf(" %d of %d runs missed their rate, and are left out.", missed, len(s.Runs))
	}
	p.X.Label.Text = strings.Join(notes, "\n")
	for _, text := range []*vg.Length{&p.X.Label.TextStyle.Font.Size, &p.Y.Label.TextStyle.Font.Size, &p.Legend.TextStyle.Font.Size} {
		*text = vg.Points(10)
	}
	grid := plotter.NewGrid()
	grid.Vertical.Color, grid.Horizontal.Color = color.Gray{Y: 230}, color.Gray{Y: 230}
	p.Add(grid)
	p.Legend.Top, p.Legend.Left, p.Legend.XOffs = true, true, vg.Points(10)
	for i, c := range curves {
		line, marks, lineErr := plotter.NewLinePoints(c)
		bars, err := plotter.NewYErrorBars(c)
		if err = errors.Join(lineErr, err); err != nil {
			return err
		}
		ink := []color.RGBA{{0, 114, 178, 255}, {213, 94, 0, 255}}[i%2]
		line.Color, marks.Color, bars.Color, line.Width, marks.Radius = ink, ink, ink, vg.Points(1.5), vg.Points(3.5)
		if marks.Shape = (draw.CircleGlyph{}); i%2 == 1 { // both stay visible where they coincide
			marks.Shape, marks.Radius, line.Dashes = draw.SquareGlyph{}, vg.Points(6), []vg.Length{vg.Points(5), vg.Points(4)}
		}
		p.Add(line, marks, bars)
		p.Legend.Add(c.label, line, marks)
	}
	p.Y.Min, p.Y.Max = 0, max(1.15*p.Y.Max, 1)
	if len(curves) == 0 {
		p.X.Min, p.X.Max = 0, 1
	}
	var err error
	for _, path := range paths {
		err = errors.Join(err, p.Save(8*vg.Inch, 4.5*vg.Inch, path))
	}
	return err
}
