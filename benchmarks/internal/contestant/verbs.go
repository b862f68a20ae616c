package contestant

import (
	"context"
	"encoding/binary"
	"net/netip"

	"github.com/weir/weir/benchmarks/internal/measure"
	"github.com/weir/weir/engine"
	"github.com/weir/weir/internal/view"
)

// Allow calls Allow.
func Allow(l *engine.Limiter) measure.Loop {
	return func(keys []string) (n int) {
		for _, key := range keys {
			n += count(l.Allow(key))
		}
		return n
	}
}

// consume reads every field of a decision, so that the compiler can drop the
// work for none of them. It is 1 for an admission.
func consume(d engine.Decision) int {
	return count(d.Allowed && d.Remaining|int64(d.RetryAfter|d.ResetAfter|d.Delay) >= 0)
}

// Take calls Take.
func Take(l *engine.Limiter) measure.Loop {
	return func(keys []string) (n int) {
		for _, key := range keys {
			n += consume(l.Take(key, 1))
		}
		return n
	}
}

// TakeNow calls Take, and counts an admission only if it has no delay.
func TakeNow(l *engine.Limiter) measure.Loop {
	return func(keys []string) (n int) {
		for _, key := range keys {
			d := l.Take(key, 1)
			n += count(d.Allowed && d.Delay == 0)
		}
		return n
	}
}

// Peek calls Peek, after Take for keys that Peek finds unused, so that it reads stored keys.
func Peek(l *engine.Limiter) measure.Loop {
	capacity := l.Limit().Capacity()
	return func(keys []string) (n int) {
		for _, key := range keys {
			d := l.Peek(key, 1)
			if d.Remaining == capacity {
				d = l.Take(key, 1)
			}
			n += consume(d)
		}
		return n
	}
}

// Charge calls Charge.
func Charge(l *engine.Limiter) measure.Loop {
	return func(keys []string) (n int) {
		for _, key := range keys {
			n += consume(l.Charge(key, 1))
		}
		return n
	}
}

// Wait calls Wait.
func Wait(l *engine.Limiter) measure.Loop {
	ctx := context.Background()
	return func(keys []string) (n int) {
		for _, key := range keys {
			n += count(l.Wait(ctx, key, 1) == nil)
		}
		return n
	}
}

// ReserveSettle reserves two units and refunds one.
func ReserveSettle(l *engine.Limiter) measure.Loop {
	return func(keys []string) (n int) {
		for _, key := range keys {
			hold, d := l.Reserve(key, 2)
			n += count(hold.Settle(1) && d.Allowed)
		}
		return n
	}
}

// AcquireSettle is ReserveSettle through Acquire, which never has to wait.
func AcquireSettle(l *engine.Limiter) measure.Loop {
	ctx := context.Background()
	return func(keys []string) (n int) {
		for _, key := range keys {
			hold, err := l.Acquire(ctx, key, 2)
			n += count(hold.Settle(1) && err == nil)
		}
		return n
	}
}

// Usage calls Usage, after Take for keys that it finds unused, so that it reads stored keys.
func Usage(l *engine.Limiter) measure.Loop {
	return func(keys []string) (n int) {
		for _, key := range keys {
			n += count(l.Usage(key).Used > 0 || l.Take(key, 1).Allowed)
		}
		return n
	}
}

// TakeReset takes a unit and resets the key.
func TakeReset(l *engine.Limiter) measure.Loop {
	return func(keys []string) (n int) {
		for _, key := range keys {
			n += consume(l.Take(key, 1))
			l.Reset(key)
		}
		return n
	}
}

// TakeSetLimit calls Take, and changes the rate once in so many calls. It is for one goroutine.
func TakeSetLimit(every int) Verb {
	return func(l *engine.Limiter) measure.Loop {
		take, limit, calls := Take(l), l.Limit(), 0
		return func(keys []string) int {
			if calls += len(keys); calls >= every {
				calls = 0
				limit.Rate ^= 1
				if l.SetLimit(limit) != nil {
					return 0
				}
			}
			return take(keys)
		}
	}
}

// TakeBatch calls TakeBatch on so many keys at a time. It is for one goroutine.
func TakeBatch(size int) Verb {
	return func(l *engine.Limiter) measure.Loop {
		out := make([]engine.Decision, size)
		return func(keys []string) (n int) {
			for len(keys) > 0 {
				batch := keys[:min(size, len(keys))]
				keys = keys[len(batch):]
				l.TakeBatch(batch, 1, out[:len(batch)])
				for i := range batch {
					n += count(out[i].Allowed)
				}
			}
			return n
		}
	}
}

// TakeBytes gives the key as a byte slice.
func TakeBytes(l *engine.Limiter) measure.Loop {
	return func(keys []string) (n int) {
		for _, key := range keys {
			n += consume(l.Bytes(view.Bytes(key)).Take(1))
		}
		return n
	}
}

// TakeUint64 gives a key of 8 bytes as a number.
func TakeUint64(l *engine.Limiter) measure.Loop {
	return func(keys []string) (n int) {
		for _, key := range keys {
			n += consume(l.Uint64(binary.LittleEndian.Uint64(view.Bytes(key))).Take(1))
		}
		return n
	}
}

// TakeAddr gives a key of 8 bytes folded into an IPv4 address.
func TakeAddr(l *engine.Limiter) measure.Loop {
	return func(keys []string) (n int) {
		for _, key := range keys {
			x := binary.LittleEndian.Uint64(view.Bytes(key)) * 0x9e3779b97f4a7c15
			n += consume(l.Addr(netip.AddrFrom4([4]byte{byte(x >> 56), byte(x >> 48), byte(x >> 40), byte(x >> 32)})).Take(1))
		}
		return n
	}
}
