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
	return receipt{algorithms.Entry{At: lk.now, Units: units}, lk.table.Meta.version}
}

// reserve takes cost for the given number of holds. On a bucket it enters them in
// the key's ledger. It returns the serial of the charge; see resetRecord.
func (k Key) reserve(lk *lookup, cost, holds int64) (out algorithms.Outcome, serial uint64) {
	ks := k.keyspace
	if !ks.isBucket || cost <= 0 || holds == 0 {
		serial = k.latestReset()
		return ks.decideSlow(lk, k.fp, cost, 0), serial
	}
	s := k.lockLedgers()
	if out = ks.decideSlow(lk, k.fp, cost, 0); out.RetryAfter == 0 {
		serial = s.nextSerial()
		l := s.find(k.fp)
		if l == nil {
			l = s.add(k, lk)
		}
		if l != nil {
			had := l.Len()
			l.see(ks, lk)
			l.Open(serial, holds)
			s.update(ks, l, had)
		}
	}
	s.mu.Unlock()
	return out, serial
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
		var lk lookup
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
		meta := &lk.table.Meta
		ver, used := meta.version, meta.meter.Usage(lk.word, lk.now)
		most := min(ver.bucket.Ticks(units), used)
		if back = 0; l != nil {
			if l.version != ver {
				l.carryOver(ks, ver)
			}
			l.See(ver.bucket, used, lk.now)
			back = min(most, l.Lowest(serial))
		}
		if back < most && r != nil {
			back = max(back, min(most, ver.bucket.Left(ks.ageReceipt(*r, ver).Entry, lk.now)))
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
		r := lk.receipt()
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

// exportHold returns both bounds on a hold's refund, under the limit in force.
func (k Key) exportHold(own receipt, serial uint64) (_ receipt, lowest, seen algorithms.Entry) {
	ks, s := k.keyspace, k.lockLedgers()
	defer s.mu.Unlock()
	own = ks.ageReceipt(own, ks.version.Load())
	if s.resets.since(k.fp, serial) {
		own.Entry = algorithms.Entry{}
	}
	if l := s.find(k.fp); l != nil {
		had := l.Len()
		l.carryOver(ks, own.version)
		lowest, seen = l.Export(own.version.bucket, serial)
		s.update(ks, l, had)
	}
	return own, lowest, seen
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
	meta := &lk.table.Meta
	b := meta.version.bucket
	serial = min(b.Left(lowest, lowest.At), b.Left(ks.ageReceipt(seen, meta.version).Entry, lk.now), meta.meter.Usage(lk.word, lk.now))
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
