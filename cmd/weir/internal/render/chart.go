package render

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/weir/weir/internal/units"
	"github.com/weir/weir/server/replay"
)

// chart is a row of bars of one width. Sizes and positions are in percent.
type chart struct {
	Bars   []bar
	XTicks []tick
	YTicks []tick
	Limit  *tick  // the line that the bars are held against, if any
	Step   string // a timeline's
}

type bar struct {
	Height, Denied float64 // the second is the part of the bar that is marked
	Label, Tip     string
}

type tick struct {
	At    float64
	Label string
}

func share(part, whole float64) float64 { return math.Round(1e4*part/whole) / 100 }

func timelineChart(t replay.Timeline) chart {
	step := time.Duration(t.StepSeconds) * time.Second
	c, most := chart{Step: units.FormatDuration(step)}, max(slices.Max(t.Requests), 1)
	grid := roundUp((most + 3) / 4)
	top := (most + grid - 1) / grid * grid
	for y := int64(0); y <= top; y += grid {
		c.YTicks = append(c.YTicks, tick{share(float64(y), float64(top)), humanize.Comma(y)})
	}
	every, layout := tickSpacing(step, len(t.Requests))
	for i, requests := range t.Requests {
		at := t.Start.Add(time.Duration(i) * step)
		c.Bars = append(c.Bars, bar{
			Height: share(float64(requests), float64(top)), Denied: share(float64(t.Denied[i]), float64(max(requests, 1))),
			Tip: fmt.Sprintf("%s\n%s, %s refused", at.Format(time.DateTime), counted(requests, "request"), humanize.Comma(t.Denied[i])),
		})
		if at.UnixNano()%int64(every) == 0 {
			label := at.Format(layout)
			if at.Unix()%86400 == 0 && every < 30*day {
				label = at.Format("Jan 2")
			}
			c.XTicks = append(c.XTicks, tick{share(float64(i), float64(len(t.Requests))), label})
		}
	}
	return c
}

// roundUp returns the first of 1, 2, 5, 10, 20 and so on that is at least n.
func roundUp(n int64) int64 {
	for power := int64(1); ; power *= 10 {
		for _, round := range []int64{power, 2 * power, 5 * power} {
			if round >= n {
				return round
			}
		}
	}
}

const day = 24 * time.Hour

// tickSpacing returns a round multiple of step that gives a few ticks, and how to write their times.
func tickSpacing(step time.Duration, steps int) (every time.Duration, layout string) {
	const most = 8
	least := step * time.Duration((steps+most-1)/most)
	for _, unit := range []struct {
		length    time.Duration
		multiples []time.Duration
		layout    string
	}{
		{time.Second, []time.Duration{1, 2, 5, 10, 15, 30}, time.TimeOnly},
		{time.Minute, []time.Duration{1, 2, 5, 10, 15, 30}, "15:04"},
		{time.Hour, []time.Duration{1, 2, 3, 6, 12, 24, 48, 7 * 24, 14 * 24}, "15:04"},
	} {
		for _, n := range unit.multiples {
			if every = n * unit.length; every >= least && every%step == 0 {
				return every, unit.layout
			}
		}
	}
	return least, time.DateOnly
}

// peaksChart has a logarithmic height, since it is the few keys at the far end that matter.
func peaksChart(l replay.Limit) (c chart) {
	most := slices.MaxFunc(l.Peaks, func(a, b replay.Peaks) int { return a.Keys - b.Keys }).Keys
	n := float64(len(l.Peaks))
	every := (len(l.Peaks) + 11) / 12
	for i, p := range l.Peaks {
		peaks := fmt.Sprint(p.From, " to ", p.To, unit(l))
		switch {
		case p.To == 0:
			peaks = "more than the burst at once"
		case p.From == p.To:
			peaks = fmt.Sprint(p.To, unit(l))
		}
		b := bar{Height: share(0.86*math.Log1p(float64(p.Keys)), math.Log1p(float64(most))), Tip: counted(int64(p.Keys), "key") + " needed\n" + peaks}
		if p.Keys > 0 {
			b.Label = brief(int64(p.Keys), 0)
		}
		if l.Count > 0 && (p.From > l.Count || p.To == 0) {
			b.Denied = 100
		}
		c.Bars = append(c.Bars, b)
		if p.To == 0 {
			c.XTicks = append(c.XTicks, tick{share(float64(i)+0.5, n), "∞"})
		} else if i%every == 0 {
			c.XTicks = append(c.XTicks, tick{share(float64(i)+0.5, n), brief(p.To, 1)})
		}
		if l.Count > 0 && p.To == l.Count {
			c.Limit = &tick{share(float64(i+1), n), l.Rate}
		}
	}
	return c
}

// brief writes a number in a few characters, such as 12k.
func brief(n int64, decimals int) string {
	if n < 1000 {
		return fmt.Sprint(n)
	}
	value, prefix := humanize.ComputeSI(float64(n))
	if value >= 10 {
		decimals = 0
	}
	return strings.TrimSuffix(fmt.Sprintf("%.*f", decimals, value), ".0") + prefix
}
