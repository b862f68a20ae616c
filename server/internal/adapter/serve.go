package adapter

import (
	"sync"

	"github.com/weir/weir/server/internal/limits"
	"github.com/weir/weir/server/rules"
)

// Exchange is one request and its response, in some server's terms.
type Exchange interface {
	// Outer returns the trail that a middleware further out has left, or nil.
	Outer() *limits.Trail
	// Describe is told the result first. It may set headers, with values from the slab.
	Describe(*rules.Result, *Slab)
	// Deny answers a request that was denied.
	Deny(*rules.Result, *Slab)
	// Fail answers a request that a mistake of the program's has left undecided.
	Fail()
	// Wait waits out the result's Delay. If the request ends first, it answers, and reports false.
	Wait(*rules.Result) bool
	// Proceed runs the handler, with the trail within its reach unless that is nil.
	// It calls the verdict's NotGranted where that is due, and reports whether
	// nothing can reach the trail any more.
	Proceed(*rules.Verdict, *limits.Trail) (done bool)
}

// Failure is what a client is told by Fail. The cause is in the log.
const Failure = "The rate limit for this request is misconfigured."

// scratch is the memory that one request borrows.
type scratch struct {
	verdict rules.Verdict
	slab    Slab
	trail   *limits.Trail // nil after a handler has kept it
}

var scratches = sync.Pool{New: func() any { return new(scratch) }}

func (s *scratch) resetTrail(m *Middleware, outer *limits.Trail) *limits.Trail {
	if s.trail == nil {
		s.trail = new(limits.Trail)
	}
	s.trail.Reset(outer, m.nesting, m.settle)
	return s.trail
}

// Serve takes a request through a middleware: it decides, holds the charges
// that the handler may settle, waits for the request's turn, and releases them.
func Serve[X Exchange](m *Middleware, req *rules.Request, x X) {
	s := scratches.Get().(*scratch)
	v, mayNest := &s.verdict, m.nesting.MayNest()
	req.HasCallback = m.hasCallback
	if req.Hold = m.nesting.Settles(); mayNest || len(req.Hold) > 0 {
		req.Trail = s.resetTrail(m, x.Outer())
		// A middleware with no callback goes by that of the nearest around it.
		for outer := req.Trail.Outer; outer != nil && !m.hasCallback; outer = outer.Outer {
			if outer.Nesting == m.nesting {
				req.Identity, req.HasCallback = outer.Identity, outer.HasCallback
				break
			}
		}
		req.Trail.Identity, req.Trail.HasCallback = req.Identity, req.HasCallback
	}
	m.Set.Decide(req, v)
	if !v.Allowed && req.Trail != nil {
		req.Trail.Refund()
	}
	x.Describe(&v.Result, &s.slab)
	switch {
	case v.Err != nil:
		x.Fail()
	case !v.Allowed:
		x.Deny(&v.Result, &s.slab)
	case mayNest || req.Trail != nil && req.Trail.Holding():
		proceedWithTrail(s, x)
	case len(v.Holds) > 0: // places, which are not known to need a trail until they are taken
		s.resetTrail(m, x.Outer()).Add(v.Holds)
		proceedWithTrail(s, x)
	case v.Delay == 0 || x.Wait(&v.Result):
		x.Proceed(v, nil)
	}
	scratches.Put(s)
}

// proceedWithTrail ends the trail however the handler ends, a panic included.
func proceedWithTrail[X Exchange](s *scratch, x X) {
	done, panicked := false, true
	defer func() {
		if !s.trail.End(!done, panicked) {
			s.trail = nil
		}
	}()
	v := &s.verdict
	done = v.Delay > 0 && !x.Wait(&v.Result) || x.Proceed(v, s.trail)
	panicked = false
}
