package rules

import (
	"fmt"
	"slices"

	"github.com/weir/weir/server/internal/keys"
	"github.com/weir/weir/server/internal/limits"
	"github.com/weir/weir/server/internal/rulefile"
)

// Registry returns the limits in force, for this module's daemon to save and restore.
func (s *Set) Registry() *limits.Registry { return s.current.Load().limits }

// Attach tells the Set of one of this module's middlewares, and returns what
// all of them on the Set share. It is an error if the middleware settles or costs
// a limit that the rules lack, or if they need values and no middleware so far has a callback.
func (s *Set) Attach(settles, costs []string, hasCallback bool) (*limits.Nesting, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, name := range settles {
		if name != "*" && s.Limiter(name) == nil {
			return nil, fmt.Errorf("WithSettle names the limit %q, which the rules do not define", name)
		}
	}
	for _, name := range costs {
		if s.Limiter(name) == nil {
			return nil, fmt.Errorf("WithCost names the limit %q, which the rules do not define", name)
		}
	}
	if err := checkNoValues(s.current.Load().matcher.Plan); err != nil && !hasCallback && !s.hasCallback {
		return nil, err
	}
	s.attached, s.hasCallback = true, s.hasCallback || hasCallback
	s.nesting.AddSettles(settles)
	s.costed = append(s.costed, costs...)
	return &s.nesting, nil
}

func checkNoValues(plan *rulefile.Plan) *Error {
	for i, r := range plan.Rules {
		if r.KeyedBy(keys.Value) {
			return plan.ErrorAt(fmt.Sprintf("rules[%d].key", i), "a value: key needs a callback, and the middleware has none", "pass WithIdentity to the first that you make, or use another key")
		}
	}
	return nil
}

// warnOfLostSettles logs the limits that middlewares settle or cost, and that a reload has just removed.
func (s *Set) warnOfLostSettles(old, next *limits.Registry) {
	for _, name := range slices.Concat(s.nesting.Settles(), s.costed) {
		if old.Find(name) != nil && next.Find(name) == nil {
			s.options.Logger().Warn("WithCost or WithSettle names a limit that is gone; if it was renamed, its charges are no longer corrected", "limit", name)
		}
	}
}
