package engine

import (
	"slices"
	"sync/atomic"

	"github.com/weir/weir/algorithms"
)

// maxResets is how many keys' resets one ledgerShard remembers.
const maxResets = 128

// resetRecord tells whether a key was reset after a charge, which then has nothing
// left to refund. Its ledgerShard's lock guards it, though latest may be read without.
//
// A reset takes a serial once it has cleared the key. A charge made under the lock
// takes one too, and any other reads latest before it writes. So a charge that came
// before a reset has the lower serial, and one that overlaps it may.
type resetRecord struct {
	latest    atomic.Uint64
	forgotten uint64     // the highest serial that has left recent; it counts for every key
	recent    []keyReset // oldest first, and one for each key
}

type keyReset struct{ fp, serial uint64 }

func (r *resetRecord) add(fp, serial uint64) {
	if i := slices.IndexFunc(r.recent, func(old keyReset) bool { return old.fp == fp }); i >= 0 {
		r.recent = slices.Delete(r.recent, i, i+1)
	} else if len(r.recent) == maxResets {
		r.forgotten = r.recent[0].serial
		r.recent = slices.Delete(r.recent, 0, 1)
	}
	r.recent = append(r.recent, keyReset{fp, serial})
	r.latest.Store(serial)
}

// since reports whether the key may have been reset after the charge with that serial.
func (r *resetRecord) since(fp, serial uint64) bool {
	for i := len(r.recent) - 1; i >= 0 && r.recent[i].serial > serial; i-- {
		if r.recent[i].fp == fp {
			return true
		}
	}
	return r.forgotten > serial
}

// latestReset returns the serial for a charge that is about to be made without the lock.
func (k Key) latestReset() uint64 {
	if all := k.keyspace.ledgers.Load(); all != nil {
		return all[k.fp%ledgerShardCount].resets.latest.Load()
	}
	return 0
}

// wasReset is resetRecord.since, for a caller without the lock.
func (k Key) wasReset(serial uint64) bool {
	if k.keyspace.ledgers.Load() == nil {
		return false
	}
	s := k.lockLedgers()
	defer s.mu.Unlock()
	return s.resets.since(k.fp, serial)
}

// reset clears the key's usage, and so all that its holds could refund.
func (k Key) reset() {
	ks, s := k.keyspace, k.lockLedgers()
	defer s.mu.Unlock()
	if !ks.isBucket {
		k.fenceRefunds()
	}
	ks.update(k.fp, toReset, func(word uint64) uint64 { return min(word, algorithms.Rested) })
	s.resets.add(k.fp, s.nextSerial())
	if l := s.find(k.fp); l != nil {
		had := l.Len()
		l.Clear()
		s.update(ks, l, had)
	}
}

// fenceRefunds makes sure that no refund without the lock can still write to the key.
// Its CAS alone would not fail, since later takes can bring the same word back.
//
// Such a refund found its table before ks.ledgers was set, so it cannot write to
// one that was made later.
func (k Key) fenceRefunds() {
	ks := k.keyspace
	for p := ks.locate(k.fp); p.table != emptyTable && !p.table.Meta.fenced; p = ks.locate(k.fp) {
		ks.drop(p, restedOnly) // so that a sweep loses nothing to this
	}
}
