package fleet

import (
	"sync"
	"time"

	"github.com/weir/weir/engine/fleet/internal/ledger"
)

// provisional has the reservations that the node has given tickets for without Redis. It settles
// them itself until Redis is back, and then files a record of each, so that the settlements which
// other nodes have accepted meanwhile can go through.
type provisional struct {
	mu    sync.Mutex
	holds map[ledger.ID]*hold // whose expires and lapsed the lock guards
}

// add gives a hold that was granted locally its ticket, unless there are too many.
func (p *provisional) add(h *hold, now time.Duration) (ticket string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.holds) >= maxBacklog {
		return ""
	} else if p.holds == nil {
		p.holds = map[ledger.ID]*hold{}
	}
	e := h.entry
	h.expires, p.holds[h.id] = now+h.ttl, h
	due := e.node.redisDate()/1e3 + ledger.Microseconds(h.expires-now)
	return ledger.NewProvisionalTicket(e.redisKey, h.policy.params, e.namespace.Tag(), h.id, due).String()
}

// take removes the holds of one limit, or if ks is nil all.
func (p *provisional) take(ks *keyspace) (taken []*hold) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for id, h := range p.holds {
		if ks == nil || h.entry.keyspace == ks {
			taken = append(taken, h)
			delete(p.holds, id)
		}
	}
	return taken
}

// redeem settles or renews a hold, and reports whether it was here.
func (p *provisional) redeem(id ledger.ID, verb ledger.Verb, cost int64, now time.Duration) bool {
	p.mu.Lock()
	h := p.holds[id]
	found := h != nil && now < h.expires && !h.lapsed
	if found && verb == ledger.Renew {
		h.expires = now + time.Duration(cost)*time.Microsecond
	} else if found {
		delete(p.holds, id)
	}
	p.mu.Unlock()
	if found && verb == ledger.Settle {
		h.Settle(h.units, cost)
	}
	return found
}

// filing returns the exchange that makes the record of the hold's provisional ticket.
func (h *hold) filing(now time.Duration) *exchange {
	return h.telling(&ledger.More{Opens: []ledger.Open{ledger.Filing(h.member(), h.expires-now, h.policy.limit.Algorithm)}})
}

// file records in Redis the holds whose servers are back. It does so for those that have expired too,
// since another node may have accepted a settlement or renewal in time.
func (n *Node) file() {
	p, now := &n.provisional, n.now()
	var expired, due []*hold
	p.mu.Lock()
	for id, h := range p.holds {
		if now >= h.expires && !h.lapsed {
			h.lapsed, expired = true, append(expired, h)
		}
		switch {
		case now-h.expires >= ledger.TicketGrace:
		case !n.down(h.entry.redisKey):
			due = append(due, h)
		case !h.lapsed || len(p.holds) < maxBacklog/2: // else its room is needed for open ones
			continue
		}
		delete(p.holds, id)
	}
	p.mu.Unlock()

	for _, h := range expired {
		h.countPlaces(-h.units)
	}
	pipe, filings := pipeline{node: n}, make([]*exchange, len(due))
	carried := map[*report]bool{}
	for i, h := range due {
		filings[i] = h.filing(now)
		x := filings[i]
		if x.begin(now); x.report != nil {
			carried[x.report] = true
		}
		if h.local != nil && h.local.cededTo(carried, h.units) {
			x.Opens[0].Kind = ledger.OpenHold
		}
		pipe.add(x)
	}
	pipe.flush()
	for i, h := range due {
		// Filing twice could reopen a ticket that has been settled in between.
		if x := filings[i]; x.Err == nil || x.mayHaveRun() {
			if !h.lapsed {
				h.countPlaces(-h.units)
			}
			continue
		}
		p.mu.Lock()
		p.holds[h.id] = h
		p.mu.Unlock()
	}
}
