package rules

import (
	"fmt"
	"strconv"
	"time"

	"github.com/weir/weir/clock"
	"github.com/weir/weir/engine"
	"github.com/weir/weir/internal/units"
)

// Result is a limit's decision. It formats the response, the same for every interface.
type Result struct {
	engine.Decision
	// Limiter is the limit that decided, or nil if none applied.
	Limiter *Limiter
	// Banned reports that the key is under a ban, perhaps as of this call.
	Banned bool

	newBan bool
}

// banFor makes r a refusal that lasts no less than the ban.
func (r *Result) banFor(left time.Duration) {
	r.Decision = engine.Decision{RetryAfter: max(r.RetryAfter, left), ResetAfter: max(r.ResetAfter, left)}
	r.Banned = true
}

// Header is one of the response headers that describe a Result.
type Header uint8

// The headers, in the order that [Result.Headers] counts them.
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

// headerText is the text that is the same in all of a limit's responses. A
// limit's name needs no escaping; see validName.
type headerText struct {
	limit, policy, rateLimit string
	overRate, banned         string // the messages, up to the time to wait
	// aligned says that keys come to rest exactly on a second.
	aligned bool
}

func newHeaderText(p *limitPlan) headerText {
	l := p.Limit
	t := headerText{
		limit:     strconv.FormatInt(l.Rate, 10),
		policy:    fmt.Sprintf(`"%s";q=%d`, p.Name, l.Rate),
		rateLimit: fmt.Sprintf(`"%s";r=`, p.Name),
		overRate:  fmt.Sprintf("Rate limit %s (%s) exceeded.", p.Name, units.FormatRate(l.Rate, l.Per)),
		banned:    fmt.Sprintf("Temporarily banned under rate limit %s (%s).", p.Name, units.FormatRate(l.Rate, l.Per)),
	}
	if l.Per%time.Second == 0 { // the field cannot say any other window
		t.policy += fmt.Sprintf(";w=%d", l.Per/time.Second)
		t.aligned = l.Algorithm == engine.FixedWindow || l.Algorithm == engine.SlidingCounter
	}
	return t
}

// Headers returns how many headers the response has, for a range loop: none if
// no limit applied, and Retry-After only in a denial.
//
//	for h := range r.Headers() {
//		value := r.AppendHeader(buf[:0], h)
//	}
func (r *Result) Headers() Header {
	switch {
	case r.Limiter == nil:
		return 0
	case r.Allowed || r.RetryAfter == engine.Never:
		return HeaderRetryAfter
	}
	return HeaderRetryAfter + 1
}

// AppendHeader appends the value of one of the result's [Result.Headers].
func (r *Result) AppendHeader(dst []byte, h Header) []byte {
	l := r.Limiter
	switch h {
	case HeaderLimit:
		return append(dst, l.text.limit...)
	case HeaderRemaining:
		return appendInt(dst, min(r.Remaining, l.plan.Limit.Rate))
	case HeaderReset:
		return appendInt(dst, r.resetUnix())
	case HeaderRateLimit:
		dst = appendInt(append(dst, l.text.rateLimit...), min(r.Remaining, l.plan.Limit.Rate))
		if r.Headers() > HeaderRetryAfter { // t must not be later than Retry-After
			return appendInt(append(dst, ";t="...), r.retrySeconds())
		}
		return appendInt(append(dst, ";t="...), roundUp(r.ResetAfter, time.Second))
	case HeaderPolicy:
		return append(dst, l.text.policy...)
	}
	return appendInt(dst, r.retrySeconds())
}

func (r *Result) resetUnix() int64 {
	const second = uint64(time.Second)
	at := uint64(clock.Recent(r.Limiter.set.clock)) + uint64(r.ResetAfter)
	if r.Limiter.text.aligned && !r.Banned {
		// This reading is a little later than the decision's, which must not cost a second.
		return int64((at + second/2) / second)
	}
	return int64((at + second - 1) / second)
}

func (r *Result) retrySeconds() int64 { return max(roundUp(r.RetryAfter, time.Second), 1) }

func roundUp(d, unit time.Duration) int64 {
	return int64((uint64(d) + uint64(unit) - 1) / uint64(unit))
}

// AppendJSON appends the result as a JSON object on one line of ASCII, with
// allowed, capacity, remaining, retryAfterMs, resetAfterMs and delayMs. A denial
// adds error, message, retryAfter in seconds, and limit.
func (r *Result) AppendJSON(dst []byte) []byte {
	l := r.Limiter
	if l == nil {
		return append(dst, `{"allowed":true}`...)
	}
	dst = strconv.AppendBool(append(dst, `{"allowed":`...), r.Allowed)
	dst = appendInt(append(dst, `,"capacity":`...), l.plan.Limit.Capacity())
	dst = appendInt(append(dst, `,"remaining":`...), r.Remaining)
	dst = appendInt(append(dst, `,"retryAfterMs":`...), roundUp(r.RetryAfter, time.Millisecond))
	dst = appendInt(append(dst, `,"resetAfterMs":`...), roundUp(r.ResetAfter, time.Millisecond))
	dst = appendInt(append(dst, `,"delayMs":`...), roundUp(r.Delay, time.Millisecond))
	if r.Allowed {
		return append(dst, '}')
	}
	dst = append(dst, `,"error":"Too Many Requests","message":"`...)
	if r.Banned {
		dst = append(dst, l.text.banned...)
	} else {
		dst = append(dst, l.text.overRate...)
	}
	if r.RetryAfter == engine.Never {
		dst = append(dst, ` This cost can never fit."`...)
	} else {
		dst = appendInt(append(dst, ` Retry in `...), r.retrySeconds())
		dst = appendInt(append(dst, ` s.","retryAfter":`...), r.retrySeconds())
	}
	return append(append(append(dst, `,"limit":"`...), l.plan.Name...), `"}`...)
}

func appendInt(dst []byte, n int64) []byte {
	if uint64(n) < 10 {
		return append(dst, '0'+byte(n))
	}
	return strconv.AppendInt(dst, n, 10)
}
