// Package respond writes a result as headers and JSON, the same for every front
// end. A limit's name and labels are plain ASCII, and need no escaping in either.
package respond

import (
	"strconv"
	"strings"
	"time"

	"github.com/weir/weir/engine"
	"github.com/weir/weir/internal/units"
	"github.com/weir/weir/server/internal/limits"
)

// Header is one of the response headers that describe a Result.
type Header uint8

// The headers, in the order that [Headers] counts them.
const (
	HeaderLimit      Header = iota // X-RateLimit-Limit: the rate's count
	HeaderRemaining                // X-RateLimit-Remaining: units left, never above the limit
	HeaderReset                    // X-RateLimit-Reset: when the key is fully rested, in Unix seconds
	HeaderRateLimit                // RateLimit: "NAME";r=REMAINING;t=SECONDS
	HeaderPolicy                   // RateLimit-Policy: "NAME";q=COUNT;w=SECONDS
	HeaderRetryAfter               // Retry-After: whole seconds, rounded up, at least 1
)

var headerNames = [...]string{"X-RateLimit-Limit", "X-RateLimit-Remaining", "X-RateLimit-Reset", "RateLimit", "RateLimit-Policy", "Retry-After"}

// String returns the header's name.
func (h Header) String() string { return headerNames[h] }

// Names has a name for each Header.
type Names [HeaderRetryAfter + 1]string

// NamesBy returns the headers' names in some server's spelling.
func NamesBy(spell func(string) string) *Names {
	var names Names
	for h := range names {
		names[h] = spell(Header(h).String())
	}
	return &names
}

// HeaderSet has a bit for each Header.
type HeaderSet uint8

// All has every header.
const All = ^HeaderSet(0)

// Has reports whether h is in the set.
func (s HeaderSet) Has(h Header) bool { return s&(1<<(h&7)) != 0 }

// A denial to a request from a page has these headers too, unless the response has
// the first already, so that the page can read it. It holds nothing private.
const (
	AllowOrigin   = "Access-Control-Allow-Origin"   // with the value "*"
	ExposeHeaders = "Access-Control-Expose-Headers" // with the value Exposed
)

// Exposed lists the headers that a page may read.
var Exposed = strings.Join(headerNames[:], ", ")

// Headers returns how many headers the response has, for a range loop: none if
// no limit applied or its rate is unlimited, and Retry-After only in a denial. Shadow
// mode has none but for a ban, or clients would slow down for limits that are not in force.
func Headers(r *limits.Result) Header {
	switch {
	case r.Limiter == nil, r.Limiter.Unlimited() && (r.Allowed || !r.Banned), r.Allowed && limits.InShadow(r.Limiter):
		return 0
	case !waits(r):
		return HeaderRetryAfter
	}
	return HeaderRetryAfter + 1
}

// Status returns the HTTP status of a denial. A cost that can never fit gets no 429, which clients retry.
func Status(r *limits.Result) int {
	if r.Blocked {
		return 403
	}
	if r.RetryAfter == engine.Never && !r.Unreadable {
		return 422
	}
	return 429
}

// AppendHeader appends the value of one of the result's [Headers]. [Format] is quicker for all of them.
func AppendHeader(dst []byte, r *limits.Result, h Header) []byte {
	if h == HeaderPolicy {
		return AppendPolicy(dst, r.Limiter)
	}
	text, spans := Format(make([]byte, 0, MaxText), r)
	return append(dst, spans.Of(h, text, r)...)
}

// waits reports whether the result is a denial that a wait would mend.
func waits(r *limits.Result) bool { return !r.Allowed && r.RetryAfter != engine.Never }

func retrySeconds(r *limits.Result) int64 { return max(units.RoundUp(r.RetryAfter, time.Second), 1) }

// AppendJSON appends the result as a JSON object on one line of ASCII.
func AppendJSON(dst []byte, r *limits.Result) []byte {
	return append(AppendMembers(append(dst, '{'), r), '}')
}

// AppendMembers appends the members of that object, for one that has more:
// allowed, capacity, remaining, retryAfterMs, resetAfterMs and delayMs. A denial
// adds error, message, retryAfter in seconds, and limit. What would mean nothing, under
// an unlimited rate or for a cost that never fits, is left out.
func AppendMembers(dst []byte, r *limits.Result) []byte {
	l := r.Limiter
	if dst = strconv.AppendBool(append(dst, `"allowed":`...), r.Allowed); r.Blocked {
		return append(AppendMessage(append(dst, `,"error":"Forbidden","message":"`...), r), '"')
	} else if l == nil {
		return dst
	}
	if l.Unlimited() && r.Allowed {
		dst = append(dst, `,"unlimited":true`...)
	} else if !l.Unlimited() {
		dst = append(append(dst, `,"capacity":`...), l.Labels().Capacity...)
		dst = appendInt(append(dst, `,"remaining":`...), r.Remaining)
	}
	if r.RetryAfter != engine.Never {
		dst = appendInt(append(dst, `,"retryAfterMs":`...), units.RoundUp(r.RetryAfter, time.Millisecond))
	}
	dst = appendInt(append(dst, `,"resetAfterMs":`...), units.RoundUp(r.ResetAfter, time.Millisecond))
	dst = appendInt(append(dst, `,"delayMs":`...), units.RoundUp(r.Delay, time.Millisecond))
	if r.Shadowed {
		dst = append(dst, `,"shadowed":true`...)
	}
	if r.Allowed {
		return dst
	}
	if Status(r) == 422 {
		dst = append(dst, `,"error":"Unprocessable Entity","message":"`...)
	} else {
		dst = append(dst, `,"error":"Too Many Requests","message":"`...)
	}
	if dst = append(AppendMessage(dst, r), '"'); r.Unreadable {
		return dst
	}
	if r.RetryAfter != engine.Never {
		dst = appendInt(append(dst, `,"retryAfter":`...), retrySeconds(r))
	}
	return append(append(append(dst, `,"limit":"`...), l.Name()...), '"')
}

// AppendMessage appends a denial in words. They are printable ASCII with no quote, backslash or percent sign.
func AppendMessage(dst []byte, r *limits.Result) []byte {
	before, after := "Rate limit ", ") exceeded. Retry in "
	switch {
	case r.Blocked:
		return append(dst, "This request is blocked."...)
	case r.Unreadable:
		return append(dst, "The request can be read in too many ways. Spell its path plainly, and repeat no parameter or cookie."...)
	case r.RetryAfter == engine.Never:
		before, after = "The cost of this request can never fit in rate limit ", "). Do not retry it."
	case r.Banned:
		before, after = "Temporarily banned under rate limit ", "). Retry in "
	}
	dst = append(append(append(append(append(dst, before...), r.Limiter.Name()...), " ("...), r.Limiter.Labels().Rate...), after...)
	if r.RetryAfter == engine.Never {
		return dst
	}
	return append(appendInt(dst, retrySeconds(r)), " s."...)
}

// AppendUsage appends where a key stands under l, as a JSON object.
func AppendUsage(dst []byte, l *limits.Limiter, u engine.Usage) []byte {
	if dst = appendInt(append(dst, `{"used":`...), u.Used); l.Unlimited() {
		dst = append(dst, `,"unlimited":true`...)
	} else {
		dst = appendInt(append(dst, `,"capacity":`...), u.Capacity)
	}
	return append(appendInt(append(dst, `,"resetAfterMs":`...), units.RoundUp(u.ResetAfter, time.Millisecond)), '}')
}
