package rules_test

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/weir/weir/clock"
	"github.com/weir/weir/engine"
	"github.com/weir/weir/server/internal/limits"
	"github.com/weir/weir/server/rules"
)

// remote is a Shared store in this process, which records what it is asked.
type remote struct {
	limits.Local
	takes, trips int
	closed       bool
	spec         *limits.Spec
	denial       engine.Decision // the last one; the tests give each limit one key
}

func (r *remote) Configure(spec *limits.Spec) { r.spec = spec }

func (r *remote) Decide(c limits.SharedClaim) (answer limits.SharedResult) {
	switch c.Verb {
	case limits.Take, limits.Reserve:
		r.takes++
		if answer.Hold, answer.Decision = r.Reserve(c.Key, c.Cost); !answer.Allowed {
			r.denial = answer.Decision
		}
	case limits.Charge:
		answer.Decision = r.Charge(c.Key, c.Cost)
	case limits.Peek, limits.Glance:
		answer.Decision = r.Peek(c.Key, c.Cost)
	case limits.Usage:
		answer.Usage = r.Usage(c.Key)
	case limits.Recall:
		answer.Decision = engine.Decision{Allowed: r.denial.RetryAfter == 0, RetryAfter: r.denial.RetryAfter}
	}
	return answer
}

func (r *remote) DecideEach(claims []limits.SharedClaim, results []limits.SharedResult) {
	r.trips++
	for i, c := range claims {
		results[i] = c.Store.Decide(c)
	}
}

func (r *remote) DecideAll(claims []limits.SharedClaim, results []limits.SharedResult, rest func() bool) bool {
	r.DecideEach(claims, results)
	taken := !slices.ContainsFunc(results, func(r limits.SharedResult) bool { return !r.Allowed }) && rest()
	for i := 0; i < len(results) && !taken; i++ {
		results[i].Hold.Settle(0)
	}
	return taken
}

func (r *remote) Engine() *engine.Limiter { return nil }
func (r *remote) Close() error            { r.closed = true; return r.Limiter.Close() }

func (r *remote) SetLimit(l engine.Limit) error {
	if l.Rate > 1000 {
		return errors.New("too fast to share")
	}
	return r.Limiter.SetLimit(l)
}

var withRemotes = rules.WithShared(func(spec limits.Spec) (limits.Store, error) {
	l, err := engine.New(spec.Limit, engine.WithClock(clock.NewManual(midnight)))
	return &remote{Local: limits.Local{Limiter: l}}, err
}, nil, nil)

const sharing = `
nodes: 3
limits: {local: 2/min, wide: {rate: 10/min, shared: true}, narrow: {rate: 1/min, shared: true}}
rules:
  - {limit: wide, key: global}
  - {path: /local, limit: local}
  - {path: /narrow, limit: narrow}
  - {path: /narrow, limit: local}`

func TestSharedLimitsJoinAllOrNone(t *testing.T) {
	f := start(t, sharing, withRemotes)
	wide := f.Limiter("wide")
	f.expect("ADD", "/narrow")
	equal(t, "wide, after refunds", wide.Peek(f.key("wide", "global"), 1).Remaining, 9)
	takes := wide.Store().(*remote).takes
	equal(t, "round trips", wide.Store().(*remote).trips+f.Limiter("narrow").Store().(*remote).trips, 3)
	f.expect("ADD", "/local")
	equal(t, "takes, when a local limit denies", wide.Store().(*remote).takes, takes+1)
}

func TestTakeAllOverLocalAndShared(t *testing.T) {
	f := start(t, sharing, withRemotes)
	key := rules.PlainKey([]byte("k"))
	local, wide := limits.Claim{Limiter: f.Limiter("local"), Key: key, Cost: 2, Reserve: true}, limits.Claim{Limiter: f.Limiter("wide"), Key: key, Cost: 3}

	// Each local claim fits alone, so the denial comes after the shared take.
	b := limits.Batch{Claims: []limits.Claim{wide, local, local}}
	binding := b.TakeAll()
	equal(t, "denied", !b.Results[binding].Allowed && !b.Holds[1].Settle(0), true)
	equal(t, "the shared claim", b.Results[0].Allowed && wide.Limiter.Peek(key, 3).Remaining == 10, true)

	b.Claims = b.Claims[:2]
	binding = b.TakeAll()
	equal(t, "allowed", binding == 1 && b.Results[1].Allowed && b.Results[0].Remaining == 7, true)
	equal(t, "holds", !b.Holds[0].Settle(0) && b.Holds[1].Settle(0), true)
	equal(t, "local, untouched", local.Limiter.Peek(key, 1).Remaining, 2)
}

func TestReloadOfSharedLimits(t *testing.T) {
	f := start(t, sharing, withRemotes)
	narrow := f.Limiter("narrow").Store().(*remote)
	err := f.Reload(parse(t, strings.NewReplacer("2/min", "5/min", "1/min", "5/min", "10/min", "5000/min").Replace(sharing)))
	equal(t, "refused", err != nil && strings.Contains(err.Error(), "too fast"), true)
	equal(t, "narrow, put back", narrow.Limit().Rate, 1)
	equal(t, "local, untouched", f.Limiter("local").Engine().Limit().Rate, 2)
	equal(t, "closed", narrow.closed, false)

	f.reload(strings.Replace(sharing, "nodes: 3", "nodes: 4", 1))
	equal(t, "replaced", narrow.closed && f.Limiter("narrow").Store() != limits.Store(narrow), true)
}

func TestBatchOnSharedLimitsMakesOneTrip(t *testing.T) {
	f := start(t, sharing, withRemotes)
	var b limits.Batch
	for i := range 30 {
		b.Claims = append(b.Claims, limits.Claim{Limiter: f.Limiter([]string{"wide", "local", "narrow"}[i%3]), Key: rules.PlainKey([]byte("k")), Cost: 1, Reserve: i%2 == 0})
	}
	b.TakeEach()
	allowed := slices.DeleteFunc(b.Results, func(r rules.Result) bool { return !r.Allowed })
	equal(t, "allowed", len(allowed), 10+2+1)
	equal(t, "round trips", f.Limiter("wide").Store().(*remote).trips+f.Limiter("narrow").Store().(*remote).trips, 1)
}

func TestOnOutageFollowsAReload(t *testing.T) {
	f := start(t, sharing, withRemotes)
	store := f.Limiter("wide").Store().(*remote)
	equal(t, "the default", store.spec.OnOutage, limits.OutageShare)
	f.reload(strings.Replace(sharing, "10/min,", "10/min, on_outage: Deny,", 1))
	equal(t, "after the reload", store.spec.OnOutage, limits.OutageDeny)

	_, err := rules.Parse("rules.yaml", []byte(strings.Replace(sharing, "10/min,", "10/min, on_outage: open,", 1)))
	equal(t, "the mistake", err != nil && strings.Contains(err.Error(), "limits.wide.on_outage") && strings.Contains(err.Error(), "share, allow or deny"), true)
}
