package limits

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/weir/weir/engine"
	"github.com/weir/weir/internal/calendar"
	"github.com/weir/weir/internal/units"
)

// Unlimited is the rate that admits every call and counts none.
const Unlimited = "unlimited"

// Rate is what a tier, a client or a call changes of a limit. What it leaves out stays as it was.
type Rate struct {
	// Rate is a count and a period, such as "1000/min", or "unlimited". On a limit of
	// calls in flight it may be the count alone.
	Rate string
	// Burst is a bucket's capacity. Beside a Rate, 0 means its count.
	Burst int64
	// Concurrent is the number of places, on a limit of calls in flight.
	Concurrent int64
	// Zone is the IANA name of the time zone in which a calendar period starts.
	Zone string
	// Anchor is the day on which a month starts.
	Anchor int
}

// IsUnlimited reports whether the Rate is [Unlimited], in any letter case.
func (r *Rate) IsUnlimited() bool { return strings.EqualFold(strings.TrimSpace(r.Rate), Unlimited) }

// RateError is a mistake in one Field of a Rate, as the rules file spells it.
type RateError struct{ Field, Cause, Fix string }

func (e *RateError) Error() string { return e.Field + ": " + e.Cause + "; " + e.Fix }

// Terms are a limit with all its Rates applied.
type Terms struct {
	Limit engine.Limit
	// Unlimited sets Limit aside. That still says what a further Rate changes.
	Unlimited bool
}

// String returns the terms as people read them, such as "100/min" or "4 at once".
func (t Terms) String() string {
	switch {
	case t.Unlimited:
		return Unlimited
	case t.Limit.Algorithm == engine.Concurrent:
		return fmt.Sprint(t.Limit.Rate, " at once")
	}
	return units.FormatRate(t.Limit.Rate, t.Limit.Per)
}

// With returns the terms as r changes them. The algorithm stays, as does a window's period.
func (t Terms) With(r Rate) (Terms, *RateError) {
	if err := t.setCount(r); err != nil {
		return t, err
	}
	l := &t.Limit
	l.Burst, l.Zone, l.Anchor = cmp.Or(r.Burst, l.Burst), cmp.Or(r.Zone, l.Zone), cmp.Or(r.Anchor, l.Anchor)
	if r.Zone != "" {
		if _, err := calendar.Zone(r.Zone); err != nil {
			return t, &RateError{"zone", err.Error(), "check its spelling and its capitals"}
		}
	}
	const calendarFix = "write a rate by the day, week, month or year, with no burst and no other algorithm"
	switch fixed := l.Algorithm == engine.FixedWindow; {
	case r.Burst != 0 && r.IsUnlimited():
		return t, &RateError{"burst", "what is unlimited has no burst", "remove burst"}
	case r.Burst != 0 && !l.Algorithm.IsBucket():
		return t, &RateError{"burst", fmt.Sprintf("a %v limit has no burst", l.Algorithm), "remove burst, or give the limit algorithm: token-bucket"}
	case r.Anchor < 0 || r.Anchor > 31:
		return t, &RateError{"anchor", fmt.Sprintf("%d is not a day of the month", r.Anchor), "write 1 to 31"}
	case r.Anchor != 0 && l.Per != engine.Month:
		return t, &RateError{"anchor", "only a rate by the month has an anchor", "remove anchor"}
	case r.Zone != "" && (!fixed || calendar.Longest(l.Per) == 0):
		return t, &RateError{"zone", "only a calendar quota has a zone", "remove zone, or " + calendarFix}
	case l.IsCalendar() && !fixed:
		return t, &RateError{"rate", fmt.Sprintf("a calendar %s is a fixed window, and this limit is a %v", units.FormatPeriod(l.Per), l.Algorithm),
			"give it a limit of its own with no burst or algorithm, or write the period in days, such as 30d"}
	}
	if err := l.Validate(); err != nil {
		return t, &RateError{"rate", err.Error(), "write a rate and burst within that bound"}
	}
	return t, nil
}

// setCount applies r's Rate or Concurrent.
func (t *Terms) setCount(r Rate) *RateError {
	l := &t.Limit
	places := l.Algorithm == engine.Concurrent
	switch {
	case r.Concurrent != 0 && r.Rate != "":
		return &RateError{"concurrent", "a limit counts either a rate or calls in flight", "give each a limit of its own, and a rule"}
	case r.Concurrent != 0 && !places:
		return &RateError{"concurrent", "this limit counts a rate, not calls in flight", "write rate, or make a limit with concurrent"}
	case r.Concurrent < 0:
		return &RateError{"concurrent", "the number of places is negative", "write 1 or more"}
	case r.IsUnlimited():
		t.Unlimited = true
	case r.Concurrent != 0:
		l.Rate, t.Unlimited = r.Concurrent, false
	case r.Rate == "":
	case places:
		count, err := units.Count(r.Rate)
		if err != nil {
			return &RateError{"rate", "this limit counts calls in flight, not a rate", "give the number of places as concurrent"}
		}
		l.Rate, t.Unlimited = count, false
	default:
		count, per, err := units.Rate(r.Rate)
		if err != nil {
			if strings.HasPrefix(err.Cause, "0 is") {
				err.Fix += ", or refuse those requests by a rule with block: true"
			}
			return &RateError{"rate", err.Cause, err.Fix}
		}
		if own := units.FormatPeriod(l.Per); !l.Algorithm.IsBucket() && per != l.Per {
			return &RateError{"rate", fmt.Sprintf("this limit is a %v that counts per %s, and so must all its rates", l.Algorithm, own),
				fmt.Sprintf("write one such as %d/%s, or give this rate a limit of its own", count, own)}
		}
		l.Rate, l.Per, l.Burst, t.Unlimited = count, per, 0, false
	}
	return nil
}
