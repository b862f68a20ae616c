package service

import (
	"hash/maphash"
	"sync/atomic"

	"github.com/weir/weir/server/internal/keys"
	"github.com/weir/weir/server/internal/limits"
)

// lastSeen has the bucket with which each of some keys last called CL.THROTTLE. A limit keeps only
// a key's usage, and operators need the rest. It takes no lock, and a new key displaces an old one.
type lastSeen [1 << 15]struct {
	// check sums up the key and the figures, so that a slot which is another key's, or half written, is not believed.
	check                    atomic.Uint64
	maxBurst, count, seconds atomic.Int64
}

var lastSeenSeed = maphash.MakeSeed()

func checkOf(hash uint64, t limits.Throttle) uint64 {
	const odd = 0x9e3779b97f4a7c15
	return ((hash+uint64(t.MaxBurst))*odd+uint64(t.Count))*odd + uint64(t.Seconds)
}

func (l *lastSeen) put(key keys.Key, t limits.Throttle) {
	hash := maphash.Bytes(lastSeenSeed, key)
	if slot, check := &l[hash%uint64(len(l))], checkOf(hash, t); slot.check.Load() != check {
		slot.maxBurst.Store(t.MaxBurst)
		slot.count.Store(t.Count)
		slot.seconds.Store(t.Seconds)
		slot.check.Store(check)
	}
}

func (l *lastSeen) get(key keys.Key) (t limits.Throttle, ok bool) {
	hash := maphash.Bytes(lastSeenSeed, key)
	slot := &l[hash%uint64(len(l))]
	t = limits.Throttle{MaxBurst: slot.maxBurst.Load(), Count: slot.count.Load(), Seconds: slot.seconds.Load()}
	return t, slot.check.Load() == checkOf(hash, t)
}

// underLastSeen returns the limit under the bucket with which a key was last seen, or nil.
func (s *Service) underLastSeen(t target) *limits.Limiter {
	if t.lim.Name() != limits.ThrottleLimit || s.lastSeen == nil {
		return nil
	}
	bucket, ok := s.lastSeen.get(t.key)
	if !ok {
		return nil
	}
	under, _ := limits.UnderThrottle(t.lim, bucket) // it is nil if a reload has made the limit refuse the bucket
	return under
}
