package engine

import "github.com/weir/weir/algorithms"

// This file makes and settles holds on a bucket. A refund may be as large as
// either of two lower bounds on the key's usage since the reservation:
//
//   - what the key's ledger knows; see [algorithms.Ledger];
//   - what is left of the hold's own estimate, had it drained first. That needs no
//     record, so it serves where a ledger is missing or merged. Only a reset
//     voids it.

// ownReceipt returns the second of those bounds, for units that lk has committed.
func (lk *lookup) ownReceipt(units int64) receipt {
	return receipt{algorithms.Entry{At: lk.now, Units: units}, lk.recordedUnder()}
}

// reserve takes cost for the given number of holds. On a bucket it enters them in
// the key's ledger. It returns the serial of the charge; see resetRecord.
func (k Key) reserve(lk *lookup, cost, holds int64) (out algorithms.Outcome, serial uint64) {
	ks := k.keyspace
	var mode algorithms.Mode
	if lk.prepare(k.under, cost, 0); holds > 0 {
		mode = algorithms.Hold
	}
	if !ks.isBucket || cost <= 0 || holds == 0 {
		serial = k.latestReset()
		return ks.decideSlow(lk, k.fp, cost, mode), serial
	}
	s := k.lockLedgers()
	if out = ks.decideSlow(lk, k.fp, cost, mode); out.RetryAfter == 0 {
		serial = s.open(k, lk, holds)
	}
	s.mu.Unlock()
	return out, serial
}

// open enters holds on the charge that lk has just committed, and returns their serial.
func (s *ledgerShard) open(k Key, lk *lookup, holds int64) (serial uint64) {
	serial = s.nextSerial()
	l := s.find(k.fp)
	if l == nil {
		l = s.add(k, lk)
	}
	if l != nil {
		had := l.Len()
		l.see(k.keyspace, lk)
		l.Open(serial, holds)
		s.update(k.keyspace, l, had)
	}
	return serial
}

// settleBucket closes a hold. It refunds the unused units, or if they are
// negative charges the excess.
func (k Key) settleBucket(own *receipt, serial uint64, unused int64) {
	ks, s := k.keyspace, k.lockLedgers()
	l, had := s.find(k.fp), 0
	if l != nil {
		had = l.Len()
	}
	var back uint64
	if unused > 0 {
		if s.resets.since(k.fp, serial) {
			own = nil
		}
		back = k.refundBucket(s, l, own, serial, unused)
	} else if unused < 0 {
		lk := lookup{under: k.under, intent: toSpend}
		if ks.decideSlow(&lk, k.fp, -unused, algorithms.Charge); l != nil {
			l.see(ks, &lk)
		}
	}
	if l != nil {
		l.Close(serial)
		s.update(ks, l, had)
	}
	if s.mu.Unlock(); back > 0 {
		ks.waiters.wake(k.fp)
	}
}

// refundBucket gives back up to units, as far as the ledger or the receipt
// vouches for them, and returns that in ticks. Either may be nil.
func (k Key) refundBucket(s *ledgerShard, l *ledger, r *receipt, serial uint64, units int64) (back uint64) {
	ks := k.keyspace
	var lk lookup
	for {
		ks.find(&lk, k.fp)
		pace, used := lk.pace(), lk.usage()
		most := min(pace.Ticks(units), used)
		if back = 0; l != nil {
			l.follow(ks, &lk)
			l.See(pace, used, lk.now)
			back = min(most, l.Lowest(serial))
		}
		if back < most && r != nil {
			back = max(back, min(most, pace.Left(ks.age(&lk, *r), lk.now)))
		}
		if back == 0 {
			return 0
		}
		if ks.commit(&lk, k.fp, lk.word-back) {
			break
		}
	}
	if s.refundedBy = lk.now + 1; l != nil {
		l.Refund(serial, back)
	}
	return back
}

// undoBucket refunds a take that lk committed and that no ledger was told of.
func (k Key) undoBucket(lk *lookup, serial uint64, cost int64) {
	s := k.lockLedgers()
	// A refund that followed the take read a precise time no earlier than
	// lk.now. If there was none, the usage since is at least what the take left.
	if !s.resets.since(k.fp, serial) {
		r := receipt{lk.pace().Entry(lk.usage(), lk.now), lk.recordedUnder()}
		if s.refundedBy > lk.now {
			r = lk.ownReceipt(cost)
		}
		if l := s.find(k.fp); l == nil {
			k.refundBucket(s, nil, &r, 0, cost)
		} else {
			had := l.Len()
			k.refundBucket(s, l, &r, 0, cost)
			s.update(k.keyspace, l, had)
		}
	}
	s.mu.Unlock()
	k.keyspace.waiters.wake(k.fp)
}

// exportHold returns both bounds on a hold's refund, under the limit in force, and the
// key's pace if it has one of its own.
func (k Key) exportHold(own receipt, serial uint64) (_ receipt, lowest, seen algorithms.Entry, pace algorithms.Pace) {
	ks, s := k.keyspace, k.lockLedgers()
	defer s.mu.Unlock()
	var lk lookup
	ks.find(&lk, k.fp)
	if own = (receipt{ks.age(&lk, own), lk.table.Meta.version}); s.resets.since(k.fp, serial) {
		own.Entry = algorithms.Entry{}
	}
	if l := s.find(k.fp); l != nil {
		had := l.Len()
		l.follow(ks, &lk)
		lowest, seen = l.Export(l.pace, serial)
		s.update(ks, l, had)
	}
	if lk.inCell && !lk.cell().follows() {
		pace = lk.pace()
	}
	return own, lowest, seen, pace
}

// reopenHold enters a saved hold in the key's ledger, and returns its serial.
// That is its lowest usage, which puts saved holds back in order: a later hold's
// is never the lower.
func (k Key) reopenHold(lowest algorithms.Entry, seen receipt) (serial uint64) {
	ks, s := k.keyspace, k.lockLedgers()
	defer s.mu.Unlock()
	if s.refundedBy != 0 || s.resets.since(k.fp, 0) {
		return 0 // what was saved may be too high by now
	}
	var lk lookup
	ks.find(&lk, k.fp)
	pace := lk.pace()
	serial = min(pace.Left(lowest, lowest.At), pace.Left(ks.age(&lk, seen), lk.now), lk.usage())
	if serial == 0 {
		return 0
	}
	l := s.find(k.fp)
	if l == nil {
		if l = s.add(k, &lk); l == nil {
			return 0
		}
	}
	had := l.Len()
	l.see(ks, &lk)
	l.Reopen(serial, serial)
	s.update(ks, l, had)
	return serial
}
