package engine

import (
	"cmp"
	"sync/atomic"

	"github.com/weir/weir/algorithms"
)

const (
	// longAgo is the earliest date that can be saved. A receipt of then refunds nothing.
	longAgo = -maxUnits
	// maxLateChanges is how many changes of limit may come between Restore and
	// RestoreHold. Until then the origin keeps every version alive.
	maxLateChanges = 64
)

// origin ties a restored keyspace to its snapshot, so that keys and holds have
// their dates turned into instants in the same way.
//
// If the wall clock is behind the date of saving, that is a step back at the
// instant of the restore: no time has passed, and windows move as in align.go.
type origin struct {
	saved   *limitVersion // the snapshot's limit
	savedAt int64         // its date
	offset  int64         // the clock's Offset at the restore
	setBack int64         // what is taken off each date
	// overrun is the most by which a key still lay ahead, having been saved later
	// than savedAt.
	overrun  int64
	loadedAt int64 // an instant by which every restored cell was born

	first   atomic.Pointer[limitVersion] // the keyspace's; nil after maxLateChanges
	changes int
}

// newOrigin must be called before ks has a table, since it places its first window.
func newOrigin(ks *keyspace, h *snapshotHeader) (*origin, error) {
	ver := ks.version.Load()
	saved, err := newLimitVersionAt(h.limit, h.perKey, ks.options, ver.offset)
	if err != nil {
		return nil, err
	}
	o := &origin{saved: saved, savedAt: h.saved, offset: ver.offset}
	now := max(ver.start(ks.clock)+ver.offset, 0)
	if o.setBack = max(h.saved-now, 0); o.setBack > 0 && h.limit.Algorithm.IsAligned() {
		per := saved.wholePeriod()
		o.setBack -= o.setBack % per
		if ver.inherited.first = o.instant(h.saved); !ver.isDated() {
			ver.inherited.first = algorithms.WindowStart(ver.inherited.first, per, ver.offset)
		}
	}
	o.first.Store(ver)
	return o, nil
}

func (o *origin) instant(date int64) int64 {
	return max(date, longAgo+o.setBack) - o.setBack - o.offset
}

// placeEntry returns the instant of a key's entry, which is not ahead of base.
func (o *origin) placeEntry(date, base int64) int64 {
	at := o.instant(date)
	if base += o.saved.lead(); at > base {
		o.overrun = max(o.overrun, at-base)
	}
	return min(at, base)
}

// noteChange counts a new version of the limit. o may be nil.
func (o *origin) noteChange() {
	if o == nil {
		return
	}
	if o.changes++; o.changes > maxLateChanges {
		o.first.Store(nil)
	}
}

// restoreReceipt converts a dated entry of a hold that was saved under held, when its
// key was at the given pace, or the zero one if it had none of its own.
func (k Key) restoreReceipt(e algorithms.Entry, held *limitVersion, pace algorithms.Pace) receipt {
	ks := k.keyspace
	o, ver := ks.origin, ks.version.Load()
	if o == nil { // the hold is this keyspace's own
		o = &origin{saved: held, savedAt: ver.meterBase(ks.clock.NowNano()) + ks.dateOffset(ver), offset: ks.dateOffset(ver)}
		o.loadedAt = o.instant(e.At)
		o.first.Store(ver)
	}
	first := o.first.Load()
	if first == nil || !ks.isBucket && e.At > o.savedAt+ver.lead() { // the snapshot cannot have that charge
		return receipt{algorithms.Entry{At: longAgo}, ver}
	}
	if e.At = o.instant(min(e.At, o.savedAt+ver.lead())); !ks.isBucket {
		return receipt{e, first}
	}
	e.At = max(e.At, longAgo+o.overrun) - o.overrun // a hold must have drained no less than its key
	if ver.perKey {
		var lk lookup
		if ks.find(&lk, k.fp); lk.inCell && lk.cell().born() <= o.loadedAt {
			// Nothing says when the key's pace replaced the hold's, so the faster counts.
			return receipt{cmp.Or(pace, held.bucket.Pace).Faster(lk.cell().fastest()).AgeReceipt(e, lk.now), nil}
		}
	}
	if pace != (algorithms.Pace{}) { // the key has lost its cell, so it may have rested
		return receipt{algorithms.Entry{At: longAgo}, ver}
	}
	if held.limit != first.limit || o.saved.limit != first.limit {
		// Nothing says when the snapshot's limit replaced the hold's, so the faster counts.
		since := first.start(ks.clock)
		a, b := held.bucket.AgeReceipt(e, since), o.saved.bucket.AgeReceipt(e, since)
		if e = a; first.bucket.Left(b, since) < first.bucket.Left(a, since) {
			e = b
		}
	}
	return receipt{e, first}
}
