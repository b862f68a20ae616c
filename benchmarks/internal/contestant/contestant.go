// Package contestant puts Weir, its peers and the baselines behind one shape: a
// loop over keys. The loops look alike on purpose. Sharing one would put an
// indirect call, a fifth of Weir's whole decision, between any two decisions.
package contestant

import (
	"time"

	"github.com/weir/weir/benchmarks/internal/measure"
	"github.com/weir/weir/benchmarks/internal/result"
)

// Setup is what every contestant in a shape is told.
type Setup struct {
	Rate int64 // also the burst
	Per  time.Duration
	Keys int // how many keys will be tracked
	Cap  int // the most keys to keep, for those that can be told; 0 if it is not to be reached
}

// Contestant is a limiter that can be built for any setup.
type Contestant struct {
	result.Column
	Open     func(Setup) (Limiter, error)
	Packages []string // in which its background goroutines would begin
}

// Limiter is an open contestant.
type Limiter struct {
	Loop  measure.Loop
	Close func()
}

func define(name string, role result.Role, open func(Setup) (Limiter, error)) Contestant {
	return Contestant{Column: result.Column{Name: name, Role: role}, Open: open}
}

func (c Contestant) in(packages ...string) Contestant {
	c.Packages = packages
	return c
}

// plain is a limiter with nothing to close.
func plain(loop measure.Loop) (Limiter, error) { return Limiter{loop, func() {}}, nil }

// count compiles to no branch.
func count(admitted bool) int {
	if admitted {
		return 1
	}
	return 0
}
