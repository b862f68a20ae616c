package engine

import (
	"sync"
	"sync/atomic"

	"github.com/weir/weir/algorithms"
	"github.com/weir/weir/shard"
)

// dropFilter says which keys a rebuild drops: the rested ones, those whose usage
// is below threshold, and a share of those exactly at it.
type dropFilter struct {
	version   *limitVersion // the limit on whose scale threshold is; nil if only rested keys go
	threshold uint64
	share     uint64 // out of 2^32
	salt      uint64 // odd; picks the share, independently of position in the table
	keep      uint64 // a fingerprint that stays unless it is rested
	spare     int    // how many more keys than it keeps the copy is sized for
}

func (filter *dropFilter) drops(fp, usage uint64) bool {
	return usage == 0 || fp != filter.keep && (usage < filter.threshold || usage == filter.threshold && fp*filter.salt>>32 < filter.share)
}

// restedOnly drops only rested keys, so it suits every version of the limit.
var restedOnly = new(dropFilter)

var scratch = sync.Pool{New: func() any { return new([]shard.Slot) }}

// rebuild replaces p's table with one of the right size, which serves the present time
// under the present limit, unless another goroutine does so first. Then it splits
// the shards, if the keys have outgrown them.
//
// Unless the table has a dropFilter, rested keys are kept too. Under a generous limit
// every key is rested between its calls, and dropping them would make each call
// an insert.
func (ks *keyspace) rebuild(p part) {
	old := p.table
	if ks.finishRebuild(p.shard, old) {
		return
	}
	if old == emptyTable { // which shards share, so it can have no successor
		ver, now := ks.afterFreeze()
		if p.shard.Replace(old, ks.copyKeys(p.layout, ver, now, room{})) {
			ks.rebuilds.Add(1)
			ks.startSweeping(now)
		}
		return
	}
	buf := scratch.Get().(*[]shard.Slot)
	defer scratch.Put(buf)
	if *buf = freeze(old, *buf); ks.finishRebuild(p.shard, old) {
		return
	}
	ver, now := ks.afterFreeze()
	kept, filter, s := source{&old.Meta, *buf, true}, old.Meta.filter.Load(), new(successor)
	spare := 0
	// Usages under two limits cannot be compared, so the filter is ignored if the
	// limit has changed. Whoever set it will try again.
	if filter != nil && old.Meta.version == ver && (filter.version == nil || filter.version == ver) {
		kept.remove(s, filter, now)
		spare = filter.spare
	}
	next := emptyTable
	if len(kept.slots)+spare > 0 || filter == nil {
		writes := int(old.Meta.spare.Load())
		next = ks.copyKeys(p.layout, ver, now, room{keys: spare + writes, cells: writes}, kept)
	}
	ks.succeed(p.shard, old, next, s)
	// Every rebuild makes room, so a table that is often rebuilt for other reasons never fills.
	// At the cap, calls copy tables all the time, so those should be smaller.
	ks.split(p.layout, 1+min(s.evicted, 1))
}

// freeze makes all of t final, and returns its keys, in buf if that is large enough.
func freeze(t *table, buf []shard.Slot) []shard.Slot {
	buf = t.Freeze(buf)
	t.Meta.cells.freeze(buf)
	return buf
}

// afterFreeze returns the limit and the base for a new table. No word of a table that is
// frozen by now was written later than that base.
func (ks *keyspace) afterFreeze() (ver *limitVersion, base int64) {
	now := ks.clock.Refresh()
	ver = ks.version.Load()
	return ver, max(now, ver.start(ks.clock))
}

// source is keys of a frozen table.
type source struct {
	*tableMeta
	slots []shard.Slot
	whole bool // none of those that the copy is for was dropped
}

// remove takes out the keys that filter drops, and counts them in s.
func (from *source) remove(s *successor, filter *dropFilter, now int64) {
	kept := from.slots[:0]
	for _, slot := range from.slots {
		usage := from.weight(slot.Word, now)
		if !filter.drops(slot.Fingerprint, usage) {
			kept = append(kept, slot)
			continue
		}
		s.evicted += int64(min(usage, 1))
		if from.indirect != nil {
			s.entries.by += from.indirect.Size(slot.Word)
		}
	}
	s.keys.by, from.slots, from.whole = int64(len(from.slots)-len(kept)), kept, false
}

// room is what a table is sized for.
type room struct{ keys, cells int }

// copyKeys returns a table for a shard of l, with the keys of the sources and spare room for more.
func (ks *keyspace) copyKeys(l *layout, ver *limitVersion, now int64, spare room, sources ...source) *table {
	keys, cells := spare.keys, spare.cells
	for _, from := range sources {
		keys, cells = keys+len(from.slots), cells+from.cells.count(from.slots)
	}
	// A copy that drops no key keeps a young base. Its words then need no converting, and
	// still tell the sweep how long each key has rested.
	keeps := len(sources) == 1 && sources[0].whole && sources[0].version == ver && uint64(now-sources[0].base) < sources[0].span/2
	if keeps {
		now = sources[0].base
	}
	t := ks.newTable(l, ver, keys, cells, now)
	if keeps && !ks.isIndirect {
		t.Meta.meter, t.Meta.counting = sources[0].meter, sources[0].counting
	}
	for _, from := range sources {
		carryOver(from.slots, from.tableMeta, &t.Meta, ver.start(ks.clock))
		t.Fill(from.slots)
	}
	return t
}

// maxFullTables bounds a table's spare room, at more than there can be callers.
const maxFullTables = 8

// makeRoom rebuilds a table that had no room for lk's write, or splits the shards if the
// keys have outgrown them, which gives it a new table too.
//
// Calls in progress use up room too, and the copy is sized only for keys. Enough
// of them would fill each new table before any had written, for ever. So a call
// that meets one full table after another asks for spare room: for 8 keys,
// then for 64, and so on. Its requests can all come too late, so it never asks for
// over eight times the room that has just run out.
func (ks *keyspace) makeRoom(lk *lookup, fp uint64) {
	if lk.fullTables > 0 {
		lk.table.Meta.spare.Or(int32(min(1<<(3*lk.fullTables), 8*int64(lk.table.Room()))))
	}
	lk.fullTables = min(lk.fullTables+1, maxFullTables)
	if p := ks.locate(fp); p.table == lk.table && !ks.split(p.layout, 1) {
		ks.rebuild(p)
	}
}

// successor is the copy that replaces a table, and what that copy lacks.
// Rebuilders agree on one before they touch the counts, since their copies can
// differ.
type successor struct {
	// table is nil once it is published, or a goroutine that still held the old
	// table would keep every later one alive.
	table         atomic.Pointer[table]
	keys, entries decrement
	evicted       int64
}

// succeed replaces old with next, which lacks what s counts, unless old has another successor by now.
func (ks *keyspace) succeed(sh *shard.Shard[tableMeta], old, next *table, s *successor) {
	s.table.Store(next)
	old.Meta.successor.CompareAndSwap(nil, s)
	ks.finishRebuild(sh, old)
}

// finishRebuild publishes old's successor if it has one, and reports whether old
// has been replaced.
func (ks *keyspace) finishRebuild(sh *shard.Shard[tableMeta], old *table) bool {
	s := old.Meta.successor.Load()
	if s == nil {
		return sh.Table() != old
	}
	// The counts fall before the table is replaced. If they fell afterwards and
	// this goroutine stalled in between, others would evict keys although there is
	// room.
	ks.keys.lower(&s.keys)
	ks.entries.lower(&s.entries)
	if next := s.table.Load(); next != nil && sh.Replace(old, next) {
		s.table.Store(nil)
		ks.evicted.Add(s.evicted)
		ks.rebuilds.Add(1)
	}
	return true
}

// carryOver converts the words of one table for another, whose limit took effect
// at since.
func carryOver(slots []shard.Slot, from, to *tableMeta, since int64) {
	if _, shift := to.version.windows(); shift != 0 && from.version != to.version {
		shiftWindows(slots, from, to, since, shift)
		return
	}
	for i := range slots {
		if c := from.cells.find(slots[i].Word); c != nil {
			slots[i].Word = to.cells.fill(slots[i].Fingerprint, carryCell(c, from.version, to.version, since))
		} else if to.meter != from.meter {
			slots[i].Word = to.meter.CarryOver(from.meter, slots[i].Word, since)
		}
	}
}

// All of a keyspace's sparse tables have a slot for each key of the cap, within these bounds (16 KiB and 2 MiB).
const minSparseSlots, maxSparseSlots = 1 << 10, 1 << 17

// They never have more than this for each key of the cap, since evictions copy a small table every few keys.
const maxSparseSlotsPerKey = 6

func (ks *keyspace) newTable(l *layout, ver *limitVersion, keys, cells int, now int64) *table {
	sparseSlots := min(ks.maxKeys, maxSparseSlots)
	sparseSlots = max(sparseSlots, min(sparseSlots*maxSparseSlotsPerKey, minSparseSlots))
	t := shard.NewTable[tableMeta](keys, sparseSlots/len(l.Set))
	meta := &t.Meta
	meta.meter, meta.version, meta.base, meta.span = ver.compiled.Meter(ver.meterBase(now), t.Room()), ver, now, uint64(ver.Span)
	meta.fenced = ks.ledgers.Load() != nil
	meta.indirect, _ = meta.meter.(algorithms.Indirect)
	if meta.counting, _ = meta.meter.(algorithms.Counting); ver.perKey && ver.bucket != nil {
		meta.cells = newCells(cells, keys)
	}
	return t
}

// drop rebuilds p's table without the keys that filter selects. It does nothing once that has
// been replaced, since the reasons for the filter may have gone with it. A rebuild
// that is already under way may also win and keep them, so callers check the result.
func (ks *keyspace) drop(p part, filter *dropFilter) {
	if p.table != emptyTable {
		p.table.Meta.filter.Store(filter)
		ks.rebuild(p)
	}
}
