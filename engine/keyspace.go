package engine

import (
	"sync/atomic"

	"github.com/weir/weir/algorithms"
	"github.com/weir/weir/clock"
	"github.com/weir/weir/shard"
)

type table = shard.Table[tableMeta]

// tableMeta is what is needed to interpret a table's words. All but its atomic
// fields is fixed before the table is shared.
type tableMeta struct {
	// With the table's slots, these four make the one cache line of it that decide reads.
	meter   algorithms.Meter
	version *limitVersion
	// The table serves instants from base to span after it. Keys that were
	// rested at base may be missing, so an older reading must not be used.
	base int64
	span uint64

	cells    cells
	counting algorithms.Counting // meter, unless it is a bucket
	indirect algorithms.Indirect // meter if it is Indirect, and else nil
	fenced   bool                // see fenceRefunds
	scan     atomic.Int32        // whether a key of places may be dropped; see hasRoom
	// filter is set before the table is frozen to drop keys, so that every
	// goroutine that joins the rebuild drops the same ones.
	filter atomic.Pointer[dropFilter]
	// spare, likewise, is how many more keys than it has the copy is sized for.
	spare atomic.Int32
	// successor is set once, by the first rebuild to finish its copy, or by seal.
	successor atomic.Pointer[successor]
	// sealed, if set, makes this table a seal. It is the last table that its shard had,
	// or emptyTable once those keys have moved.
	sealed *table
	// This makes a table five cache lines. With four, the first lines of all
	// shards would compete for a quarter of the cache.
	_ [80]byte
}

// covers reports whether the table serves now.
func (meta *tableMeta) covers(now int64) bool { return uint64(now-meta.base) <= meta.span }

// emptyTable is shared by every shard that has no keys. Its version is nil and
// so never current, which makes find replace it before anything is written.
var emptyTable = shard.NewTable[tableMeta](0, 0)

// keyspace is all the keys of a Limiter, with their usage and their limit. It is
// apart from the Limiter so that Restore can replace it in one step.
type keyspace struct {
	// Read by every decision, and written almost never.
	layout  atomic.Pointer[layout]
	version atomic.Pointer[limitVersion]
	// unqueued is version while no Wait is blocked, and else nil, so that decide
	// checks both with one load. It is written under waiters.mu.
	unqueued      atomic.Pointer[limitVersion]
	ledgers       atomic.Pointer[ledgerShards] // nil until a Reset, or until a bucket needs one
	id            uint64                       // distinct for each keyspace; see takingOrder
	isBucket      bool
	isPlaces      bool
	isTokenBucket bool
	isIndirect    bool
	cache         *clock.Cache // the clock's, or if precise is set one that stays empty
	precise       bool
	denying       atomic.Bool // see denyByCache
	options
	hasher shard.Hasher // its end, which only long keys use, keeps the counts apart from the rest

	// keys counts the words that are not 0 in the current tables, and entries sums
	// their Indirect.Size. Both rise after the CAS that adds to them and fall
	// before a rebuild drops keys, so during a race they can be too low but not
	// too high.
	keys, entries     counter
	evicted, rebuilds atomic.Int64
	generation        atomic.Uint64 // of places; see places.go
	_                 [64]byte

	evictor evictor
	merger  merger
	sweeper sweeper
	waiters waiters
	origin  *origin // nil unless Restore made this keyspace
}

var (
	keyspaceIDs atomic.Uint64
	noCache     clock.Cache
)

func newKeyspace(limit Limit, perKey bool, o options, hasher *shard.Hasher, closed <-chan struct{}) (*keyspace, error) {
	ver, err := newLimitVersion(limit, perKey, o)
	if err != nil {
		return nil, err
	}
	ks := &keyspace{cache: o.clock.Cache(), precise: ver.Precise, hasher: *hasher, options: o}
	if ks.precise {
		ks.cache = &noCache
	}
	ver.start(o.clock)
	ks.id, ks.isBucket, ks.isPlaces = keyspaceIDs.Add(1), ver.bucket != nil, limit.Algorithm == Concurrent
	ks.isTokenBucket, ks.isIndirect = limit.Algorithm == TokenBucket, limit.Algorithm == SlidingLog
	ks.layout.Store(newLayout(1, emptyTable))
	ks.publish(ver)
	ks.waiters.closed = closed
	return ks, nil
}
