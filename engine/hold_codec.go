package engine

import (
	"encoding/binary"
	"errors"
	"fmt"
)

// A saved Hold of format 1 has these fields, encoded as in codec.go: the format;
// and unless the Hold is inert, the fixed fingerprint of the number 0 (which
// identifies the hash's secret), the key's fixed fingerprint, the limit, the
// estimate and the receipt.
const holdFormat = 1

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
	r := ks.ageReceipt(h.receipt, ks.version.Load())
	b = binary.LittleEndian.AppendUint64(b, ks.hasher.Uint64(0))
	b = binary.LittleEndian.AppendUint64(b, h.key.fp)
	b = appendNumbers(appendLimit(b, r.version.limit), h.estimate)
	return appendEntry(b, r.Entry, -ks.dateOffset(r.version)), nil
}

// RestoreHold returns the Hold that [Hold.MarshalBinary] saved, once Restore
// has loaded a snapshot of the Limiter that it came from. Restore each Hold
// once: every result can be settled.
//
// The error is [ErrDamaged], [ErrNewerFormat] or [ErrIncompatible].
func (l *Limiter) RestoreHold(data []byte) (Hold, error) {
	d := decoder{rest: data}
	if d.format(holdFormat); len(d.rest) == 0 {
		return Hold{}, d.err
	}
	check, fp, limit, estimate, entry := d.fixed(), d.fixed(), d.limit(), d.number(maxUnits), d.entry(0)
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
	r := ks.version.Load()
	if err := limit.CheckCarryOver(r.limit); err != nil {
		return Hold{}, err
	}
	entry.At -= ks.dateOffset(r)
	if limit != r.limit {
		entry = old.compiled.AgeReceipt(entry, r.start(ks.clock))
	}
	return Hold{key: Key{ks, fp}, estimate: estimate, receipt: receipt{entry, r}}.open(), nil
}
