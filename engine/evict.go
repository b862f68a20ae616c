package engine

import (
	"math/rand/v2"
	"slices"
	"sync/atomic"
)

const (
	// sampleSize keys stand for all when the bar for eviction is set.
	sampleSize = 512
	// One eviction takes from 1/leastShare to 1/mostShare of a shard's keys.
	// Taking fewer would make every insert rebuild, and let new keys push each
	// other out before their limit could bite.
	leastShare = 64
	mostShare  = 3
	// While one caller evicts, others pass the cap by up to 1/overshootShare
	// before they evict too, so that a stalled evictor stops nobody.
	overshootShare = 64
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
	const byAny = 1<<31 - 1
	var newcomer uint64
	if at != nil {
		newcomer = at.table.Frame.meter.Weigh(at.word, at.now)
	}
	for more := true; more && s.overCap(byAny); {
		first := s.evictor.busy.CompareAndSwap(false, true)
		if !first && !s.overCap(overshootShare) {
			return // the evictor looks again when it has finished
		}
		s.reach(stepEvicting)
		more = s.evictOnce(spare, newcomer)
		if first {
			s.evictor.busy.Store(false)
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
	s.evictor.turn.Store(end)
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
	victims := max(min(below(newcomer+1), len(weights)/mostShare), least)
	weight = weights[victims-1]
	lighter := below(weight)
	return weight, uint64(victims-lighter) << 32 / uint64(below(weight+1)-lighter)
}
