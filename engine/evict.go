package engine

import (
	"math"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"time"
)

const (
	// sampleSize is how many keys are read to choose the threshold for eviction.
	// Fewer do once enoughLight of them are light, since then only light keys go.
	sampleSize, enoughLight = 512, 96
	// A shard has many rested keys if over 1/glanceDivisor of its first glanceSize are.
	glanceSize, glanceDivisor = 16, 8
	searchPause               = int64(time.Second)
	// One eviction takes at most 1/maxEvictDivisor of a shard's keys. If under
	// 1/minEvictDivisor are light (have used no more than the newcomer), heavier
	// ones go too. Otherwise every insert would rebuild a table, and new keys
	// would evict each other before any reached its limit.
	maxEvictDivisor = 3
	minEvictDivisor = 64
	minEvictKeys    = 4 // the same minimum as a count, for a small cap
	// While one caller evicts, others may pass the cap by 1/overshootDivisor of
	// it. Beyond that they evict too, so a stalled evictor blocks nobody.
	overshootDivisor = 64
	// While the excess is within that margin, a caller stops after maxRounds
	// evictions, or other callers' inserts could keep it evicting for ever.
	maxRounds = 4
	// anyExcess is the divisor that makes overCap true as soon as the cap is passed.
	anyExcess = math.MaxInt
)

type evictor struct {
	busy atomic.Bool
	// next is a fingerprint that cycles through the shards, so that each has gathered
	// its share of new keys before it is evicted from again.
	next atomic.Uint64
	// dropRested goes on from the fingerprint searchFrom, and not before the instant searchAt.
	searchFrom atomic.Uint64
	searchAt   atomic.Int64
}

// newcomer is the key whose first write passed the cap. It is not evicted.
type newcomer struct {
	fp      uint64
	usage   uint64        // what that write used, whatever has been added since
	version *limitVersion // the limit on whose scale usage is
}

// overCap reports whether the keys exceed their cap by more than cap/divisor.
func (ks *keyspace) overCap(divisor int) bool {
	return ks.keys.Load()-int64(ks.maxKeys) > int64(ks.maxKeys/divisor)
}

// evict brings the keys back under their cap. Restore passes the zero newcomer.
// A key that holds a place is never evicted; see hasRoom.
func (ks *keyspace) evict(added newcomer) {
	rounds := maxRounds
	if added == (newcomer{}) {
		rounds = math.MaxInt
	}
	for more := !ks.isPlaces; more && ks.overCap(anyExcess); {
		first := rounds > 0 && ks.evictor.busy.CompareAndSwap(false, true)
		if !first && !ks.overCap(overshootDivisor) {
			return // the evictor looks again when it has finished, as does the next insert
		}
		evicted := ks.evicted.Load()
		more = ks.evictOnce(added)
		if first {
			ks.evictor.busy.Store(false)
			if ks.evicted.Load() != evicted {
				rounds--
			}
		}
	}
}

// evictOnce samples the next shards, and drops their least used keys. It
// reports false if there was no key to sample.
//
// A key's position is its hash, so the first keys of a table are a fair sample.
// Where tables are small the sample spans several, or all.
func (ks *keyspace) evictOnce(added newcomer) bool {
	usages, sampled := make([]uint64, 0, sampleSize), make([]part, 0, 8)
	ver, next := ks.version.Load(), ks.evictor.next.Load()
	if added.version != ver {
		added.usage = 0 // it cannot be compared, so only the fewest keys go
	}
	var end uint64
	var light int
sampling:
	for at, p := range ks.parts(next) {
		sampled, end = append(sampled, p), p.after(at)
		now := ks.clock.NowNano()
		for fp, word := range p.table.All() {
			if fp == added.fp {
				continue
			}
			usage := p.table.Meta.weight(word, now)
			if usages = append(usages, usage); usage <= added.usage {
				light++
			}
			if len(usages) == sampleSize || light == enoughLight {
				break sampling
			}
		}
	}
	if len(usages) == 0 {
		return false
	}
	filter := &dropFilter{version: ver, salt: rand.Uint64() | 1, keep: added.fp}
	if filter.threshold, filter.share = evictionThreshold(usages, added.usage); filter.threshold > 0 && ks.dropRested() {
		return true
	}
	// If another caller has evicted meanwhile, the sample may lack the light keys.
	if !ks.overCap(anyExcess) || !ks.evictor.next.CompareAndSwap(next, end) {
		return true
	}
	for _, p := range sampled {
		ks.drop(p, filter)
	}
	return true
}

// dropRested drops the rested keys of a shard that has many, and reports whether it found one.
// Shards shed rested keys at different times, so the one whose turn it is may have none while
// others do. A search that finds none is not repeated for a while.
//
// It must not come before that shard is sampled. A shard that is cleared out of turn while all
// have rested keys would reach its turn with no light ones, and give up heavy ones.
func (ks *keyspace) dropRested() bool {
	now := ks.clock.NowNano()
	if now < ks.evictor.searchAt.Load() {
		return false
	}
	for at, p := range ks.parts(ks.evictor.searchFrom.Load()) {
		seen, rested := 0, 0
		for _, word := range p.table.All() {
			if p.table.Meta.weight(word, max(now, p.table.Meta.base)) == 0 {
				rested++
			}
			if seen++; seen == glanceSize {
				break
			}
		}
		if rested*glanceDivisor > seen {
			ks.evictor.searchFrom.Store(p.after(at))
			ks.drop(p, restedOnly)
			return true
		}
	}
	ks.evictor.searchAt.Store(now + searchPause)
	return false
}

// evictionThreshold chooses which keys to evict, from a sample of usages: all
// below threshold, and share/2^32 of those exactly at it. If enough keys are
// rested, only they go. Next come the light keys, which have used no more than
// the newcomer, so that a flood of new keys does not displace heavier ones.
func evictionThreshold(usages []uint64, newcomer uint64) (threshold, share uint64) {
	slices.Sort(usages)
	below := func(usage uint64) int {
		i, _ := slices.BinarySearch(usages, usage)
		return i
	}
	least := max(len(usages)/minEvictDivisor, 1)
	if below(1) >= least {
		return 0, 0
	}
	// Half of the light keys stay, so that a few new keys called in turn last
	// long enough to grow heavier.
	light := below(newcomer + 1)
	victims := max(min(light/2, len(usages)/maxEvictDivisor), 1)
	if least = max(least, min(minEvictKeys, len(usages)/16)); light < least {
		victims = min(2*least, (len(usages)+1)/2)
	}
	threshold = usages[victims-1]
	lighter := below(threshold)
	return threshold, uint64(victims-lighter) << 32 / uint64(below(threshold+1)-lighter)
}
