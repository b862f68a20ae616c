package main

import (
	"fmt"
	"strings"
	"time"

	"github.com/weir/weir/internal/units"
)

// A moment is a time as an operator writes it. 14:05 means all of that minute, from start to end.
type moment struct {
	start, end time.Time
	dateless   bool // it is a time of day
}

func (m *moment) UnmarshalText(text []byte) (err error) {
	*m, err = parseMoment(string(text), time.Now())
	return err
}

// parseMoment takes a time with no zone to be in now's, and one with no date to be the latest such.
func parseMoment(text string, now time.Time) (moment, error) {
	if ago, err := units.Duration(text); err == nil {
		return moment{start: now.Add(-ago), end: now.Add(-ago)}, nil
	}
	for layout, length := range map[string]time.Duration{
		"15:04": time.Minute, "15:04:05": time.Second, time.DateOnly: 24 * time.Hour,
		"2006-01-02T15:04": time.Minute, "2006-01-02T15:04:05": time.Second, "2006-01-02T15:04Z07:00": time.Minute, time.RFC3339: time.Second,
	} {
		t, err := time.ParseInLocation(layout, strings.Replace(text, " ", "T", 1), now.Location())
		if err != nil {
			continue
		}
		dateless := strings.HasPrefix(layout, "15")
		if dateless {
			if t = time.Date(now.Year(), now.Month(), now.Day(), t.Hour(), t.Minute(), t.Second(), 0, now.Location()); t.After(now) {
				t = t.AddDate(0, 0, -1)
			}
		}
		return moment{t, t.Add(length - 1), dateless}, nil
	}
	return moment{}, fmt.Errorf("%q is not a time such as 2h, 14:05 or 2027-01-04T14:05", text)
}
