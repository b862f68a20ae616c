package engine

import (
	"iter"
	"math"
	"sync/atomic"

	"github.com/weir/weir/shard"
)

// layout is a keyspace's shards. There is one at first, so that a small limiter is small and
// stays in the processor's cache. When the keys call for another number, a new layout takes over.
//
// Its shards all start with awaitedTable. Whoever meets that moves their keys in: it
// seals the old shards that have them, and copies their last tables. As in a rebuild,
// nobody waits for another to do so, and the first copy wins. A move drops no key, so
// all copies are as good as each other and the counts do not change.
type layout struct {
	shard.Set[tableMeta]
	// from is the layout before, until no shard awaits it. Only then may another take over.
	from    atomic.Pointer[layout]
	awaited atomic.Int32 // how many shards do
	spare   int          // how many more keys than move in each shard is sized for
}

var (
	// Like emptyTable, these have no version, so no decision uses them.
	awaitedTable = shard.NewTable[tableMeta](0, 0)
	emptySeal    = newSeal(emptyTable)
)

func newLayout(shards int, first *table) *layout { return &layout{Set: shard.NewSet(shards, first)} }

func newSeal(last *table) *table {
	t := shard.NewTable[tableMeta](0, 0)
	t.Meta.sealed = last
	return t
}

// tableFor returns what fp's shard has now. If that has a version, it is the key's table.
func (ks *keyspace) tableFor(fp uint64) *table { return ks.layout.Load().For(fp).Table() }

// part is a shard, as it was at one moment when its keys were in it.
type part struct {
	layout *layout
	shard  *shard.Shard[tableMeta]
	table  *table // may be emptyTable
}

// locate returns fp's part, first moving its keys in if they are awaited.
func (ks *keyspace) locate(fp uint64) part {
	for {
		l := ks.layout.Load()
		sh := l.For(fp)
		if t := sh.Table(); t == awaitedTable {
			ks.moveIn(l, fp)
		} else if t.Meta.sealed == nil {
			return part{l, sh, t}
		}
	}
}

// currentPart is locate, but first rebuilds the table if the limit has changed.
func (ks *keyspace) currentPart(fp uint64) part {
	for {
		p := ks.locate(fp)
		if p.table == emptyTable || p.table.Meta.version == ks.version.Load() {
			return p
		}
		ks.rebuild(p)
	}
}

// parts goes once round all fingerprints, from start. It yields each currentPart, after the
// least fingerprint in it that has not had its turn. If the layout shrinks meanwhile, a
// part can also have keys that an earlier one had.
func (ks *keyspace) parts(start uint64) iter.Seq2[uint64, part] {
	return func(yield func(uint64, part) bool) {
		for at, more := start, true; more; {
			p := ks.currentPart(at)
			first, last := p.layout.Range(at)
			if at == start {
				start = first
			}
			more = last-start < math.MaxUint64 && last-start >= at-start
			if !yield(at, p) {
				return
			}
			at = last + 1
		}
	}
}

// after returns the first fingerprint of the shard that follows fp's.
func (p part) after(fp uint64) uint64 {
	_, last := p.layout.Range(fp)
	return last + 1
}

// resize has a layout of n shards take over from old, unless another has. It moves no key
// into that layout, but first moves in those that old still awaits.
func (ks *keyspace) resize(old *layout, n, spare int) {
	for fp, more := uint64(0), true; more; more = fp != 0 {
		if old.For(fp).Table() == awaitedTable {
			ks.moveIn(old, fp)
		}
		_, last := old.Range(fp)
		fp = last + 1
	}
	next := newLayout(n, awaitedTable)
	next.spare = spare / n
	next.from.Store(old)
	next.awaited.Store(int32(n))
	ks.layout.CompareAndSwap(old, next)
}

// split takes more shards than l has if the keys, counted weight times each, call for that. It reports whether they do.
func (ks *keyspace) split(l *layout, weight int64) bool {
	n := shard.CountFor(weight * min(ks.keys.Load(), int64(ks.maxKeys)))
	if n > len(l.Set) {
		ks.resize(l, n, 0)
	}
	return n > len(l.Set)
}

// refit ends a sweep with the shards for the keys and for spare more, and keeps room for those. It takes
// fewer only if they would do for twice as many, which keeps a limiter near a bound from going to and fro.
func (ks *keyspace) refit(spare int) {
	l, keys := ks.layout.Load(), ks.keys.Load()+int64(spare)
	n := min(shard.CountFor(2*keys), len(l.Set))
	if spare > 0 { // tables with spare room may never fill, and then no call would split them
		n = max(n, shard.CountFor(min(keys, int64(ks.maxKeys))))
	}
	if n != len(l.Set) {
		ks.resize(l, n, spare)
		ks.settle()
	}
}

// settle brings every shard up to date with the layout and the limit.
func (ks *keyspace) settle() { ks.parts(0)(func(uint64, part) bool { return true }) }

// moveIn gives fp's shard of l its first table, and so every other that has keys from the same old shard.
func (ks *keyspace) moveIn(l *layout, fp uint64) {
	from := l.from.Load()
	if from == nil {
		return
	}
	first, last := l.Range(fp)
	if len(from.Set) < len(l.Set) {
		first, last = from.Range(fp)
	}
	buf := scratch.Get().(*[]shard.Slot)
	defer scratch.Put(buf)
	targets, olds := l.Within(first, last), from.Within(first, last)
	sources := make([][]source, len(targets))
	for i := range olds {
		old := ks.seal(&olds[i])
		if old == emptyTable {
			continue
		}
		*buf = freeze(old, *buf)
		for j, slots := range l.Divide(*buf, l.Index(first), len(targets)) {
			if len(slots) > 0 {
				sources[j] = append(sources[j], source{&old.Meta, slots, len(olds) == 1})
			}
		}
	}
	ver, now := ks.afterFreeze()
	for i := range targets {
		if targets[i].Table() != awaitedTable {
			continue
		}
		next := emptyTable
		if sources[i] != nil || l.spare > 0 {
			next = ks.copyKeys(l, ver, now, room{keys: l.spare}, sources[i]...)
		}
		if targets[i].Replace(awaitedTable, next) && l.awaited.Add(-1) == 0 {
			l.from.Store(nil)
		}
	}
	// The old tables need not last until every shard has moved. A slower mover that
	// now finds no keys here finds no target awaiting them either.
	for i := range olds {
		olds[i].Replace(olds[i].Table(), emptySeal)
	}
}

// seal ends a shard of a layout that has been taken over from, and returns its last table.
// The seal is that table's successor, so a rebuild either comes wholly before it or has no effect.
func (ks *keyspace) seal(sh *shard.Shard[tableMeta]) *table {
	for {
		switch t := sh.Table(); {
		case t.Meta.sealed != nil:
			return t.Meta.sealed
		case t == emptyTable:
			sh.Replace(t, emptySeal)
		default:
			ks.succeed(sh, t, newSeal(t), new(successor))
		}
	}
}
