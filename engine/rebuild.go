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
	version   *limitVersion // the limit on whose scale threshold is
	threshold uint64
	share     uint64 // out of 2^32
	salt      uint64 // odd; picks the share, independently of position in the table
	keep      uint64 // a fingerprint that stays unless it is rested
}

func (filter *dropFilter) drops(fp, usage uint64) bool {
	return usage == 0 || fp != filter.keep && (usage < filter.threshold || usage == filter.threshold && fp*filter.salt>>32 < filter.share)
}

// restedOnly drops only rested keys, so it suits every version of the limit.
var restedOnly = new(dropFilter)

var scratch = sync.Pool{New: func() any { return new([]shard.Slot) }}

// rebuild replaces old with a table of the right size, based at the present time
// and under the present limit, unless another goroutine does so first.
//
// Unless old has a dropFilter, rested keys are kept too. Under a generous limit
// every key is rested between its calls, and dropping them would make each call
// an insert.
func (ks *keyspace) rebuild(sh *shard.Shard[tableMeta], old *table) {
	if ks.finishRebuild(sh, old) {
		return
	}
	buf := scratch.Get().(*[]shard.Slot)
	defer scratch.Put(buf)
	slots := (*buf)[:0]
	if old != emptyTable {
		slots = old.Freeze(slots)
		*buf = slots
		old.Meta.cells.freeze(slots)
		if ks.finishRebuild(sh, old) {
			return
		}
	}

	// The clock is read after the freeze, so no word was written later than now.
	now := ks.clock.Refresh()
	ver := ks.version.Load()
	since := ver.start(ks.clock)
	now = max(now, since)

	// Usages under two limits cannot be compared, so the filter is ignored if the
	// limit has changed. Whoever set it will try again.
	from, filter := &old.Meta, old.Meta.filter.Load()
	var dropped, evicted, freed int64
	if filter != nil && from.version == ver && (filter == restedOnly || filter.version == ver) {
		kept := slots[:0]
		for _, slot := range slots {
			usage := from.weight(slot.Word, now)
			if !filter.drops(slot.Fingerprint, usage) {
				kept = append(kept, slot)
				continue
			}
			evicted += int64(min(usage, 1))
			if from.indirect != nil {
				freed += from.indirect.Size(slot.Word)
			}
		}
		dropped, slots = int64(len(slots)-len(kept)), kept
	}

	next := emptyTable
	if len(slots) > 0 || filter == nil {
		spare := int(from.spare.Load())
		next = ver.newTable(len(slots)+spare, from.cells.count(slots)+spare, now)
		carryOver(slots, from, &next.Meta, since)
		next.Fill(slots)
	}
	if old == emptyTable { // which shards share, so it can have no successor
		if sh.Replace(old, next) {
			ks.rebuilds.Add(1)
			ks.startSweeping(now)
		}
		return
	}
	s := &successor{keys: decrement{by: dropped}, entries: decrement{by: freed}, evicted: evicted}
	s.table.Store(next)
	from.successor.CompareAndSwap(nil, s)
	ks.finishRebuild(sh, old)
}

// maxFullTables bounds a table's spare room, at more than there can be callers.
const maxFullTables = 8

// makeRoom rebuilds a table that had no room for lk's write.
//
// Calls in progress use up room too, and the copy is sized only for keys. Enough
// of them would fill each new table before any had written, for ever. So a call
// that meets one full table after another asks for spare room: for 8 keys,
// then for 64, and so on.
func (ks *keyspace) makeRoom(lk *lookup, fp uint64) {
	if lk.fullTables > 0 {
		lk.table.Meta.spare.Or(1 << (3 * lk.fullTables))
	}
	lk.fullTables = min(lk.fullTables+1, maxFullTables)
	ks.rebuild(ks.shards.For(fp), lk.table)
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
	if len(slots) == 0 {
		return
	}
	if _, shift := to.version.windows(); shift != 0 && from.version != to.version {
		shiftWindows(slots, from, to, since, shift)
		return
	}
	for i := range slots {
		if c := from.cells.find(slots[i].Word); c != nil {
			slots[i].Word = to.cells.fill(slots[i].Fingerprint, carryCell(c, from.version, to.version, since))
		} else {
			slots[i].Word = to.meter.CarryOver(from.meter, slots[i].Word, since)
		}
	}
}

func (ver *limitVersion) newTable(keys, cells int, now int64) *table {
	t := shard.NewTable[tableMeta](keys)
	meta := &t.Meta
	meta.meter, meta.version, meta.base, meta.span = ver.compiled.Meter(ver.meterBase(now), t.Room()), ver, now, uint64(ver.Span)
	meta.capacity = uint64(ver.Capacity)
	meta.indirect, _ = meta.meter.(algorithms.Indirect)
	if meta.counting, _ = meta.meter.(algorithms.Counting); ver.perKey && ver.bucket != nil {
		meta.cells = newCells(cells, keys)
	}
	return t
}

// currentTable returns the shard's table, first rebuilding it if the limit has
// changed. It may return emptyTable.
func (ks *keyspace) currentTable(sh *shard.Shard[tableMeta]) *table {
	for {
		t := sh.Table()
		if t == emptyTable || t.Meta.version == ks.version.Load() {
			return t
		}
		ks.rebuild(sh, t)
	}
}

// drop rebuilds t without the keys that filter selects. It does nothing once t has
// been replaced, since the reasons for the filter may have gone with it. A rebuild
// that is already under way may also win and keep them, so callers check the result.
func (ks *keyspace) drop(sh *shard.Shard[tableMeta], t *table, filter *dropFilter) {
	if t != emptyTable {
		t.Meta.filter.Store(filter)
		ks.rebuild(sh, t)
	}
}
