package model

import "time"

// Calendar numbers the periods of a time zone. It knows only the date that clocks show
// at an instant, and finds a period's end by looking. Its zone must be a whole number
// of quarter hours from UTC.
type Calendar struct {
	Zone   *time.Location
	Period Period
	Anchor int // the day on which a month starts, from 1
}

// Period is a calendar's unit.
type Period int

// The periods.
const (
	Day Period = iota
	Week
	Month
	Year
)

// number returns that of the period whose date the clocks show.
func (c *Calendar) number(at time.Time) int {
	year, month, day := at.In(c.Zone).Date()
	days := int(time.Date(year, month, day, 0, 0, 0, 0, time.UTC).Unix()/86400) + 7
	switch c.Period {
	case Day:
		return days
	case Week:
		return (days + 3) / 7 // 1970 began on a Thursday
	case Year:
		return year
	}
	if isLast := time.Date(year, month, day+1, 0, 0, 0, 0, time.UTC).Day() == 1; day >= c.Anchor || isLast {
		month++
	}
	return 12*year + int(month)
}

// End returns the first instant after now at which the clocks show a period that they have not shown yet.
func (c *Calendar) End(now int64) int64 {
	const quarter, setBack = 15 * time.Minute, 2 * time.Hour // no clock goes back by more
	at := time.Unix(0, now).Truncate(quarter)
	current := c.number(at)
	for ago := quarter; ago <= setBack; ago += quarter {
		current = max(current, c.number(at.Add(-ago)))
	}
	for _, step := range []time.Duration{8 * 24 * time.Hour, 24 * time.Hour, 3 * time.Hour} {
		for c.number(at.Add(step+setBack)) <= current {
			at = at.Add(step)
		}
	}
	for c.number(at) <= current {
		at = at.Add(quarter)
	}
	return at.UnixNano()
}
