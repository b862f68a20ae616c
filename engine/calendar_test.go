package engine_test

import (
	"testing"
	"time"

	"github.com/weir/weir/clock"
	"github.com/weir/weir/engine"
)

func date(t *testing.T, text string) time.Time {
	t.Helper()
	at, err := time.Parse(time.RFC3339, text)
	if err != nil {
		t.Fatal(err)
	}
	return at
}

func quota(per time.Duration, zone string, anchor int) engine.Limit {
	return engine.Limit{Algorithm: engine.FixedWindow, Rate: 100, Per: per, Zone: zone, Anchor: anchor}
}

// wantEnd checks when a key that has a count is rested.
func wantEnd(t *testing.T, lim *engine.Limiter, c clock.Clock, key, want string) {
	t.Helper()
	if got := wallTime(c).Add(lim.Usage(key).ResetAfter); !got.Equal(date(t, want)) {
		t.Fatalf("%+v: the period of %q ends at %v, want %s", lim.Limit(), key, got.UTC(), want)
	}
}

func TestWherePeriodsEnd(t *testing.T) {
	for _, c := range []struct {
		limit    engine.Limit
		now, end string
	}{
		{quota(engine.Day, "America/Santiago", 0), "2026-09-05T23:30:00-04:00", "2026-09-06T01:00:00-03:00"}, // no midnight
		{quota(engine.Day, "America/Havana", 0), "2026-10-31T12:00:00-04:00", "2026-11-01T00:00:00-04:00"},   // the first of two
		{quota(engine.Day, "America/St_Johns", 0), "2009-10-31T23:30:00-03:30", "2009-11-02T00:00:00-03:30"}, // the 1st began, and was undone
		{quota(engine.Day, "Pacific/Apia", 0), "2011-12-29T12:00:00-10:00", "2011-12-31T00:00:00+14:00"},     // no 30th
		{quota(engine.Week, "Asia/Kathmandu", 0), "2027-01-10T23:59:59+05:45", "2027-01-11T00:00:00+05:45"},
		{quota(engine.Month, "", 31), "2028-01-31T00:00:00Z", "2028-02-29T00:00:00Z"},
		{quota(engine.Month, "", 31), "2028-02-29T00:00:00Z", "2028-03-31T00:00:00Z"},
		{quota(engine.Year, "Pacific/Chatham", 0), "2027-06-01T00:00:00Z", "2028-01-01T00:00:00+13:45"},
	} {
		manual := clock.NewManual(date(t, c.now))
		lim := newLimiter(t, c.limit, engine.WithClock(manual))
		lim.Take("k", 1)
		wantEnd(t, lim, manual, "k", c.end)
	}
}

func TestAQuotaSpentOnThe30thOutlastsARestartOnThe31st(t *testing.T) {
	lim := newLimiter(t, quota(engine.Month, "Europe/Berlin", 0), engine.WithClock(clock.NewManual(date(t, "2027-01-30T12:00:00Z"))))
	lim.Take("k", 100)
	c := clock.NewManual(date(t, "2027-01-31T23:59:59+01:00"))
	next := restoredOn(t, saved(t, lim), lim.Limit(), c)
	wantRemaining(t, next.Key("k"), 0)
	c.Advance(time.Second)
	wantRemaining(t, next.Key("k"), 100)
}

func TestACountLastsUntilItsOwnPeriodEnds(t *testing.T) {
	c := clock.NewManual(date(t, "2027-01-10T00:00:00Z"))
	lim := newLimiter(t, quota(engine.Month, "", 0), engine.WithClock(c))
	lim.Take("moved", 100)
	lim.Take("stays", 100)
	anchored := under(t, lim, quota(engine.Month, "America/Santiago", 15))
	if err := lim.SetLimit(quota(engine.Month, "Asia/Beirut", 12)); err != nil {
		t.Fatal(err)
	}
	c.Advance(10 * engine.Day)
	if anchored.Allow("moved") || lim.Allow("stays") {
		t.Fatal("a new calendar gave a new budget")
	}
	wantEnd(t, anchored, c, "moved", "2027-02-01T00:00:00Z")
	c.Advance(12 * engine.Day)
	anchored.Take("moved", 1)
	lim.Take("stays", 1)
	wantEnd(t, lim, c, "moved", "2027-02-15T00:00:00-03:00")
	wantEnd(t, lim, c, "stays", "2027-02-12T00:00:00+02:00")
}

func TestACountThatWasRefundedLeavesNoPeriodBehind(t *testing.T) {
	// The hold's period ends on 28 February, as does the next one from the 31st.
	c := clock.NewManual(date(t, "2027-01-29T00:00:00Z"))
	lim := newLimiter(t, quota(engine.Month, "", 31), engine.WithClock(c))
	hold, _ := under(t, lim, quota(engine.Month, "", 28)).Reserve("k", 1)
	hold.Settle(0)
	lim.Take("k", 1)
	wantEnd(t, lim, c, "k", "2027-01-31T00:00:00Z")

	// A stale reading, though, does not take a key back to a period that it has left.
	c.Advance(2 * engine.Day)
	hold, _ = lim.Reserve("k", 1)
	hold.Settle(0)
	c.Advance(-time.Millisecond)
	lim.Take("k", 1)
	wantEnd(t, lim, c, "k", "2027-02-28T00:00:00Z")
}

func TestADayThatGainsAZoneKeepsItsCountAndHolds(t *testing.T) {
	zoned := quota(engine.Day, "Asia/Kathmandu", 0)
	for _, way := range []string{"SetLimit", "Under", "Restore"} {
		c := clock.NewManual(date(t, "2027-01-10T12:00:00Z"))
		lim := newLimiter(t, quota(engine.Day, "", 0), engine.WithClock(c))
		hold, _ := lim.Reserve("k", 70)
		var err error
		switch way {
		case "SetLimit":
			err = lim.SetLimit(zoned)
		case "Under":
			lim, err = lim.Under(zoned)
		default:
			data, _ := hold.MarshalBinary()
			lim = restoredOn(t, saved(t, lim), zoned, c)
			hold, err = lim.RestoreHold(data)
		}
		if err != nil {
			t.Fatal(way, err)
		}
		c.Advance(10 * time.Hour) // past midnight in the zone
		wantUsed(t, lim, "k", 70)
		hold.Settle(30)
		wantUsed(t, lim, "k", 30)
		wantEnd(t, lim, c, "k", "2027-01-11T00:00:00Z")
	}
}

func TestAStepBackGivesNoNewPeriodAndStrandsNobody(t *testing.T) {
	for _, limit := range []engine.Limit{quota(engine.Day, "Europe/Berlin", 0), quota(engine.Month, "Europe/Berlin", 0)} {
		for _, step := range []time.Duration{time.Second, 2 * time.Hour, engine.Day, 20 * engine.Day, 400*engine.Day + time.Minute} {
			c := clock.NewManual(date(t, "2027-03-01T01:00:00+01:00"))
			lim := newLimiter(t, limit, engine.WithClock(c))
			hold, _ := lim.Reserve("k", 100)
			before := lim.Usage("k").ResetAfter
			c.StepWall(-step)
			if got := lim.Usage("k"); got.Used != 100 || got.ResetAfter < before || got.ResetAfter > before+min(step, limit.Per+engine.Day) {
				t.Fatalf("%+v, set back by %v: %+v", limit, step, got)
			}
			data, _ := hold.MarshalBinary()
			next := restored(t, saved(t, lim), limit, wallTime(c))
			back, err := next.RestoreHold(data)
			if err != nil || !back.Settle(40) || !hold.Settle(40) {
				t.Fatal(err)
			}
			wantUsed(t, lim, "k", 40)
			if got, want := next.Usage("k"), lim.Usage("k"); got != want {
				t.Fatalf("%+v, set back by %v: restored %+v, want %+v", limit, step, got, want)
			}
			// A key that comes after the step is in the same period, and not in an earlier one.
			if d := lim.Take("new", 1); step < engine.Day && d.ResetAfter != lim.Usage("k").ResetAfter {
				t.Fatalf("%+v, set back by %v: %+v", limit, step, d)
			}
		}
	}
}
