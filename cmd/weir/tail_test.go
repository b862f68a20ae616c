package main

import (
	"testing"
	"time"

	"github.com/weir/weir/server/admin"
)

func TestMomentsAreReadAsAnOperatorMeansThem(t *testing.T) {
	now := time.Date(2027, 1, 4, 15, 30, 0, 0, time.FixedZone("", 3600))
	for text, want := range map[string]string{
		"2h":                        "04 12:30:00 to 04 12:30:00",
		"14:05":                     "04 13:05:00 to 04 13:05:59",
		"23:00:10":                  "03 22:00:10 to 03 22:00:10",
		"2027-01-02":                "01 23:00:00 to 02 22:59:59",
		"2027-01-02 14:05":          "02 13:05:00 to 02 13:05:59",
		"2027-01-02T14:05Z":         "02 14:05:00 to 02 14:05:59",
		"2027-01-02T14:05:07-05:00": "02 19:05:07 to 02 19:05:07",
	} {
		m, err := parseMoment(text, now)
		if got := m.start.UTC().Format("02 15:04:05") + " to " + m.end.UTC().Format("02 15:04:05"); err != nil || got != want {
			t.Errorf("%s is %s (%v), want %s", text, got, err, want)
		}
	}
	for _, text := range []string{"", "lunch", "25:00", "-1h"} {
		if _, err := parseMoment(text, now); err == nil {
			t.Errorf("%q was taken for a time", text)
		}
	}
}

func TestFollowingShowsEachDenialOnce(t *testing.T) {
	c, began := cursor{shown: map[int64]admin.RecordEntry{}}, time.Unix(1e9, 0)
	entry := func(serial, count int64, last time.Duration) []admin.RecordEntry {
		return []admin.RecordEntry{{Serial: serial, Updated: int64(last), Count: count, Time: began, Last: began.Add(last)}}
	}
	c.advance(entry(1, 5, time.Second))
	if got := c.advance(entry(1, 7, time.Minute))[0]; got.Count != 2 || !got.Time.Equal(began.Add(time.Minute)) {
		t.Errorf("after 5 of 7, it shows %+v", got)
	}
	if c.advance(entry(2, 1, time.Hour)); len(c.shown) != 1 || c.after != int64(time.Hour) {
		t.Errorf("an hour later the cursor is %+v", c)
	}
}
