package replay

import (
	"cmp"
	"maps"
	"math"
	"slices"

	"github.com/weir/weir/server/internal/accesslog"
	"github.com/weir/weir/server/internal/keys"
	"github.com/weir/weir/server/internal/limits"
	"github.com/weir/weir/server/internal/rulefile"
	"github.com/weir/weir/server/rules"
)

const maxWorst = 10

func (r *replayer) report(config *rules.Config) *Report {
	out := &Report{Totals: r.totals, From: date(r.first), To: date(r.now), Timeline: r.timeline.export(&r.timeline), Rules: r.rules, Limits: []Limit{}}
	for _, l := range r.logs {
		source := Source{accesslog.Printable(l.Name), l.Requests, l.Unreadable, l.Late, []Mistake{}}
		for _, m := range l.Mistakes {
			source.Mistakes = append(source.Mistakes, Mistake(m))
		}
		out.Logs, out.Unreadable = append(out.Logs, source), out.Unreadable+l.Unreadable
	}
	for i, rule := range r.plan.Rules {
		row := &out.Rules[i]
		row.Rule, row.Line, row.Shadow, row.Effect = rule.Name, rule.Line, rule.Shadow, "limit"
		if rule.Exempt {
			row.Effect = "exempt"
		} else if rule.Block {
			row.Effect = "block"
		}
	}
	// A limit that nothing met is listed too.
	met := map[int]bool{}
	for s := range r.byScope {
		met[s.limit] = true
	}
	for i, spec := range r.plan.Limits {
		if !met[i] && !spec.BuiltIn {
			r.tallyIn(scope{limit: i, tier: ownRate}, rulefile.Client{})
		}
	}
	for _, t := range slices.SortedFunc(maps.Values(r.byScope), compareTallies) {
		out.Limits = append(out.Limits, r.describe(t))
	}
	r.gaps.explain(out, config)
	return out
}

func compareTallies(a, b *tally) int {
	if a.limit == b.limit && a.shadow != b.shadow {
		if a.shadow {
			return 1
		}
		return -1
	}
	return cmp.Or(cmp.Compare(a.limit, b.limit), cmp.Compare(a.client, b.client), cmp.Compare(a.tier, b.tier))
}

func (r *replayer) describe(t *tally) Limit {
	l := Limit{Limit: t.spec.Name, Client: t.client, Shadow: t.shadow, Bans: t.bans, Keys: len(t.keys), Timeline: t.timeline.export(&r.timeline)}
	from := []string{"clients." + t.client}
	if t.tier != ownRate {
		l.Tier = r.plan.Clients.TierName(rulefile.Tier(t.tier))
		from = []string{"tiers." + l.Tier}
	}
	if l.Rate = r.plan.Reference(l.Limit, from...); l.Rate == "" {
		if l.Rate = t.terms.String(); !t.terms.Unlimited {
			l.Count, l.Burst, l.Algorithm = t.terms.Limit.Rate, t.terms.Limit.Burst, t.terms.Limit.Algorithm.String()
		}
	}
	for _, s := range t.timeline.steps {
		l.Requests, l.Denied = l.Requests+s.requests, l.Denied+s.denied
	}
	counts, resized := make([]int64, 0, len(t.keys)), make([]int64, 0, len(t.keys))
	for _, k := range t.keys {
		counts, resized = append(counts, k.need.count), append(resized, k.need.resized)
		if k.denied > 0 {
			l.KeysDenied++
		}
	}
	slices.Sort(counts)
	slices.Sort(resized)
	l.Suggested, l.Worst, l.Peaks = t.suggest(counts, resized), t.worst(), distribution(counts, l.Count)
	return l
}

// suggest takes the keys' needs, each kind in order.
func (t *tally) suggest(counts, resized []int64) []Suggestion {
	all := []Suggestion{}
	if len(counts) == 0 {
		return all
	}
	for _, perMille := range []int{1000, 999, 990} {
		last := len(counts) - 1 - len(counts)*(1000-perMille)/1000 // of the keys to spare
		terms, needs := limits.Terms{Limit: t.terms.Limit}, counts
		l := &terms.Limit
		if l.Rate = counts[last]; l.Burst > 0 && l.Validate() != nil {
			l.Rate, l.Burst, needs = resized[last], resized[last], resized
		}
		s := Suggestion{Spares: float64(perMille) / 10, Rate: limits.Unlimited}
		if l.Validate() == nil {
			s.Rate, s.Count, s.Burst, s.KeysOver = terms.String(), l.Rate, l.Burst, len(needs)-upTo(needs, l.Rate)
		}
		all = append(all, s)
	}
	return all
}

// upTo returns how many of the sorted counts are at most limit, which is not endless.
func upTo(counts []int64, limit int64) int {
	n, _ := slices.BinarySearch(counts, limit+1)
	return n
}

func (t *tally) worst() []Key {
	type named struct {
		key string
		*keyTally
	}
	worse := func(a, b named) int {
		return cmp.Or(cmp.Compare(b.denied, a.denied), cmp.Compare(b.need.count, a.need.count), cmp.Compare(b.requests, a.requests), cmp.Compare(a.key, b.key))
	}
	var top []named
	for key, k := range t.keys {
		if next := (named{key, k}); len(top) < maxWorst || worse(next, top[maxWorst-1]) < 0 {
			at, _ := slices.BinarySearchFunc(top, next, worse)
			top = slices.Insert(top[:min(len(top), maxWorst-1)], at, next)
		}
	}
	rows := []Key{}
	for _, k := range top {
		row := Key{Key: keys.Key(k.key).String(), Requests: k.requests, Denied: k.denied, PeakAt: date(k.peakAt)}
		if k.need.count != endless {
			row.Peak = k.need.count
		}
		if k.denied > 0 {
			row.FirstDenied, row.LastDenied = date(k.firstDenied), date(k.lastDenied)
		}
		rows = append(rows, row)
	}
	return rows
}

// distribution cuts sorted peaks into ranges, three to a doubling. One of them ends at
// the limit, so that the keys of a range are all within it or all over it.
func distribution(peaks []int64, limit int64) []Peaks {
	const perDoubling, highest = 3, 1 << 50
	all, finite := []Peaks{}, upTo(peaks, highest)
	if len(peaks) == 0 {
		return all
	}
	limit = max(limit, 1)
	step := -int(perDoubling * math.Log2(float64(limit)))
	for from, done := int64(1), 0; done < finite || from <= limit; step++ {
		if to := int64(math.Round(float64(limit) * math.Exp2(float64(step)/perDoubling))); to >= from {
			n := min(upTo(peaks, to), finite)
			all, from, done = append(all, Peaks{from, to, n - done}), to+1, n
		}
	}
	if finite < len(peaks) {
		all = append(all, Peaks{Keys: len(peaks) - finite})
	}
	return all
}
