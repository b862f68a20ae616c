package engine

import (
	"fmt"
	"sync/atomic"

	"github.com/weir/weir/algorithms"
	"github.com/weir/weir/internal/calendar"
	"github.com/weir/weir/shard"
)

// rate is a Limit that has been checked: a Limiter's own, or one that calls bring.
type rate struct {
	algorithms.Traits
	bucket   *algorithms.Bucket // nil unless the algorithm is a bucket
	paceTag  uint64             // a bucket's; see cells
	calendar algorithms.Calendar
	compiled algorithms.CompiledLimit
	limit    Limit
}

// compile checks l. With dated set, a fixed window lets each key have its own period.
func (l Limit) compile(maxEntries int, offset int64, dated bool) (r rate, err error) {
	if int(l.Algorithm) >= len(registry) {
		return r, fmt.Errorf("invalid limit: unknown %v", l.Algorithm)
	}
	compile := registry[l.Algorithm].compiled
	if l.IsCalendar() {
		r.calendar, err = calendar.New(l.Per, l.Zone, l.Anchor)
	}
	switch {
	case l.IsCalendar() && l.Algorithm != FixedWindow:
		err = fmt.Errorf("a month, a year, a Zone and an Anchor need the algorithm %v", FixedWindow)
	case l.Algorithm == FixedWindow && (dated || l.IsCalendar()):
		compile = algorithms.NewDatedWindow
	}
	if err == nil {
		r.compiled, err = compile(algorithms.Limit{
			Rate: l.Rate, Per: int64(l.Per), Burst: l.Burst, MaxEntries: maxEntries, Offset: offset, Calendar: r.calendar,
		})
	}
	if err != nil {
		return r, fmt.Errorf("invalid %v limit: %w", l.Algorithm, err)
	}
	r.limit, r.Traits, r.bucket = l, r.compiled.Traits(), algorithms.AsBucket(r.compiled)
	if r.bucket != nil {
		r.paceTag = paceTag(r.bucket.Pace)
	}
	return r, nil
}

func (r *rate) terms() algorithms.Terms {
	return algorithms.Terms{Rate: uint64(r.Capacity), Calendar: r.calendar}
}

// stepBucket is a bucket's Step for a word whose origin lies elapsed before now.
func (r *rate) stepBucket(word uint64, elapsed, cost int64, mode algorithms.Mode) (uint64, algorithms.Outcome) {
	if r.limit.Algorithm.Delays() {
		return r.compiled.(algorithms.Meter).Step(word, elapsed, cost, mode)
	}
	return r.bucket.Step(word, elapsed, cost, mode)
}

// Under returns a Limiter for the same keys under another limit, as for a plan or
// one customer. It has every verb, and may be claimed in [TakeAll]. Keep it for as
// long as it is wanted, and share it: it is about 260 bytes, and owns nothing.
//
// A key has one usage, under whichever limit it is called, and a switch never lowers
// it. On a bucket it drains at the rate of the key's last call that tried to spend.
// A calendar's count lasts until the end of the period that it began in.
//
// The algorithm, and the period of one that is not a bucket, must be l's, or the
// error is [ErrIncompatible]. The first call may take as long as SetLimit does.
func (l *Limiter) Under(limit Limit) (*Limiter, error) {
	under := new(struct { // in one allocation, since a call reads both
		Limiter
		rate rate
	})
	var err error
	if under.rate, err = limit.compile(defaultMaxEntries, 0, false); err != nil {
		return nil, err
	}
	ver := l.current().version.Load()
	if err := ver.limit.CheckCarryOver(limit); err != nil {
		return nil, err
	}
	if !ver.perKey && (limit.Algorithm.IsBucket() || limit.IsCalendar()) {
		l.mu.Lock()
		defer l.mu.Unlock()
		ks := l.current()
		if err := ks.setVersion(ks.version.Load().limit, true); err != nil {
			return nil, err
		}
	}
	under.core, under.under = l.core, &under.rate
	return &under.Limiter, nil
}

// decideUnder is decide for a call that brings a rate. Its fast path is for a key
// that is under that rate already.
func (ks *keyspace) decideUnder(d *Decision, fp uint64, cost int64, mode algorithms.Mode, r *rate) bool {
	t := ks.tableFor(fp)
	meta := &t.Meta
	var wordAddr *uint64
	var origin uint64 // if the key and the pace are those of the word's tag
	if meta.cells.all != nil {
		w := meta.cells.near(fp, fp^r.paceTag)
		if w == nil || atomic.LoadUint64(&w.word)&shard.Frozen != 0 {
			w = slottedWord(t, fp)
		}
		if w != nil {
			wordAddr, origin = &w.word, atomic.LoadUint64(&w.tag)^fp^r.paceTag
		}
	} else if meta.counting != nil && meta.indirect == nil {
		wordAddr = t.Find(fp)
	}
	if wordAddr == nil || uint64(cost-1) >= uint64(r.Capacity) {
		return ks.decideSlowly(d, fp, cost, mode, r)
	}
	word, now, recheckUpTo := atomic.LoadUint64(wordAddr), ks.cache.Load(), recheckWait
	if now <= 0 {
		now, recheckUpTo = ks.preciseNow(), 0
	}
	var next uint64
	var out algorithms.Outcome
	switch {
	case int64(word) <= 0 || meta.version != ks.unqueued.Load():
		return ks.decideSlowly(d, fp, cost, mode, r)
	case r.bucket != nil && uint64(r.bucket.Origin(now)) == origin:
		next, out = r.stepBucket(word, now-int64(origin), cost, mode)
	case r.bucket == nil && meta.covers(now):
		next, out = meta.counting.StepUnder(r.terms(), word, now, cost, mode)
	default:
		return ks.decideSlowly(d, fp, cost, mode, r)
	}
	switch d.set(out); {
	case next == word:
		if isFinal(out, recheckUpTo) && atomic.LoadUint64(wordAddr) == word {
			return out.RetryAfter == 0
		}
	case atomic.CompareAndSwapUint64(wordAddr, word, next):
		if shouldRefresh(next ^ fp) {
			ks.clock.Refresh()
		}
		return true
	default:
		backOff()
	}
	return ks.decideSlowly(d, fp, cost, mode, r)
}

// slottedWord returns the word of the cell that is in a key's slot, or nil.
func slottedWord(t *table, fp uint64) *taggedWord {
	if slot := t.Find(fp); slot != nil {
		if c := t.Meta.cells.find(atomic.LoadUint64(slot)); c != nil {
			return c.taggedWord
		}
	}
	return nil
}
