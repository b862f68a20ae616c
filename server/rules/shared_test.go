package rules_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/weir/weir/clock"
	"github.com/weir/weir/engine"
	"github.com/weir/weir/server/internal/limits"
	"github.com/weir/weir/server/rules"
)

// remote is a Store that stands for a shared one, and records what it is asked.
type remote struct {
	limits.Local
	takes  int
	closed bool
	denial engine.Decision // the last one; the tests give each limit one key
}

func (r *remote) Reserve(key string, cost int64) (engine.Hold, engine.Decision) {
	r.takes++
	hold, d := r.Local.Reserve(key, cost)
	if !d.Allowed {
		r.denial = d
	}
	return hold, d
}

func (r *remote) Take(key string, cost int64) engine.Decision {
	_, d := r.Reserve(key, cost)
	return d
}

func (r *remote) Recall(string, int64) engine.Decision {
	return engine.Decision{Allowed: r.denial.RetryAfter == 0, RetryAfter: r.denial.RetryAfter}
}

func (r *remote) Charge(string, int64) (engine.Decision, error) {
	return engine.Decision{}, rules.ErrShared
}
func (r *remote) CheckSettle() error      { return rules.ErrShared }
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
	equal(t, "takes, with the second denial recalled", takes, 2)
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

	_, errCharge := wide.Limiter.Charge(key, 1)
	_, _, errReserve := wide.Limiter.Reserve(key, 1)
	for _, err := range []error{errCharge, errReserve} {
		equal(t, "refusal", errors.Is(err, rules.ErrShared), true)
	}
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
