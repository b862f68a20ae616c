package engine

import (
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/weir/weir/algorithms"
)

// A saved Hold has these fields, encoded as in codec.go: the format;
// and unless the Hold is inert, the fixed fingerprint of the number 0 (which
// identifies the hash's secret), the key's fixed fingerprint, the limit, the
// estimate and the receipt. On a bucket two entries follow, which are what its
// ledger exports. If the hold or its key is under another rate, there follow the key's
// pace, and the hold's limit with its calendar if it is not the Limiter's.
//
// Format 1 ends with the receipt, and a bucket's receipt there is the key's usage just
// after the reservation.
const holdFormat = 2

// MarshalBinary saves the Hold, for [Limiter.RestoreHold]. Note the open holds, Save their
// Limiter, and then marshal them. The snapshot then has every charge that they can refund,
// and they know of every Reset in it. The bytes have no checksum of their own.
func (h Hold) MarshalBinary() ([]byte, error) {
	b := appendNumbers(nil, holdFormat)
	if h.state == nil || h.state.Load() != h.generation {
		return b, nil
	}
	ks := h.key.keyspace
	if ks == nil {
		return nil, errors.New("only a hold on a Limiter can be saved")
	}
	var r receipt
	var lowest, seen algorithms.Entry
	var pace algorithms.Pace
	if ks.isBucket {
		r, lowest, seen, pace = h.key.exportHold(h.receipt, h.serial)
	} else {
		r = ks.ageReceipt(h.receipt, ks.version.Load())
	}
	b = binary.LittleEndian.AppendUint64(b, ks.hasher.Uint64(0))
	b = binary.LittleEndian.AppendUint64(b, h.key.fp)
	estimate := h.estimate
	if ks.isPlaces && !h.key.holdsPlaces(r.Units) {
		estimate = 0
	}
	b = appendNumbers(appendLimit(b, r.version.limit), estimate)
	epoch := -ks.dateOffset(r.version) // instants are saved as dates
	if r.At < longAgo+epoch || !ks.isBucket && h.key.wasReset(h.serial) {
		r.At = longAgo + epoch
	}
	if b = appendEntry(b, r.Entry, epoch); ks.isBucket {
		b = appendEntry(appendEntry(b, lowest, epoch), seen, epoch)
	}
	if under := h.key.under; under != nil {
		b = appendCalendar(appendLimit(appendPace(b, pace), under.limit), under.limit)
	} else if pace != (algorithms.Pace{}) {
		b = appendPace(b, pace)
	}
	return b, nil
}

// RestoreHold returns the Hold that [Hold.MarshalBinary] saved, once Restore
// has loaded a snapshot of the Limiter that it came from. Restore each Hold
// once: every result can be settled. Restore them in any order, but all before
// the first is settled, or a bucket may refund less. A hold on places takes
// them again, even past the limit.
//
// The error is [ErrDamaged], [ErrNewerFormat] or [ErrIncompatible].
func (l *Limiter) RestoreHold(data []byte) (Hold, error) {
	d := decoder{rest: data}
	format := d.format(holdFormat)
	if len(d.rest) == 0 {
		return Hold{}, d.err
	}
	check, fp, limit, estimate, entry := d.fixed(), d.fixed(), d.limit(), d.number(maxUnits), d.entry(0)
	lowest, seen := entry, entry
	if limit.Algorithm.IsBucket() && format > 1 {
		lowest, seen = d.entry(0), d.entry(0)
	}
	var pace algorithms.Pace
	var under Limit
	if len(d.rest) > 0 && format > 1 {
		if pace = d.pace(); len(d.rest) > 0 {
			under = d.limit()
			d.calendar(&under)
		}
	}
	if d.end(); fp == 0 {
		d.fail("it has no key")
	}
	if d.err != nil {
		return Hold{}, d.err
	}
	ks := l.current()
	if check != ks.hasher.Uint64(0) {
		return Hold{}, fmt.Errorf("%w: the hold is from another limiter; restore that one's snapshot first", ErrIncompatible)
	}
	old, err := newLimitVersion(limit, false, ks.options)
	if err != nil {
		return Hold{}, fmt.Errorf("%w: %w", ErrDamaged, err)
	}
	if err := limit.CheckCarryOver(ks.version.Load().limit); err != nil {
		return Hold{}, err
	}
	k := Key{ks, fp, nil}
	if under != (Limit{}) {
		view, err := l.Under(under)
		if err != nil {
			return Hold{}, fmt.Errorf("%w: %w", ErrDamaged, err)
		}
		// Under prepares only the keyspace in force, and Restore may have replaced ks before it.
		if k.under = view.under; ks != l.current() {
			return l.RestoreHold(data)
		}
	}
	if ks.isBucket && entry.Units >= estimate {
		entry = algorithms.Entry{At: entry.At, Units: estimate}
	}
	h := Hold{key: k, estimate: estimate, receipt: k.restoreReceipt(entry, old, pace)}
	if ks.isBucket && estimate > 0 {
		h.serial = k.reopenHold(lowest, k.restoreReceipt(seen, old, pace))
	} else if ks.isPlaces {
		var lk lookup
		ks.decideSlow(&lk, fp, estimate, algorithms.Hold|algorithms.Charge)
		h.receipt = lk.receipt()
	}
	h.open()
	return h, nil
}
