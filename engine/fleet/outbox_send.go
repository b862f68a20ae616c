package fleet

import (
	"errors"
	"slices"
	"time"

	"github.com/weir/weir/engine/fleet/internal/ledger"
	"github.com/weir/weir/internal/banlog"
)

const (
	// closeSendsFor is how long a node that closes goes on sending from an outbox that outlives it.
	closeSendsFor = time.Second
	lossLogEvery  = time.Minute
)

// sendOutbox sends, in order, the letters whose servers are back. It begins no round trip after the
// given time, so that a long outbox holds up neither the renewal of places nor a stop.
func (n *Node) sendOutbox(within time.Duration) {
	o := n.outbox
	o.sending.Lock()
	defer o.sending.Unlock()
	o.mu.Lock()
	letters := o.letters // only a sender changes this part of the slice
	o.mu.Unlock()

	var sendingFor time.Duration
	for some := range slices.Chunk(letters, min(n.pipelined(), banlog.PageSize)) {
		var ops, bans []*letter
		date, now := n.date(), n.clock.NowNano()
		for _, l := range some {
			if l.done = l.waited(date) >= l.Lasts; l.done || now < l.next || n.down(l.key()) {
				continue
			}
			l.tries++
			if l.next = now + int64(l.tries*l.tries)*int64(sweepEvery); l.Op != nil {
				ops = append(ops, l)
			} else {
				bans = append(bans, l)
			}
		}
		began := time.Now()
		n.sendOps(ops, date)
		n.sendBans(bans, date)
		if sendingFor += time.Since(began); sendingFor >= within {
			break
		}
	}
	o.removeDone()
}

// logLoss reports the letters that the outbox has lost, unless it did so less than pause ago.
func (n *Node) logLoss(pause time.Duration) {
	o := n.outbox
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.lost > 0 && time.Since(o.lossLogged) >= pause {
		n.logger.Warn("changes for Redis are lost: too many were waiting, or Redis kept refusing them", "changes", o.lost)
		o.lost, o.lossLogged = 0, time.Now()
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
		letters[i].done, letters[i].unfiled = x.Err == nil || x.refused(), errors.Is(x.Err, ledger.ErrUnfiled)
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
