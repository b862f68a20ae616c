//go:build explore

package explore

import (
	"strconv"
	"testing"

	"github.com/weir/weir/engine"
	"github.com/weir/weir/internal/sched"
	"github.com/weir/weir/shard"
)

// fourShards outgrows the first table, which splits if a shard is for two to five keys.
var fourShards = flood(0, 7)

// splitting is a scenario whose goroutine makes one shard into four.
var splitting = scenario{algorithms: bothLayouts, shardKeys: 5, before: full, race: actions{take(b, 1)}, adjust: onePreemption}

func TestASplit(t *testing.T) {
	exploreEach(t, splitting, append(verbs, named{"new", take(c, 1)}, named{"rate", setRate(8)}, named{"save", save})...)
}

func TestTwoCallsMoveTheSameKeys(t *testing.T) {
	s := splitting
	s.race, s.after, s.adjust = actions{take(b, 1), do(take(c, 1), take(a, 1), take(far, 1))}, allAccountedFor, fewer(2)
	explore(t, s)
}

func TestASplitWhileTheLimitChangesTwice(t *testing.T) {
	s := splitting
	s.algorithms, s.race = nil, actions{take(b, 1), do(setRate(8), tick(unit/2), setRate(2), tick(unit/2), take(a, 1))}
	explore(t, s)
}

func TestASplitOfKeysWithRatesOfTheirOwn(t *testing.T) {
	s := splitting
	s.algorithms, s.before, s.after = tokenOnly, do(reserve(0, fast, 2), crowd(0, 5, 1)), drains
	exploreEach(t, s, rivalsInACell...)
}

func TestASplitInPlaceOfMoreRingIndexes(t *testing.T) {
	// The first table has free slots, but its twelve indexes are used, so the refund splits it.
	s := splitting
	s.algorithms, s.shardKeys = logOnly, 2
	s.before = do(crowd(0, 2, 1), take(a, 1), times(9, do(reserve(0, a, 1), settle(0, 0))), reserve(0, a, 1), reserve(3, far, 1))
	s.race = actions{settle(3, 0)}
	exploreEach(t, s, append(verbs, named{"rate", setRate(8)})...)
}

func TestASplitInPlaceOfMoreCells(t *testing.T) {
	// The first table has free slots, but its four cells are used, so the switch splits it.
	s := splitting
	s.algorithms, s.shardKeys = tokenOnly, 2
	s.before = do(reserve(0, fast, 2), take(far.at(5), 1), take(b.at(5), 1), take(c.at(5), 1))
	s.race, s.after = actions{take(a.at(6), 1)}, drains
	exploreEach(t, s, rivalsInACell...)
}

func TestManyInsertWhileShardsSplit(t *testing.T) {
	// Calls in progress use up the room, so the split can come while the table has free slots.
	explore(t, scenario{
		algorithms: bothLayouts, shardKeys: 2,
		before: crowd(0, 3, 1),
		race:   append(copies(7, take(a, 1)), take(b, 1)),
		after:  allAccountedFor,
		adjust: fewer(4),
	})
}

func TestARefundDoesNotReachPastAResetAndASplit(t *testing.T) {
	s := splitting
	s.algorithms, s.before = counterOnly, do(reserve(0, a, 2), crowd(0, 5, 1))
	s.race = actions{settle(0, 0), do(take(b, 1), reset(a), take(a, 2))}
	explore(t, s)
}

func TestAMoverStallsThroughFurtherSplits(t *testing.T) {
	s := splitting
	s.shardKeys, s.after = 2, allAccountedFor
	s.race = actions{do(take(b, 1), take(a, 1)), do(flood(0, 60), take(a, 1), take(b, 1))}
	s.adjust = func(e *effort) { e.preemptions, e.random = 0, e.random/2 }
	explore(t, s)
}

func TestASplitAtTheCap(t *testing.T) {
	s := splitting
	s.maxKeys, s.before = 7, do(take(a, capacity), flood(0, 5))
	s.race = actions{do(flood(5, 2), withinCap), do(flood(7, 2), peek(a, 1))}
	s.after = allAccountedFor
	explore(t, s)
}

// farNames are keys of the second half of the shards, unknown to the model.
var farNames = func() (names []string) {
	for i, hasher := 0, shard.NewHasher(); len(names) < 24; i++ {
		if name := "far" + strconv.Itoa(i); hasher.String(name)>>63 == 1 {
			names = append(names, name)
		}
	}
	return names
}()

// fillFar takes from the first n farNames in one step, and then moves every shard in. Seven make
// four shards, and all of them sixteen. Unlike in splitting, a's table is sealed while it has room.
func fillFar(n int) action {
	return func(w *world) {
		w.lockFree(func() {
			sched.Atomically(func() {
				for _, name := range farNames[:n] {
					w.Allow(name)
				}
				w.Stats()
			})
		})
	}
}

var splittingFromAfar = scenario{algorithms: bothLayouts, shardKeys: 2, race: actions{fillFar(len(farNames))}}

func TestASplitFromAfar(t *testing.T) {
	s := splittingFromAfar
	s.before = do(fillFar(7), take(a, 1), reserve(0, a, 1))
	exploreEach(t, s, verbs...)
}

func TestASplitFromAfarOfACell(t *testing.T) {
	s := splittingFromAfar
	s.algorithms, s.before, s.after = tokenOnly, do(fillFar(7), reserve(0, fast, 2)), drains
	exploreEach(t, s, rivalsInACell...)
}

func TestASplitFromAfarMeetsADrop(t *testing.T) {
	// The first Reset drops its shard's rested keys, which must leave the counts only if they do go.
	s := splittingFromAfar
	s.before, s.algorithms = do(fillFar(7), take(a, 1), tick(2*period)), logOnly
	exploreEach(t, s, named{"reset", reset(a)})
}

func TestASplitFromAfarOfAnEmptyShard(t *testing.T) {
	// One call may give the old shard a table too late, and the other find it there.
	s := splittingFromAfar
	s.before, s.algorithms = fillFar(7), tokenOnly
	s.race = append(actions{take(a, 1), take(a, 2)}, s.race...)
	explore(t, s)
}

// joining is a scenario whose sweep leaves so few keys that four shards become one.
var joining = scenario{
	algorithms: bothLayouts, shardKeys: 5, background: true, adjust: onePreemption,
	before: do(fourShards, tick(2*period), take(far, 2), reserve(0, a, 1), sweepAfter(unit/2)),
}

func TestShardsJoin(t *testing.T) {
	exploreEach(t, joining, append(verbs, named{"new", take(c, 1)}, named{"rate", setRate(8)}, named{"save", save}, named{"regrow", flood(7, 7)})...)
}

func TestShardsJoinWithNoKeyButSpareRoom(t *testing.T) {
	// The sweep drops every key. Two of them rested after its cutoff, so it expects more.
	s := joining
	s.shardKeys = 8
	s.before = do(flood(0, 10), tick(2*period), func(*world) { sched.Quiesce() }, take(a, 1), take(far, 1), sweepAfter(2*period))
	exploreEach(t, s, named{"take", do(take(a, 3), take(a, 2))}, named{"rate", do(take(a, 3), setRate(8))}, named{"regrow", flood(10, 10)})
}

func TestASweepSplitsForItsSpareRoom(t *testing.T) {
	// Three keys rest after the sweep's cutoff, so it expects four more, which is too many for one shard.
	s := joining
	s.shardKeys = 3
	s.before = do(flood(0, 2), take(a, 1), tick(2*period), func(*world) { sched.Quiesce() }, flood(2, 2), take(far, 1), sweepAfter(2*period))
	exploreEach(t, s, named{"take", do(take(a, 3), take(a, 2))}, named{"rate", do(take(a, 3), setRate(8))}, named{"regrow", flood(10, 7)})
}

func TestAStaleReadingIsNotUsedOnASweptKeyAfterAJoin(t *testing.T) {
	// All that is left comes from a's table, whose base is from when far was spent.
	s := joining
	s.algorithms, s.race = tokenOnly, actions{take(far, 2)}
	s.before = do(fillFar(7), take(far, capacity), charge(a, 10*capacity), lag(2*period), func(w *world) { w.startSweep(0) })
	explore(t, s)
}

func TestShardsDoJoin(t *testing.T) {
	s := joining
	s.race = actions{peek(far, 1)}
	s.after = func(w *world) {
		alone := w.newLimiter(w.history.limit)
		for k := range uint64(w.Stats().Keys) {
			alone.Uint64(k).Allow()
		}
		if got, want := w.Stats(), alone.Stats(); got.Bytes != want.Bytes {
			sched.Fail("the stats are %+v, and those of a limiter that never split %+v", got, want)
		}
		must(alone.Close())
	}
	explore(t, s)
}

func TestPlacesAreKeptThroughASplit(t *testing.T) {
	s := splitting
	s.algorithms = []engine.Algorithm{engine.Concurrent}
	s.before = func(w *world) {
		for _, name := range []string{"1", "2", "3", "4", "5"} {
			h, _ := w.Reserve(name, 1)
			h.Release()
		}
		tryPlace(0, "x")(w)
	}
	s.race, s.after = actions{tryPlace(1, "y"), do(tryPlace(2, "x"), release(0))}, do(wantPlaces("x", 1), wantPlaces("y", 1))
	explore(t, s)
}

func TestASplitHidesNoRoomForAPlace(t *testing.T) {
	// The only key that can go is in the second half of the shards, and the new limit splits them.
	s := splitting
	s.algorithms, s.maxKeys = placesOnly, 6
	s.before = func(w *world) {
		for i := range 5 {
			tryPlace(i, keyNames[far+1+key(i)])(w)
		}
		do(tryPlace(5, keyNames[far]), release(5))(w)
	}
	s.race, s.after = actions{tryPlace(6, "new"), setRate(8)}, wantPlaces("new", 1)
	explore(t, s)
}
