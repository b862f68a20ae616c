package bench

import (
	"slices"
	"time"
)

// Rounds is the speed of each equal part of a run, in decisions a second.
type Rounds struct {
	PerSecond []float64 `json:"decisionsPerSecond"`
	Median    float64   `json:"median"`
	Spread    float64   `json:"spread"` // half the range, as a share of the median
}

// round returns the round in which a time since the start falls. The last round
// runs on until the last answer.
func (s *schedule) round(at time.Duration) int {
	return int(min(at*time.Duration(s.rounds)/s.duration, time.Duration(s.rounds-1)))
}

// summarize takes the decisions made in each round of a run that lasted so
// long. Of a run cut short, the unfinished round joins the one before it.
func (s *schedule) summarize(decisions []int64, elapsed time.Duration) Rounds {
	each := s.duration.Seconds() / float64(s.rounds)
	whole := s.rounds
	if elapsed < s.duration {
		whole = max(s.round(elapsed), 1)
	}
	var r Rounds
	for _, n := range decisions[:whole-1] {
		r.PerSecond = append(r.PerSecond, float64(n)/each)
	}
	var rest int64
	for _, n := range decisions[whole-1:] {
		rest += n
	}
	r.PerSecond = append(r.PerSecond, float64(rest)/(elapsed.Seconds()-each*float64(whole-1)))
	sorted := slices.Sorted(slices.Values(r.PerSecond))
	if r.Median = (sorted[(whole-1)/2] + sorted[whole/2]) / 2; r.Median > 0 {
		r.Spread = (sorted[whole-1] - sorted[0]) / 2 / r.Median
	}
	return r
}
