package fleet

import (
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir/weir/engine/fleet/internal/ledger"
)

// fullTrip is the exchanges past which a larger round trip saves little. Several smaller ones let
// Redis work on one while this node prepares the next.
const fullTrip = 32

// A gatherer lets callers who arrive together share a round trip. It never holds one back for
// another, nor for a timer: the first caller only lets those goroutines go first that are ready to run.
type gatherer struct {
	callers atomic.Int64 // in gather

	mu      sync.Mutex
	forming *roundTrip
	// answered counts the callers whose round trip has ended, and who have yet to run. They may well
	// call again at once.
	answered int
}

type roundTrip struct {
	exchanges []*exchange
	joiners   int
	ready     chan struct{} // if not nil, the first caller is waiting for it to close
	done      chan struct{}
}

func (t *roundTrip) release() {
	if t != nil && t.ready != nil {
		close(t.ready)
		t.ready = nil
	}
}

// gather sends the exchanges of a caller who arrived at start, and returns when they are finished.
func (n *Node) gather(start time.Duration, exchanges []*exchange) {
	g := &n.gatherer
	if slices.ContainsFunc(exchanges, (*exchange).hurried) {
		g = &n.hurried
	}
	defer g.callers.Add(-1)
	if g.callers.Add(1) == 1 || len(exchanges) >= fullTrip {
		n.send(start, exchanges)
		return
	}
	g.mu.Lock()
	if g.forming != nil {
		g.join(exchanges)
		return
	}
	t := g.lead(exchanges)
	n.send(n.now(), t.exchanges) // a wait for the processor must not look like a slow Redis
	if t.joiners > 0 {
		g.mu.Lock()
		g.answered += t.joiners
		g.mu.Unlock()
		close(t.done)
	}
}

// join adds to the round trip that is forming, releases g.mu, and waits for the answer.
func (g *gatherer) join(exchanges []*exchange) {
	t := g.forming
	if t.exchanges, t.joiners = append(t.exchanges, exchanges...), t.joiners+1; len(t.exchanges) >= fullTrip {
		g.forming = nil
		t.release()
	}
	g.mu.Unlock()
	<-t.done

	g.mu.Lock()
	defer g.mu.Unlock()
	if g.answered--; g.answered == 0 {
		g.forming.release()
	}
}

// lead forms a round trip, and releases g.mu.
func (g *gatherer) lead(exchanges []*exchange) *roundTrip {
	t := &roundTrip{exchanges: append(make([]*exchange, 0, fullTrip), exchanges...), done: make(chan struct{})}
	if g.forming = t; g.answered > 0 {
		ready := make(chan struct{})
		t.ready = ready
		g.mu.Unlock()
		<-ready
	} else {
		g.mu.Unlock()
		runtime.Gosched()
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.forming == t {
		g.forming = nil
	}
	return t
}

// send makes one round trip, within the timeout of a caller who arrived at start and the
// deadline of each exchange, and finishes them.
func (n *Node) send(start time.Duration, exchanges []*exchange) {
	ops := make([]*ledger.Op, len(exchanges))
	var few [4]*keyspace
	counted, deadline := few[:0], n.deadline(start)
	for i, x := range exchanges {
		deadline = x.bound(deadline)
		if ops[i] = &x.Op; x.entry != nil && !slices.Contains(counted, x.entry.keyspace) {
			counted = append(counted, x.entry.keyspace)
			x.entry.redisCalls.Add(1)
		}
	}
	calls := ledger.Pack(ops, n.ledger.Slot)
	for i := 0; n.timesBudgets && i < len(calls); i++ {
		calls[i].At = n.date() / 1e3
	}
	n.ledger.Run(deadline, calls...)

	for _, c := range calls {
		n.observe(c.FirstKey(), c.Err)
		for i := 0; c.Err != nil && i < len(c.Ops); i++ {
			c.Ops[i].Err = c.Err
		}
	}
	now := n.now()
	for _, x := range exchanges {
		if x.Err == ledger.ErrMistimed { //nolint:errorlint // the ledger sets it bare
			n.redisAhead.Store(x.Reply.At*1e3 - n.date())
		}
		x.finish(now)
	}
}
