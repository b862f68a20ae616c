package ledger

import (
	"errors"
	"time"

	"github.com/weir/weir/engine"
)

// A Verb is what an [Op] does with its Cost. The scripts know the values.
type Verb uint8

// The verbs.
const (
	Peek    Verb = iota // judges the cost, and takes nothing
	Take                // takes the cost if it fits
	TakeNow             // is Take, but only with no Delay
	Book                // is Take, but a bucket also takes a cost whose turn comes within Patience
	Tell                // has no cost: it only refunds, charges, leases, or opens and closes units
	Settle              // settles the Ticket at the Cost
	Renew               // makes the Ticket expire in Cost microseconds
	Check               // only finds out whether the Ticket is open, and whether it has a record
	Purge               // is Check, and deletes the record of a Ticket that has expired or been settled
)

// An Op is a script's work on one key. It closes units, refunds, charges, takes the cost if that
// fits, then takes a lease, and opens units.
type Op struct {
	Key    string
	Params *Params // nil with a Ticket, whose record has them
	Verb   Verb
	Cost   int64
	*More  // nil for a plain take or peek, which is the quickest

	Reply Reply
	Err   error // in place of Reply
}

// More is the rest of an Op. Only an Op that has it gets a Receipt.
type More struct {
	Ahead    int64 // units that must stay free for a waiter
	Patience time.Duration
	Charge   int64 // counted even beyond the capacity
	Refunds  []Grant
	Lease    LeaseRequest
	Reserves bool     // the cost may be refunded much later, which a bucket keeps a mark for
	Periods  [4]int64 // a calendar's boundaries around now, in Unix microseconds

	// Tracks says that the key has an open set; see open.lua. Places always have one.
	Tracks bool
	Closes []Member
	Opens  []Open

	Ticket *Ticket
	// Late says that a node accepted the Settle or Renew earlier, without Redis. It then counts up to
	// [TicketGrace] after the ticket has expired.
	Late bool

	// If OnceFor is not 0, Redis remembers Once for so long, and answers another Op that has it with [ErrSettled].
	Once    ID
	OnceFor time.Duration
}

// A LeaseRequest asks for units beyond the cost. Of the units then free beyond Keep, it is granted
// min(Units, free, max(free/Divisor, Floor)).
type LeaseRequest struct{ Units, Divisor, Floor, Keep int64 }

// A Grant is units that an Op took, with the receipt that is needed to refund them.
type Grant struct {
	Units   int64
	Receipt Receipt
	Booked  bool // their turn has not come, so they go back only if nobody has booked a later one
}

// A Receipt is the key's state just after a grant. From it a script tells how much of the grant
// still counts against the key, so that a refund never returns units that time has returned already.
type Receipt struct {
	Generation                 int64 // differs once the key has expired, been lost or begun a new window
	at, used, returned, serial int64
}

// SameWindow reports whether two receipts of a window or a counter are from one window of one key.
func (r Receipt) SameWindow(other Receipt) bool {
	return r.Generation == other.Generation && r.at == other.at
}

// A Member is units in a key's open set.
type Member struct {
	ID    ID
	Units int64
}

// An OpenKind says when an [Open] is added. The scripts know the values.
type OpenKind uint8

// The kinds of Open.
const (
	OpenHold  OpenKind = 1 + iota // if the Op is admitted
	OpenLease                     // with the units that the Op leases added, and at least for as long as OpenDoubt
	OpenDoubt                     // for as long as the key then needs to rest
	OpenFiled                     // as OpenHold, for units that were granted without Redis: its ticket refunds nothing
)

// An Open adds a member to the key's open set, or renews it.
type Open struct {
	Member
	Kind      OpenKind
	Lasts     time.Duration // 0 for a hold that has only a ticket
	TicketTTL time.Duration // if not 0, the hold gets a ticket with the member's ID
}

// Filing returns the Open for a provisional ticket that expires after ttl. Places that have lapsed are
// taken for an instant, or a late renewal would think that a reset had freed them.
func Filing(m Member, ttl time.Duration, a engine.Algorithm) Open {
	o := Open{Member: m, Kind: OpenFiled, TicketTTL: max(ttl, 1)}
	if a == engine.Concurrent {
		o.Lasts = o.TicketTTL
	}
	return o
}

// A Reply is the outcome of an Op, and the key's state after it.
type Reply struct {
	At       int64 // Redis's time, in Unix microseconds
	Admitted bool
	Recorded bool          // the Op's Ticket still has a record, whatever the Op's error
	Used     int64         // rounded up, with debt and leases
	Leased   int64         // units granted beyond the cost
	Wait     time.Duration // until a denied cost fits, or else until one more unit is free
	Reset    time.Duration // until the key is fully rested
	Delay    time.Duration // buckets: until the cost's turn
	Left     time.Duration // windows and counters: until the window ends
	Open     int64         // units in the open set, without those that this Op opened
	Receipt  Receipt
}

// The errors of an Op that Redis answered.
var (
	ErrUnknownTicket = errors.New("the reservation is unknown or has expired")
	ErrSettled       = errors.New("the reservation has been settled")
	// ErrUnfiled means that a provisional ticket has no record yet.
	ErrUnfiled = errors.New("the reservation has yet to reach Redis")
	// ErrMistimed means that Redis's time, which Reply.At has, is in none of the Periods.
	ErrMistimed = errors.New("this node's clock is far from Redis's")
)

// MaxCharge is more than any key can owe, and little enough for a script to add up.
const MaxCharge = 1 << 51
