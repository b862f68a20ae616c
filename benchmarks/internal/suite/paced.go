package suite

import (
	"fmt"
	"slices"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/weir/weir/benchmarks/internal/contestant"
	"github.com/weir/weir/benchmarks/internal/measure"
	"github.com/weir/weir/benchmarks/internal/result"
	"github.com/weir/weir/engine"
	"github.com/weir/weir/internal/keygen"
)

const (
	pacedRate = 100 // a minute
	// Turns here are in slices for each round, which is by default tenths of a second.
	// Weir sweeps every sweepTurns. It drops keys that come and go in every second sweep, and so
	// too those of the filling.
	sweepTurns = 100
)

// pace is a service's traffic.
type pace struct {
	perSecond, keys int
	label           string
	form            keygen.Form
	visit           func(keygen.Form, int) keygen.Sequence
	swept           bool // whether sweeps drop keys
}

func (p pace) shape() string {
	return fmt.Sprintf("%s a second, %s%s", humanize.Comma(int64(p.perSecond)), p.label, counted(p.keys, "key"))
}

// turns returns the length of the timed stretch, which is one whole cycle of Weir's sweeps.
func (p pace) turns() int {
	if p.swept {
		return 2 * sweepTurns
	}
	return sweepTurns
}

// leadIn returns the turns before that stretch, which outlast the dropping of the filled keys.
func (p pace) leadIn() int {
	if p.swept {
		return 2*sweepTurns + sweepTurns/10
	}
	return sweepTurns / 10
}

// pacedPart is what one contestant did in the timed stretch.
type pacedPart struct {
	measure.Paced
	background time.Duration
}

func (p pacedPart) backgroundNanos() float64 { return float64(p.background) / float64(p.Calls) }

func paced(c Config) ([]*result.Table, error) {
	mean := &result.Table{ID: "paced", Title: "A decision at a service's pace", Unit: "nanoseconds a decision", Better: result.Lower,
		Note: "`Allow` under 100 a minute. Every contestant is called once on every key, and then on each request of one service, in a new order each time. " +
			"Between requests the service makes garbage and writes across 4 MiB, with the collector on. " +
			"The timed stretch is a whole cycle of Weir's sweeps: 10 s, or with a million keys 20 s, after a lead-in in which it drops those that were only filled. Each call is timed alone, and the time of an empty call is taken off. " +
			"A figure is the mean of all calls, plus the running time of the contestant's own goroutines and timers, read from an execution trace. " +
			"This floor also reads the precise clock. The Zipf keys have 36 bytes. A thousand keys go over their limit at these paces, as do the hottest Zipf keys."}
	tails := &result.Table{ID: "paced-tail", Title: "The slowest decisions at that pace", Unit: "nanoseconds", Better: result.Lower,
		Note: "Percentiles of the same calls. At the slower pace only a few calls lie beyond p99.99."}
	contestants := c.chosen(slices.Concat(
		[]contestant.Contestant{contestant.Weir(bucket, engine.TokenBucket, contestant.Allow)}, contestant.Peers(), []contestant.Contestant{contestant.ClockedFloor()}))
	for _, perSecond := range []int{10_000, 100_000} {
		for _, p := range []pace{
			{perSecond, c.size(1000), "", keygen.IPv4, keygen.Uniform, false},
			{perSecond, c.size(1_000_000), "Zipf over ", keygen.Sized(36), keygen.Zipf, true},
			{perSecond, c.size(1_000_000), "uniform over ", keygen.IPv4, keygen.Uniform, true},
		} {
			if !c.wants(mean, p.shape()) && !c.wants(tails, p.shape()) || len(contestants) == 0 {
				continue
			}
			parts, err := p.run(c, contestants)
			if err != nil {
				return nil, fmt.Errorf("%s: %w", p.shape(), err)
			}
			row := mean.Add(p.shape(), columns(contestants), cells(parts, func(p pacedPart) float64 { return p.Nanos() + p.backgroundNanos() }))
			row.Ratio("lead over the best peer", mean.Best(row, result.Peer), bucket, atLeast(1.5))
			row.Ratio("share of the floor's speed", "floor", bucket, atLeast(0.9))
			for _, ours := range parts[bucket] {
				row.Checks = append(row.Checks,
					result.Check{Name: "Weir's background, ns", Value: ours.backgroundNanos()},
					result.Check{Name: "Weir admitted", Value: 100 * float64(ours.Admitted) / float64(ours.Calls), Unit: "%"},
					result.Check{Name: "pace kept", Value: 100 * float64(ours.Calls) / float64(perSecond) / c.whole(p.turns()).Seconds(), Unit: "%", Target: atLeast(95)},
				)
			}
			for _, percentile := range []float64{50, 99, 99.9, 99.99} {
				target := noTarget
				if percentile == 99 || percentile == 99.9 {
					target = atMost(1)
				}
				row := tails.Add(fmt.Sprintf("%s: p%v", p.shape(), percentile), columns(contestants),
					cells(parts, func(p pacedPart) float64 { return float64(p.Percentile(percentile)) }))
				row.Ratio("Weir's time / best peer's", bucket, tails.Best(row, result.Peer), target)
			}
		}
	}
	return []*result.Table{mean, tails}, nil
}

// whole is the length of a stretch that is not cut into rounds.
func (c Config) whole(turns int) time.Duration { return time.Duration(turns*c.Rounds) * c.Slice }

// run returns one part for each contestant.
func (p pace) run(c Config, contestants []contestant.Contestant) (map[string][]pacedPart, error) {
	visits := p.visit(p.form, p.keys).Keys
	var (
		leadIn, timed []measure.Paced
		requests      int
	)
	background, err := measure.Watch(func(begin func()) error {
		opened := time.Now()
		loops, closeAll, err := openFilled(contestants, contestant.Setup{Rate: pacedRate, Per: time.Minute, Keys: p.keys}, p.form)
		if err != nil {
			return err
		}
		defer closeAll()
		service := measure.NewService(visits, p.perSecond, loops)
		// Weir is filled first, and its first sweep is timed from then.
		leadIn = service.For(max(c.whole(p.leadIn())-time.Since(opened), c.whole(p.leadIn())/2))
		begin()
		timed = service.For(c.whole(p.turns()))
		requests = service.Requests
		return nil
	})
	if err != nil {
		return nil, err
	}
	least, most := admissible(visits, requests, c.whole(2*p.leadIn()+p.turns()))
	parts := map[string][]pacedPart{}
	for i, x := range contestants {
		if admitted := leadIn[i].Admitted + timed[i].Admitted; x.Role != result.Floor && (admitted < least || admitted > most) {
			return nil, fmt.Errorf("%s admitted %d of %d calls, but the limit allows %d to %d", x.Name, admitted, requests, least, most)
		}
		part := pacedPart{Paced: timed[i]}
		for _, path := range x.Packages {
			part.background += background.In(path)
		}
		parts[x.Name] = []pacedPart{part}
	}
	return parts, nil
}

// openFilled opens every contestant, and calls each once on each key.
func openFilled(contestants []contestant.Contestant, setup contestant.Setup, form keygen.Form) (loops []measure.Loop, closeAll func(), err error) {
	var open []contestant.Limiter
	closeAll = func() {
		for _, l := range open {
			l.Close()
		}
	}
	for _, x := range contestants {
		l, err := x.Open(setup)
		if err != nil {
			closeAll()
			return nil, nil, fmt.Errorf("%s: %w", x.Name, err)
		}
		open, loops = append(open, l), append(loops, l.Loop)
	}
	fillFast(keygen.Range(form, 0, setup.Keys), loops...)
	return loops, closeAll, nil
}

// admissible bounds what any algorithm admits of so many requests over d, on
// keys that have each been called once before.
func admissible(visits []string, requests int, d time.Duration) (least, most int) {
	calls := map[string]int{}
	for i := range requests {
		calls[visits[i%len(visits)]]++
	}
	for _, n := range calls {
		least += min(n, pacedRate-1)
		most += min(n, pacedRate*(2+int(d/time.Minute)))
	}
	return least, most
}
