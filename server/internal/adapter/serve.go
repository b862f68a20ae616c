package adapter

import (
	"errors"
	"fmt"
	"sync"

	"github.com/weir/weir/server/rules"
)

// Exchange is one request and its response, in some server's terms.
type Exchange interface {
	// Describe is told the result first. It may set headers, with values from the slab.
	Describe(*rules.Result, *Slab)
	// Deny answers a request that was denied.
	Deny(*rules.Result)
	// Wait waits out the result's Delay. If the request ends first, it answers, and reports false.
	Wait(*rules.Result) bool
	// Proceed runs the handler, with the holds within its reach unless they are
	// nil. It reports whether nothing can reach them any more.
	Proceed(*rules.Result, *Holds) (done bool)
}

// scratch is the memory that one request borrows.
type scratch struct {
	verdict rules.Verdict
	slab    Slab
}

var (
	scratches = sync.Pool{New: func() any { return new(scratch) }}
	holdsPool = sync.Pool{New: func() any { return new(Holds) }}
)

// Serve takes a request through a middleware: it decides, holds the charges
// that the handler may settle, waits for the request's turn, and releases them.
func Serve[X Exchange](m *Middleware, req *rules.Request, x X) {
	s := scratches.Get().(*scratch)
	req.Hold = m.settle
	m.Set.Decide(req, &s.verdict)
	result := &s.verdict.Result
	x.Describe(result, &s.slab)
	var holds *Holds
	if len(s.verdict.Holds) > 0 {
		holds = holdsPool.Get().(*Holds)
		holds.own = append(holds.own[:0], s.verdict.Holds...)
	}
	switch {
	case !result.Allowed:
		x.Deny(result)
	case result.Delay > 0 && !x.Wait(result):
	case x.Proceed(result, holds) && holds != nil:
		for i := range holds.own {
			holds.own[i].Keep()
		}
		holdsPool.Put(holds)
	}
	scratches.Put(s)
}

// ErrNotHeld is Settle's error when there is no charge to settle.
var ErrNotHeld = errors.New("the request has no open charge to this limit: the middleware lacks the option WithSettle for it, no rule charged it, or it is settled already")

// Holds are a request's open charges in one middleware, and in those around it.
type Holds struct {
	own   []rules.Hold
	Outer *Holds
}

// Settle gives the true cost of every charge to the limit. h may be nil.
func (h *Holds) Settle(limit string, cost int64) error {
	if cost < 0 {
		return fmt.Errorf("the cost %d is negative; 0 refunds the whole charge", cost)
	}
	err := ErrNotHeld
	for ; h != nil; h = h.Outer {
		for _, hold := range h.own {
			if hold.Limiter.Name() != limit {
				continue
			}
			if err := hold.Limiter.Store().CheckSettle(); err != nil {
				return err
			}
			if hold.Settle(cost) {
				err = nil
			}
		}
	}
	return err
}
