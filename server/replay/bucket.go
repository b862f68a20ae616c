package replay

import "math/bits"

// bucketMeter finds the least count for a bucket.
//
// A bucket admits every request if, in each stretch of time, the units asked for
// are at most its burst plus its refill. Plot the units asked for before each
// request against time: the refill must be as steep as the line from any of
// those points to the present total, less the burst. The steepest such line
// starts on the points' lower convex hull, so only that is kept. And as the count
// only rises, a corner is of no more use once the hull after it is no steeper
// than the refill. That leaves a few points, however long the log.
type bucketMeter struct {
	per, total int64
	hull       []point
	room       [2]point // where hull starts out, which spares most keys a cache miss
}

// add is for a bucket whose burst is its count, which is as good as one more period of refill.
func (b *bucketMeter) add(n *need, now, _, cost int64) {
	b.extend(now, cost)
	n.count = b.reach(n.count, point{now + b.per, b.total})
}

// burstMeter is for a bucket with a burst of its own, which no refill may make up for.
type burstMeter struct {
	fixed, resized bucketMeter
	burst          int64
}

func (b *burstMeter) add(n *need, now, end, cost int64) {
	resized := need{count: n.resized}
	b.resized.add(&resized, now, end, cost)
	b.fixed.extend(now, cost)
	*n = need{b.fixed.reach(max(n.count, 1), point{now, b.fixed.total - b.burst}), resized.count}
}

func (b *bucketMeter) extend(now, cost int64) {
	if b.hull == nil {
		b.hull = b.room[:0]
	}
	p, n := point{now, b.total}, len(b.hull)
	if b.total += cost; n > 0 && b.hull[n-1].at == now {
		return
	}
	for n > 1 && !steeper(p.minus(b.hull[n-1]), b.hull[n-1].minus(b.hull[n-2])) {
		n--
	}
	b.hull = append(b.hull[:n], p)
}

// reach returns the least count, from the one given, whose refill gets from every point to goal.
func (b *bucketMeter) reach(count int64, goal point) int64 {
	first := 0
	for ; ; first++ {
		if way := goal.minus(b.hull[first]); way.units > 0 && steeper(way, point{b.per, count}) {
			count = mulDivUp(way.units, b.per, way.at)
		}
		if first == len(b.hull)-1 || steeper(b.hull[first+1].minus(b.hull[first]), point{b.per, count}) {
			break
		}
	}
	if first > 0 {
		b.hull = b.hull[:copy(b.hull, b.hull[first:])]
	}
	return count
}

func (p point) minus(q point) point { return point{p.at - q.at, p.units - q.units} }

// steeper reports whether p has more units for its time than q. No figure may be negative.
func steeper(p, q point) bool {
	pHi, pLo := bits.Mul64(uint64(p.units), uint64(q.at))
	qHi, qLo := bits.Mul64(uint64(q.units), uint64(p.at))
	return pHi > qHi || pHi == qHi && pLo > qLo
}
