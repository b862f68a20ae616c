package model

import (
	"math/big"
	"slices"
)

// count is the units recorded under one stamp.
type count struct{ stamp, units int64 }

// stamp returns what a call is recorded under: in a log its instant, and otherwise the
// instant one Period before its window ends. A fixed window that has a count runs to
// its end, whichever calendar the call has.
func (k Key) stamp() int64 {
	switch l := k.limit; {
	case l.Algorithm == Concurrent:
		return 0
	case l.Algorithm == SlidingLog:
		return k.now
	case l.Algorithm == FixedWindow && len(k.counts) > 0:
		return k.counts[0].stamp
	case l.Calendar != nil:
		return l.Calendar.End(k.now) - l.Period
	}
	return k.now - k.now%k.limit.Period
}

// weigh returns the units of c that still count at now, rounded up. Only the
// one count of a sliding counter's previous window can have a fraction.
func (l Limit) weigh(c count, now int64) int64 {
	age := now - c.stamp
	switch {
	case age < l.Period, l.Algorithm == Concurrent:
		return c.units
	case l.Algorithm == SlidingCounter && age < 2*l.Period:
		overlap := big.NewInt(2*l.Period - age)
		return divideUp(overlap.Mul(overlap, big.NewInt(c.units)), big.NewInt(l.Period))
	}
	return 0
}

func (k Key) counted(now int64) (sum int64) {
	for _, c := range k.counts {
		sum += k.limit.weigh(c, now)
	}
	return sum
}

// untilExpired searches by halves: left alone, usage only falls, and it is gone
// after two periods.
func (k Key) untilExpired(units int64) int64 {
	tooSoon, enough := int64(0), 2*k.limit.Period
	for enough-tooSoon > 1 {
		if wait := (tooSoon + enough) / 2; k.counted(k.now+wait) <= units {
			enough = wait
		} else {
			tooSoon = wait
		}
	}
	return enough
}

// expire returns k at now, with its own copy of the counts that still matter.
func (k Key) expire(now int64) Key {
	k.now = now
	k.counts = slices.DeleteFunc(slices.Clone(k.counts), func(c count) bool { return k.limit.weigh(c, now) == 0 })
	return k
}

// record adds units, until those that count in full reach the ceiling.
func (k Key) record(units int64) Key {
	room := k.limit.Ceiling
	for _, c := range k.counts {
		if k.now-c.stamp < k.limit.Period {
			room -= c.units
		}
	}
	return k.adjust(k.stamp(), min(units, room))
}

func (k Key) adjust(stamp, by int64) Key {
	k.counts = slices.Clone(k.counts)
	if i := slices.IndexFunc(k.counts, func(c count) bool { return c.stamp == stamp }); i >= 0 {
		k.counts[i].units = max(k.counts[i].units+by, 0)
	} else if by > 0 {
		k.counts = append(k.counts, count{stamp, by})
	}
	return k.expire(k.now)
}
