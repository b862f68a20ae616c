package algorithms

// NewLeakyBucket returns a queue of Burst places that drains at the rate. Its
// state is a token bucket's, read another way: a key's usage is the queue ahead
// of the next call, and that call's Delay is the time until the queue is gone.
func NewLeakyBucket(l Limit) (Rule, error) { return newBucket(l, true) }

// enqueue takes the ticks queued ahead of a call and the ticks by which the
// call would overfill the queue. It returns the ticks that must drain before
// the call is admitted, and its Delay if it is admitted now.
func (b *bucket) enqueue(ahead, excess uint64, mode Mode) (uint64, int64) {
	switch {
	case mode&Prompt != 0:
		return ahead, 0
	case excess > 0 || mode&Charge != 0:
		return excess, 0
	}
	return 0, b.nanos(ahead)
}
