package fleet

import "github.com/weir/weir/clock"

// WithTestClock is [WithClock], and has the clock time the budgets in Redis as well, so that a test
// against a real Redis need not wait. Every node must have the same clock. Keys then stay in Redis
// for an hour longer.
func WithTestClock(c *clock.Manual) Option {
	return func(o *nodeOptions) { o.clock, o.timesBudgets = c, true }
}

// date returns the node's idea of Unix time, in nanoseconds.
func (n *Node) date() int64 { return n.clock.NowNano() + clock.Offset(n.clock) }

// redisDate returns its idea of Redis's. It need only be right to within a day.
func (n *Node) redisDate() int64 { return n.date() + n.redisAhead.Load() }
