package engine_test

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"os"
	"runtime"
	"slices"
	"testing"
	"testing/iotest"
	"time"

	"github.com/weir/weir/clock"
	"github.com/weir/weir/engine"
)

func TestRestoringTakesLittleMoreThanRunning(t *testing.T) {
	if raceDetector {
		t.Skip("it has no race to find, and many keys")
	}
	const keys = 200_000
	for _, a := range []engine.Algorithm{engine.TokenBucket, engine.SlidingLog} {
		limit, c := engine.Limit{Algorithm: a, Rate: 5, Per: time.Hour}, engine.WithClock(clock.NewManual(testStart))
		empty := liveHeap()
		lim := newLimiter(t, limit, c)
		flood(t, lim, 0, keys, 2)
		running, file := liveHeap()-empty, saved(t, lim)
		limit.Rate++
		for name, restore := range map[string]func(io.Reader) error{
			"Restore under another rate": newLimiter(t, limit, c).Restore,
			"Restore into fewer shards":  newLimiter(t, limit, c, engine.WithMaxKeys(keys)).Restore,
			"Load": func(r io.Reader) error {
				_, err := engine.Load(r, c)
				return err
			},
		} {
			// All that is allocated counts, since the collector may not run in time.
			var before, after runtime.MemStats
			runtime.ReadMemStats(&before)
			err := restore(bytes.NewReader(file))
			runtime.ReadMemStats(&after)
			if size := int64(after.TotalAlloc - before.TotalAlloc); err != nil || size > running*3/2 {
				t.Errorf("%v, %s: %d bytes for keys that run in %d: %v", a, name, size, running, err)
			}
		}
	}
}

func TestRestoreTakesKeysInAnyOrder(t *testing.T) {
	const keyBytes = 12
	keys := int(shrunk(30_000))
	lim := newLimiter(t, engine.Limit{Algorithm: engine.SlidingLog, Rate: 5, Per: time.Hour}, engine.WithClock(clock.NewManual(testStart)))
	start := len(saved(t, lim)) - 12
	flood(t, lim, 0, int64(keys), 2)
	file := saved(t, lim)
	records := slices.Collect(slices.Chunk(file[start:len(file)-12], keyBytes))
	// A few keys come long after the rest of their shard.
	rng := rand.New(rand.NewPCG(1, 2))
	for range 20 {
		i, j := rng.IntN(keys), rng.IntN(keys)
		records[i], records[j] = records[j], records[i]
	}
	snapshot := func(records [][]byte) []byte {
		return checksummed(slices.Concat(file[:start], slices.Concat(records...), make([]byte, 8)))
	}
	for _, maxKeys := range []int{keys, 100_000, 50_000_000} {
		next := restored(t, snapshot(records), lim.Limit(), testStart, engine.WithMaxKeys(maxKeys))
		for key := range uint64(keys) {
			wantRemaining(t, next.Uint64(key), 3)
		}
		if s := next.Stats(); s.Keys != int64(keys) || s.Entries != 4*int64(keys) {
			t.Fatalf("%+v", s)
		}
		if err := next.Restore(bytes.NewReader(snapshot(append(records, records[0])))); !errors.Is(err, engine.ErrDamaged) {
			t.Fatalf("with the first key again: %v", err)
		}
	}
}

func TestRestoreFromAStream(t *testing.T) {
	keys := shrunk(20_000)
	eachHourly(t, func(t *testing.T, lim *engine.Limiter, _ *clock.Manual) {
		flood(t, lim, 0, keys, 2)
		file := saved(t, lim)
		lim.Take("since", 1)
		if err := lim.Restore(io.MultiReader(bytes.NewReader(file[:len(file)-1]), iotest.ErrReader(os.ErrClosed))); !errors.Is(err, os.ErrClosed) {
			t.Fatal(err)
		}
		// Save holds the Limiter's lock until all has been read.
		r, w := io.Pipe()
		go func() { w.CloseWithError(lim.Save(w)) }()
		if err := lim.Restore(iotest.HalfReader(r)); err != nil || lim.Stats().Keys != keys+1 {
			t.Fatalf("%v: %+v", err, lim.Stats())
		}
	})
}

func TestAFlippedBitInALongSnapshotsHeaderIsDamage(t *testing.T) {
	lim := newLimiter(t, engine.Limit{Algorithm: engine.FixedWindow, Rate: 5, Per: time.Hour}, engine.WithMaxKeys(6000))
	flood(t, lim, 0, 6000, 1)
	file := saved(t, lim)
	for bit := range 24 * 8 { // the mark, the format and the limit
		file[bit/8] ^= 1 << (bit % 8)
		_, err := engine.Load(bytes.NewReader(file), engine.WithMaxKeys(6000))
		if other := lim.Restore(bytes.NewReader(file)); !errors.Is(err, engine.ErrDamaged) || !errors.Is(other, engine.ErrDamaged) {
			t.Fatalf("bit %d: Load: %v; Restore: %v", bit, err, other)
		}
		file[bit/8] ^= 1 << (bit % 8)
	}
}
