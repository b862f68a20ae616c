package report

import (
	"bytes"
	"image/color"
	"slices"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/font"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/text"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
	"gonum.org/v1/plot/vg/vgimg"

	"github.com/weir/weir/benchmarks/internal/result"
)

const (
	chartWidth = 620 * vg.Length(1)
	barPitch   = 14 * vg.Length(1)
	// panelTrim is the height of a panel's title and margins.
	panelTrim = 48 * vg.Length(1)
)

var roleColors = map[result.Role]color.Color{
	result.Weir: color.RGBA{0x0b, 0x63, 0xc5, 0xff},
	result.Peer: color.RGBA{0xe6, 0x8a, 0x2e, 0xff},
}

// chart is panels of horizontal bars, each on a scale of its own from zero.
type chart struct {
	title  string
	panels [][]panel // by row
}

type panel struct {
	title string
	bars  []bar
}

type bar struct {
	result.Column
	value float64
}

// regimesChart has a panel for each set of keys at each pace, with Weir and the peers.
func (p *picker) regimesChart() chart {
	c := chart{title: "Nanoseconds a decision (less is better)", panels: make([][]panel, len(paces))}
	for _, keys := range regimes {
		for pace, want := range keys {
			f := p.find(want)
			drawn := panel{title: paces[pace] + "\n" + f.label + " keys"}
			for _, column := range f.in.Columns {
				if column.Name == f.column || column.Role == result.Peer && f.row.Cells[column.Name] != nil {
					nanos, _ := f.nanos(column.Name)
					drawn.bars = append(drawn.bars, bar{column, nanos})
				}
			}
			c.panels[pace] = append(c.panels[pace], drawn)
		}
	}
	return c
}

func sans(size vg.Length) font.Font {
	return font.Font{Typeface: "Liberation", Variant: "Sans", Size: size}
}

// plot draws the bars from the top, with room for so many.
func (p panel) plot(room int) (*plot.Plot, error) {
	out := plot.New()
	out.Title.Text, out.Title.TextStyle.Font, out.Title.Padding = p.title, sans(10), 4
	var (
		names  []string
		values plotter.XYLabels
	)
	for _, b := range slices.Backward(p.bars) {
		drawn, err := plotter.NewBarChart(plotter.Values{b.value}, barPitch*0.72)
		if err != nil {
			return nil, err
		}
		drawn.Horizontal, drawn.XMin, drawn.Color, drawn.LineStyle.Width = true, float64(len(names)), roleColors[b.Role], 0
		out.Add(drawn)
		values.XYs = append(values.XYs, plotter.XY{X: b.value, Y: drawn.XMin})
		values.Labels = append(values.Labels, " "+number(b.value))
		names = append(names, b.Name)
	}
	labels, err := plotter.NewLabels(values)
	if err != nil {
		return nil, err
	}
	for i := range labels.TextStyle {
		labels.TextStyle[i].Font, labels.TextStyle[i].YAlign = sans(9), -0.35
	}
	out.Add(labels)
	out.NominalY(names...)
	out.Y.Tick.Label.Font = sans(9)
	out.HideX()
	out.X.Min, out.Y.Min = 0, float64(len(p.bars)-room)
	return out, nil
}

func (c chart) png() ([]byte, error) {
	tallest := 0
	for _, p := range slices.Concat(c.panels...) {
		tallest = max(tallest, len(p.bars))
	}
	const heading = 24
	height := heading + vg.Length(len(c.panels))*(vg.Length(tallest)*barPitch+panelTrim)
	image := vgimg.NewWith(vgimg.UseWH(chartWidth, height), vgimg.UseDPI(120))
	canvas := draw.New(image)
	canvas.FillText(text.Style{Color: color.Black, Font: sans(12), XAlign: text.XCenter, Handler: plot.DefaultTextHandler},
		vg.Point{X: chartWidth / 2, Y: height - 17}, c.title)
	for y, row := range c.panels {
		tiles := draw.Tiles{Rows: len(c.panels), Cols: len(row), PadTop: heading + 4, PadBottom: 6, PadLeft: 8, PadRight: 8, PadX: 16, PadY: 12}
		for x, p := range row {
			drawn, err := p.plot(tallest)
			if err != nil {
				return nil, err
			}
			drawn.Draw(tiles.At(canvas, x, y))
		}
	}
	var file bytes.Buffer
	_, err := vgimg.PngCanvas{Canvas: image}.WriteTo(&file)
	return file.Bytes(), err
}
