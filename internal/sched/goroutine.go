package sched

import "iter"

// goroutine is a coroutine that runs one body after another. It is reused, since
// growing a new stack would cost more than the rest of a Run.
type goroutine struct {
	body    func()      // nil once it has returned
	unblock func() bool // while it is blocked, reports whether it may go on
	waits   int         // for a mutex
	draws   uint64      // the state of its random numbers
	resume  func() (struct{}, bool)
	yield   func(struct{}) bool
}

var idle []*goroutine

// Go stands for the go statement.
func Go(body func()) {
	barrier()
	start(body)
}

// AddCleanup stands for runtime.AddCleanup. It does nothing, since a cleanup would
// run outside any schedule.
func AddCleanup[T, S any](*T, func(S), S) {}

func start(body func()) {
	if len(idle) == 0 {
		g := new(goroutine)
		g.resume, _ = iter.Pull(g.loop)
		idle = append(idle, g)
	}
	g := idle[len(idle)-1]
	idle = idle[:len(idle)-1]
	run.goroutines = append(run.goroutines, g)
	g.body, g.unblock, g.draws = body, nil, uint64(len(run.goroutines))<<32
}

func (g *goroutine) loop(yield func(struct{}) bool) {
	for g.yield = yield; ; yield(struct{}{}) {
		if !run.ending {
			protect(g.body)
		}
		g.body = nil
	}
}

func (g *goroutine) runnable() bool { return g.body != nil && (g.unblock == nil || g.unblock()) }

// take runs g until its turn is over, or it blocks or returns.
func (g *goroutine) take(turn Turn) {
	run.current, run.turn, g.unblock = g, turn, nil
	g.resume()
	run.current = nil
}

// pause hands control back to the caller of take.
func (g *goroutine) pause() {
	if g.yield(struct{}{}); run.ending {
		panic(errUnwind)
	}
}

// release unwinds g if it has not returned, and frees it for another body.
func (g *goroutine) release() {
	if g.body != nil {
		g.resume()
	}
	idle = append(idle, g)
}

// block suspends the caller until ready reports true.
func block(ready func() bool) {
	switch g := run.current; {
	case run.ending:
		panic(errUnwind)
	case g == nil:
		if Quiesce(); !ready() {
			Fail("deadlock outside the race")
		}
	case run.atomically:
		Fail("blocked within Atomically")
	default:
		g.unblock = ready
		g.pause()
	}
}
