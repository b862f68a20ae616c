package fleet

import (
	"time"

	"github.com/weir/weir/engine/fleet/internal/ledger"
)

// A ticket has a record in Redis until it is settled, or for an hour after it has expired. One that
// was renewed, or given during an outage, keeps its record until it would have expired, so that a
// repeat is known for one. The methods here let a caller bound the records that it has caused.

// SettleRecord is [Node.Settle], and also reports whether Redis is known to keep no record of the ticket.
func (n *Node) SettleRecord(ticket string, actual int64) (gone bool, err error) {
	return n.redeem(ticket, ledger.Settle, min(max(actual, 0), ledger.MaxCharge))
}

// catchUp is how long after an outage the nodes may still be passing on its settlements and renewals.
const catchUp = 10 * time.Second

// CheckRecords makes one round trip, for as many of the first tickets as fit in the node's timeout. It
// returns those that have no record in Redis, and counts the others: kept have one or are about to, and
// of the unsure it cannot tell whether they are open, because of an outage.
//
// With purge it first deletes the records of those that have been settled or have expired. A settlement
// that some node has yet to pass on then no longer counts, so it spares the expired ones for ten seconds
// after an outage, and while the outbox has settlements to send.
func (n *Node) CheckRecords(tickets []string, purge bool) (gone []string, kept, unsure int) {
	verb := ledger.Check
	if purge {
		verb = ledger.Purge
	}
	tickets = tickets[:min(len(tickets), n.pipelined())]
	var asked []string
	var checks []*exchange
	for _, text := range tickets {
		if t := ledger.ParseTicket(text); t == nil {
			gone = append(gone, text)
		} else if x := (&exchange{Op: t.Op(verb, 0)}); !n.down(x.Key) {
			asked, checks = append(asked, text), append(checks, x)
		}
	}
	// This is read second, since an outage may have ended meanwhile.
	catchingUp := n.now() < time.Duration(n.caughtUp.Load()) || n.outbox.hasChanges()
	for _, x := range checks {
		x.Late = catchingUp // to which no record has expired
	}
	if len(checks) > 0 {
		n.send(n.now(), checks)
	}
	for i, x := range checks {
		if x.recordIsGone() {
			gone = append(gone, asked[i])
		} else if x.Reply.At != 0 && !catchingUp {
			kept++
		}
	}
	return gone, kept, len(tickets) - len(gone) - kept
}

// recordIsGone reports that Redis has answered, and neither has nor awaits a record of the exchange's ticket.
func (x *exchange) recordIsGone() bool {
	return x.Reply.At != 0 && !x.Reply.Recorded && (x.Err == nil || x.refused())
}
