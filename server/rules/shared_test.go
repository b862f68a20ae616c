package rules_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/weir/weir/clock"
	"github.com/weir/weir/engine"
	"github.com/weir/weir/server/rules"
)

// remote is a Shared on a local limiter that records what it is asked.
type remote struct {
	*engine.Limiter
	takes  int
	closed bool
	denial engine.Decision // the last one; the tests give each limit one key
}

type refund struct{ engine.Hold }

func (r refund) Refund(int64) { r.Settle(0) }

func (r *remote) Take(key string, cost int64) (engine.Decision, rules.Refunder) {
	r.takes++
	hold, d := r.Reserve(key, cost)
	if !d.Allowed {
		r.denial = d
		return d, nil
	}
	return d, refund{hold}
}

func (r *remote) Recall(string, int64) (engine.Decision, bool) {
	return r.denial, r.denial.RetryAfter > 0
}

func (r *remote) Reset(key string) error { r.Limiter.Reset(key); return nil }
func (r *remote) Close() error           { r.closed = true; return r.Limiter.Close() }

func (r *remote) SetLimit(l engine.Limit) error {
	if l.Rate > 1000 {
		return errors.New("too fast to share")
	}
	return r.Limiter.SetLimit(l)
}

var withRemotes = rules.WithShared(func(spec rules.SharedSpec) (rules.Shared, error) {
	l, err := engine.New(spec.Limit, engine.WithClock(clock.NewManual(midnight)))
	return &remote{Limiter: l}, err
})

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
	takes := wide.Shared().(*remote).takes
	equal(t, "takes, with the second denial recalled", takes, 2)
	f.expect("ADD", "/local")
	equal(t, "takes, when a local limit denies", wide.Shared().(*remote).takes, takes+1)
}

func TestTakeAllOverLocalAndShared(t *testing.T) {
	f := start(t, sharing, withRemotes)
	key := rules.PlainKey([]byte("k"))
	local, wide := rules.Claim{Limiter: f.Limiter("local"), Key: key, Cost: 2, Reserve: true}, rules.Claim{Limiter: f.Limiter("wide"), Key: key, Cost: 3}
	each, holds := make([]rules.Result, 3), make([]engine.Hold, 3)

	// Each local claim fits alone, so the denial comes after the shared take.
	binding, err := rules.TakeAll([]rules.Claim{wide, local, local}, each, holds)
	equal(t, "denied", err == nil && !each[binding].Allowed && !holds[1].Settle(0), true)
	equal(t, "the shared claim", each[0].Allowed && each[0].Remaining == 10, true)

	binding, err = rules.TakeAll([]rules.Claim{wide, local}, each, holds)
	equal(t, "allowed", err == nil && binding == 1 && each[1].Allowed && each[0].Remaining == 7, true)
	equal(t, "holds", !holds[0].Settle(0) && holds[1].Settle(0), true)

	wide.Reserve = true
	_, errAll := rules.TakeAll([]rules.Claim{local, wide}, each, holds)
	_, errCharge := wide.Limiter.Charge(key, 1)
	_, _, errReserve := wide.Limiter.Reserve(key, 1)
	for _, err := range []error{errAll, errCharge, errReserve} {
		equal(t, "refusal", errors.Is(err, rules.ErrShared), true)
	}
	equal(t, "local, untouched", local.Limiter.Peek(key, 1).Remaining, 2)
}

func TestReloadOfSharedLimits(t *testing.T) {
	f := start(t, sharing, withRemotes)
	narrow := f.Limiter("narrow").Shared().(*remote)
	err := f.Reload(parse(t, strings.NewReplacer("2/min", "5/min", "1/min", "5/min", "10/min", "5000/min").Replace(sharing)))
	equal(t, "refused", err != nil && strings.Contains(err.Error(), "too fast"), true)
	equal(t, "narrow, put back", narrow.Limit().Rate, 1)
	equal(t, "local, untouched", f.Limiter("local").Engine().Limit().Rate, 2)
	equal(t, "closed", narrow.closed, false)

	f.reload(strings.Replace(sharing, "nodes: 3", "nodes: 4", 1))
	equal(t, "replaced", narrow.closed && f.Limiter("narrow").Shared() != rules.Shared(narrow), true)
}
