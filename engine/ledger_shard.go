package engine

import (
	"maps"
	"sync"

	"github.com/weir/weir/algorithms"
)

const (
	ledgerShardCount = 256
	// maxMarks bounds one key's ledger, and so the time that a settlement takes.
	maxMarks = 64
	// A shard's ledgers share its part of the key cap, in marks, within these bounds.
	minShardMarks, maxShardMarks = 2 * maxMarks, 4096
	// Serials up to restoredSerials are for restored holds, which precede the rest.
	restoredSerials = 1 << 62
)

// ledger is the Ledger of one key with open holds.
type ledger struct {
	algorithms.Ledger
	fp      uint64
	pace    algorithms.Pace // in whose ticks it counts
	version *limitVersion   // as in a receipt
}

var spareLedgers = sync.Pool{New: func() any { return new(ledger) }}

// ledgerShard holds the ledgers of the keys that hash to it. mu guards all of it,
// and is held across every reservation, refund and reset of those keys, so that a
// ledger sees them in the order in which their words did. Nobody holds two.
//
// Windows and logs have no ledgers, and use a shard only for its resets.
type ledgerShard struct {
	mu     sync.Mutex
	first  ledger // free while it is empty; spares most calls the map
	others map[uint64]*ledger
	marks  int    // in all its ledgers
	issued uint64 // how many serials

	// refundedBy is 1 after the instant of the latest refund, or 0. The shard's keys
	// share it, so one's refund can make another's more cautious, but never less.
	refundedBy int64
	sweepAt    uint64 // when issued reaches it, a full shard is swept again
	resets     resetRecord
}

type ledgerShards [ledgerShardCount]ledgerShard

// lockLedgers returns the key's shard, locked.
func (k Key) lockLedgers() *ledgerShard {
	all := k.keyspace.ledgers.Load()
	if all == nil {
		k.keyspace.ledgers.CompareAndSwap(nil, new(ledgerShards))
		all = k.keyspace.ledgers.Load()
	}
	s := &all[k.fp%ledgerShardCount]
	s.mu.Lock()
	return s
}

// nextSerial numbers a reservation or a reset.
func (s *ledgerShard) nextSerial() uint64 {
	s.issued++
	return restoredSerials + s.issued
}

// find returns a key's ledger, or nil. A caller that changes it calls update next.
func (s *ledgerShard) find(fp uint64) *ledger {
	if s.first.fp == fp {
		return &s.first
	}
	if len(s.others) == 0 {
		return nil
	}
	return s.others[fp]
}

// add gives a key an empty ledger, or returns nil if the shard is full.
func (s *ledgerShard) add(k Key, lk *lookup) *ledger {
	ks := k.keyspace
	if s.full(ks) && s.issued >= s.sweepAt {
		s.sweepAt = s.issued + uint64(s.marks/2) // which makes the sweep O(1) a hold
		s.sweep(ks)
	}
	l := &s.first
	if l.fp != 0 {
		if s.full(ks) {
			return nil
		}
		if l = spareLedgers.Get().(*ledger); s.others == nil {
			s.others = map[uint64]*ledger{}
		}
		s.others[k.fp] = l
	}
	l.fp, l.pace, l.version = k.fp, lk.pace(), lk.recordedUnder()
	return l
}

func (s *ledgerShard) full(ks *keyspace) bool {
	return s.marks >= minShardMarks && s.marks >= min(ks.maxKeys/ledgerShardCount, maxShardMarks)
}

// update counts the change to a ledger that had the given number of marks. It
// keeps the ledger within bounds, and frees it if it is empty.
func (s *ledgerShard) update(ks *keyspace, l *ledger, had int) {
	if n := l.Len(); n > had && n > 1 && (n > maxMarks || s.full(ks)) {
		l.Merge()
	}
	if s.marks += l.Len() - had; l.Len() > 0 {
		return
	}
	fp := l.fp
	if l.fp, l.version = 0, nil; l != &s.first {
		delete(s.others, fp)
		spareLedgers.Put(l)
	}
}

// see tells the ledger of the key's usage in lk.
func (l *ledger) see(ks *keyspace, lk *lookup) {
	l.follow(ks, lk)
	l.See(l.pace, lk.usage(), lk.now)
}

// sweep frees the ledgers that have nothing left to refund, and those of keys
// that were evicted.
func (s *ledgerShard) sweep(ks *keyspace) {
	check := func(l *ledger) {
		had, lk := l.Len(), lookup{recheckUpTo: recheckWait}
		if ks.locate(l.fp).table.Find(l.fp) != nil {
			ks.find(&lk, l.fp)
			l.follow(ks, &lk)
		}
		if lk.wordAddr == nil || l.Drained(l.pace, lk.now) {
			l.Clear()
		}
		s.update(ks, l, had)
	}
	if s.first.fp != 0 {
		check(&s.first)
	}
	had := len(s.others)
	for _, l := range s.others {
		check(l)
	}
	// A map never gives its memory back.
	if left := s.others; len(left) == 0 {
		s.others = nil
	} else if len(left) < had {
		s.others = make(map[uint64]*ledger, len(left))
		maps.Copy(s.others, left)
	}
}

// sweepLedgers frees the ledgers of abandoned holds. It waits for no lock.
func (ks *keyspace) sweepLedgers() {
	all := ks.ledgers.Load()
	if all == nil || !ks.isBucket {
		return
	}
	for i := range all {
		if s := &all[i]; s.mu.TryLock() {
			s.sweep(ks)
			s.mu.Unlock()
		}
	}
}
