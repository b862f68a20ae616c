package rules

import (
	"github.com/weir/weir/server/internal/limits"
	"github.com/weir/weir/server/internal/match"
)

// Matcher returns the plan in force, for this module's daemon and its replay of logs.
func (s *Set) Matcher() *match.Matcher { return s.current.Load().matcher }

// Match returns what the rules made of the request, for this module's own use.
func (v *Verdict) Match() *match.Match { return &v.match }

// Batch returns how the charges were decided, for this module's own use. It has a claim for each one
// that was tried, unless the verdict's own Result is all there is.
func (v *Verdict) Batch() *limits.Batch { return &v.batch }

// ResultOf returns the answer to one of the Match's Charges, for this module's own use. It is nil if the
// charge was not tried: it passed over a preflight, or is a shadow rule's in a denied request.
func (v *Verdict) ResultOf(charge int) *Result {
	switch shadow := v.match.Charges[charge].Rule.Shadow; {
	case len(v.match.Charges) == 1 && v.match.Spared == 0 && !shadow: // it may have needed no batch
		return &v.Result
	case charge >= len(v.batch.Claims), shadow && !v.Allowed:
		return nil
	}
	return &v.batch.Results[charge]
}
