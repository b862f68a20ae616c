package fleet

import (
	"errors"
	"time"

	"github.com/weir/weir/engine/fleet/internal/ledger"
	"github.com/weir/weir/internal/banlog"
)

// A banLedger is a ledger that also keeps the fleet's bans.
type banLedger interface {
	ExchangeBans(deadline time.Time, at int64, after banlog.Cursor, posts []banlog.Entry) (banlog.Page, error)
}

var errBansAway = errors.New("the server that has the bans is in an outage")

// Bans returns the node's end of the fleet's bans, for this module's package sharedlimit. The first
// call starts it. It is nil if the node is closed, or has nowhere to keep bans.
func (n *Node) Bans() *banlog.Log {
	n.mu.Lock()
	defer n.mu.Unlock()
	store, ok := n.ledger.(banLedger)
	if ok && n.bans == nil && !n.closed {
		n.bans = banlog.Start(func(after banlog.Cursor, posts []banlog.Entry) (banlog.Page, error) {
			return n.exchangeBans(store, after, posts)
		}, n.now, n.secret, n.logger)
	}
	return n.bans
}

func (n *Node) exchangeBans(store banLedger, after banlog.Cursor, posts []banlog.Entry) (banlog.Page, error) {
	if n.down(ledger.BansKey) {
		return banlog.Page{}, errBansAway
	}
	var at int64
	if n.timesBudgets {
		at = n.date() / 1e3
	}
	page, err := store.ExchangeBans(time.Now().Add(n.timeout), at, after, posts)
	n.observe(ledger.BansKey, err)
	return page, err
}
