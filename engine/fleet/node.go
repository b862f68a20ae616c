package fleet

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/puzpuzpuz/xsync/v3"
	"github.com/redis/go-redis/v9"

	"github.com/weir/weir/clock"
	"github.com/weir/weir/engine/fleet/internal/ledger"
	"github.com/weir/weir/internal/banlog"
)

// A Node is one process's link to the Redis that holds the shared budgets. Its limiters have
// one background goroutine between them, and lose and regain Redis together.
type Node struct {
	nodeOptions
	ledger ledger.Ledger
	nodes  int64
	epoch  int64 // the clock's reading when the node was made

	health

	limiters    *xsync.MapOf[*Limiter, struct{}]
	renewals    chan *entry                   // keys whose leases are running low
	held        *xsync.MapOf[*hold, struct{}] // those that Redis must keep hearing of
	lastHold    atomic.Int64                  // when a Hold was last handed out, to the second; see Holding
	gatherer    gatherer
	hurried     gatherer // of the callers with a deadline of their own, which must not cut the others' wait short
	backlog     backlog
	provisional provisional
	ownOutbox   Outbox // serves unless there is another, and is lost with the node
	// redisAhead is how far Redis's clock is ahead of the node's, once that has upset a calendar.
	redisAhead atomic.Int64
	stop       chan struct{}
	stopped    chan struct{}

	mu     sync.Mutex // orders NewLimiter and Close
	closed bool
	bans   *banlog.Log // nil until somebody wants it
}

type nodeOptions struct {
	timeout time.Duration
	logger  *slog.Logger
	secret  string
	clock   clock.Clock
	leasing leasing
	outbox  *Outbox

	timesBudgets bool // see WithTestClock
}

// An Option adjusts a [Node].
type Option func(*nodeOptions)

// WithTimeout sets the longest that a call waits for Redis, whatever the client's own timeouts.
// One that has waited so long is decided on this node. The default is 150 ms.
func WithTimeout(d time.Duration) Option {
	return func(o *nodeOptions) { o.timeout = d }
}

// WithLogger sets where the start and the end of an outage are reported, a line for each.
// The default is [slog.Default].
func WithLogger(logger *slog.Logger) Option {
	return func(o *nodeOptions) { o.logger = logger }
}

// WithSecret mixes a secret into the hashes that name Redis's keys, so that a reader of Redis
// cannot test guesses at clients' keys. Only nodes with the same secret share budgets.
func WithSecret(secret string) Option {
	return func(o *nodeOptions) { o.secret = secret }
}

// WithClock sets the node's source of time, such as a [clock.Manual] in a test. It times leases,
// remembered denials, the background work and the limiting during an outage. Redis still times the
// budgets by its own clock, so the bounds on accuracy hold only if c keeps pace with real time.
func WithClock(c clock.Clock) Option {
	return func(o *nodeOptions) { o.clock = c }
}

// NewNode joins the fleet that shares client's Redis. nodes is the number of processes in it,
// which sizes leases and each one's share during an outage. NewNode does not wait for Redis, and
// succeeds while it is down. The node makes its own connection to each primary, with the client's
// settings. The client stays the caller's, to close after the node.
func NewNode(client redis.UniversalClient, nodes int, opts ...Option) (*Node, error) {
	if client == nil {
		return nil, errors.New("fleet: the Redis client is nil")
	}
	return newNode(func(timeout time.Duration) ledger.Ledger { return ledger.NewRedis(client, timeout) }, nodes, opts)
}

// newNode is NewNode for any ledger. It calls openLedger once the options have been checked.
func newNode(openLedger func(timeout time.Duration) ledger.Ledger, nodes int, opts []Option) (*Node, error) {
	o := nodeOptions{timeout: 150 * time.Millisecond, logger: slog.Default(), clock: clock.NewCoarse(), leasing: defaultLeasing}
	for _, opt := range opts {
		opt(&o)
	}
	if err := checkNodes(nodes); err != nil {
		return nil, err
	}
	switch {
	case o.timeout <= 0:
		return nil, fmt.Errorf("fleet: the timeout must be positive, not %v", o.timeout)
	case o.logger == nil:
		return nil, errors.New("fleet: the logger is nil")
	case o.clock == nil:
		return nil, errors.New("fleet: the clock is nil")
	}
	n := &Node{
		nodeOptions: o,
		ledger:      openLedger(o.timeout),
		nodes:       int64(nodes),
		epoch:       o.clock.NowNano(),
		limiters:    xsync.NewMapOf[*Limiter, struct{}](),
		renewals:    make(chan *entry, renewalQueue),
		held:        xsync.NewMapOf[*hold, struct{}](),
		stop:        make(chan struct{}),
		stopped:     make(chan struct{}),
	}
	n.outbox = cmp.Or(n.outbox, &n.ownOutbox)
	n.outbox.join(n)
	go n.runBackground()
	return n, nil
}

const maxNodes = 1_000_000

// Close closes the node's limiters, which gives back their leases, and ends its goroutine. For what
// it cannot tell Redis, see [WithOutbox].
func (n *Node) Close() error {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.closed {
		return nil
	}
	n.closed = true
	close(n.stop)
	<-n.stopped
	var errs []error
	for l := range n.limiters.Range {
		errs = append(errs, l.Close())
	}
	if n.bans != nil {
		n.stowBans(n.bans.Close())
	}
	n.outbox.leave(n)
	n.stowProvisional(nil)
	n.stowBacklog()
	if n.outbox == &n.ownOutbox {
		n.sendOutbox(century) // no other node will
	} else {
		n.sendOutbox(closeSendsFor)
	}
	n.logLoss(0)
	if lost := n.ownOutbox.Len(); lost > 0 {
		n.logger.Warn("closing; what Redis has yet to hear of is lost", "changes", lost)
	}
	if connections, ok := n.ledger.(io.Closer); ok {
		errs = append(errs, connections.Close())
	}
	n.probes.Wait()
	return errors.Join(errs...)
}

// now is the time since the node was made. It never uses the clock's cache: a stale reading would
// let a lease outlive its window.
func (n *Node) now() time.Duration { return time.Duration(n.clock.NowNano() - n.epoch) }

// deadline is when a wait for Redis that began at start must end. It is in real time, whatever the
// node's clock, because sockets know no other.
func (n *Node) deadline(start time.Duration) time.Time {
	return time.Now().Add(n.timeout - (n.now() - start))
}
