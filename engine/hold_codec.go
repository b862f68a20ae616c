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
// ledger exports.
//
// Format 1 lacks those two, and a bucket's receipt there is the key's usage just
// after the reservation.
const holdFormat = 2

// MarshalBinary saves the Hold, for [Limiter.RestoreHold]. Save holds before
// their Limiter, so that its snapshot has every charge that they can refund.
// The bytes have no checksum of their own.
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
	if ks.isBucket {
		r, lowest, seen = h.key.exportHold(h.receipt, h.serial)
	} else {
		r = ks.ageReceipt(h.receipt, ks.version.Load())
	}
	b = binary.LittleEndian.AppendUint64(b, ks.hasher.Uint64(0))
	b = binary.LittleEndian.AppendUint64(b, h.key.fp)
	b = appendNumbers(appendLimit(b, r.version.limit), h.estimate)
	epoch := -ks.dateOffset(r.version) // instants are saved as dates
	if r.At < longAgo+epoch || !ks.isBucket && h.key.wasReset(h.serial) {
		r.At = longAgo + epoch
	}
	if b = appendEntry(b, r.Entry, epoch); ks.isBucket {
		b = appendEntry(appendEntry(b, lowest, epoch), seen, epoch)
	}
	return b, nil
}

// RestoreHold returns the Hold that [Hold.MarshalBinary] saved, once Restore
// has loaded a snapshot of the Limiter that it came from. Restore each Hold
// once: every result can be settled. Restore them in any order, but all before
// the first is settled, or a bucket may refund less.
//
// The error is [ErrDamaged], [ErrNewerFormat] or [ErrIncompatible].
func (l *Limiter) RestoreHold(data []byte) (Hold, error) {
	d := decoder{rest: data}
	format := int64(holdFormat)
	if len(data) > 0 && data[0] == 1 {
		format = 1
	}
	if d.format(format); len(d.rest) == 0 {
		return Hold{}, d.err
	}
	check, fp, limit, estimate, entry := d.fixed(), d.fixed(), d.limit(), d.number(maxUnits), d.entry(0)
	lowest, seen := entry, entry
	if limit.Algorithm.IsBucket() && format > 1 {
		lowest, seen = d.entry(0), d.entry(0)
	}
	if d.end(); fp == 0 {
		d.fail("it has no key")
	}
	if d.err != nil {
		return Hold{}, d.err
	}
	ks := l.keyspace.Load()
	if check != ks.hasher.Uint64(0) {
		return Hold{}, fmt.Errorf("%w: the hold is from another limiter; restore that one's snapshot first", ErrIncompatible)
	}
	old, err := newLimitVersion(limit, ks.options)
	if err != nil {
		return Hold{}, fmt.Errorf("%w: %w", ErrDamaged, err)
	}
	if err := limit.CheckCarryOver(ks.version.Load().limit); err != nil {
		return Hold{}, err
	}
	if ks.isBucket && entry.Units >= estimate {
		entry = algorithms.Entry{At: entry.At, Units: estimate}
	}
	h := Hold{key: Key{ks, fp}, estimate: estimate, receipt: ks.restoreReceipt(entry, old)}
	if ks.isBucket && estimate > 0 {
		h.serial = h.key.reopenHold(lowest, ks.restoreReceipt(seen, old))
	}
	h.open()
	return h, nil
}
