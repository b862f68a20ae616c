package rules

import "github.com/puzpuzpuz/xsync/v3"

// Counts are totals since a limit or a rule first appeared. They stay at zero
// without [WithCounting]. A request that one limit denies counts for nothing in
// the limits that would have let it through.
type Counts struct {
	Allowed  int64 // for an exempt rule, the requests that it freed
	Denied   int64
	Shadowed int64 // what a shadow rule would have denied
	Bans     int64
}

// RuleCounts are the totals of one rule.
type RuleCounts struct {
	Rule  string // unique in a Set
	Limit string // empty for an exempt rule
	Counts
}

// RuleCounts returns every rule's totals, in the order of the rules.
func (s *Set) RuleCounts() []RuleCounts {
	g := s.current.Load()
	all := make([]RuleCounts, len(g.rules))
	for i, r := range g.rules {
		all[i] = RuleCounts{Rule: r.name, Counts: g.ruleCounts[i].read()}
		if !r.exempt {
			all[i].Limit = g.limits[r.limit].Name
		}
	}
	return all
}

type event int

const (
	allowed event = iota
	denied
	shadowed
	banned
)

// counters has one counter for each event. It is nil when counting is off.
type counters [4]*xsync.Counter

func (o *options) newCounters() *counters {
	if !o.counting {
		return nil
	}
	return &counters{xsync.NewCounter(), xsync.NewCounter(), xsync.NewCounter(), xsync.NewCounter()}
}

func (c *counters) add(e event) {
	if c != nil {
		c[e].Inc()
	}
}

func (c *counters) read() Counts {
	if c == nil {
		return Counts{}
	}
	return Counts{c[allowed].Value(), c[denied].Value(), c[shadowed].Value(), c[banned].Value()}
}
