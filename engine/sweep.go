package engine

import (
	"sync/atomic"
	"time"
)

const (
	// sweepGrace is how long, in real time, a key stays after it has rested, so
	// that a key in steady use under a generous limit keeps its slot.
	sweepGrace = time.Second
	// The pause between sweeps is an eighth of the limit's Lifetime, up to
	// maxPause.
	maxPause = int64(time.Minute)
	// A table is swept when rested keys hold 1/restedDivisor of its memory. That
	// is judged from its first sweepSample keys, or from all under an Indirect
	// Meter.
	restedDivisor = 2
	sweepSample   = 256
)

// sweeper controls the goroutine that drops rested keys. It runs only while some
// shard has a table, so a Limiter that is abandoned without Close is still
// garbage collected once its keys have rested.
type sweeper struct {
	stop chan struct{}
	// done is set while the goroutine runs, which closes the channel as it ends.
	done atomic.Pointer[chan struct{}]
}

func (ks *keyspace) startSweeping(now int64) {
	if ks.sweeper.done.Load() != nil || isClosed(ks.sweeper.stop) {
		return
	}
	done := make(chan struct{})
	if ks.sweeper.done.CompareAndSwap(nil, &done) {
		go ks.sweep(now, done)
	}
}

func (ks *keyspace) stopSweeping() {
	close(ks.sweeper.stop)
	if done := ks.sweeper.done.Load(); done != nil {
		<-*done
	}
}

func (ks *keyspace) sweep(cutoff int64, done chan struct{}) {
	defer close(done)
	for ks.hasTables() {
		due := make(chan struct{})
		cancel := ks.clock.At(cutoff+min(ks.version.Load().Lifetime/8, maxPause), func() { close(due) })
		select {
		case <-due:
		case <-ks.sweeper.stop:
			cancel()
			return
		}
		cutoff = ks.clock.NowNano()
		select {
		case <-time.After(sweepGrace):
		case <-ks.sweeper.stop:
			return
		}
		for i := range ks.shards {
			if sh := &ks.shards[i]; worthSweeping(ks.currentTable(sh), cutoff) {
				ks.drop(sh, restedOnly)
			}
		}
		ks.sweepLedgers()
	}
	// If a table was made since the loop's last check, its maker saw this
	// goroutine running and started no other. So check again after clearing done.
	ks.sweeper.done.Store(nil)
	if ks.hasTables() {
		ks.startSweeping(cutoff)
	}
}

func (ks *keyspace) hasTables() bool {
	for i := range ks.shards {
		if ks.shards[i].Table() != emptyTable {
			return true
		}
	}
	return false
}

// worthSweeping reports whether enough of t's memory belongs to rested keys to
// pay for a rebuild. Keys are judged at cutoff, or at t's base if that is later.
func worthSweeping(t *table, cutoff int64) bool {
	if t == emptyTable {
		return false
	}
	meta := &t.Meta
	var seen, rested int64
	for _, word := range t.All() {
		size := int64(1)
		if meta.indirect != nil {
			size += meta.indirect.Size(word)
		}
		if meta.meter.Usage(word, max(cutoff, meta.base)) == 0 {
			rested += size
		}
		// A few keys can hold most of an Indirect Meter's entries, and a sample
		// would miss them.
		if seen += size; seen == sweepSample && meta.indirect == nil {
			break
		}
	}
	return rested*restedDivisor >= seen
}
