// Algoplot draws the plot in docs/algorithms.md, by sending the same traffic
// through the engine under each algorithm. It prints that page's table too.
//
//	go run ./cmd/algoplot ../docs/algorithms.png
package main

import (
	"bytes"
	"fmt"
	"image/color"
	"log"
	"os"
	"time"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/font"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
	"gonum.org/v1/plot/vg/vgimg"

	"github.com/weir/weir/engine"
)

func main() {
	log.SetFlags(0)
	if len(os.Args) != 2 {
		log.Fatal("usage: algoplot OUTPUT.png")
	}
	if err := run(os.Args[1]); err != nil {
		log.Fatal(err)
	}
}

func run(path string) error {
	plot.DefaultFont = font.Font{Typeface: "Liberation", Variant: "Sans"}
	var panels [][]*plot.Plot
	fmt.Println("| Algorithm | Most in 10 s | Most in 60 s | In all |\n|---|--:|--:|--:|")
	for _, a := range engine.Algorithms() {
		went, err := replay(a)
		if err != nil {
			return err
		}
		fmt.Println(tableRow(a, went))
		panels = append(panels, []*plot.Plot{panel(a, went)})
	}
	panels[len(panels)-1][0].X.Label.Text = fmt.Sprintf("seconds (limit %d a minute; the client calls %d times a second from %.0f s on)",
		rate, time.Second/interval, firstAt.Seconds())

	img := vgimg.NewWith(vgimg.UseWH(9*vg.Inch, 7.5*vg.Inch), vgimg.UseDPI(110))
	const pad = 3 * vg.Millimeter
	tiles := draw.Tiles{Rows: len(panels), Cols: 1, PadY: pad, PadTop: pad, PadBottom: pad, PadLeft: pad, PadRight: pad}
	for i, row := range plot.Align(panels, tiles, draw.New(img)) {
		panels[i][0].Draw(row[0])
	}
	var png bytes.Buffer
	if _, err := (vgimg.PngCanvas{Canvas: img}).WriteTo(&png); err != nil {
		return err
	}
	return os.WriteFile(path, png.Bytes(), 0o644)
}

func tableRow(a engine.Algorithm, went []time.Duration) string {
	return fmt.Sprintf("| `%v` | %d | %d | %d |", a, busiest(went, 10*time.Second), busiest(went, period), len(went))
}

// panel draws a bar for each second, and a line where each window begins.
func panel(a engine.Algorithm, went []time.Duration) *plot.Plot {
	bars := &plotter.Histogram{Bins: make([]plotter.HistogramBin, length/time.Second), Width: 1}
	for i := range bars.Bins {
		bars.Bins[i].Min, bars.Bins[i].Max = float64(i), float64(i+1)
	}
	for _, at := range went {
		bars.Bins[at/time.Second].Weight++
	}
	bars.FillColor = color.RGBA{R: 0x1f, G: 0x6f, B: 0xb2, A: 0xff}
	bars.LineStyle = draw.LineStyle{Color: bars.FillColor, Width: vg.Points(0.3)}

	p := plot.New()
	p.Title.Text = fmt.Sprintf("%v: at most %d in 10 s, %d in 60 s", a, busiest(went, 10*time.Second), busiest(went, period))
	p.Y.Label.Text = "calls/s"
	p.Add(bars)
	offered := float64(time.Second / interval)
	var ticks plot.ConstantTicks
	for at := time.Duration(0); at <= length; at += period / 4 {
		ticks = append(ticks, plot.Tick{Value: at.Seconds(), Label: fmt.Sprint(at.Seconds())})
		if at%period == 0 {
			p.Add(&plotter.Line{
				XYs:       plotter.XYs{{X: at.Seconds()}, {X: at.Seconds(), Y: 1.15 * offered}},
				LineStyle: draw.LineStyle{Color: color.RGBA{R: 0xd9, G: 0x53, B: 0x1e, A: 0xff}, Width: 1, Dashes: []vg.Length{3, 2}},
			})
		}
	}
	p.X.Min, p.X.Tick.Marker = (firstAt - 10*time.Second).Seconds(), ticks
	p.Y.Tick.Marker = plot.ConstantTicks{{Label: "0"}, {Value: offered / 2, Label: fmt.Sprint(offered / 2)}, {Value: offered, Label: fmt.Sprint(offered)}}
	return p
}
