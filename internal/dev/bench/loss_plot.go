package bench

import (
	"errors"
	"fmt"
	"image/color"
	"slices"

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
		missed += len(p.runs) - len(p.losses)
		if len(p.losses) == 0 {
			continue
		}
		label := fmt.Sprintf("%s buffer, ring of %s", p.label(), units.Size(p.runs[0].RingBytes))
		if len(curves) == 0 || curves[len(curves)-1].label != label {
			curves = append(curves, &curve{label: label})
		}
		typical := median(p.losses)
		below := typical - slices.Min(p.losses)
		above := slices.Max(p.losses) - typical
		c := curves[len(curves)-1]
		c.XYs = append(c.XYs, plotter.XY{X: p.rate / 1e6, Y: 100 * typical})
		c.YErrors = append(c.YErrors, struct{ Low, High float64 }{100 * below, 100 * above})
	}
	return curves, missed
}

// curveStyle is how a curve is drawn.
type curveStyle struct {
	ink    color.RGBA
	mark   draw.GlyphDrawer
	radius vg.Length
	dashes []vg.Length
}

// curveStyles differ in size and dashes too, so that both curves stay visible where they coincide.
var curveStyles = []curveStyle{
	{ink: color.RGBA{0, 114, 178, 255}, mark: draw.CircleGlyph{}, radius: vg.Points(3.5)},
	{ink: color.RGBA{213, 94, 0, 255}, mark: draw.SquareGlyph{}, radius: vg.Points(6), dashes: []vg.Length{vg.Points(5), vg.Points(4)}},
}

func (c *curve) addTo(p *plot.Plot, style curveStyle) error {
	line, marks, err := plotter.NewLinePoints(c)
	if err != nil {
		return err
	}
	bars, err := plotter.NewYErrorBars(c)
	if err != nil {
		return err
	}
	line.LineStyle = draw.LineStyle{Color: style.ink, Width: vg.Points(1.5), Dashes: style.dashes}
	marks.GlyphStyle = draw.GlyphStyle{Color: style.ink, Radius: style.radius, Shape: style.mark}
	bars.Color = style.ink
	p.Add(line, marks, bars)
	p.Legend.Add(c.label, line, marks)
	return nil
}

// emptyPlot returns the title, the axes and the grid. missed is the number of runs that are left out.
func (s *Sweep) emptyPlot(missed int) *plot.Plot {
	method := fmt.Sprintf("Median, lowest and highest of runs of %g s.", s.Seconds)
	if missed > 0 {
		method += fmt.Sprintf(" %d of %d runs missed their rate, and are left out.", missed, len(s.Runs))
	}
	fontSize := vg.Points(10)
	p := plot.New()
	p.Title.Text = fmt.Sprintf("Loss on the %s link: %s", s.Link, Links[s.Link])
	p.Title.Padding = vg.Points(10)
	p.X.Label.Text = "offered rate (million packets a second)\n\n" + method + "\n" + s.Machine
	p.X.Label.TextStyle.Font.Size = fontSize
	p.Y.Label.Text = "records not collected (%)"
	p.Y.Label.TextStyle.Font.Size = fontSize
	p.Legend.TextStyle.Font.Size = fontSize
	p.Legend.Top = true
	p.Legend.Left = true
	p.Legend.XOffs = vg.Points(10)
	grid := plotter.NewGrid()
	grid.Vertical.Color = color.Gray{Y: 230}
	grid.Horizontal.Color = grid.Vertical.Color
	p.Add(grid)
	return p
}

func (s *Sweep) plot(paths ...string) error {
	curves, missed := s.curves()
	p := s.emptyPlot(missed)
	for i, c := range curves {
		if err := c.addTo(p, curveStyles[i%len(curveStyles)]); err != nil {
			return err
		}
	}
	p.Y.Min = 0
	p.Y.Max = max(1.15*p.Y.Max, 1)
	if len(curves) == 0 {
		p.X.Min, p.X.Max = 0, 1
	}
	var err error
	for _, path := range paths {
		err = errors.Join(err, p.Save(8*vg.Inch, 4.5*vg.Inch, path))
	}
	return err
}
