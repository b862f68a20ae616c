package engine

import (
	"time"

	"github.com/weir/weir/algorithms"
)

// Usage is where a key stands.
type Usage struct {
	// Used is the units that count against the key, rounded up. Any above Capacity are debt.
	Used, Capacity int64
	// ResetAfter is the time until the key is fully rested.
	ResetAfter time.Duration
}

// Usage returns where key stands, and changes nothing.
func (l *Limiter) Usage(key string) Usage { return l.Key(key).Usage() }

// Usage is [Limiter.Usage] for this key.
func (k Key) Usage() Usage {
	const boundless = 1 << 62 // a rate under which all that is not used is Remaining
	lk := lookup{under: k.under, intent: toPeek}
	for mode := algorithms.Peek; ; {
		k.keyspace.find(&lk, k.fp)
		r := lk.rate()
		var next uint64
		var out algorithms.Outcome
		var used int64
		if r.bucket != nil {
			next, out = lk.step(0, mode)
			e := lk.stored()
			used = e.Units + min(e.Part, 1)
		} else {
			next, out = lk.table.Meta.counting.StepUnder(algorithms.Terms{Rate: boundless, Calendar: r.calendar}, lk.word, lk.now, 0, mode)
			used = boundless - out.Remaining
		}
		if k.keyspace.commit(&lk, k.fp, next) {
			return Usage{used, r.Capacity, time.Duration(out.ResetAfter)}
		}
	}
}
