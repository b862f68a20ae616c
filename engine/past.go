package engine

import (
	"math"

	"github.com/weir/weir/algorithms"
)

// A refund on a bucket rests on a lower bound of the key's usage, which must be
// drained at the paces that the key has had since. This file knows those. A
// Limiter's own are all linked from its versions. Of a key's own, a cell keeps
// enough to be exact over one switch, and to err towards less over more.

// past is what came before a cell. It never changes once it is shared.
type past struct {
	born int64 // when the key's first cell was made
	// From born the key drained no faster than fastest, and then at previous.
	fastest, previous algorithms.Pace
	previousSince     int64
	// plain is the usage that the key had before it had a cell. Until that would have
	// drained under the Limiter's own limit the key is not dropped, since a hold from
	// then could not tell that it had ever been under another.
	plain    algorithms.Entry
	follows  bool
	overflow *algorithms.Entry // the cell's usage at its base, if a word cannot hold it
}

// then returns the past of the cell that replaces c.
func (c *cell) then(follows bool) *past {
	p := &past{born: c.base, previous: c.pace, previousSince: c.base, follows: follows}
	if old := c.past; old != nil {
		p.born, p.plain, p.fastest = old.born, old.plain, old.fastest.Faster(old.previous)
	}
	return p
}

// born returns when the key's first cell was made.
func (c *cell) born() int64 {
	if c.past == nil {
		return c.base
	}
	return c.past.born
}

// fastest returns a pace that the key has not exceeded since its first cell.
func (c *cell) fastest() algorithms.Pace {
	if c.past == nil {
		return c.pace
	}
	return c.pace.Faster(c.past.fastest).Faster(c.past.previous)
}

// recordedUnder returns the version to record with a bound on the usage in lk, which
// is nil for a key in a cell.
func (lk *lookup) recordedUnder() *limitVersion {
	if lk.inCell {
		return nil
	}
	return lk.table.Meta.version
}

// eachChange calls change with each pace that a key has taken on, and when, since a
// bound was recorded at the instant at. It reports false if the key has rested since.
func (ks *keyspace) eachChange(lk *lookup, under *limitVersion, at int64, change func(to algorithms.Pace, since int64)) bool {
	p := past{born: math.MaxInt64}
	c := lk.cell()
	if c != nil {
		if p.born, p.previousSince = c.base, c.base; c.past != nil {
			p = *c.past
		}
	}
	if under == nil && at < p.born {
		return false
	}
	for under != nil && under != lk.table.Meta.version {
		if under = under.next.Load(); under.start(ks.clock) > p.born {
			break
		}
		change(under.bucket.Pace, under.start(ks.clock))
	}
	if c == nil {
		return true
	}
	if max(at, p.born) < p.previousSince {
		change(p.fastest, p.born)
	}
	if max(at, p.previousSince) < c.base {
		change(p.previous, p.previousSince)
	}
	change(c.pace, c.base)
	return true
}

// age returns what is left of a receipt on a bucket as of the key's last change of pace.
func (ks *keyspace) age(lk *lookup, r receipt) algorithms.Entry {
	if r.version == lk.table.Meta.version && !lk.inCell {
		return r.Entry
	}
	var pace algorithms.Pace
	if r.version != nil {
		pace = r.version.bucket.Pace
	}
	// For a receipt from a cell, the first change is the one that it was recorded after.
	if !ks.eachChange(lk, r.version, r.At, func(to algorithms.Pace, since int64) {
		if since > r.At {
			r.Entry = pace.AgeReceipt(r.Entry, since)
		}
		pace = to
	}) {
		return algorithms.Entry{At: lk.now}
	}
	return r.Entry
}

// follow converts the ledger to the key's present pace.
func (l *ledger) follow(ks *keyspace, lk *lookup) {
	if l.version != lk.table.Meta.version || lk.inCell {
		l.convert(ks, lk)
	}
}

func (l *ledger) convert(ks *keyspace, lk *lookup) {
	if !ks.eachChange(lk, l.version, l.SeenAt(), func(to algorithms.Pace, since int64) {
		if to != l.pace {
			l.CarryOver(l.pace, to, since)
			l.pace = to
		}
	}) {
		l.Clear()
	}
	l.version, l.pace = lk.recordedUnder(), lk.pace()
}
