package engine_test

import (
	"math"
	"net/netip"
	"runtime"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"github.com/weir/weir/clock"
	"github.com/weir/weir/engine"
)

func TestAnEmptyLimiterIsSmall(t *testing.T) {
	for _, a := range engine.Algorithms() {
		limiters, before := make([]*engine.Limiter, 200), liveHeap()
		for i := range limiters {
			limiters[i], _ = engine.New(engine.Limit{Algorithm: a, Rate: 1, Per: time.Second}, engine.WithMaxKeys(math.MaxInt32))
		}
		if size := (liveHeap() - before) / int64(len(limiters)); size >= 2<<10 {
			t.Errorf("a %v takes %d bytes", a, size)
		}
		runtime.KeepAlive(limiters)
	}
}

func TestMemoryIsSmallAndReturnsByItself(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		keys := floodSize()
		before := liveHeap()
		lim := newLimiter(t, engine.Limit{Rate: 1, Per: time.Minute})
		key := []byte(strings.Repeat("k", 30))
		for i := range keys {
			lim.Bytes(strconv.AppendInt(key[:20], i, 10)).Allow()
		}
		time.Sleep(59 * time.Second)
		if size := liveHeap() - before; size > 40*keys || lim.Stats().Keys != keys {
			t.Fatalf("%d bytes for %+v", size, lim.Stats())
		}
		time.Sleep(30 * time.Second)
		if size := liveHeap() - before; size > 64<<10 || lim.Stats().Keys != 0 {
			t.Fatalf("at rest, %d bytes for %+v", size, lim.Stats())
		}
	})
}

func TestADroppedLimiterIsCollectedAtOnce(t *testing.T) {
	for _, a := range engine.Algorithms() {
		for _, closed := range []bool{true, false} {
			before := liveHeap()
			lim, err := engine.New(engine.Limit{Algorithm: a, Rate: 5, Per: time.Hour})
			if err != nil {
				t.Fatal(err)
			}
			flood(t, lim, 0, shrunk(50_000), 1)
			if closed {
				lim.Close()
			}
			if size := liveHeap() - before; size > 256<<10 {
				t.Errorf("%v, closed %v: %d bytes are left", a, closed, size)
			}
		}
	}
}

func TestEveryAlgorithmIsSweptAgainAndAgain(t *testing.T) {
	for _, a := range engine.Algorithms() {
		synctest.Test(t, func(t *testing.T) {
			c := clock.NewManual(testStart)
			// Never closed: the bubble fails if a goroutine is left.
			lim, err := engine.New(engine.Limit{Algorithm: a, Rate: 5, Per: time.Hour}, engine.WithClock(c))
			if err != nil {
				t.Fatal(err)
			}
			for range 2 {
				flood(t, lim, 0, 2000, 1)
				c.Advance(2 * time.Hour)
				lim.Take("live", 5)
				time.Sleep(21 * time.Second)
				wantRemaining(t, lim.Key("live"), 0)
				c.Advance(2 * time.Hour)
				time.Sleep(21 * time.Second)
				if s := lim.Stats(); s.Keys != 0 || s.Entries != 0 || s.Bytes != 0 || s.Evicted != 0 {
					t.Fatalf("%v: %+v", a, s)
				}
			}
		})
	}
}

func TestATableThatIsRebasedOftenIsSwept(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		lim := newLimiter(t, engine.Limit{Algorithm: engine.SlidingCounter, Rate: 10, Per: time.Millisecond}, engine.WithMaxKeys(4096))
		flood(t, lim, 0, 2000, 1)
		for range 1100 {
			time.Sleep(20 * time.Millisecond)
			flood(t, lim, 0, 10, 1)
		}
		if s := lim.Stats(); s.Keys > 10 {
			t.Fatalf("%+v", s)
		}
	})
}

func TestOneLargeRestedLogIsSwept(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		lim := newLimiter(t, engine.Limit{Algorithm: engine.SlidingLog, Rate: 1e6, Per: time.Hour}, engine.WithMaxKeys(4096))
		for range 10_000 {
			lim.Allow("large")
		}
		time.Sleep(50 * time.Minute)
		flood(t, lim, 0, 2000, 1)
		time.Sleep(30 * time.Minute)
		if s := lim.Stats(); s.Keys != 2000 || s.Entries != 4*2000 {
			t.Fatalf("%+v", s)
		}
	})
}

func TestKeysInSteadyUseKeepTheirSlots(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		lim := newLimiter(t, engine.Limit{Rate: 1e9, Per: time.Second})
		flood(t, lim, 0, 5000, 1)
		rebuilds := lim.Stats().Rebuilds
		for range 20 {
			time.Sleep(3 * time.Second)
			flood(t, lim, 0, 5000, 1)
		}
		if got := lim.Stats(); got.Rebuilds != rebuilds {
			t.Fatalf("rebuilds went from %d to %d", rebuilds, got.Rebuilds)
		}
	})
}

func TestTheSweepKeepsRoomForKeysThatComeAndGo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		lim := newLimiter(t, engine.Limit{Rate: 100, Per: time.Minute})
		lim.Charge("debtor", 1000)
		flood(t, lim, 1<<40, 20_000, 1) // these take more shards, which join once they have gone
		var inCalls int64
		for i := range int64(1200) {
			before := lim.Stats().Rebuilds
			if flood(t, lim, i*15, 15, 1); i >= 200 {
				inCalls += lim.Stats().Rebuilds - before
			}
			time.Sleep(101 * time.Millisecond)
		}
		// The room is an estimate, and may now and then fall short in one of the four shards.
		if s := lim.Stats(); inCalls > 8 || s.Keys > 3500 {
			t.Fatalf("calls made %d rebuilds: %+v", inCalls, s)
		}
		time.Sleep(time.Minute)
		if s := lim.Stats(); s.Keys != 1 || s.Bytes > 1<<10 {
			t.Fatalf("once they have stopped coming: %+v", s)
		}
	})
}

func TestTheLogTakesMemoryAsItIsUsed(t *testing.T) {
	const keys = 50_000
	before := liveHeap()
	lim := newLimiter(t, engine.Limit{Algorithm: engine.SlidingLog, Rate: 1_000_000, Per: time.Minute})
	flood(t, lim, 0, keys, 1)
	if size := liveHeap() - before; size > 256*keys {
		t.Fatalf("%d bytes a key", size/keys)
	}
	runtime.KeepAlive(lim)
}

func TestClosedLimitersLeaveNoGoroutine(t *testing.T) {
	defer goleak.VerifyNone(t, goleak.IgnoreCurrent())
	for range 20_000 {
		lim, err := engine.New(engine.Limit{Rate: 1, Per: time.Hour}, engine.WithMaxKeys(100))
		if err != nil || !lim.Allow("k") || lim.Close() != nil || lim.Allow("k") || !lim.Allow("after") {
			t.Fatalf("a limiter failed around its Close: %v", err)
		}
	}
}

func TestDenialsAndPeeksStoreNoKey(t *testing.T) {
	eachHourly(t, func(t *testing.T, lim *engine.Limiter, _ *clock.Manual) {
		lim.Peek("a", 1)
		lim.Take("b", 6)
		lim.Take("c", 0)
		lim.Reset("d")
		engine.TakeAll(engine.Claim{Limiter: lim, Key: "e", Cost: 1}, engine.Claim{Limiter: lim, Key: "f", Cost: 6})
		if s := lim.Stats(); s.Keys != 0 {
			t.Fatalf("%+v", s)
		}
	})
}

func TestKeyForms(t *testing.T) {
	eachHourly(t, func(t *testing.T, lim *engine.Limiter, _ *clock.Manual) {
		buf := []byte("aaaa")
		lim.Bytes(buf).Take(5)
		copy(buf, "bbbb")
		lim.Bytes(buf).Take(4)
		lim.Take("", 3)
		lim.Uint64(0).Take(2)
		lim.Addr(netip.MustParseAddr("::ffff:203.0.113.7")).Take(1)
		for remaining, k := range []engine.Key{lim.Key("aaaa"), lim.Key("bbbb"), lim.Bytes(nil), lim.Uint64(0), lim.Addr(netip.MustParseAddr("203.0.113.7")), lim.Key("0")} {
			wantRemaining(t, k, int64(remaining))
		}
	})
}

func TestDecisionsOnATrackedKeyAllocateNothing(t *testing.T) {
	eachHourly(t, func(t *testing.T, lim *engine.Limiter, c *clock.Manual) {
		lim.Close() // the sweeper's timers would be counted
		long, addr := strings.Repeat("k", 1000), netip.MustParseAddr("2001:db8::1")
		keys, out := []string{"a", "b"}, make([]engine.Decision, 2)
		calls := func() {
			for range 10 {
				c.Advance(time.Minute)
				var buf [20]byte
				lim.Allow(long)
				lim.Take("a", 2)
				lim.Peek("a", 1)
				lim.Bytes(buf[:]).Allow()
				lim.Uint64(7).Take(1)
				lim.Addr(addr).Allow()
				lim.TakeBatch(keys, 1, out)
				engine.TakeAll(engine.Claim{Limiter: lim, Key: "c", Cost: 1}, engine.Claim{Limiter: lim, Key: "d", Cost: 1})
				if !raceDetector { // under which a Pool drops what it is given
					h, _ := lim.Reserve("e", 1)
					h.Settle(1)
					if lim.Limit().Algorithm != engine.SlidingLog { // which copies for a refund
						h, _ = lim.Reserve("f", 2)
						h.Settle(1)
						lim.Reset("f")
					}
				}
			}
		}
		// One run, after one to warm up, so that no allocation is averaged away.
		if n := testing.AllocsPerRun(1, func() {
			for range 20 {
				calls()
			}
		}); n != 0 {
			t.Fatalf("%v allocations", n)
		}
	})
}
