package engine_test

import (
	"bytes"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"os"
	"slices"
	"sync"
	"testing"
	"testing/iotest"
	"time"

	"github.com/weir/weir/clock"
	"github.com/weir/weir/engine"
)

func saved(t *testing.T, lim *engine.Limiter) []byte {
	t.Helper()
	var file bytes.Buffer
	if err := lim.Save(&file); err != nil {
		t.Fatal(err)
	}
	return file.Bytes()
}

func restored(t *testing.T, file []byte, limit engine.Limit, at time.Time, opts ...engine.Option) *engine.Limiter {
	t.Helper()
	return restoredOn(t, file, limit, clock.NewManual(at), opts...)
}

func restoredOn(t *testing.T, file []byte, limit engine.Limit, c clock.Clock, opts ...engine.Option) *engine.Limiter {
	t.Helper()
	lim := newLimiter(t, limit, append(opts, engine.WithClock(c))...)
	if err := lim.Restore(bytes.NewReader(file)); err != nil {
		t.Fatal(err)
	}
	return lim
}

func checksummed(b []byte) []byte {
	return binary.LittleEndian.AppendUint32(b, crc32.Checksum(b, crc32.MakeTable(crc32.Castagnoli)))
}

// The fixtures were saved at minute 10, after alice took 2 at minute 0 and 2
// at minute 10, and the number 42 was charged 7 at minute 10. They never change.
func TestFormat1Opens(t *testing.T) {
	want := map[engine.Algorithm][2]time.Duration{ // in minutes: alice's wait for 5, and 42's for 1
		engine.TokenBucket: {33, 31}, engine.LeakyBucket: {33, 31}, engine.FixedWindow: {45, 45}, engine.SlidingLog: {55, 55},
		engine.SlidingCounter: {105, 70},
	}
	for a, waits := range want {
		file, err := os.ReadFile("testdata/format1-" + a.String() + ".snapshot")
		if err != nil {
			t.Fatal(err)
		}
		lim := restored(t, file, engine.Limit{Algorithm: a, Rate: 5, Per: time.Hour}, testStart.Add(15*time.Minute))
		got := [2]time.Duration{lim.Peek("alice", 5).RetryAfter / time.Minute, lim.Uint64(42).Peek(1).RetryAfter / time.Minute}
		if got != waits || lim.Stats().Keys != 2 {
			t.Errorf("%v: waits of %d minutes, want %d; %+v", a, got, waits, lim.Stats())
		}
	}
}

func TestABadSnapshotChangesNothing(t *testing.T) {
	eachHourly(t, func(t *testing.T, lim *engine.Limiter, _ *clock.Manual) {
		lim.Take("k", 1)
		file := saved(t, lim)
		lim.Take("k", 1)
		refuse := func(bad []byte, want error) {
			t.Helper()
			if err := lim.Restore(bytes.NewReader(bad)); !errors.Is(err, want) {
				t.Fatalf("got %v, want %v", err, want)
			}
			wantRemaining(t, lim.Key("k"), 3)
		}
		for i := range file {
			flipped := slices.Clone(file)
			flipped[i] ^= 2
			refuse(flipped, engine.ErrDamaged)
			refuse(file[:i], engine.ErrDamaged)
		}
		newer := slices.Clone(file[:len(file)-4])
		newer[len("WEIRSNAP")] = 3
		refuse(checksummed(newer), engine.ErrNewerFormat)
		// A snapshot with no keys shows where the keys begin; 12 bytes follow them.
		keys := len(saved(t, newLimiter(t, lim.Limit()))) - 12
		refuse(checksummed(slices.Concat(file[:len(file)-12], file[keys:len(file)-4])), engine.ErrDamaged)
		refuse(saved(t, newLimiter(t, engine.Limit{Algorithm: engine.FixedWindow, Rate: 5, Per: time.Minute})), engine.ErrIncompatible)
		if err := lim.Restore(iotest.ErrReader(os.ErrClosed)); !errors.Is(err, os.ErrClosed) {
			t.Fatal(err)
		}
	})
}

func TestAClockSetBackPardonsNobody(t *testing.T) {
	eachHourly(t, func(t *testing.T, lim *engine.Limiter, _ *clock.Manual) {
		lim.Take("k", 5)
		d := restored(t, saved(t, lim), lim.Limit(), testStart.Add(-24*time.Hour)).Peek("k", 5)
		if want := lim.Peek("k", 5); d != want {
			t.Fatalf("got %+v, want %+v", d, want)
		}
	})
}

func TestRestoreUnderALowerCapKeepsTheHeaviest(t *testing.T) {
	eachHourly(t, func(t *testing.T, lim *engine.Limiter, _ *clock.Manual) {
		flood(t, lim, 0, 100, 5)
		flood(t, lim, 100, 20_000, 1)
		small := restored(t, saved(t, lim), lim.Limit(), testStart, engine.WithMaxKeys(1000))
		for key := range uint64(100) {
			wantRemaining(t, small.Uint64(key), 0)
		}
		if s := small.Stats(); s.Keys > 1000 || s.Keys+s.Evicted != 20_100 {
			t.Fatalf("%+v", s)
		}
	})
}

func TestSaveAndRestoreWhileDecisionsGoOn(t *testing.T) {
	eachHourly(t, func(t *testing.T, lim *engine.Limiter, _ *clock.Manual) {
		const keys = 2000
		flood(t, lim, 0, keys, 2)
		stop := hammer(func() {
			for key := range uint64(2 * keys) {
				// A refund replaces a log's ring, and new keys replace tables.
				hold, _ := lim.Uint64(key).Reserve(1)
				hold.Settle(0)
			}
		})
		defer stop()
		for range 3 {
			if err := lim.Restore(bytes.NewReader(saved(t, lim))); err != nil {
				t.Fatal(err)
			}
			for key := range uint64(keys) {
				if d := lim.Uint64(key).Peek(0); d.Remaining > 3 {
					t.Fatalf("key %d lost usage: %+v", key, d)
				}
			}
		}
	})
}

func TestSavingABusyFullLog(t *testing.T) {
	// The ring has one spare cell, so every admission reuses one that is being copied.
	const rate = 1<<13 - 2
	c := clock.NewManual(testStart)
	lim := newLimiter(t, engine.Limit{Algorithm: engine.SlidingLog, Rate: 3 * rate, Per: rate * time.Microsecond}, engine.WithClock(c))
	var mu sync.Mutex
	call := func() {
		mu.Lock()
		defer mu.Unlock()
		c.Advance(time.Microsecond)
		lim.Take("k", 3)
	}
	for range rate {
		call()
	}
	defer hammer(call)()
	for range 5 {
		before := c.NowNano()
		file := saved(t, lim)
		after := c.NowNano()
		// At most the calls made during the Save are missing, and nothing is garbled.
		left := restored(t, file, lim.Limit(), time.Unix(0, after)).Peek("k", 0)
		if left.Remaining%3 != 0 || left.Remaining/3 > (after-before)/1000+1 || left.ResetAfter > lim.Limit().Per {
			t.Fatalf("after %d calls during the Save: %+v", (after-before)/1000, left)
		}
	}
}

func TestAHoldNeedsItsOwnSnapshot(t *testing.T) {
	eachHourly(t, func(t *testing.T, lim *engine.Limiter, _ *clock.Manual) {
		hold, _ := lim.Reserve("k", 4)
		data, _ := hold.MarshalBinary()
		if _, err := newLimiter(t, lim.Limit()).RestoreHold(data); !errors.Is(err, engine.ErrIncompatible) {
			t.Fatalf("on a stranger: %v", err)
		}
		next := restored(t, saved(t, lim), lim.Limit(), testStart)
		if _, err := next.RestoreHold(data[:len(data)-1]); !errors.Is(err, engine.ErrDamaged) {
			t.Fatalf("cut short: %v", err)
		}
		back, err := next.RestoreHold(data)
		if twin := back; err != nil || !back.Settle(1) || twin.Settle(0) {
			t.Fatalf("the hold did not settle exactly once: %v", err)
		}
		wantRemaining(t, next.Key("k"), 4)
		data, _ = back.MarshalBinary()
		if back, err = next.RestoreHold(data); err != nil || back.Settle(0) {
			t.Fatalf("a settled hold came back open: %v", err)
		}
	})
}
