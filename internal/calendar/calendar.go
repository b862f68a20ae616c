// Package calendar says when the days, weeks, months and years of a time zone end.
package calendar

import (
	"cmp"
	"fmt"
	"regexp"
	"sort"
	"strings"
	"sync/atomic"
	"time"
	_ "time/tzdata" // for machines with no zone files

	"github.com/puzpuzpuz/xsync/v3"
)

// The periods. Month and Year are their mean lengths and a nanosecond, which no
// one would choose for a fixed length.
const (
	Day   = 24 * time.Hour
	Week  = 7 * Day
	Month = 2_629_746*time.Second + 1
	Year  = 31_556_952*time.Second + 1
)

// Longest returns the most whole days that a period has, as a duration, or 0 if
// per is not one of the four.
func Longest(per time.Duration) time.Duration {
	switch per {
	case Day, Week:
		return per
	case Month:
		return 31 * Day
	case Year:
		return 366 * Day
	}
	return 0
}

// Calendar cuts time into periods. It is safe for concurrent use.
type Calendar struct {
	per    time.Duration
	zone   *time.Location
	anchor int
	// last is the latest answer, in minutes since 1970: 32 bits of the date that was
	// asked about, and 32 of its period's end.
	last atomic.Uint64
}

type name struct {
	per    time.Duration
	zone   string
	anchor int
}

// Both maps are bounded by the number of zones that exist.
var (
	calendars = xsync.NewMapOf[name, *Calendar]()
	zones     = xsync.NewMapOf[string, *time.Location]()
	// zoneName leaves out the other paths to a zone's file, which are countless.
	zoneName = regexp.MustCompile(`^[A-Z][\w+-]{0,30}(/[A-Z][\w+-]{0,30}){0,2}$`)
)

// New returns the calendar of one of the four periods in an IANA zone; "" is UTC.
// Weeks start on Monday, and months on the day anchor, where 0 is 1.
func New(per time.Duration, zone string, anchor int) (*Calendar, error) {
	if c, ok := calendars.Load(name{per, zone, anchor}); ok {
		return c, nil
	}
	switch {
	case Longest(per) == 0:
		return nil, fmt.Errorf("only a day, week, month or year has a zone or an anchor, and the period is %v", per)
	case anchor != 0 && per != Month:
		return nil, fmt.Errorf("the anchor is %d, but only a month has one", anchor)
	case anchor < 0 || anchor > 31:
		return nil, fmt.Errorf("the anchor is %d; it must be a day of the month, from 1 to 31", anchor)
	}
	location, err := Zone(cmp.Or(zone, "UTC"))
	if err != nil {
		return nil, err
	}
	c, _ := calendars.LoadOrStore(name{per, strings.Clone(zone), anchor}, &Calendar{per: per, zone: location, anchor: max(anchor, 1)})
	return c, nil
}

// Zone returns the zone with that IANA name.
func Zone(name string) (*time.Location, error) {
	if zone, ok := zones.Load(name); ok {
		return zone, nil
	}
	if name = strings.Clone(name); zoneName.MatchString(name) && name != "Local" { // the caller may reuse the name's bytes
		if zone, err := time.LoadLocation(name); err == nil {
			zones.Store(name, zone)
			return zone, nil
		}
	}
	return nil, fmt.Errorf("the zone %.60q is not an IANA name such as Europe/Berlin or UTC", name)
}

// End returns the end of the period that holds date. Both are Unix nanoseconds,
// and the end is a whole minute.
func (c *Calendar) End(date int64) int64 {
	const minute = int64(time.Minute)
	if last := c.last.Load(); int64(last>>32)*minute <= date && date < int64(uint32(last))*minute {
		return int64(uint32(last)) * minute
	}
	from := max(date, 0) / minute
	end := (c.end(from*60) + 59) / 60
	c.last.Store(uint64(from<<32 | end))
	return end * minute
}

// end is End in seconds.
func (c *Calendar) end(now int64) int64 {
	local := time.Unix(now, 0).In(c.zone)
	year, month, day := local.Date()
	// The period that starts in this month may be yet to come, and clocks that go back
	// just after midnight show a day again once the next has begun.
	for n := 0; ; n++ {
		var start time.Time
		switch c.per {
		case Day:
			start = midnight(year, month, day+n+1)
		case Week:
			start = midnight(year, month, day-(int(local.Weekday())+6)%7+7*(n+1))
		case Month:
			start = midnight(year, month+time.Month(n), min(c.anchor, midnight(year, month+time.Month(n+1), 0).Day()))
		default:
			start = midnight(year+n+1, time.January, 1)
		}
		if at := c.firstInstant(start.Unix()); at > now {
			return at
		}
	}
}

func midnight(year int, month time.Month, day int) time.Time {
	return time.Date(year, month, day, 0, 0, 0, 0, time.UTC)
}

// firstInstant returns when the zone's clocks first reach the reading that UTC's have
// at the given second. time.Date may choose the later of two, or the day before.
func (c *Calendar) firstInstant(reading int64) int64 {
	const farthest = 16 * 3600 // more than any zone is from UTC
	offset := func(at int64) int64 {
		_, seconds := time.Unix(at, 0).In(c.zone).Zone()
		return int64(seconds)
	}
	from := reading - farthest
	if at := reading - offset(from); at+offset(at) == reading {
		return at
	}
	// The clocks changed before they got there, and after that they only advance.
	return from + int64(sort.Search(2*farthest, func(i int) bool { return from+int64(i)+offset(from+int64(i)) >= reading }))
}
