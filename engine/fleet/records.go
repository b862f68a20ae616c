package fleet

import "github.com/weir/weir/engine/fleet/internal/ledger"

// A ticket has a record in Redis until it is settled, or for an hour after it has expired. One that
// was renewed, or given during an outage, keeps its record until it would have expired, so that a
// repeat is known for one. The methods here let a caller bound the records that it has caused.

// SettleRecord is [Node.Settle], and also reports whether Redis is known to keep no record of the ticket.
func (n *Node) SettleRecord(ticket string, actual int64) (gone bool, err error) {
	return n.redeem(ticket, ledger.Settle, min(max(actual, 0), ledger.MaxCharge))
}

// CheckRecords makes one round trip. It returns the tickets that have no record in Redis, and the
// number that have one or are about to. It leaves out those whose server does not answer, and the last
// ones if there are more than fit in the node's timeout.
//
// With purge it first deletes the records of those that have expired or been settled. A settlement or
// renewal that some node has yet to pass on then no longer counts for them.
func (n *Node) CheckRecords(tickets []string, purge bool) (gone []string, kept int) {
	verb := ledger.Check
	if purge {
		verb = ledger.Purge
	}
	var asked []string
	var checks []*exchange
	for _, text := range tickets[:min(len(tickets), n.pipelined())] {
		if t := ledger.ParseTicket(text); t == nil {
			gone = append(gone, text)
		} else if x := (&exchange{Op: t.Op(verb, 0)}); !n.down(x.Key) {
			asked, checks = append(asked, text), append(checks, x)
		}
	}
	if len(checks) > 0 {
		n.send(n.now(), checks)
	}
	for i, x := range checks {
		if x.recordIsGone() {
			gone = append(gone, asked[i])
		} else if x.Reply.At != 0 {
			kept++
		}
	}
	return gone, kept
}

// recordIsGone reports that Redis has answered, and neither has nor awaits a record of the exchange's ticket.
func (x *exchange) recordIsGone() bool {
	return x.Reply.At != 0 && !x.Reply.Recorded && (x.Err == nil || x.refused())
}
