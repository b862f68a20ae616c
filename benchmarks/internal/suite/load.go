package suite

import (
	"time"

	"github.com/weir/weir/benchmarks/internal/contestant"
	"github.com/weir/weir/internal/keygen"
)

// load is a limit, and the decisions that it gives on a key sequence.
type load struct {
	rate     int64 // 0 for as much as the hottest key needs
	per      time.Duration
	admitted float64 // the share of calls meant to be admitted
	slack    float64 // how far that share may be off
}

var (
	// inUse admits everything, but refills so slowly that no key comes to rest.
	inUse = load{per: 30 * 24 * time.Hour, admitted: 1}
	// rested refills a unit every nanosecond.
	rested = load{rate: 1e8, per: 100 * time.Millisecond, admitted: 1}
	// logged is for the sliding log, which stores each admission: these expire within a turn.
	logged = load{rate: 1e6, per: 5 * time.Millisecond, admitted: 1}
	// longWait denies with a wait of days.
	longWait = load{rate: 1, per: 365 * 24 * time.Hour}
	// shortWait denies with a wait under a second, even for the sliding counter,
	// which can ask for two periods. Each key is admitted once a period.
	shortWait = load{rate: 1, per: 400 * time.Millisecond, slack: 0.01}
)

func (l load) setup(n int, visits keygen.Sequence) contestant.Setup {
	if l.rate == 0 {
		calls := 1e9 // that there is room for
		if visits.Hottest*float64(n) > 2 {
			// The hottest key sets the rate, at which the coldest must still not come to rest.
			calls, l.per = 2e7, 365*24*time.Hour
		}
		l.rate = min(max(int64(calls*visits.Hottest+0.5), 1000), 1e8) // the most that a sliding counter holds
	}
	return contestant.Setup{Rate: l.rate, Per: l.per, Keys: n}
}
