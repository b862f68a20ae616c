package engine

import (
	"sync/atomic"

	"github.com/weir/weir/algorithms"
	"github.com/weir/weir/clock"
	"github.com/weir/weir/shard"
)

type table = shard.Table[frame]

// frame says how to read a table's words.
type frame struct {
	meter  algorithms.Meter
	regime *regime
	// The table serves instants from base to span after it. Keys that were
	// rested at base may be missing, so an older reading must not be used.
	base     int64
	span     uint64
	capacity uint64          // the regime's, one load nearer
	heap     algorithms.Heap // meter, if it is one
	// purge is set before the table is frozen to drop keys, so that whoever
	// helps with the rebuild drops the same ones.
	purge atomic.Pointer[purge]
}

// covers reports whether the table serves now.
func (f *frame) covers(now int64) bool { return uint64(now-f.base) <= f.span }

// empty stands in every shard that has no keys. It has no regime, so whoever
// wants to use it replaces it.
var empty = shard.NewTable[frame](0)

// store is everything that a Limiter knows about its keys.
type store struct {
	// Read by every decision, and written almost never.
	shards  shard.Set[frame]
	regime  atomic.Pointer[regime]
	cache   *clock.Cache // the clock's, or if precise is set one that stays empty
	precise bool
	hasher  shard.Hasher
	options
	// trace, which only tests set, is called between the steps of a write.
	trace func(step)

	_ [64]byte
	// keys counts the words that are not 0 in the current tables, and entries
	// their Size. They rise after the CAS that adds to them and fall before a
	// rebuild drops keys, so while calls are under way they can only be low.
	keys, entries     atomic.Int64
	evicted, rebuilds atomic.Int64
	_                 [64]byte

	evictor evictor
	sweeper sweeper
	waiters waiters
}

func newStore(limit Limit, o options, hasher *shard.Hasher, closed <-chan struct{}) (*store, error) {
	r, err := newRegime(limit, o)
	if err != nil {
		return nil, err
	}
	s := &store{shards: shard.NewSet(o.maxKeys, empty), cache: o.clock.Cache(), precise: r.Precise, hasher: *hasher, options: o}
	if s.precise {
		s.cache = new(clock.Cache)
	}
	r.start(o.clock)
	s.regime.Store(r)
	s.sweeper.stop = make(chan struct{})
	s.waiters.closed = closed
	return s, nil
}

// step names a point at which a goroutine can be suspended in a test.
type step uint8

const (
	stepComputed   step = iota // has the next word, and has written nothing to the table
	stepClaimed                // has a slot for a new key, whose word is still 0
	stepStored                 // has stored the word, and not yet counted a new key
	stepLost                   // lost a race for a word
	stepFreezing               // has frozen half of a table
	stepFrozen                 // has frozen all of it
	stepCopied                 // has a private copy
	stepDiscounted             // has lowered the counts by what the copy lacks
	stepPublished              // has replaced the table
	stepEvicting               // has become the evictor
	stepAnnounced              // has published a new limit, and not yet its instant
)

func (s *store) reach(at step) {
	if s.trace != nil {
		s.trace(at)
	}
}
