package fleet

import (
	"time"

	"github.com/weir/weir/engine/fleet/internal/ledger"
)

// Node.held has the holds that are in their keys' open sets on this node's word: places, and the
// requests under way on a confirming limiter. Each sweep renews those that are due.

// isRenewed reports whether the hold stays in its key's open set until its caller says otherwise.
func (h *hold) isRenewed() bool { return h.policy.places || h.endsLater }

// end is a Result's End.
func (h *hold) end() {
	if x := h.startEnding(); x != nil {
		h.entry.node.correct(x)
	}
}

// startEnding returns the exchange that ends the ticket of a hold on a confirming limiter, or nil if
// that is over. The hold can then be settled by its receipt.
func (h *hold) startEnding() *exchange {
	h.mu.Lock()
	defer h.mu.Unlock()
	if _, held := h.entry.node.held.LoadAndDelete(h); !held {
		return nil
	}
	x := &exchange{Op: h.ticket.Op(ledger.Settle, h.units), entry: h.entry.current(), policy: h.policy}
	h.ticket = nil
	return x
}

// startRenewal returns the exchange that keeps the hold in its key's open set, or nil if none is
// due. It also puts back a place that Redis has lost, or that was granted without it.
func (h *hold) startRenewal(now time.Duration) *exchange {
	if now < h.renewAt || h.entry.node.down(h.entry.redisKey) {
		return nil
	} else if !h.isRenewed() {
		x := h.startEnding()
		if x != nil {
			x.address(now)
		}
		return x
	}
	x := h.telling(&ledger.More{Tracks: true, Opens: []ledger.Open{{Member: h.member(), Kind: ledger.OpenHold, Lasts: holdLasts}}})
	x.hold = h
	x.address(now)
	return x
}

// renewed follows that exchange.
func (h *hold) renewed(x *exchange) {
	n := h.entry.node
	if _, held := n.held.Load(h); !held {
		n.backlog.add(h.closing()) // the renewal may have overtaken the settlement
	} else if x.Err == nil {
		h.renewAt = x.sent + renewHoldsAfter
	}
}

// Holding reports whether closing the node now could cost a request something: the node keeps places
// or reservations, or has given a Hold in the last ten minutes, which may be yet to be settled.
func (n *Node) Holding() bool {
	n.provisional.mu.Lock()
	defer n.provisional.mu.Unlock()
	last := time.Duration(n.lastHold.Load())
	return n.held.Size()+len(n.provisional.holds) > 0 || last > 0 && n.now()-last < 10*time.Minute
}
