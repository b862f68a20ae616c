package algorithms

// leakyBucket is a token bucket read another way: a key's usage is the queue
// ahead of the next call, whose Delay is the time until that queue is gone.
type leakyBucket struct{ bucket }

// NewLeakyBucket returns a queue of Burst places that drains at the rate.
func NewLeakyBucket(l Limit) (Rule, error) {
	b, err := newBucket(l)
	if err != nil {
		return nil, err
	}
	return &leakyBucket{*b}, nil
}

func (q *leakyBucket) Traits() Traits {
	t := q.bucket.Traits()
	t.Precise = true
	return t
}

func (q *leakyBucket) Meter(base int64, _ int) Meter { return &leakyBucket{*q.at(base)} }

func (q *leakyBucket) Step(word uint64, now, cost int64, mode Mode) (uint64, Verdict) {
	delay := q.nanos(sub(word, q.ticks(now)))
	if mode&Prompt != 0 && delay > 0 {
		return word, Verdict{RetryAfter: delay}
	}
	next, v := q.bucket.Step(word, now, cost, mode)
	if v.RetryAfter == 0 && mode&Charge == 0 {
		v.Delay = delay
	}
	return next, v
}

func (q *leakyBucket) Carry(from Meter, word uint64, since int64) uint64 {
	return q.bucket.Carry(&from.(*leakyBucket).bucket, word, since)
}
