package engine_test

import (
	"math/rand/v2"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir/weir/clock"
	"github.com/weir/weir/engine"
)

func newLog(t *testing.T, rate int64, opts ...engine.Option) (*engine.Limiter, *clock.Manual) {
	c := clock.NewManual(testStart)
	return newLimiter(t, engine.Limit{Algorithm: engine.SlidingLog, Rate: rate, Per: time.Hour}, append(opts, engine.WithClock(c))...), c
}

func TestLogsShortOfRoomMergeAndKeepTheirKeys(t *testing.T) {
	// As 20,000 keys under the default cap, at a 64th of the size.
	const keys, calls, maxEntries = 20_000 / 64, 520, 1 << 24 / 64
	lim, c := newLog(t, 1000, engine.WithMaxKeys(10_000_000), engine.WithMaxEntries(maxEntries))
	for range calls {
		flood(t, lim, 0, keys, 1)
		c.Advance(time.Second)
	}
	if s := lim.Stats(); s.Evicted != 0 || s.Keys != keys || s.Entries > maxEntries {
		t.Fatalf("%+v", s)
	}
	for key := range uint64(keys) {
		// A ring of 512 is enough, which moves an entry by under a 256th of the period.
		d, exact := lim.Uint64(key).Peek(1000-calls+1), time.Hour-calls*time.Second
		if d.Remaining != 1000-calls || d.RetryAfter < exact || d.RetryAfter >= exact+time.Hour/256 {
			t.Fatalf("key %d: %+v", key, d)
		}
	}
}

func TestOneCallMergesOnlyAFewLogs(t *testing.T) {
	if raceDetector {
		t.Skip("it has no race to find, and many entries")
	}
	// The keys are in one shard, and just fill the cap until one of their rings doubles.
	const keys, ring = 1024, 1024
	lim, c := newLog(t, 10*ring, engine.WithMaxEntries(keys*ring))
	for range ring - 1 {
		flood(t, lim, 0, keys, 1)
		c.Advance(time.Second)
	}
	flood(t, lim, 0, 1, 1)
	if freed := keys*ring - lim.Stats().Entries; freed <= 0 || freed > keys*ring/10 {
		t.Fatalf("%d of %d entries were freed", freed, keys*ring)
	}
}

func TestMergedLogsStayBetweenTwoExactOnes(t *testing.T) {
	const keys, rate, maxEntries = 60, 100, 400
	rng := rand.New(rand.NewPCG(1, 2))
	lim, c := newLog(t, rate, engine.WithMaxEntries(maxEntries))
	type charge struct {
		at, cost int64
		hold     engine.Hold
	}
	var charges [keys][]charge
	for range 30_000 {
		c.Advance(time.Duration(rng.Int64N(int64(2 * time.Second))))
		key, now := rng.IntN(1+rng.IntN(keys)), c.NowNano()
		if mine := charges[key]; len(mine) > 0 && rng.IntN(4) == 0 {
			if last := &mine[len(mine)-1-rng.IntN(min(len(mine), 10))]; last.at > now-int64(time.Hour) && last.hold.Settle(0) {
				last.cost = 0
			}
		}
		var least, most int64
		for _, ch := range charges[key] {
			if age := time.Duration(now - ch.at); age < time.Hour {
				least += ch.cost
			} else if age < time.Hour+time.Hour/4 {
				most += ch.cost
			}
		}
		k, cost := lim.Uint64(uint64(key)), 1+rng.Int64N(3)
		if used := rate - k.Peek(0).Remaining; used < least || used > least+most {
			t.Fatalf("key %d has used %d; want %d, or up to %d more", key, used, least, most)
		}
		if hold, d := k.Reserve(cost); d.Allowed {
			charges[key] = append(charges[key], charge{now, cost, hold})
		}
		if s := lim.Stats(); s.Entries > max(maxEntries, 10*keys) || s.Evicted != 0 {
			t.Fatalf("%+v", s)
		}
	}
}

func TestRacersLoseNothingToMerging(t *testing.T) {
	const keys, racers, calls, maxEntries = 50, 4, 300, 2048
	lim, c := newLog(t, racers*calls, engine.WithMaxEntries(maxEntries))
	var wg sync.WaitGroup
	for range racers {
		wg.Go(func() {
			for range calls {
				c.Advance(time.Second)
				for key := range uint64(keys) {
					hold, _ := lim.Uint64(key).Reserve(2)
					hold.Settle(1)
				}
			}
		})
	}
	wg.Wait()
	for key := range uint64(keys) {
		// Near the end a reservation of 2 may not fit.
		if left := lim.Uint64(key).Peek(0).Remaining; left < 1 || left > racers {
			t.Fatalf("key %d has %d left", key, left)
		}
	}
	if s := lim.Stats(); s.Entries > maxEntries+maxEntries/64 || s.Evicted != 0 {
		t.Fatalf("%+v", s)
	}
}

func TestARefundFindsItsMergedEntry(t *testing.T) {
	lim, c := newLog(t, 10_000, engine.WithMaxEntries(1000))
	allow := func() {
		for range 300 {
			c.Advance(time.Millisecond)
			lim.Allow("k")
		}
	}
	hold, _ := lim.Reserve("k", 5000)
	stale, _ := lim.Reserve("k", 100)
	allow()
	data, _ := hold.MarshalBinary()
	next := restored(t, saved(t, lim), lim.Limit(), wallTime(c))
	back, err := next.RestoreHold(data)
	if err != nil || !back.Settle(0) || !hold.Settle(0) {
		t.Fatal(err)
	}
	wantRemaining(t, lim.Key("k"), 9600)
	wantRemaining(t, next.Key("k"), 9600)

	lim.Reset("k")
	allow()
	stale.Settle(0)
	wantRemaining(t, lim.Key("k"), 9700)
}

func TestEntriesFollowTheirCapDownAfterASweep(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		lim := newLimiter(t, engine.Limit{Algorithm: engine.SlidingLog, Rate: 1000, Per: time.Hour}, engine.WithMaxEntries(1024), engine.WithMaxKeys(8000))
		flood(t, lim, 50, 7000, 1)
		time.Sleep(50 * time.Minute)
		for i := range uint64(50 * 300) {
			lim.Uint64(i % 50).Allow()
		}
		time.Sleep(30 * time.Minute)
		if s := lim.Stats(); s.Keys != 50 || s.Entries > 1024 {
			t.Errorf("%+v", s)
		}
	})
}
