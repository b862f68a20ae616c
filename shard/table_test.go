package shard

import (
	"maps"
	"sync"
	"sync/atomic"
	"testing"
	"unsafe"
)

// lastHome makes fingerprints whose probes all start in the last slot.
func lastHome(i int) uint64 { return uint64(i)<<32 | (1<<32 - 1) }

func TestRacingInsertsAgreeOnOneSlot(t *testing.T) {
	const keys, racers = 100, 4
	table := NewTable[struct{}](keys * racers)
	var wg sync.WaitGroup
	for range racers {
		wg.Go(func() {
			for i := range keys {
				atomic.AddUint64(table.Insert(lastHome(i)), 1)
			}
		})
	}
	wg.Wait()
	for i := range keys {
		if word := table.Find(lastHome(i)); word == nil || *word != racers {
			t.Fatalf("key %d lost a claim", i)
		}
	}
	if table.Find(lastHome(keys)) != nil {
		t.Fatal("found a key that was never claimed")
	}
}

func TestAFullTableRefusesAndProbesStillEnd(t *testing.T) {
	for _, size := range []int{0, 5, 200, 1000} {
		table := NewTable[struct{}](size)
		for i := range table.Room() {
			*table.Insert(lastHome(i)) = 1
		}
		if table.Room() <= size || table.Insert(7) != nil || table.Find(7) != nil {
			t.Fatalf("a table for %d keys with room for %d took one more", size, table.Room())
		}
		if got := len(table.Freeze(nil)); got != table.Room() {
			t.Fatalf("froze %d keys of %d", got, table.Room())
		}
	}
}

func TestRebuildKeepsKeysAndShutsOutLateWrites(t *testing.T) {
	old, want := NewTable[struct{}](50), map[uint64]uint64{}
	for i := range 50 {
		want[lastHome(i)], *old.Insert(lastHome(i)) = uint64(i+1), uint64(i+1)
	}
	unwritten := old.Insert(1)
	keys := old.Freeze(nil)
	if atomic.CompareAndSwapUint64(old.Find(lastHome(0)), 1, 2) || atomic.CompareAndSwapUint64(unwritten, 0, 1) || atomic.CompareAndSwapUint64(old.Insert(1<<31), 0, 1) {
		t.Fatal("a frozen table took a write")
	}
	next := NewTable[struct{}](len(keys))
	next.Fill(keys)
	if got := maps.Collect(next.All()); !maps.Equal(got, want) || !maps.Equal(maps.Collect(old.All()), want) {
		t.Fatalf("the copy holds %v", got)
	}
	s := NewSet(1, old).For(0)
	if !s.Replace(old, next) || s.Replace(old, old) || s.Table() != next {
		t.Fatal("the first copy did not win")
	}
}

func TestAShardFillsACacheLine(t *testing.T) {
	if size := unsafe.Sizeof(Shard[struct{}]{}); size != 64 {
		t.Fatalf("a shard has %d bytes", size)
	}
}
