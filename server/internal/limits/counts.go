package limits

import "github.com/puzpuzpuz/xsync/v3"

// Counts are totals since a limit or a rule first appeared.
// A request that one limit denies counts for nothing in
// the limits that would have let it through.
type Counts struct {
	Allowed  int64 // for an exempt rule, the requests that it freed
	Denied   int64
	Shadowed int64 // what a shadow rule would have denied
	Bans     int64
}

type event uint8

const (
	uncounted event = iota
	allowed
	denied
	shadowed
	banned
)

// Exempted is what an exempt rule counts for each request that it frees.
var Exempted = Result{counted: allowed}

// Blocked is the result of a request that a rule blocks, and WouldBlock what a shadow one counts.
var (
	Blocked    = Result{Blocked: true, counted: denied}
	WouldBlock = Result{counted: shadowed}
)

// Counters keep Counts. Nil ones count nothing.
type Counters [banned + 1]*xsync.Counter

// NewCounters returns counters at zero, or nil if counting is off.
func (o *Options) NewCounters() *Counters {
	if !o.Counting {
		return nil
	}
	return &Counters{allowed: xsync.NewCounter(), denied: xsync.NewCounter(), shadowed: xsync.NewCounter(), banned: xsync.NewCounter()}
}

// Add counts a result as its limit did.
func (c *Counters) Add(r *Result) {
	if c != nil {
		c.add(r)
	}
}

// AddAsOne counts the results at those indexes, less first, as one call: a denial if any is.
// It passes over an index that results lacks. c must not be nil.
func (c *Counters) AddAsOne(results []Result, indexes []int, first int) {
	worst := uncounted
	for _, at := range indexes {
		if at -= first; 0 <= at && at < len(results) {
			if worst = max(worst, results[at].counted); results[at].newBan {
				c[banned].Inc()
			}
		}
	}
	if worst != uncounted {
		c[worst].Inc()
	}
}

func (c *Counters) add(r *Result) {
	if r.counted != uncounted {
		c[r.counted].Inc()
	}
	if r.newBan {
		c[banned].Inc()
	}
}

// Read returns the totals.
func (c *Counters) Read() Counts {
	if c == nil {
		return Counts{}
	}
	return Counts{c[allowed].Value(), c[denied].Value(), c[shadowed].Value(), c[banned].Value()}
}
