package replay

import (
	"math"
	"math/bits"

	"github.com/weir/weir/engine"
	"github.com/weir/weir/internal/calendar"
	"github.com/weir/weir/server/internal/timeheap"
)

// need is the least count, in the limit's period and under its algorithm, that admits all of a key's requests.
type need struct {
	count int64 // endless if there is none
	// resized is that for a bucket with a burst, if the burst became the count.
	resized int64
}

const endless = math.MaxInt64

// A meter works out one key's need in one pass. The engine cannot, since it
// answers for one rate only; the tests hold each meter to it.
type meter interface {
	// add raises n to what a request needs that lasts from now until end.
	add(n *need, now, end, cost int64)
}

func meterFor(l engine.Limit) func() meter {
	per := int64(l.Per)
	switch {
	case l.Algorithm == engine.Concurrent:
		return func() meter { return new(placesMeter) }
	case l.Algorithm.IsBucket() && l.Burst > 0:
		return func() meter { return &burstMeter{bucketMeter{per: per}, bucketMeter{per: per}, l.Burst} }
	case l.Algorithm.IsBucket():
		return func() meter { return &bucketMeter{per: per} }
	case l.Algorithm == engine.SlidingLog:
		return func() meter { return &logMeter{per: per} }
	case l.Algorithm == engine.SlidingCounter:
		return func() meter { return &counterMeter{per: per} }
	}
	endOf := func(now int64) int64 { return now - now%per + per }
	if l.IsCalendar() {
		periods, _ := calendar.New(l.Per, l.Zone, l.Anchor) // it has been checked
		endOf = periods.End
	}
	return func() meter { return &windowMeter{endOf: endOf} }
}

type windowMeter struct {
	endOf     func(now int64) int64
	end, used int64
}

func (w *windowMeter) add(n *need, now, _, cost int64) {
	if now >= w.end {
		w.end, w.used = w.endOf(now), 0
	}
	w.used += cost
	n.count = max(n.count, w.used)
}

type counterMeter struct{ per, window, previous, current int64 }

func (c *counterMeter) add(n *need, now, _, cost int64) {
	switch window := now / c.per; window - c.window {
	case 0:
	case 1:
		c.window, c.previous, c.current = window, c.current, 0
	default:
		c.window, c.previous, c.current = window, 0, 0
	}
	c.current += cost
	n.count = max(n.count, c.current+mulDivUp(c.previous, c.per-now%c.per, c.per))
}

// point is a number of units at an instant.
type point struct{ at, units int64 }

type logMeter struct {
	per, used int64
	entries   []point // of the last period
}

func (l *logMeter) add(n *need, now, _, cost int64) {
	for ; len(l.entries) > 0 && l.entries[0].at <= now-l.per; l.entries = l.entries[1:] {
		l.used -= l.entries[0].units
	}
	if last := len(l.entries) - 1; last >= 0 && l.entries[last].at == now {
		l.entries[last].units += cost
	} else {
		l.entries = append(l.entries, point{now, cost})
	}
	l.used += cost
	n.count = max(n.count, l.used)
}

type placesMeter struct {
	used int64
	held timeheap.Heap[int64] // places, by when they are freed
}

func (p *placesMeter) add(n *need, now, end, cost int64) {
	for len(p.held) > 0 && p.held[0].At <= now {
		p.used -= p.held.Pop()
	}
	p.held.Push(timeheap.Item[int64]{At: end, Value: cost})
	p.used += cost
	n.count = max(n.count, p.used)
}

// mulDivUp returns a*b/c rounded up, or endless if that is too large. None may be negative.
func mulDivUp(a, b, c int64) int64 {
	hi, lo := bits.Mul64(uint64(a), uint64(b))
	if hi >= uint64(c) {
		return endless
	}
	quotient, rest := bits.Div64(hi, lo, uint64(c))
	return int64(min(quotient, endless-1) + min(rest, 1))
}
