package httplimit

import (
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/weir/weir/server/internal/keys"
	"github.com/weir/weir/server/internal/limits"
	"github.com/weir/weir/server/internal/match"
	"github.com/weir/weir/server/rules"
)

// maxPause bounds the pause that an upstream can cause.
const maxPause = time.Hour

// pause bans the keys that a request was charged to, for as long as its response's Retry-After asks.
// It spares the budgets that all hosts have in common, unless the request has no other.
func pause(v *rules.Verdict, header http.Header) {
	if v.Limiter == nil || limits.InShadow(v.Limiter) {
		return
	}
	d, charges := min(retryAfter(header, limits.Date(v.Limiter)), maxPause), v.Match().Charges
	anyOwn := slices.ContainsFunc(charges, func(c match.Charge) bool { return !c.Rule.Shadow && !forAllHosts(c) })
	for i, c := range charges {
		if d > 0 && !c.Rule.Shadow && (!anyOwn || !forAllHosts(c)) {
			limits.Prolong(v.ResultOf(i).Limiter, c.Key, d)
		}
	}
}

func forAllHosts(c match.Charge) bool {
	return len(c.Rule.Hosts) == 0 && !c.Rule.KeyedBy(keys.Host) && !c.Rule.KeyedBy(keys.Client)
}

// dateLayouts are HTTP's three, and those that servers send in their place.
var dateLayouts = []string{http.TimeFormat, time.RFC850, time.ANSIC, "Mon, 02 Jan 2006 15:04:05 UTC", time.RFC1123Z, time.RFC3339}

// retryAfter reads seconds or a date. A date counts from the upstream's own, so that the two clocks need not agree.
func retryAfter(header http.Header, now time.Time) time.Duration {
	if date, err := http.ParseTime(header.Get("Date")); err == nil {
		now = date
	}
	text := strings.TrimSpace(header.Get("Retry-After"))
	// Some servers send a fraction, and a proxy may join its own line to the server's.
	if first, _, _ := strings.Cut(text, ","); strings.Trim(first, "0123456789.") == "" {
		seconds, _ := strconv.ParseFloat(first, 64) // 0 if it is no number, and +Inf if it is too large
		if seconds >= 1e9 {                         // not a wait of over 31 years, but a Unix time
			seconds -= float64(now.Unix())
		}
		return time.Duration(min(seconds, maxPause.Seconds()) * float64(time.Second))
	}
	for _, layout := range dateLayouts {
		if until, err := time.Parse(layout, text); err == nil {
			return until.Sub(now)
		}
	}
	return 0
}
