package engine

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir/weir/shard"
)

func TestAJoinKeepsSpareRoomThoughNoKeyIsLeft(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const passing = 1000
		lim, err := New(Limit{Rate: 1000, Per: time.Second})
		if err != nil {
			t.Fatal(err)
		}
		defer lim.Close()
		take := func(from, n uint64) {
			for key := range n {
				lim.Uint64(from + key).Allow()
			}
		}
		take(1<<40, 20_000)
		time.Sleep(sweepGrace * 3 / 2) // the second sweep finds these long rested, and the next only just
		take(0, passing)
		time.Sleep(sweepGrace)
		before := lim.Stats()
		if shards := len(lim.current().layout.Load().Set); shards != 1 || before.Keys != 0 {
			t.Fatalf("the sweep left %d shards and %+v", shards, before)
		}
		if take(passing, passing); lim.Stats().Rebuilds != before.Rebuilds {
			t.Fatalf("as many keys again took the stats from %+v to %+v", before, lim.Stats())
		}
		if time.Sleep(4 * sweepGrace); lim.Stats().Bytes != 0 {
			t.Fatalf("once they have stopped coming: %+v", lim.Stats())
		}
	})
}

func TestASmallCapHasASmallTable(t *testing.T) {
	for _, maxKeys := range []int{16, 50, 100, 1000} {
		lim, err := New(Limit{Rate: 5, Per: time.Hour}, WithMaxKeys(maxKeys))
		if err != nil {
			t.Fatal(err)
		}
		defer lim.Close()
		for key := range uint64(maxKeys * 9 / 10) {
			lim.Uint64(1<<40 + key).Take(2) // these stay, so each eviction leaves the table nearly at the cap
		}
		for key := range uint64(maxKeys) {
			if lim.Uint64(key).Allow(); lim.Stats().Bytes > int64(6*16*maxKeys) {
				t.Fatalf("under a cap of %d: %+v", maxKeys, lim.Stats())
			}
		}
	}
}

func TestAFullTableIsNotCopiedBeforeASplit(t *testing.T) {
	lim := newHourly(t)
	ks := lim.current()
	var rebuilds int64
	for key := uint64(0); len(ks.layout.Load().Set) == 1; key++ {
		rebuilds = ks.rebuilds.Load()
		lim.Uint64(key).Allow()
	}
	// The seal counts as one.
	if s := lim.Stats(); s.Rebuilds != rebuilds+1 || s.Keys <= shard.MaxKeys {
		t.Fatalf("the split took %d rebuilds to %+v", rebuilds, s)
	}
}

func TestSpareRoomIsBoundedByTheTableThatRanOut(t *testing.T) {
	lim := newHourly(t)
	lim.Allow("k")
	ks := lim.current()
	full := ks.tableFor(0)
	ks.makeRoom(&lookup{table: full, fullTables: maxFullTables}, 0)
	if got := ks.tableFor(0).Room(); got < 8*full.Room() || got > 32*full.Room() {
		t.Fatalf("room for %d keys became room for %d", full.Room(), got)
	}
}

func TestShardsSplitThoughKeysOnlyComeAndGo(t *testing.T) {
	// The traffic grows so slowly that the sweep's spare room never runs out.
	synctest.Test(t, func(t *testing.T) {
		lim, err := New(Limit{Rate: 1000, Per: time.Second})
		if err != nil {
			t.Fatal(err)
		}
		defer lim.Close()
		var key uint64
		var most int
		for perSecond := 100; perSecond < 4000; perSecond += perSecond/200 + 1 {
			for range perSecond {
				key++
				lim.Uint64(key).Allow()
			}
			most = max(most, lim.current().tableFor(0).Len())
			time.Sleep(time.Second)
		}
		if int64(most) > 3*shard.MaxKeys {
			t.Fatalf("one shard had %d keys", most)
		}
	})
}
