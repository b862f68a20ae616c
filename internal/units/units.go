// Package units reads counts, durations and rates as people type them.
package units

import (
	"cmp"
	"fmt"
	"math"
	"math/big"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/weir/weir/internal/calendar"
)

// Error is text that could not be read, and what to write instead.
type Error struct{ Cause, Fix string }

func (e *Error) Error() string { return e.Cause + "; " + e.Fix }

const (
	day = 24 * time.Hour
	// maxText keeps the arithmetic on absurd input short.
	maxText = 100
)

var lengths = map[string]time.Duration{
	"ns": time.Nanosecond, "us": time.Microsecond, "µs": time.Microsecond,
	"ms": time.Millisecond, "msec": time.Millisecond, "millisecond": time.Millisecond, "milliseconds": time.Millisecond,
	"s": time.Second, "sec": time.Second, "secs": time.Second, "second": time.Second, "seconds": time.Second,
	"m": time.Minute, "min": time.Minute, "mins": time.Minute, "minute": time.Minute, "minutes": time.Minute,
	"h": time.Hour, "hr": time.Hour, "hrs": time.Hour, "hour": time.Hour, "hours": time.Hour,
	"d": day, "day": day, "days": day,
	"w": 7 * day, "wk": 7 * day, "week": 7 * day, "weeks": 7 * day,
}

// uneven maps the units that have no one length to the calendar's periods.
var uneven = map[string]time.Duration{
	"mo": calendar.Month, "mon": calendar.Month, "month": calendar.Month, "months": calendar.Month,
	"y": calendar.Year, "yr": calendar.Year, "year": calendar.Year, "years": calendar.Year,
}

var (
	wholeNumber = regexp.MustCompile(`^\d+(_\d+)*$`)
	grouped     = regexp.MustCompile(`^[1-9]\d{0,2}([,.' ]\d{3})+$`)
	term        = regexp.MustCompile(`^(\d+(?:_\d+)*(?:\.\d+)?) ?(\pL+) ?`)
	rate        = regexp.MustCompile(`^(.*?) ?(?:requests?|reqs?|calls?|r)?(?: ?/ ?| (?:per|every|an?) )(.+)$`)
	rateAcronym = regexp.MustCompile(`^(.*?) ?[rq]p([smhd])$`)
	// A capital M alone is a month in Grafana, Elasticsearch and systemd. After hours, as in 1H30M, it is not.
	capitalM   = regexp.MustCompile(`(^|\PL)M(\PL|$)`)
	afterHours = regexp.MustCompile(`(?i:\d\PL*h\pL*)\PL+M`)
)

// tidy lowers the case and reduces every run of white space to one space.
func tidy(text string) string { return strings.Join(strings.Fields(strings.ToLower(text)), " ") }

func checkCapitalM(text string) *Error {
	if !capitalM.MatchString(text) || afterHours.MatchString(text) {
		return nil
	}
	return &Error{fmt.Sprintf("%.40q is ambiguous, since M may be minutes or months", text), "write min for minutes; for a month, /month in a rate and otherwise days, such as 30d"}
}

// Count reads a whole number of at least 1. Underscores may group its digits.
func Count(text string) (int64, *Error) {
	text = tidy(text)
	if grouped.MatchString(text) {
		digits := strings.NewReplacer(",", "_", ".", "_", "'", "_", " ", "_").Replace(text)
		return 0, &Error{
			fmt.Sprintf("%q is ambiguous, since digits are grouped differently from country to country", text),
			fmt.Sprintf("write %s or %s", strings.ReplaceAll(digits, "_", ""), digits),
		}
	}
	if !wholeNumber.MatchString(text) {
		return 0, &Error{fmt.Sprintf("%.40q is not a whole number above 0", text), "write digits only, such as 100 or 10_000"}
	}
	n, err := strconv.ParseInt(strings.ReplaceAll(text, "_", ""), 10, 64)
	if err != nil {
		return 0, &Error{fmt.Sprintf("%.40s is too large", text), "write a smaller number"}
	}
	if n == 0 {
		return 0, &Error{"0 is too small", "write 1 or more"}
	}
	return n, nil
}

// Duration reads a length of time above zero, such as "15min", "2 days" or "1h30m".
func Duration(text string) (time.Duration, *Error) {
	const fix = "write a number and a unit (ms, s, min, h, day or week), such as 15min"
	if err := checkCapitalM(text); err != nil {
		return 0, err
	}
	total := new(big.Rat)
	rest := tidy(text)
	for ok := true; ok; ok = rest != "" {
		m := term.FindStringSubmatch(rest)
		if m == nil || len(rest) > maxText {
			return 0, &Error{fmt.Sprintf("%.40q is not a length of time", text), fix}
		}
		rest = rest[len(m[0]):]
		if mean, found := uneven[m[2]]; found {
			return 0, &Error{fmt.Sprintf("%q has no fixed length", m[2]), "write it in days, such as " + FormatDuration(mean.Truncate(day))}
		}
		unit, found := lengths[m[2]]
		if !found {
			return 0, &Error{fmt.Sprintf("%q is not a unit of time", m[2]), fix}
		}
		n, _ := new(big.Rat).SetString(strings.ReplaceAll(m[1], "_", "")) // term matched a decimal
		total.Add(total, n.Mul(n, big.NewRat(int64(unit), 1)))
	}
	nanos := new(big.Int).Quo(total.Num(), total.Denom())
	if !nanos.IsInt64() {
		return 0, &Error{fmt.Sprintf("%.40q is too long", text), "write a shorter time"}
	}
	if nanos.Sign() == 0 {
		return 0, &Error{fmt.Sprintf("%.40q is no time at all", text), "write a time above zero, such as 15min"}
	}
	return time.Duration(nanos.Int64()), nil
}

// Rate reads a count and a period, such as "100/min", "5/15m" or "100 per minute". One
// month or year is the calendar's.
func Rate(text string) (int64, time.Duration, *Error) {
	// The usual forms need no pattern, which matters for rates that come with calls.
	count, unit, _ := strings.Cut(text, "/")
	if per := cmp.Or(lengths[unit], uneven[unit], plainPeriod(unit)); per != 0 {
		if n, err := strconv.ParseUint(count, 10, 63); err == nil && n > 0 {
			return int64(n), per, nil
		}
	}
	clean := tidy(text)
	m := rate.FindStringSubmatch(clean)
	if m == nil {
		m = rateAcronym.FindStringSubmatch(clean)
	}
	if m == nil {
		return 0, 0, &Error{fmt.Sprintf("%.40q is not a count and a period", text), "write both, such as 100/min or 5/15min"}
	}
	n, err := Count(m[1])
	if err != nil {
		if strings.ContainsAny(m[1], ".,") && !grouped.MatchString(m[1]) {
			err.Fix = "lengthen the period until the count is whole, such as 1/2s for half a request a second"
		}
		return 0, 0, err
	}
	if err := checkCapitalM(text); err != nil {
		return 0, 0, err
	}
	period := m[2]
	if period[0] >= 'a' {
		period = "1" + period
	}
	if per, found := uneven[strings.TrimSpace(strings.TrimPrefix(period, "1"))]; found {
		return n, per, nil
	}
	per, err := Duration(period)
	if err != nil {
		return 0, 0, err
	}
	return n, per, nil
}

// plainPeriod reads digits and then one unit, such as "15min", or returns 0.
func plainPeriod(text string) time.Duration {
	unit := strings.TrimLeft(text, "0123456789")
	if len(unit) == len(text) || lengths[unit] == 0 || len(text) > maxText {
		return 0
	}
	n, err := strconv.ParseInt(text[:len(text)-len(unit)], 10, 64)
	if err != nil || time.Duration(n) > math.MaxInt64/lengths[unit] {
		return 0
	}
	return time.Duration(n) * lengths[unit]
}

// RoundUp returns how many of a unit cover d, which is not negative.
func RoundUp(d, unit time.Duration) int64 {
	return int64((uint64(d) + uint64(unit) - 1) / uint64(unit))
}

// FormatDuration writes d in the largest unit that divides it. Duration reads it back.
func FormatDuration(d time.Duration) string {
	for _, name := range []string{"d", "h", "min", "s", "ms", "us"} {
		if d%lengths[name] == 0 {
			return strconv.FormatInt(int64(d/lengths[name]), 10) + name
		}
	}
	return strconv.FormatInt(int64(d), 10) + "ns"
}

// FormatPeriod writes a rate's period as Rate reads it.
func FormatPeriod(per time.Duration) string {
	switch per {
	case calendar.Day:
		return "day"
	case calendar.Month:
		return "month"
	case calendar.Year:
		return "year"
	}
	period := FormatDuration(per)
	if _, single := lengths[period[1:]]; single && period[0] == '1' {
		return period[1:]
	}
	return period
}

// FormatRate writes a rate as Rate reads it.
func FormatRate(n int64, per time.Duration) string {
	return strconv.FormatInt(n, 10) + "/" + FormatPeriod(per)
}
