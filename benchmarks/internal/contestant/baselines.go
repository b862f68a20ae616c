package contestant

import (
	"math"
	"math/bits"
	"sync"
	"sync/atomic"
	"time"

	"github.com/puzpuzpuz/xsync/v3"

	"github.com/weir/weir/benchmarks/internal/result"
	"github.com/weir/weir/shard"
)

// Floor is Weir's hash and one CAS in a flat array of 16-byte slots, at most two
// thirds full like Weir's table. It has no clock and no probing, so keys that
// share a slot share a count: it tells only a rate of 1, whose denial is one
// load, from a rate that is never reached.
func Floor() Contestant {
	return define("floor", result.Floor, func(s Setup) (Limiter, error) {
		slots, hasher := flatArray(s.Keys), shard.NewHasher()
		capacity := uint64(math.MaxUint64)
		if s.Rate == 1 {
			capacity = 1
		}
		return plain(func(keys []string) (n int) {
			for _, key := range keys {
				state := &slots[hasher.String(key)&uint64(len(slots)-1)].state
				for used := state.Load(); used < capacity; used = state.Load() {
					if state.CompareAndSwap(used, used+1) {
						n++
						break
					}
				}
			}
			return n
		})
	})
}

// ClockedFloor is Floor with one reading of the precise clock, which is what it
// writes. It admits everything.
func ClockedFloor() Contestant {
	return define("floor", result.Floor, func(s Setup) (Limiter, error) {
		slots, hasher, start := flatArray(s.Keys), shard.NewHasher(), time.Now()
		return plain(func(keys []string) (n int) {
			for _, key := range keys {
				state := &slots[hasher.String(key)&uint64(len(slots)-1)].state
				n += count(state.CompareAndSwap(state.Load(), uint64(time.Since(start))))
			}
			return n
		})
	})
}

type slot struct{ _, state atomic.Uint64 }

func flatArray(keys int) []slot { return make([]slot, 1<<bits.Len(uint(keys*3/2))) }

// AtomicMap is the obvious fast design: GCRA on an atomic word for each key of
// an xsync map, timed by a plain ticker. It locks to insert and never evicts.
func AtomicMap() Contestant {
	return define("atomic map", result.Baseline, func(s Setup) (Limiter, error) {
		words := xsync.NewMapOf[string, *atomic.Int64]()
		fresh := func() *atomic.Int64 { return new(atomic.Int64) }
		interval, tolerance := int64(s.Per)/s.Rate, int64(s.Per)
		clock, stop := tickingClock()
		return Limiter{Close: stop, Loop: func(keys []string) (n int) {
			for _, key := range keys {
				word, ok := words.Load(key)
				if !ok {
					word, _ = words.LoadOrCompute(key, fresh)
				}
				for {
					due, now := word.Load(), clock.Load()
					next := max(due, now) + interval
					if next-now > tolerance {
						break
					}
					if word.CompareAndSwap(due, next) {
						n++
						break
					}
				}
			}
			return n
		}}, nil
	})
}

func tickingClock() (now *atomic.Int64, stop func()) {
	padded := new(struct {
		_   [64]byte
		now atomic.Int64
		_   [64]byte
	})
	start, ticker, done := time.Now(), time.NewTicker(time.Millisecond), make(chan struct{})
	go func() {
		defer ticker.Stop()
		for {
			select {
			case <-ticker.C:
				padded.now.Store(int64(time.Since(start)))
			case <-done:
				return
			}
		}
	}()
	return &padded.now, func() { close(done) }
}

// MutexBucket is one token bucket for all keys, on the precise clock: the
// reference for how much an exact limiter admits.
func MutexBucket() Contestant {
	return define("mutex bucket", result.Baseline, func(s Setup) (Limiter, error) {
		var (
			mu  sync.Mutex
			due time.Duration
		)
		start, interval := time.Now(), s.Per/time.Duration(s.Rate)
		return plain(func(keys []string) (n int) {
			for range keys {
				mu.Lock()
				now := time.Since(start)
				if next := max(due, now) + interval; next-now <= s.Per {
					due = next
					n++
				}
				mu.Unlock()
			}
			return n
		})
	})
}
