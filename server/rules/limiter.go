package rules

import (
	"errors"
	"time"

	"github.com/weir/weir/clock"
	"github.com/weir/weir/engine"
	"github.com/weir/weir/server/rules/internal/bans"
	"github.com/weir/weir/server/rules/internal/keys"
)

// Limiter is one named limit of a [Set]. Its verbs are the engine's, with bans
// and counting added. Its methods are safe for concurrent use.
type Limiter struct {
	*store
	set    *Set
	bans   *bans.Table
	counts *counters
	plan   limitPlan
	text   headerText
}

// store holds a limit's usage, in local or in shared. Reloads hand it on.
type store struct {
	local   *engine.Limiter
	shared  Shared
	maxKeys int
}

type tunable interface {
	SetLimit(engine.Limit) error
	Close() error
}

func (s *store) tunable() tunable {
	if s.shared != nil {
		return s.shared
	}
	return s.local
}

// take is the bare verb: no ban, and nothing counted.
func (s *store) take(key Key, cost int64) engine.Decision {
	if s.shared != nil {
		d, _ := s.shared.Take(keys.View(key), cost)
		return d
	}
	return s.local.Take(keys.View(key), cost)
}

// Name returns the limit's name.
func (l *Limiter) Name() string { return l.plan.Name }

// Limit returns the limit's algorithm, rate and burst.
func (l *Limiter) Limit() engine.Limit { return l.plan.Limit }

// BanFor returns how long the limit bans a key that it denies, or 0.
func (l *Limiter) BanFor() time.Duration { return l.plan.ban }

// Counts returns the limit's totals.
func (l *Limiter) Counts() Counts { return l.counts.read() }

// Engine returns the limiter that holds the usage, that of shadow rules
// included, for Save, Restore and Stats. It is nil for a shared limit.
func (l *Limiter) Engine() *engine.Limiter { return l.local }

// Shared returns what the [SharedFactory] made, or nil for a local limit.
func (l *Limiter) Shared() Shared { return l.shared }

// Take takes cost units from key if they fit and the key is not banned.
func (l *Limiter) Take(key Key, cost int64) (r Result) {
	l.takeInto(&r, key, cost)
	return r
}

func (l *Limiter) takeInto(r *Result, key Key, cost int64) {
	if left := l.Banned(key); left > 0 {
		*r = l.refuse(key, cost, left)
	} else {
		*r = Result{Decision: l.take(key, cost), Limiter: l}
	}
	l.record(r, key)
}

// Peek gives the verdict that Take would, short of starting a ban. It changes
// and counts nothing.
func (l *Limiter) Peek(key Key, cost int64) Result {
	if left := l.Banned(key); left > 0 {
		return l.refuse(key, cost, left)
	}
	if l.shared != nil {
		return Result{Decision: l.shared.Peek(keys.View(key), cost), Limiter: l}
	}
	return Result{Decision: l.local.Peek(keys.View(key), cost), Limiter: l}
}

// Charge takes cost units from key whether or not they fit, and whether or not
// it is banned. The error is [ErrShared].
func (l *Limiter) Charge(key Key, cost int64) (Result, error) {
	if l.shared != nil {
		return Result{}, ErrShared
	}
	r := Result{Decision: l.local.Charge(keys.View(key), cost), Limiter: l}
	if left := l.Banned(key); left > 0 {
		r.Banned, r.Remaining, r.ResetAfter = true, 0, max(r.ResetAfter, left)
	}
	l.record(&r, key)
	return r, nil
}

// Reserve is Take, with a Hold by which to correct the cost. The error is [ErrShared].
func (l *Limiter) Reserve(key Key, estimate int64) (hold engine.Hold, r Result, err error) {
	if l.shared != nil {
		return hold, r, ErrShared
	}
	if left := l.Banned(key); left > 0 {
		r = l.refuse(key, estimate, left)
	} else {
		r.Limiter = l
		hold, r.Decision = l.local.Reserve(keys.View(key), estimate)
	}
	l.record(&r, key)
	return hold, r, nil
}

// TakeBatch does Take(batch[i], cost) for each key in order, into out[i].
func (l *Limiter) TakeBatch(batch []Key, cost int64, out []Result) {
	if l.shared != nil || l.plan.ban > 0 || !l.bans.Empty() {
		for i, key := range batch {
			l.takeInto(&out[i], key, cost)
		}
		return
	}
	var (
		texts     [64]string
		decisions [len(texts)]engine.Decision
	)
	for len(batch) > 0 {
		n := min(len(batch), len(texts))
		for i, key := range batch[:n] {
			texts[i] = keys.View(key)
		}
		l.local.TakeBatch(texts[:n], cost, decisions[:n])
		for i, key := range batch[:n] {
			out[i] = Result{Decision: decisions[i], Limiter: l}
			l.record(&out[i], key)
		}
		batch, out = batch[n:], out[n:]
	}
}

// Reset forgets key's usage, that under shadow rules included. It leaves a ban.
func (l *Limiter) Reset(key Key) error {
	names := []string{string(key)}
	if len(key) > 0 && key[0] == keys.Marker {
		names = append(names, string(shadowPart.Append([]byte(names[0]), "")))
	}
	var err error
	for _, name := range names {
		if l.shared != nil {
			err = errors.Join(err, l.shared.Reset(name))
		} else {
			l.local.Reset(name)
		}
	}
	return err
}

// refuse answers for a key whose ban has that long left to run.
func (l *Limiter) refuse(key Key, cost int64, left time.Duration) Result {
	r := Result{Limiter: l}
	if l.local != nil { // a banned key costs a shared limit no round trip
		r.Decision = l.local.Peek(keys.View(key), cost)
	}
	r.banFor(left)
	return r
}

// record counts a decision, and starts the ban that a denial earns.
func (l *Limiter) record(r *Result, key Key) {
	if r.Allowed {
		l.counts.add(allowed)
	} else if r.RetryAfter != engine.Never { // that is a wrong call, not a busy key
		l.recordDenial(r, key)
	}
}

func (l *Limiter) recordDenial(r *Result, key Key) {
	l.counts.add(denied)
	if l.plan.ban > 0 && !r.Banned {
		now := clock.Recent(l.set.clock)
		if r.newBan = l.bans.Add(keys.View(key), now, now+int64(l.plan.ban), MaxBans, false); r.newBan {
			l.counts.add(banned)
		}
		if left := l.bans.Left(keys.View(key), now); left > 0 {
			r.banFor(left)
		}
	}
	if l.set.onDenial != nil {
		l.set.onDenial(l, key, false)
	}
}
