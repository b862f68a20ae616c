package engine

import (
	"sync"

	"github.com/weir/weir/algorithms"
	"github.com/weir/weir/shard"
)

// purge says which keys a rebuild drops: the rested ones, those that weigh
// less than weight, and a share of those that weigh just that.
type purge struct {
	regime *regime // whose units weight is in
	weight uint64
	share  uint64 // out of 2^32
	salt   uint64 // odd; picks the share, independently of position in the table
	spare  uint64 // a fingerprint that stays unless it is rested
}

func (p *purge) drops(fp, weight uint64) bool {
	return weight == 0 || fp != p.spare && (weight < p.weight || weight == p.weight && fp*p.salt>>32 < p.share)
}

// restedOnly drops nothing that has usage, under any regime.
var restedOnly = new(purge)

var scratch = sync.Pool{New: func() any { return new([]shard.Slot) }}

// rebuild replaces old with a table of the right size, at the present time and
// under the present regime, unless someone else does so first.
//
// Without a purge it keeps rested keys too. Under a generous limit every key
// is rested between its calls, and dropping them would make each call an insert.
func (s *store) rebuild(sh *shard.Shard[frame], old *table) {
	if sh.Table() != old {
		return
	}
	buf := scratch.Get().(*[]shard.Slot)
	defer scratch.Put(buf)
	slots := (*buf)[:0]
	if old != empty {
		slots = old.Freeze(slots, func() { s.reach(stepFreezing) })
		*buf = slots
		s.reach(stepFrozen)
		if sh.Table() != old {
			return
		}
	}

	// The words are final, so none is later than now.
	now := s.clock.Refresh()
	r := s.regime.Load()
	since := r.start(s.clock)
	now = max(now, since)

	// Weights mean nothing across a change of regime; the purge can be asked again.
	from, p := &old.Frame, old.Frame.purge.Load()
	var dropped, evicted, freed int64
	if p != nil && from.regime == r && (p == restedOnly || p.regime == r) {
		kept := slots[:0]
		for _, slot := range slots {
			weight := from.meter.Weigh(slot.Word, now)
			if !p.drops(slot.Fingerprint, weight) {
				kept = append(kept, slot)
				continue
			}
			evicted += int64(min(weight, 1))
			if from.heap != nil {
				freed += from.heap.Size(slot.Word)
			}
		}
		dropped, slots = int64(len(slots)-len(kept)), kept
	}

	next := empty
	if len(slots) > 0 || p == nil {
		next = r.newTable(len(slots), now)
		for i := range slots {
			slots[i].Word = next.Frame.meter.Carry(from.meter, slots[i].Word, since)
		}
		next.Fill(slots)
	}
	s.reach(stepCopied)
	// The counts fall first. If they were too high while this goroutine stalled,
	// others would evict keys from a store that has room.
	s.keys.Add(-dropped)
	s.entries.Add(-freed)
	s.reach(stepDiscounted)
	if !sh.Replace(old, next) {
		s.keys.Add(dropped)
		s.entries.Add(freed)
		return
	}
	s.reach(stepPublished)
	s.evicted.Add(evicted)
	s.rebuilds.Add(1)
	if old == empty {
		s.startSweeping(now)
	}
}

func (r *regime) newTable(keys int, now int64) *table {
	t := shard.NewTable[frame](keys)
	f := &t.Frame
	f.meter, f.regime, f.base, f.span = r.rule.Meter(now, t.Room()), r, now, uint64(r.Span)
	f.capacity = uint64(r.Capacity)
	f.heap, _ = f.meter.(algorithms.Heap)
	return t
}

// current returns the shard's table, converted to the present regime if need
// be. It may be empty.
func (s *store) current(sh *shard.Shard[frame]) *table {
	for {
		t := sh.Table()
		if t == empty || t.Frame.regime == s.regime.Load() {
			return t
		}
		s.rebuild(sh, t)
	}
}

// drop rebuilds the shard without the keys that p selects. A rebuild that is
// already under way may win instead, so callers check what came of it.
func (s *store) drop(sh *shard.Shard[frame], p *purge) {
	if t := sh.Table(); t != empty {
		t.Frame.purge.Store(p)
		s.rebuild(sh, t)
	}
}
