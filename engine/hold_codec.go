package engine

import (
	"encoding/binary"
	"errors"
	"fmt"
)

// A saved Hold of format 1 is, in the pieces of codec.go: the format; and
// unless the Hold is inert, the fixed fingerprint of the number 0 (which tells
// one secret from another), the key's, the limit, the estimate and the receipt.
const holdFormat = 1

// MarshalBinary saves the Hold, for [Limiter.RestoreHold]. Save holds before
// their Limiter, so that its snapshot has every charge that they can refund.
// The bytes have no checksum of their own.
func (h Hold) MarshalBinary() ([]byte, error) {
	b := appendNumbers(nil, holdFormat)
	if h.ticket == nil || h.ticket.Load() != h.serial {
		return b, nil
	}
	s := h.key.store
	if s == nil {
		return nil, errors.New("only a hold on a Limiter can be saved")
	}
	r := s.age(h.receipt, s.regime.Load())
	b = binary.LittleEndian.AppendUint64(b, s.hasher.Uint64(0))
	b = binary.LittleEndian.AppendUint64(b, h.key.fp)
	b = appendNumbers(appendLimit(b, r.regime.limit), h.estimate)
	return appendEntry(b, r.Entry, 0), nil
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
	s := l.store.Load()
	if check != s.hasher.Uint64(0) {
		return Hold{}, fmt.Errorf("%w: the hold is from another limiter; restore that one's snapshot first", ErrIncompatible)
	}
	old, err := newRegime(limit, s.options)
	if err != nil {
		return Hold{}, fmt.Errorf("%w: %w", ErrDamaged, err)
	}
	r := s.regime.Load()
	if err := limit.CheckCarryOver(r.limit); err != nil {
		return Hold{}, err
	}
	if limit != r.limit {
		entry = old.rule.Age(entry, r.start(s.clock))
	}
	return Hold{key: Key{s, fp}, estimate: estimate, receipt: receipt{entry, r}}.open(), nil
}
