package engine

import "sync/atomic"

// counter is a count that several goroutines can lower by the same decrement,
// which takes effect once. None of them waits for another, and when any returns
// the count has fallen.
type counter struct {
	added   atomic.Int64
	lowered atomic.Pointer[loweredBy]
}

// decrement is an amount to take off one counter.
type decrement struct {
	by int64
	// done is set before the decrement stops being its counter's last. So one that
	// is neither last nor done has not been applied.
	done atomic.Bool
}

// loweredBy is the sum of the decrements applied, and the done flag of the last.
type loweredBy struct {
	total int64
	last  *atomic.Bool
}

// Add adds n, and returns the count.
func (c *counter) Add(n int64) int64 { return c.added.Add(n) - c.lowered.Load().sum() }

// Load returns the count. It reads added first, so a race can make the result too
// low but not too high.
func (c *counter) Load() int64 { return c.added.Load() - c.lowered.Load().sum() }

func (l *loweredBy) sum() int64 {
	if l == nil {
		return 0
	}
	return l.total
}

func (c *counter) lower(d *decrement) {
	for d.by != 0 {
		old := c.lowered.Load()
		if old != nil {
			old.last.Store(true)
		}
		if d.done.Load() || c.lowered.CompareAndSwap(old, &loweredBy{old.sum() + d.by, &d.done}) {
			return
		}
	}
}
