package clock

import (
	"testing"
	"testing/synctest"
	"time"
)

func TestCoarseIsPreciseWhileCallsAreRare(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := NewCoarse()
		for range 10 * busyCalls {
			time.Sleep(10 * time.Microsecond)
			if got, want := Recent(c), time.Now().UnixNano(); got != want || c.Cache().Load() != 0 {
				t.Fatalf("read %d at %d, with %d cached", got, want, c.Cache().Load())
			}
		}
	})
}

func fill(t *testing.T, c *Coarse) {
	t.Helper()
	for range 2 * busyCalls {
		c.Refresh()
	}
	if got := c.Cache().Load(); got != c.NowNano() {
		t.Fatalf("a burst of calls at %d left %d in the cache", c.NowNano(), got)
	}
}

func TestIdleCoarseDoesNotTick(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := NewCoarse()
		for range 3 {
			fill(t, c)
			time.Sleep(tick)
			synctest.Wait()
			if got := c.Cache().Load(); got != 0 {
				t.Fatalf("the cache still holds %d after a tick", got)
			}
			if c.expiry.Stop() {
				t.Fatal("the timer is set although nobody calls")
			}
		}
	})
}

func TestRefreshRaisesTheCache(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := NewCoarse()
		fill(t, c)
		first := Recent(c)
		time.Sleep(time.Duration(grain))
		if got := Recent(c); got != first {
			t.Fatalf("the cache moved by itself, from %d to %d", first, got)
		}
		if now := c.Refresh(); now != first+grain || Recent(c) != now {
			t.Fatalf("Refresh read %d and cached %d; want %d", now, Recent(c), first+grain)
		}
	})
}

func TestCoarseAt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := NewCoarse()
		due, rang := c.NowNano()+int64(time.Hour), make(chan int64, 2)
		c.At(due-1, func() { rang <- 0 })()
		c.At(due, func() { rang <- c.NowNano() })
		if got := <-rang; got != due {
			t.Fatalf("rang at %d, want %d", got, due)
		}
	})
}

func TestManual(t *testing.T) {
	m := NewManual(time.Unix(100, 0))
	start, rang := m.NowNano(), ""
	m.At(start, func() { rang += "a" })
	m.At(start+10, func() { rang += "b" })
	m.At(start+5, func() { rang += "stopped" })()
	for _, step := range []struct {
		advance         time.Duration
		precise, cached int64
		rang            string
	}{{0, 0, 0, "a"}, {9, 9, 9, "a"}, {-4, 9, 5, "a"}, {4, 9, 9, "a"}, {1, 10, 10, "ab"}, {1, 11, 11, "ab"}} {
		m.Advance(step.advance)
		if m.NowNano()-start != step.precise || Recent(m)-start != step.cached || rang != step.rang {
			t.Fatalf("%+v: precise %d, cached %d, rang %q", step, m.NowNano()-start, Recent(m)-start, rang)
		}
	}
	if start != 100e9 || NewManual(time.Time{}).NowNano() != 0 {
		t.Fatalf("starts are %d and %d", start, NewManual(time.Time{}).NowNano())
	}
}
