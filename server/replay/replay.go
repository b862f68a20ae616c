// Package replay runs access logs through a set of rules on the logs' own time,
// and reports what the rules would have done. It is what `weir replay` calls.
package replay

import (
	"errors"
	"io"
	"log/slog"
	"maps"
	"slices"
	"time"

	"github.com/weir/weir/clock"
	"github.com/weir/weir/server/internal/accesslog"
	"github.com/weir/weir/server/internal/match"
	"github.com/weir/weir/server/internal/timeheap"
	"github.com/weir/weir/server/rules"
)

// Log is an access log in common or combined format, or Caddy's or Traefik's JSON. It may be gzipped.
type Log struct {
	Name   string
	Reader io.Reader
}

// progressEvery is how many requests lie between two reports of progress.
const progressEvery = 1 << 14

// Run decides every request in the logs as a middleware would have, with shared
// limits kept in this process. It calls progress, unless that is nil, with the
// number of requests so far and the time of the last.
func Run(config *rules.Config, logs []Log, progress func(requests int64, at time.Time)) (*Report, error) {
	r := &replayer{clock: clock.NewManual(time.Time{}), byScope: map[scope]*tally{}}
	set, err := rules.New(local(config), rules.WithClock(r.clock), rules.WithLogger(slog.New(slog.DiscardHandler)))
	if err != nil {
		return nil, err
	}
	defer set.Close()
	r.set, r.plan = set, set.Matcher()
	r.rules, r.tallies = make([]Rule, len(r.plan.Rules)), make([][2]*tally, len(r.plan.Limits))
	r.gaps = newGaps(r.plan, len(logs))
	for _, l := range logs {
		r.logs = append(r.logs, &accesslog.Log{Name: l.Name, Reader: l.Reader})
	}
	err = accesslog.Merge(r.logs, func(log int, e *accesslog.Entry) {
		r.decide(e)
		r.gaps.observe(log, e, r.verdict.Match())
		if progress != nil && r.totals.Requests%progressEvery == 0 {
			progress(r.totals.Requests, date(e.Start))
		}
	})
	if err != nil {
		return nil, err
	}
	if r.totals.Requests == 0 {
		return nil, errors.New("the logs are empty; the formats are " + accesslog.Formats)
	}
	return r.report(config), nil
}

// local returns the configuration with no limit shared.
func local(config *rules.Config) *rules.Config {
	c := *config
	c.Limits, c.Redis = maps.Clone(c.Limits), ""
	for name, l := range c.Limits {
		l.Shared, l.OnOutage = false, ""
		c.Limits[name] = l
	}
	return &c
}

type replayer struct {
	set     *rules.Set
	plan    *match.Matcher
	clock   *clock.Manual
	logs    []*accesslog.Log
	request rules.Request
	verdict rules.Verdict
	// inFlight has the places of the requests under way, by when they end.
	inFlight timeheap.Heap[rules.Hold]

	first, now int64
	totals     Totals
	timeline   timeline
	rules      []Rule // as the plan's
	byScope    map[scope]*tally
	tallies    [][2]*tally // by limit, those at its own rate: enforced and in shadow
	gaps       *gaps
}

func (r *replayer) decide(e *accesslog.Entry) {
	if r.first == 0 {
		r.first = e.Start
	}
	if e.Start > r.now {
		r.clock.Advance(time.Duration(e.Start - r.now))
		r.now = e.Start
	}
	for len(r.inFlight) > 0 && r.inFlight[0].At <= r.now {
		hold := r.inFlight.Pop()
		hold.Keep()
	}
	req, v := &r.request, &r.verdict
	req.Method, req.Host, req.Target, req.HasBody = e.Method, e.Host, e.Target, e.HasBody
	req.Peer, req.Unix, req.Header = e.Peer, !e.Peer.IsValid(), e
	r.set.Decide(req, v)
	end := r.now + int64(v.Delay+e.Duration)
	for _, hold := range v.Holds {
		r.inFlight.Push(timeheap.Item[rules.Hold]{At: end, Value: hold})
	}
	r.count(end)
}

// count adds the verdict on a request that ends at end to the totals, its limits and its rules.
func (r *replayer) count(end int64) {
	v, m, t, shadowed := &r.verdict, r.verdict.Match(), &r.totals, false
	t.Requests++
	for i := range m.Charges {
		c, result := &m.Charges[i], v.ResultOf(i)
		if result == nil && i >= len(m.Charges)-m.Spared {
			continue
		}
		r.tallyOf(c.Rule).add(c, result, t.Requests, r.now, end)
		shadowed = shadowed || c.Rule.Shadow && denies(result)
	}
	for i, rule := range m.Rules {
		if rule != r.plan.Preflight {
			r.rules[rule.Index].add(slices.ContainsFunc(m.ChargesOf(i), func(at int) bool { return denies(v.ResultOf(at)) }))
		}
	}
	if m.ShadowBlock != nil {
		r.rules[m.ShadowBlock.Index].add(v.Allowed)
		shadowed = true
	}
	switch {
	case v.Exempt:
		t.Exempt++
		r.rules[m.Exempt.Index].add(false)
	case v.Blocked:
		t.Blocked++
		r.rules[m.Block.Index].add(true)
	case !v.Allowed:
		t.Denied++
	case shadowed:
		t.Shadowed++
	case len(m.Charges) == 0:
		t.Unmatched++
	}
	if r.timeline.add(r.now); v.Allowed {
		t.Allowed++
	} else {
		r.timeline.deny()
	}
}

func denies(result *rules.Result) bool { return result != nil && !result.Allowed }

func (r *Rule) add(denied bool) {
	if r.Requests++; denied {
		r.Denied++
	}
}

func date(nano int64) time.Time { return time.Unix(0, nano).UTC() }
