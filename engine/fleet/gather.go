package fleet

import (
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir/weir/engine/fleet/internal/ledger"
)

const (
	// maxGathering bounds how long a round trip's first caller lets others join it.
	maxGathering = 200 * time.Microsecond
	// fullTrip is the exchanges past which a larger round trip saves little. Several smaller ones
	// let Redis work on one while this node prepares the next.
	fullTrip = 32
)

// A gatherer lets callers who arrive together share a round trip. It never holds one back for
// another, nor for a timer: the first caller only yields to goroutines that are ready to run.
type gatherer struct {
	mu      sync.Mutex
	forming *roundTrip
	// callers counts those in gather. answered counts those among them whose round trip has ended,
	// and who may well call again as soon as they run.
	callers, answered atomic.Int64
}

type roundTrip struct {
	exchanges []*exchange
	joiners   int64
	done      chan struct{}
}

// gather sends the exchanges of a caller who arrived at start, and returns when they are finished.
func (n *Node) gather(start time.Duration, exchanges []*exchange) {
	g := &n.gatherer
	defer g.callers.Add(-1)
	if g.callers.Add(1) == 1 || len(exchanges) >= fullTrip {
		n.send(start, exchanges)
		return
	}

	g.mu.Lock()
	if t := g.forming; t != nil {
		if t.exchanges, t.joiners = append(t.exchanges, exchanges...), t.joiners+1; len(t.exchanges) >= fullTrip {
			g.forming = nil
		}
		g.mu.Unlock()
		<-t.done
		g.answered.Add(-1)
		return
	}
	t := &roundTrip{exchanges: append(make([]*exchange, 0, fullTrip), exchanges...), done: make(chan struct{})}
	g.forming = t
	for began, seen := time.Now(), 0; g.forming == t; {
		if len(t.exchanges) == seen && g.answered.Load() == 0 || time.Since(began) > maxGathering {
			g.forming = nil
			break
		}
		seen = len(t.exchanges)
		g.mu.Unlock()
		runtime.Gosched()
		g.mu.Lock()
	}
	g.mu.Unlock()

	n.send(start, t.exchanges)
	g.answered.Add(t.joiners)
	close(t.done)
}

// send makes one round trip, within the timeout of a caller who arrived at start, and finishes
// each exchange.
func (n *Node) send(start time.Duration, exchanges []*exchange) {
	ops := make([]*ledger.Op, len(exchanges))
	var few [4]*keyspace
	counted := few[:0]
	for i, x := range exchanges {
		if ops[i] = &x.Op; x.entry != nil && !slices.Contains(counted, x.entry.keyspace) {
			counted = append(counted, x.entry.keyspace)
			x.entry.redisCalls.Add(1)
		}
	}
	calls := ledger.Pack(ops, n.ledger.Slot)
	for i := 0; n.timesBudgets && i < len(calls); i++ {
		calls[i].At = n.date() / 1e3
	}
	n.run(start, calls...)

	for _, c := range calls {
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
