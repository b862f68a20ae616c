package engine

import (
	"math"
	"math/rand/v2"
	"slices"
	"sync/atomic"
)

const (
	// sampleSize keys stand for all when the bar for eviction is set.
	sampleSize = 512
	// An eviction takes at most 1/mostShare of a shard's keys. Keys as light as
	// a newcomer are left at least 1/leastShare of the room: with less, every
	// insert would rebuild, and new keys would push each other out unlimited.
	mostShare  = 3
	leastShare = 64
	leastKeys  = 4 // the same for a small cap
	// While one caller evicts, others pass the cap by up to 1/overshootShare
	// before they evict too, so that a stalled evictor stops nobody.
	overshootShare = 64
	// Within that margin a caller leaves off after this many evictions, or a
	// flood from other callers could keep it at work for ever.
	maxRounds = 4
	// anyShare makes overCap true for the least excess.
	anyShare = math.MaxInt
)

type evictor struct {
	busy atomic.Bool
	// turn goes round the shards, so each has gathered its share of new keys by
	// the time that it is purged.
	turn atomic.Uint64
}

// overCap reports whether a cap is passed by more than its 1/share.
func (s *store) overCap(share int) bool {
	return s.keys.Load()-int64(s.maxKeys) > int64(s.maxKeys/share) || s.entries.Load()-int64(s.maxEntries) > int64(s.maxEntries/share)
}

// evict brings the store back under its caps, after the write at the given
// place took it over. That key is spared. With no place, none is.
func (s *store) evict(spare uint64, at *place) {
	newcomer, rounds := uint64(0), math.MaxInt
	if at != nil {
		newcomer, rounds = at.table.Frame.meter.Weigh(at.word, at.now), maxRounds
	}
	for more := true; more && s.overCap(anyShare); {
		first := rounds > 0 && s.evictor.busy.CompareAndSwap(false, true)
		if !first && !s.overCap(overshootShare) {
			return // the evictor looks again when it has finished, as does the next insert
		}
		s.reach(stepEvicting)
		evicted := s.evicted.Load()
		more = s.evictOnce(spare, newcomer)
		if first {
			s.evictor.busy.Store(false)
			if s.evicted.Load() != evicted {
				rounds--
			}
		}
	}
}

// evictOnce samples the shards whose turn it is, and purges them of their
// lightest keys. It reports false if there was no key to sample.
//
// A key's position is its hash, so the first keys of a table are a fair sample.
// Where tables are small the sample spans several, or all.
func (s *store) evictOnce(spare, newcomer uint64) bool {
	weights := make([]uint64, 0, sampleSize)
	r, first, n := s.regime.Load(), s.evictor.turn.Load(), uint64(len(s.shards))
	end := first
	for ; end-first < n && len(weights) < sampleSize; end++ {
		t := s.current(&s.shards[end%n])
		now := s.clock.NowNano()
		for fp, word := range t.All() {
			if fp != spare {
				weights = append(weights, t.Frame.meter.Weigh(word, now))
			}
			if len(weights) == sampleSize {
				break
			}
		}
	}
	if len(weights) == 0 {
		return false
	}
	// If another caller has evicted meanwhile, the sample may lack the light keys.
	if !s.overCap(anyShare) || !s.evictor.turn.CompareAndSwap(first, end) {
		return true
	}
	p := &purge{regime: r, salt: rand.Uint64() | 1, spare: spare}
	p.weight, p.share = bar(weights, newcomer)
	for i := first; i < end; i++ {
		s.drop(&s.shards[i%n], p)
	}
	return true
}

// bar returns the weight below which keys go, and the share of those with just
// that weight. Rested keys go alone if they are enough. Next come those that
// have used no more than the newcomer, so a flood displaces only its own kind.
func bar(weights []uint64, newcomer uint64) (weight, share uint64) {
	slices.Sort(weights)
	below := func(w uint64) int {
		i, _ := slices.BinarySearch(weights, w)
		return i
	}
	least := max(len(weights)/leastShare, 1)
	if below(1) >= least {
		return 0, 0
	}
	// Half of the light keys stay, so that a few new keys called in turn last
	// long enough to grow heavier.
	light := below(newcomer + 1)
	victims := max(min(light/2, len(weights)/mostShare), 1)
	if least = max(least, min(leastKeys, len(weights)/16)); light < least {
		victims = min(2*least, (len(weights)+1)/2)
	}
	weight = weights[victims-1]
	lighter := below(weight)
	return weight, uint64(victims-lighter) << 32 / uint64(below(weight+1)-lighter)
}
