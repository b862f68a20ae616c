package fuzz_test

import (
	"cmp"
	"sync"
	"testing"
	"time"

	"github.com/weir/weir/engine"
	"github.com/weir/weir/fuzz/internal/model"
	"github.com/weir/weir/internal/calendar"
)

// oddZones have odd offsets, or clocks that change at midnight or by half an hour.
var oddZones = []string{
	"UTC", "Europe/Berlin", "America/Santiago", "America/Havana", "Asia/Beirut", "Australia/Lord_Howe",
	"Asia/Kathmandu", "Pacific/Chatham", "Pacific/Apia", "America/St_Johns",
}

var loadedZones sync.Map

func modelCalendar(l engine.Limit) (*model.Calendar, error) {
	zone, ok := loadedZones.Load(l.Zone)
	if !ok {
		var err error
		if zone, err = time.LoadLocation(l.Zone); err != nil {
			return nil, err
		}
		loadedZones.Store(l.Zone, zone)
	}
	return &model.Calendar{Zone: zone.(*time.Location), Period: modelPeriods[l.Per], Anchor: cmp.Or(l.Anchor, 1)}, nil
}

func TestCalendarsAgreeForTenYears(t *testing.T) {
	// Apia skipped a day in 2011, and until then St Johns set its clocks back at 00:01.
	firstYears := map[string]int{"Pacific/Apia": 2005, "America/St_Johns": 2005}
	limits := []engine.Limit{{Per: engine.Day}, {Per: engine.Week}, {Per: engine.Year}}
	for anchor := range 31 {
		limits = append(limits, engine.Limit{Per: engine.Month, Anchor: anchor + 1})
	}
	for _, zone := range oddZones {
		from := time.Date(cmp.Or(firstYears[zone], 2026), time.January, 1, 0, 0, 0, 0, time.UTC).UnixNano()
		for _, limit := range limits {
			limit.Zone = zone
			want, err := modelCalendar(limit)
			if err != nil {
				t.Fatal(err)
			}
			got, err := calendar.New(limit.Per, zone, limit.Anchor)
			if err != nil {
				t.Fatal(err)
			}
			for start := from; start < from+tenYears; {
				end := want.End(start)
				// Backwards, so that no answer comes from the one before. Half an hour
				// into a period, the clocks may show the previous one again.
				for _, at := range [...]int64{end - 1, min(start+int64(30*time.Minute), end-1), start} {
					if got := got.End(at); got != end {
						t.Fatalf("%+v at %v: the period ends at %v, want %v", limit, time.Unix(0, at).UTC(), time.Unix(0, got).UTC(), time.Unix(0, end).UTC())
					}
				}
				start = end
			}
		}
	}
}
