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
	holds map[ledger.ID]*hold // whose expires the lock guards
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

// redeem settles or renews a hold, and reports whether it was here.
func (p *provisional) redeem(id ledger.ID, verb ledger.Verb, cost int64, now time.Duration) bool {
	p.mu.Lock()
	h := p.holds[id]
	found := h != nil && now < h.expires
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

// file drops the holds that have expired, and records in Redis those whose servers are back.
func (n *Node) file() {
	p, now := &n.provisional, n.now()
	var expired, due []*hold
	p.mu.Lock()
	for id, h := range p.holds {
		switch {
		case now >= h.expires:
			expired = append(expired, h)
		case n.down(h.entry.redisKey):
			continue
		default:
			due = append(due, h)
		}
		delete(p.holds, id)
	}
	p.mu.Unlock()

	for _, h := range expired {
		h.countPlaces(-h.units)
	}
	pipe, filings := pipeline{node: n}, make([]*exchange, len(due))
	for i, h := range due {
		o := ledger.Open{Member: h.member(), Kind: ledger.OpenFiled, TicketTTL: h.expires - now}
		if h.policy.places {
			o.Lasts = o.TicketTTL
		}
		filings[i] = h.telling(&ledger.More{Opens: []ledger.Open{o}})
		filings[i].address(now)
		pipe.add(filings[i])
	}
	pipe.flush()
	for i, h := range due {
		// Filing twice could reopen a ticket that has been settled in between.
		if x := filings[i]; x.Err == nil || x.mayHaveRun() {
			h.countPlaces(-h.units)
			continue
		}
		p.mu.Lock()
		p.holds[h.id] = h
		p.mu.Unlock()
	}
}
