package bench

import (
	"cmp"
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"
	"text/tabwriter"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"github.com/weir/weir/internal/histogram"
	"github.com/weir/weir/internal/units"
)

// Report is the result of a run. Its JSON form is that of `weir bench --json`.
type Report struct {
	Address      string       `json:"address,omitempty"`
	Algorithm    string       `json:"algorithm,omitempty"`
	Rate         int64        `json:"limitRate"`
	PeriodMs     float64      `json:"limitPeriodMs,omitempty"`
	Distribution Distribution `json:"distribution"`
	Keys         int64        `json:"keys"`
	Goroutines   int          `json:"goroutines"`
	Batch        int          `json:"batch"`

	Seconds     float64  `json:"seconds"`
	Decisions   int64    `json:"decisions"`
	PerSecond   float64  `json:"decisionsPerSecond"`
	Rounds      Rounds   `json:"rounds"`
	Handover    Handover `json:"handoverNs,omitzero"`
	Latency     Latency  `json:"latencyNs"`
	BytesPerKey float64  `json:"bytesPerKey,omitempty"`
	Admitted    int64    `json:"admitted"`
	// Permitted is the most of the run's calls that the limit allows to be admitted.
	Permitted int64      `json:"permitted"`
	FixedRate *FixedRate `json:"fixedRate,omitempty"`
}

// Latency is the time of one request, in nanoseconds.
type Latency struct {
	P50   int64 `json:"p50"`
	P90   int64 `json:"p90"`
	P99   int64 `json:"p99"`
	P999  int64 `json:"p99.9"`
	P9999 int64 `json:"p99.99"`
	Max   int64 `json:"max"`
}

// FixedRate is how well a fixed arrival rate was held.
type FixedRate struct {
	RequestsPerSecond float64 `json:"requestsPerSecond"`
	// Unsent counts requests that were still queueing when the run ended. They have no latency.
	Unsent int64 `json:"unsent"`
	// TimerLateNs is the median by which this program's own timers woke late. Latency includes it.
	TimerLateNs int64 `json:"timerLateNs"`
}

func (r *run) report(workers []*worker, s *schedule, elapsed time.Duration) *Report {
	limit := r.target.limit(false)
	report := &Report{
		Address: r.Addr, Rate: limit.rate, PeriodMs: float64(limit.per) / 1e6,
		Distribution: r.Distribution, Keys: int64(r.Keys), Goroutines: r.Goroutines, Batch: r.Batch,
		Seconds: elapsed.Seconds(), BytesPerKey: r.target.bytesPerKey(),
	}
	if len(limit.algorithms) == 1 {
		report.Algorithm = limit.algorithms[0].String()
	}
	var (
		open, spent []*cursor
		sent        int64
	)
	latency, oversleep, byRound := histogram.New(), histogram.New(), make([]int64, r.Rounds)
	for _, w := range workers {
		open, spent = append(open, w.open), append(spent, w.spent)
		latency.Merge(w.latency)
		oversleep.Merge(w.oversleep)
		report.Decisions += w.decisions.Load()
		report.Admitted += w.admitted
		sent += w.turns
		for i, n := range w.byRound {
			byRound[i] += n
		}
	}
	report.Rounds = s.summarize(byRound, elapsed)
	report.PerSecond = float64(report.Decisions) / report.Seconds
	at := func(p float64) int64 { return latency.Percentile(p).Nanoseconds() }
	report.Latency = Latency{at(50), at(90), at(99), at(99.9), at(99.99), latency.Max().Nanoseconds()}

	end, tight := s.start.Add(elapsed), r.target.limit(true)
	report.Permitted = r.open.permitted(open, limit.allows(s.start, end))
	if r.Distribution == New {
		report.Keys = report.Permitted
	}
	// A call on a spent key costs the capacity, and one such call was made beforehand.
	report.Permitted += r.spent.permitted(spent, math.Floor(tight.allows(r.prepared, end)/float64(tight.capacity))-1)
	if r.Rate > 0 {
		report.FixedRate = &FixedRate{r.Rate, max(s.due(min(elapsed, s.duration))-sent, 0), oversleep.Percentile(50).Nanoseconds()}
	}
	return report
}

// Print writes the report for a person.
func (r *Report) Print(w io.Writer) error {
	out := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	line := func(name, format string, args ...any) { fmt.Fprintf(out, name+"\t"+format+"\n", args...) }

	target, callers := "the engine, in process", english.Plural(r.Goroutines, "goroutine", "")
	if r.Address != "" {
		target, callers = "the daemon at "+r.Address, english.Plural(r.Goroutines, "connection", "")
	}
	unit := "decision"
	if r.Batch > 1 {
		unit = fmt.Sprintf("batch of %d", r.Batch)
	}
	line("Target", "%s", target)
	if r.Rate > 0 {
		line("Limit", "%s per %s, %s", humanize.Comma(r.Rate), period(r.PeriodMs), cmp.Or(r.Algorithm, "algorithm not given"))
	}
	line("Load", "%s %s (%s), %s, %.1f s", humanize.Comma(r.Keys), english.PluralWord(int(r.Keys), "key", ""), r.Distribution, callers, r.Seconds)
	if each := r.Rounds.PerSecond; len(each) > 1 {
		line("Decisions", "%s a second ±%.0f%%, the median of %d rounds from %s to %s",
			whole(r.Rounds.Median), 100*r.Rounds.Spread, len(each), whole(slices.Min(each)), whole(slices.Max(each)))
	} else {
		line("Decisions", "%s a second", whole(r.PerSecond))
	}
	if h := r.Handover; h.Before > 0 {
		line("Cores", "passed a cache line in %s before the run and %s after; the longer, the slower are goroutines that share keys", short(h.Before), short(h.After))
	}
	l := r.Latency
	line("Latency", "p50 %s, p90 %s, p99 %s, p99.9 %s, p99.99 %s, max %s, for one %s",
		short(l.P50), short(l.P90), short(l.P99), short(l.P999), short(l.P9999), short(l.Max), unit)
	if f := r.FixedRate; f != nil {
		line("Fixed rate", "%s requests a second; latency includes queueing, and timers here that woke %s late",
			humanize.Commaf(f.RequestsPerSecond), short(f.TimerLateNs))
		if f.Unsent > 0 {
			line("Behind", "%s of the requests that were due had not been sent at the end", humanize.Comma(f.Unsent))
		}
	}
	if r.BytesPerKey > 0 {
		line("Memory", "%s bytes a key", whole(r.BytesPerKey))
	}
	permitted := "permitted"
	if r.Algorithm == "" && r.Admitted < r.Permitted {
		permitted = "that any algorithm permits; --algorithm narrows this"
	}
	if r.Rate > 0 {
		line("Admitted", "%s of %s %s", humanize.Comma(r.Admitted), humanize.Comma(r.Permitted), permitted)
	} else {
		line("Admitted", "%s", humanize.Comma(r.Admitted))
	}
	line("Denied", "%s of %s calls (%.1f%%)", humanize.Comma(r.Decisions-r.Admitted), humanize.Comma(r.Decisions),
		100*float64(r.Decisions-r.Admitted)/float64(r.Decisions))
	return out.Flush()
}

func whole(x float64) string { return humanize.Comma(int64(math.Round(x))) }

// short writes nanoseconds to three significant digits.
func short(ns int64) string {
	digits := len(strconv.FormatInt(ns, 10))
	return time.Duration(ns).Round(time.Duration(math.Pow10(max(digits-3, 0)))).String()
}

// period writes what follows "per".
func period(ms float64) string {
	switch d := time.Duration(math.Round(ms * 1e6)); d {
	case 0:
		return "an unknown period"
	case 24 * time.Hour:
		return "24h" // reads better than "per 1d"
	default:
		return units.FormatDuration(d)
	}
}
