package fleet

import (
	"slices"
	"sync"
	"time"

	"github.com/weir/weir/engine/fleet/internal/ledger"
	"github.com/weir/weir/internal/banlog"
)

// An Outbox keeps what limiters and nodes had yet to tell Redis when they closed: usage, leases,
// reservations, settlements, renewals, and operators' bans and unbans. Any open node that has the
// Outbox passes that on once Redis answers. It has room for the usage of a million keys, and for
// 500,000 other changes; the nodes log what is lost past that. The zero value is empty. It is safe for
// concurrent use, by nodes that have the same clock.
type Outbox struct {
	sending sync.Mutex // lets one node send at a time

	mu         sync.Mutex
	letters    []*letter             // oldest first. Each stays until Redis has answered, so that Save never misses it
	counts     [len(mostLetters)]int // of the letters, by kind
	lost       int                   // letters that found no room or were given up on, since that was last logged
	lossLogged time.Time
	nodes      []*Node // those that are open
}

// A letter has an Op or a Ban, whose times count from Made. The exported names, and those in a Ban, are
// part of the state file's format.
type letter struct {
	Made  int64         // in Unix nanoseconds
	Lasts time.Duration // after which it is dropped
	Op    *ledger.Deferred
	Ban   *banlog.Entry

	// Outbox.sending guards these.
	tries   int
	next    int64 // the clock's reading before which it is not tried again
	done    bool
	unfiled bool // it settles or renews a ticket that another node has yet to file
}

// Each kind of letter has room of its own, so that none crowds out another.
type letterKind uint8

const (
	usageLetter  letterKind = iota // a key's debt, lease or refund
	changeLetter                   // a reservation, settlement, renewal or ban
	unfiledLetter
)

var mostLetters = [...]int{usageLetter: 1_000_000, changeLetter: 500_000, unfiledLetter: maxBacklog}

func (l *letter) kind() letterKind {
	switch {
	case l.unfiled:
		return unfiledLetter
	case l.Op != nil && l.Op.Ticket == "" && len(l.Op.Filings) == 0:
		return usageLetter
	}
	return changeLetter
}

// WithOutbox gives the node an Outbox that outlives it. Without one, what Redis has not heard of when
// the node closes is logged and lost.
func WithOutbox(o *Outbox) Option {
	return func(opts *nodeOptions) { opts.outbox = o }
}

// add reports false if there is no room.
func (o *Outbox) add(l *letter) (kept bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	kind := l.kind()
	if o.counts[kind] >= mostLetters[kind] {
		o.lost++
		return false
	}
	o.counts[kind]++
	o.letters = append(o.letters, l)
	return true
}

// removeDone also counts the letters afresh, since sending can change their kind. o.sending is held.
func (o *Outbox) removeDone() {
	o.mu.Lock()
	defer o.mu.Unlock()
	clear(o.counts[:])
	o.letters = slices.DeleteFunc(o.letters, func(l *letter) bool {
		switch {
		case l.done:
		case l.tries < maxTries:
			o.counts[l.kind()]++
			return false
		case !l.unfiled: // that is as a rule a repeat, of a settlement that has counted
			o.lost++
		}
		return true
	})
	if len(o.letters) == 0 {
		o.letters = nil
	}
}

func (o *Outbox) hasChanges() bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.counts[changeLetter] > 0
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

// waited takes a wall clock that has been set back for no time passing.
func (l *letter) waited(date int64) time.Duration { return time.Duration(max(0, date-l.Made)) }

func (l *letter) key() string {
	if l.Op == nil {
		return ledger.BansKey
	}
	return l.Op.Key
}
