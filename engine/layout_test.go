package engine

import (
	"runtime"
	"testing"
	"time"
	"weak"

	"github.com/weir/weir/shard"
)

func newHourly(t *testing.T) *Limiter {
	t.Helper()
	lim, err := New(Limit{Rate: 5, Per: time.Hour})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { lim.Close() })
	return lim
}

func TestShardsSplitThoughNoTableFills(t *testing.T) {
	// Each change of limit gives every table room for more keys than arrive before the next.
	lim, keys := newHourly(t), uint64(2*shard.MaxKeys)
	for key := range keys {
		if lim.Uint64(key).Allow(); key%500 == 0 {
			if err := lim.SetLimit(Limit{Rate: 6 + int64(key), Per: time.Hour}); err != nil {
				t.Fatal(err)
			}
		}
	}
	if got, want := len(lim.current().layout.Load().Set), shard.CountFor(int64(keys)); got != want {
		t.Fatalf("%d keys have %d shards, want %d", keys, got, want)
	}
}

func TestASplitKeepsNoTableWhoseKeysHaveMoved(t *testing.T) {
	lim := newHourly(t)
	ks := lim.current()
	for key := uint64(0); len(ks.layout.Load().Set) == 1; key++ {
		lim.Uint64(key).Allow()
	}
	p := ks.locate(0)
	old := weak.Make(p.table)
	ks.resize(p.layout, 16, 0)
	ks.locate(0)
	if runtime.GC(); old.Value() != nil {
		t.Fatal("the first shard's old table is kept until the others have moved")
	}
}
