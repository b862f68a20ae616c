package rules

import (
	"github.com/weir/weir/server/internal/descriptor"
	"github.com/weir/weir/server/internal/limits"
)

// Descriptors returns what the Envoy files in force say, or nil, with the limits of the same
// configuration, for this module's daemon.
func (s *Set) Descriptors() (*descriptor.Tree, *limits.Registry) {
	g := s.current.Load()
	return g.matcher.Envoy, g.limits
}
