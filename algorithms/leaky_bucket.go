package algorithms

// leakyBucket has a token bucket's state, but reads a key's usage as a queue. A
// call's Delay is the time that the queue ahead of it takes to drain.
type leakyBucket struct{ Bucket }

// NewLeakyBucket returns a queue of Burst places that drains at the rate.
func NewLeakyBucket(l Limit) (CompiledLimit, error) {
	b, err := newBucket(l)
	if err != nil {
		return nil, err
	}
	return &leakyBucket{*b}, nil
}

func (q *leakyBucket) Traits() Traits {
	t := q.Bucket.Traits()
	t.Precise = true
	return t
}

func (q *leakyBucket) Meter(base int64, _ int) Meter { return &leakyBucket{*q.withBase(base)} }

func (q *leakyBucket) Step(word uint64, now, cost int64, mode Mode) (uint64, Outcome) {
	delay := q.nanos(sub(word, q.instant(now)))
	if mode&NoDelay != 0 && delay > 0 {
		return word, Outcome{RetryAfter: delay}
	}
	next, out := q.Bucket.Step(word, now, cost, mode)
	if out.RetryAfter == 0 && mode&Charge == 0 {
		out.Delay = delay
	}
	return next, out
}

func (q *leakyBucket) CarryOver(from Meter, word uint64, since int64) uint64 {
	return q.Bucket.CarryOver(&from.(*leakyBucket).Bucket, word, since)
}
