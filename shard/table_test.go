package shard

import (
	"maps"
	"math"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
)

// lastHome makes fingerprints whose probes all start in the last slot.
func lastHome(i int) uint64 { return uint64(i)<<32 | (1<<32 - 1) }

func TestRacingInsertsAgreeOnOneSlot(t *testing.T) {
	const keys, racers = 100, 4
	table := NewTable[struct{}](keys*racers, 1024)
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
	for _, size := range []int{0, 5, 200, sampleFrom - 1} {
		table := NewTable[struct{}](size, 1024)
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

func TestEveryTableHasRoomToGrowAndSlotsToSpare(t *testing.T) {
	for _, sparseSlots := range []int{0, 1, 47, 48, 100, 1024, 5000, 1 << 17} {
		for keys := 0; keys < 100_000; keys += 1 + keys/20 {
			table := NewTable[struct{}](keys, sparseSlots)
			room, slots := table.Room(), len(table.slots)
			if room < keys+keys/2 || room*4 > slots*3 || slots > max(sparseSlots, max(keys, minRoom)*100/newPercent) {
				t.Fatalf("%d keys and %d sparse slots give room for %d in %d slots", keys, sparseSlots, room, slots)
			}
		}
	}
}

func TestALargeTableRefusesAtAboutItsRoom(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	for range 20 {
		size := sampleFrom + rng.IntN(3000)
		table, keys := NewTable[struct{}](size, 0), make([]Slot, size)
		for i := range keys {
			keys[i] = Slot{rng.Uint64(), 1}
		}
		table.Fill(keys)
		n := size
		for table.Insert(rng.Uint64()) != nil {
			n++
		}
		if n < table.Room()*8/10 || n > table.Room()*12/10 {
			t.Fatalf("a table with room for %d took %d", table.Room(), n)
		}
		// Callers go on inserting until the rebuild has frozen it.
		for range 10 * size {
			table.Insert(rng.Uint64())
		}
		if table.Find(7) != nil {
			t.Fatal("found a key that was never claimed")
		}
	}
}

func TestKeysThatCrowdTheCountedSlotsCannotFillATable(t *testing.T) {
	table := NewTable[struct{}](sampleFrom, 0)
	var keys []Slot
	for i, n := 0, len(table.slots); i < n; i += sampleStride {
		keys = append(keys, Slot{1<<32 | (uint64(i)<<32/uint64(n) + 1), 1})
	}
	table.Fill(keys)
	rng := rand.New(rand.NewPCG(1, 2))
	for n := len(keys); table.Insert(rng.Uint64()) != nil; n++ {
		if n >= table.Room() {
			t.Fatalf("a table with room for %d took more", table.Room())
		}
	}
}

func TestRebuildKeepsKeysAndShutsOutLateWrites(t *testing.T) {
	old, want := NewTable[struct{}](50, 1), map[uint64]uint64{}
	for i := range 50 {
		want[lastHome(i)], *old.Insert(lastHome(i)) = uint64(i+1), uint64(i+1)
	}
	unwritten := old.Insert(1)
	keys := old.Freeze(nil)
	if atomic.CompareAndSwapUint64(old.Find(lastHome(0)), 1, 2) || atomic.CompareAndSwapUint64(unwritten, 0, 1) || atomic.CompareAndSwapUint64(old.Insert(1<<31), 0, 1) {
		t.Fatal("a frozen table took a write")
	}
	next := NewTable[struct{}](len(keys), 1024)
	next.Fill(keys)
	if got := maps.Collect(next.All()); !maps.Equal(got, want) || !maps.Equal(maps.Collect(old.All()), want) {
		t.Fatalf("the copy holds %v", got)
	}
	s := NewSet(1, old).For(0)
	if !s.Replace(old, next) || s.Replace(old, old) || s.Table() != next {
		t.Fatal("the first copy did not win")
	}
}

func TestTheShardsOfASmallerSetHaveWholeShardsOfALarger(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	for _, keys := range []int64{0, MaxKeys, MaxKeys + 1, 100_000, math.MaxInt32} {
		small, large := NewSet[struct{}](CountFor(keys), nil), NewSet[struct{}](maxShards, nil)
		for _, fp := range []uint64{0, math.MaxUint64, rng.Uint64(), rng.Uint64()} {
			first, last := small.Range(fp)
			if i := small.Index(fp); small.Index(first) != i || small.Index(last) != i || len(small) > 1 && (small.Index(first-1) == i || small.Index(last+1) == i) {
				t.Fatalf("of %d shards, that of %x is said to run from %x to %x", len(small), fp, first, last)
			}
			if got := len(large.Within(first, last)); got != len(large)/len(small) {
				t.Fatalf("one of %d shards has %d of %d", len(small), got, len(large))
			}
		}
	}
}
