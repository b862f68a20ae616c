package rules

import (
	"fmt"

	"github.com/weir/weir/server/internal/keys"
	"github.com/weir/weir/server/internal/limits"
	"github.com/weir/weir/server/internal/rulefile"
)

// Registry returns the limits in force, for this module's daemon to save and restore.
func (s *Set) Registry() *limits.Registry { return s.current.Load().limits }

// Attach tells the Set of one of this module's middlewares, and returns what
// all of them on the Set share. It is an error if the middleware settles a limit
// that the rules lack, or has no callback for the values that they need.
func (s *Set) Attach(settles []string, hasCallback bool) (*limits.Nesting, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, name := range settles {
		if name != "*" && s.Limiter(name) == nil {
			return nil, fmt.Errorf("WithSettle names the limit %q, which the rules do not define", name)
		}
	}
	if !hasCallback {
		if err := checkNoValues(s.current.Load().matcher.Plan); err != nil {
			return nil, err
		}
		s.lacksCallback = true
	}
	s.nesting.AddSettles(settles)
	return &s.nesting, nil
}

func checkNoValues(plan *rulefile.Plan) *Error {
	for i, r := range plan.Rules {
		if r.KeyedBy(keys.Value) {
			return plan.ErrorAt(fmt.Sprintf("rules[%d].key", i), "a value: key needs a callback, and a middleware has none", "pass WithIdentity to it, or use another key")
		}
	}
	return nil
}
