package bench

import (
	"bytes"
	"errors"
	"fmt"
	"image/color"
	"os"
	"slices"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
)

// fontSize is that of all text but the title, in points.
const fontSize = 10

// curve is one buffer's median of some figure at each rate, and how far its runs spread.
type curve struct {
	plotter.XYs
	plotter.YErrors
	label string
}

// curves plots the figures of each point, times scale. It leaves out each run that missed its rate.
func (s *Sweep) curves(figures func(point) []float64, scale float64) (curves []*curve) {
	for _, p := range s.points() {
		values := figures(p)
		if len(values) == 0 {
			continue
		}
		label := fmt.Sprintf("%s buffer, ring of %s", p.label(), p.rings())
		if len(curves) == 0 || curves[len(curves)-1].label != label {
			curves = append(curves, &curve{label: label})
		}
		typical := median(values)
		below := typical - slices.Min(values)
		above := slices.Max(values) - typical
		c := curves[len(curves)-1]
		c.XYs = append(c.XYs, plotter.XY{X: p.rate / 1e6, Y: scale * typical})
		c.YErrors = append(c.YErrors, struct{ Low, High float64 }{scale * below, scale * above})
	}
	return curves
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

// panel returns a plot of curves against the offered rate.
func panel(yLabel string, curves []*curve) (*plot.Plot, error) {
	p := plot.New()
	p.Title.Padding = vg.Points(10)
	p.X.Label.TextStyle.Font.Size = fontSize
	p.Y.Label.Text = yLabel
	p.Y.Label.TextStyle.Font.Size = fontSize
	p.Legend.TextStyle.Font.Size = fontSize
	p.Legend.Top = true
	p.Legend.Left = true
	p.Legend.XOffs = vg.Points(10)
	grid := plotter.NewGrid()
	grid.Vertical.Color = color.Gray{Y: 230}
	grid.Horizontal.Color = grid.Vertical.Color
	p.Add(grid)

	for i, c := range curves {
		if err := c.addTo(p, curveStyles[i%len(curveStyles)]); err != nil {
			return nil, err
		}
	}
	p.Y.Min = 0
	p.Y.Max = 1.25 * max(p.Y.Max, 0)
	if p.Y.Max == 0 {
		p.Y.Max = 1
	}
	if len(curves) == 0 {
		p.X.Min, p.X.Max = 0, 1
	}
	return p, nil
}

// method says what the marks and bars are, and what was left out.
func (s *Sweep) method() string {
	text := fmt.Sprintf("Median, lowest and highest of runs of %g s.", s.Seconds)
	missed := 0
	for _, r := range s.Runs {
		if !r.RateMet {
			missed++
		}
	}
	if missed > 0 {
		text += fmt.Sprintf(" %d of %d runs missed their rate, and are left out.", missed, len(s.Runs))
	}
	return text
}

// plot draws the collected rate above the loss, in a file of each format: svg or png.
func (s *Sweep) plot(stem string, formats ...string) error {
	collected, err := panel("collected (million a second)", s.curves(func(p point) []float64 { return p.collected }, 1e-6))
	if err != nil {
		return err
	}
	loss, err := panel("records not kept (%)", s.curves(func(p point) []float64 { return p.losses }, 100))
	if err != nil {
		return err
	}
	collected.Title.Text = fmt.Sprintf("Loss on the %s link: %s", s.Link, Links[s.Link])
	loss.X.Label.Text = "offered rate (million packets a second)\n\n" + s.method() + "\n" + s.Machine

	for _, format := range formats {
		err = errors.Join(err, saveStacked(stem+"."+format, format, collected, loss))
	}
	return err
}

func saveStacked(path, format string, upper, lower *plot.Plot) error {
	canvas, err := draw.NewFormattedCanvas(8*vg.Inch, 6.5*vg.Inch, format)
	if err != nil {
		return err
	}
	page := draw.New(canvas)
	page.SetColor(color.White)
	page.Fill(page.Path())
	places := plot.Align([][]*plot.Plot{{upper}, {lower}}, draw.Tiles{Rows: 2, Cols: 1, PadY: vg.Points(10), PadRight: vg.Points(10)}, page)
	upper.Draw(places[0][0])
	lower.Draw(places[1][0])

	var image bytes.Buffer
	_, err = canvas.WriteTo(&image)
	if err != nil {
		return err
	}
	return os.WriteFile(path, image.Bytes(), 0o644)
}
