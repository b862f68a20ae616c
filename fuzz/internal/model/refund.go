package model

import (
	"math/big"
	"slices"
)

// Hold is a reservation.
type Hold struct {
	ID       int // above 0, and unlike that of any other Hold on its key
	Estimate int64
	Made     int64 // the instant
	stamp    int64 // in a window or a log, that of its count
	resets   int   // how many its key had had
}

// Void returns h as if it were from before a Reset of its window or log.
func (h Hold) Void() Hold {
	h.resets = -1
	return h
}

// change is one step in a bucket's history: units taken, or if negative drained.
type change struct {
	units *big.Rat
	hold  int // the ID of the Hold that took them, or 0
}

// replay returns the usage that a history leaves. Refill stops at a full bucket.
func replay(history []change) *big.Rat {
	level := new(big.Rat)
	for _, c := range history {
		level = atLeastZero(level.Add(level, c.units))
	}
	return level
}

// Hold makes a reservation of units that a Reserve has just given k.
func (k Key) Hold(id int, estimate int64) (Key, Hold) {
	if k.limit.Algorithm.IsBucket() && estimate > 0 {
		k.history = append(slices.Clip(k.history), change{whole(-estimate), 0}, change{whole(estimate), id})
		k = k.look()
		k.open = append(k.open, openHold{id, k.level})
	}
	h := Hold{ID: id, Estimate: estimate, Made: k.now, resets: k.resets}
	if !k.limit.Algorithm.IsBucket() {
		h.stamp = k.stamp()
	}
	return k, h
}

// Settle corrects a reservation to its true cost. A bucket then stands as if the
// reservation had been for that cost all along. An excess is charged now. Places are
// freed whatever the cost.
func (k Key) Settle(h Hold, actual int64) Key {
	unused := h.Estimate - max(actual, 0)
	if k.limit.Algorithm == Concurrent {
		unused = h.Estimate
	}
	switch {
	case unused < 0:
		return k.spend(-unused)
	case h.resets != k.resets:
		return k
	case !k.limit.Algorithm.IsBucket():
		return k.adjust(h.stamp, -unused)
	}
	k.history = slices.Clone(k.history)
	for i, c := range k.history {
		if c.hold == h.ID {
			k.history[i].units = whole(h.Estimate - unused)
		}
	}
	k.level = replay(k.history)
	return k
}

// openHold is a Hold, and the lowest usage since it was made that is known for sure.
type openHold struct {
	id     int
	lowest *big.Rat
}

// look notes a bucket's usage. All that is sure of the time since the last look is
// that the usage then seen has drained.
func (k Key) look() Key {
	k.open = slices.Clone(k.open)
	for i, h := range k.open {
		k.open[i].lowest = lesser(h.lowest, k.seen)
	}
	k.seen = k.level
	return k
}

// SettleCautiously is Settle for a limiter that looks at a bucket only when a
// reservation is made or corrected. It refunds less only if other calls came in
// between. A Key is settled in one of the two ways throughout.
func (k Key) SettleCautiously(h Hold, actual int64) Key {
	unused := h.Estimate - max(actual, 0)
	if !k.limit.Algorithm.IsBucket() || h.Estimate == 0 {
		return k.Settle(h, actual)
	}
	if unused != 0 {
		k = k.spend(max(-unused, 0)).look()
	}
	i := slices.IndexFunc(k.open, func(o openHold) bool { return o.id == h.ID })
	if i < 0 {
		return k // it was made before a Reset
	}
	if unused > 0 {
		back := lesser(whole(unused), k.open[i].lowest)
		for j := i; j < len(k.open); j++ {
			k.open[j].lowest = new(big.Rat).Sub(k.open[j].lowest, back)
		}
		for j := range i {
			k.open[j].lowest = lesser(k.open[j].lowest, k.open[i].lowest)
		}
		k = k.Pour(new(big.Rat).Neg(back))
		k.seen = k.level
	}
	k.open = slices.Delete(slices.Clone(k.open), i, i+1)
	return k
}

// SameRefunds reports whether SettleCautiously would treat two keys alike.
func (k Key) SameRefunds(other Key) bool {
	return k.seen.Cmp(other.seen) == 0 &&
		slices.EqualFunc(k.open, other.open, func(a, b openHold) bool { return a.id == b.id && a.lowest.Cmp(b.lowest) == 0 })
}
