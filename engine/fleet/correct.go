package fleet

import (
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/weir/weir/engine"
	"github.com/weir/weir/engine/fleet/internal/ledger"
)

// The errors of [Node.Settle] and [Node.Renew].
var (
	ErrUnknownTicket = ledger.ErrUnknownTicket
	ErrSettled       = ledger.ErrSettled
	// ErrBacklogFull means that Redis is away, and the node can keep no more for its return.
	ErrBacklogFull = errors.New("too many settlements are waiting for Redis")
)

// century bounds a ticket's life, since a later date would not fit a script's numbers.
const century = 100 * 365 * 24 * time.Hour

// TicketAlgorithm returns the algorithm of the limit that gave a [Result]'s Ticket, or false if the
// text is no ticket.
func TicketAlgorithm(text string) (engine.Algorithm, bool) {
	if t := ledger.ParseTicket(text); t != nil {
		return t.Algorithm, true
	}
	return 0, false
}

// Settle gives the true cost of a reservation that any node of the fleet made, as
// [engine.Hold.Settle] does. Only the first call counts, and later ones get [ErrSettled]. While Redis
// is away the node cannot tell: it returns nil, and passes the call on later.
func (n *Node) Settle(ticket string, actual int64) error {
	_, err := n.SettleRecord(ticket, actual)
	return err
}

// Renew makes a reservation that any node made expire after ttl from now, with its places. Its
// errors, and what it does while Redis is away, are those of [Node.Settle].
func (n *Node) Renew(ticket string, ttl time.Duration) error {
	_, err := n.redeem(ticket, ledger.Renew, ledger.Microseconds(min(max(ttl, 1), century))) // to a script, 0 means no renewal
	return err
}

func (n *Node) redeem(text string, verb ledger.Verb, cost int64) (gone bool, err error) {
	t := ledger.ParseTicket(text)
	if t == nil {
		return true, ErrUnknownTicket
	}
	if n.provisional.redeem(t.ID, verb, cost, n.now()) {
		return verb == ledger.Settle, nil
	}
	x := &exchange{Op: t.Op(verb, cost), accepted: n.now()}
	kept := n.correct(x)
	for l := range n.limiters.Range {
		if l.namespace.Tag() == t.Tag {
			l.ticketed.Store(true)
			l.lines.wake(x.Key)
		}
	}
	switch {
	case x.refused():
		return x.recordIsGone(), x.Err
	case !kept:
		return false, ErrBacklogFull
	}
	return x.recordIsGone(), nil
}

// refused reports that Redis has answered, and will not redeem the exchange's ticket.
func (x *exchange) refused() bool {
	return errors.Is(x.Err, ErrUnknownTicket) || errors.Is(x.Err, ErrSettled)
}

// correct sends settlements, and keeps for later those that do not get through. It reports false if
// there was no room for one.
func (n *Node) correct(corrections ...*exchange) (kept bool) {
	start := n.now()
	var sending []*exchange
	retries := make([]*exchange, len(corrections))
	for i, x := range corrections {
		retries[i] = x.clone() // before a steward's duties are added
		if !n.down(x.redisKey()) {
			if sending = append(sending, x); x.entry != nil {
				x.begin(start)
			}
		}
	}
	if len(sending) > 0 {
		n.gather(start, sending)
	}
	kept = true
	for i, x := range corrections {
		if sent := len(sending) > 0 && sending[0] == x; sent {
			if sending = sending[1:]; x.Err == nil || x.refused() {
				continue
			}
		}
		if retry := retries[i]; x.overage > 0 {
			// A ticket carries its own overage to Redis, and so may a call that went unanswered.
			x.entry.chargeLocally(x.policy, x.overage, retry.Ticket == nil && !x.mayHaveRun())
			x.entry.stowIfClosed()
			retry.Charge = 0
		}
		kept = n.keepForLater(retries[i], x) && kept
	}
	return kept
}

func (x *exchange) redisKey() string {
	if x.entry == nil {
		return x.Key
	}
	return x.entry.redisKey
}

// clone returns an exchange with x's purpose that is yet to begin.
func (x *exchange) clone() *exchange {
	more := *x.More
	return &exchange{Op: ledger.Op{Key: x.Key, Verb: x.Verb, Cost: x.Cost, More: &more}, entry: x.entry, policy: x.policy, tries: x.tries, accepted: x.accepted}
}

// keepForLater puts what can be repeated of a failed exchange in the backlog. Tickets and open sets
// take a repeat for what it is, but a refund would count twice.
func (n *Node) keepForLater(retry, failed *exchange) (kept bool) {
	if retry.tries >= maxTries && errors.Is(failed.Err, ledger.ErrUnfiled) {
		return n.stowUnfiled(retry)
	} else if failed.mayHaveRun() {
		retry.Refunds = nil
	}
	return retry.Ticket == nil && len(retry.Refunds)+len(retry.Closes) == 0 || n.backlog.add(retry)
}

const (
	maxBacklog = 100_000
	// maxTries ends the repeats of an exchange that fails though Redis is there. That takes ten seconds
	// in the backlog, and an hour and a half in an outbox.
	maxTries = 40
)

// A backlog has the settlements that wait for Redis.
type backlog struct {
	mu      sync.Mutex
	waiting []*exchange
	closed  *Node // once that has closed, and its outbox takes them instead
}

func (b *backlog) add(x *exchange) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(b.waiting) >= maxBacklog || x.tries >= maxTries {
		return false
	} else if b.closed != nil {
		return b.closed.stowCorrection(x)
	}
	b.waiting = append(b.waiting, x)
	return true
}

// sendBacklog sends, in order, the settlements whose servers are back.
func (n *Node) sendBacklog() {
	b := &n.backlog
	b.mu.Lock()
	var due []*exchange
	waiting := b.waiting[:0]
	for _, x := range b.waiting {
		if n.down(x.redisKey()) {
			waiting = append(waiting, x)
			continue
		}
		if x.Late = x.Ticket != nil; x.Verb == ledger.Renew {
			now := n.now()
			x.Cost, x.accepted = max(1, x.Cost-(now-x.accepted).Microseconds()), now
		}
		if due, x.tries = append(due, x), x.tries+1; x.entry != nil {
			x.entry = x.entry.current()
		}
	}
	clear(b.waiting[len(waiting):])
	b.waiting = waiting
	b.mu.Unlock()

	for some := range slices.Chunk(due, n.pipelined()) {
		n.correct(some...)
	}
}
