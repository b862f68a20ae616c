package fleet

import (
	"encoding/gob"
	"errors"
	"io"
	"slices"
	"sync"
	"time"

	"github.com/weir/weir/engine/fleet/internal/ledger"
	"github.com/weir/weir/internal/banlog"
)

// An Outbox keeps what limiters and nodes had yet to tell Redis when they closed: usage, leases,
// reservations, settlements, renewals, and operators' bans and unbans. Any open node that has the
// Outbox passes that on once Redis answers. The zero value is empty. It is safe for concurrent use, by
// nodes that have the same clock.
type Outbox struct {
	sending sync.Mutex // lets one node send at a time

	mu      sync.Mutex
	letters []*letter // oldest first. Each stays until Redis has answered, so that Save never misses it
	nodes   []*Node   // those that are open
}

// A letter has an Op or a Ban, whose times count from Made. The exported names, and those in a Ban, are
// part of the state file's format.
type letter struct {
	Made  int64         // in Unix nanoseconds
	Lasts time.Duration // after which it is dropped
	Op    *ledger.Deferred
	Ban   *banlog.Entry

	// Outbox.sending guards these.
	tries int
	next  int64 // the clock's reading before which it is not tried again
	done  bool
}

// WithOutbox gives the node an Outbox that outlives it. Without one, what Redis has not heard of when
// the node closes is logged and lost.
func WithOutbox(o *Outbox) Option {
	return func(opts *nodeOptions) { opts.outbox = o }
}

func (o *Outbox) add(letters ...*letter) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.letters = append(o.letters, letters...)
}

func (o *Outbox) join(n *Node) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.nodes = append(o.nodes, n)
}

func (o *Outbox) leave(n *Node) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.nodes = slices.DeleteFunc(o.nodes, func(other *Node) bool { return other == n })
}

// Len returns the number of changes that Save would write.
func (o *Outbox) Len() int { return len(o.contents()) }

// contents adds the settlements and renewals that open nodes are keeping, since a repeat of those is harmless.
func (o *Outbox) contents() []*letter {
	o.mu.Lock()
	letters, nodes := slices.Clone(o.letters), slices.Clone(o.nodes)
	o.mu.Unlock()
	for _, n := range nodes {
		n.backlog.mu.Lock()
		for _, x := range n.backlog.waiting {
			if x.Ticket != nil {
				letters = append(letters, n.letterFor(x, ledger.Debt{}))
			}
		}
		n.backlog.mu.Unlock()
	}
	return letters
}

// Save writes what is waiting. That is everything once the nodes have closed; of an open node, it is only
// the settlements and renewals. Keep it private: it holds tickets.
func (o *Outbox) Save(w io.Writer) error {
	enc := gob.NewEncoder(w)
	for _, l := range o.contents() {
		if err := enc.Encode(l); err != nil {
			return err
		}
	}
	return nil
}

// Restore adds what Save wrote, or nothing after an error. Each change counts once, however often and
// wherever it is restored. The time since saving counts as passed.
func (o *Outbox) Restore(r io.Reader) error {
	var letters []*letter
	for dec := gob.NewDecoder(r); ; {
		l := new(letter)
		if err := dec.Decode(l); err == io.EOF { //nolint:errorlint // gob returns it bare
			o.add(letters...)
			return nil
		} else if err != nil {
			return err
		} else if (l.Op == nil) == (l.Ban == nil) || l.Op != nil && !l.Op.Valid() {
			return errors.New("fleet: the saved outbox has a change that cannot be sent")
		}
		letters = append(letters, l)
	}
}

// waited takes a wall clock that has been set back for no time passing.
func (l *letter) waited(date int64) time.Duration { return time.Duration(max(0, date-l.Made)) }

func (l *letter) key() string {
	if l.Op == nil {
		return ledger.BansKey
	}
	return l.Op.Key
}

// sendOutbox sends, in order, the letters whose servers are back.
func (n *Node) sendOutbox() {
	o := n.outbox
	o.sending.Lock()
	defer o.sending.Unlock()
	o.mu.Lock()
	letters := o.letters // only a sender changes this part of the slice
	o.mu.Unlock()

	for some := range slices.Chunk(letters, min(n.pipelined(), banlog.PageSize)) {
		var ops, bans []*letter
		date, now := n.date(), n.clock.NowNano()
		for _, l := range some {
			if l.done = l.waited(date) >= l.Lasts || l.tries >= maxTries; l.done || now < l.next || n.down(l.key()) {
				continue
			}
			l.tries++
			if l.next = now + int64(l.tries*l.tries)*int64(sweepEvery); l.Op != nil {
				ops = append(ops, l)
			} else {
				bans = append(bans, l)
			}
		}
		n.sendOps(ops, date)
		n.sendBans(bans, date)
	}

	o.mu.Lock()
	defer o.mu.Unlock()
	if o.letters = slices.DeleteFunc(o.letters, func(l *letter) bool { return l.done }); len(o.letters) == 0 {
		o.letters = nil
	}
}

func (n *Node) sendOps(letters []*letter, date int64) {
	if len(letters) == 0 {
		return
	}
	exchanges := make([]*exchange, len(letters))
	for i, l := range letters {
		exchanges[i] = &exchange{Op: l.Op.Op(l.waited(date), l.Lasts-l.waited(date))}
	}
	n.send(n.now(), exchanges)
	for i, x := range exchanges {
		letters[i].done = x.Err == nil || x.refused()
	}
}

func (n *Node) sendBans(letters []*letter, date int64) {
	store, ok := n.ledger.(banLedger)
	if !ok || len(letters) == 0 {
		return
	}
	posts := make([]banlog.Entry, len(letters))
	for i, l := range letters {
		posts[i] = l.Ban.After(l.waited(date))
	}
	_, err := n.exchangeBans(store, banlog.Cursor{}, posts)
	for _, l := range letters {
		l.done = err == nil
	}
}
