package respond

import (
	"time"

	"github.com/weir/weir/internal/units"
	"github.com/weir/weir/internal/view"
	"github.com/weir/weir/server/internal/limits"
)

// MaxText is room for what Format and AppendPolicy append together, given a name of 64 bytes.
const MaxText = 256

// Spans says where the values of a result's headers are in a text, which has each number once:
// the value of RateLimit, and then that of X-RateLimit-Reset.
type Spans struct{ start, remaining, seconds, reset int }

// Format appends the text for a result that has [Headers].
func Format(text []byte, r *limits.Result) (_ []byte, s Spans) {
	text, s = FormatCounts(text, r)
	return appendInt(text, r.ResetUnix()), s
}

// FormatCounts is Format without the value of HeaderReset.
func FormatCounts(text []byte, r *limits.Result) (_ []byte, s Spans) {
	s.start = len(text)
	text = append(append(append(text, '"'), r.Limiter.Name()...), `";r=`...)
	s.remaining = len(text)
	text = append(appendInt(text, min(r.Remaining, r.Limiter.Labels().Most)), ";t="...)
	if s.seconds = len(text); waits(r) { // t must not be later than Retry-After
		text = appendInt(text, retrySeconds(r))
	} else {
		text = appendInt(text, units.RoundUp(r.UntilMore(), time.Second))
	}
	s.reset = len(text)
	return text, s
}

// Of returns the value of any header but HeaderPolicy, as a view of the text or of the limit's labels.
func (s *Spans) Of(h Header, text []byte, r *limits.Result) string {
	switch h {
	case HeaderLimit:
		return r.Limiter.Labels().Count
	case HeaderRemaining:
		text = text[s.remaining : s.seconds-len(";t=")]
	case HeaderReset:
		text = text[s.reset:]
	case HeaderRateLimit:
		text = text[s.start:s.reset]
	default:
		text = text[s.seconds:s.reset]
	}
	return view.String(text)
}

// AppendPolicy appends the value of HeaderPolicy, which depends only on the limit.
func AppendPolicy(dst []byte, l *limits.Limiter) []byte {
	dst = append(append(append(append(dst, '"'), l.Name()...), `";q=`...), l.Labels().Count...)
	if seconds := l.Labels().Seconds; seconds != "" { // the field cannot say any other window
		dst = append(append(dst, ";w="...), seconds...)
	} else if l.CountsPlaces() {
		dst = append(dst, `;qu="concurrent-requests"`...)
	}
	return dst
}

// AppendLines appends all of the result's [Headers] as HTTP/1 writes them.
func AppendLines(dst []byte, r *limits.Result) []byte {
	n := Headers(r)
	if n == 0 {
		return dst
	}
	text, spans := Format(make([]byte, 0, MaxText), r)
	for h := range n {
		if dst = append(append(dst, h.String()...), ": "...); h == HeaderPolicy {
			dst = AppendPolicy(dst, r.Limiter)
		} else {
			dst = append(dst, spans.Of(h, text, r)...)
		}
		dst = append(dst, "\r\n"...)
	}
	return dst
}
