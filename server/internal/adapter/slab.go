package adapter

import (
	"strconv"

	"github.com/weir/weir/internal/view"
	"github.com/weir/weir/server/internal/respond"
	"github.com/weir/weir/server/rules"
)

// Slab is unused room for header values, allocated for many responses at once.
// What is handed out is never written again, so a response may keep it for ever.
type Slab struct {
	values *[slabValues]string
	left   uint8 // of values
	text   []byte

	// policy is the value of RateLimit-Policy under the last limit.
	limiter *rules.Limiter
	policy  string

	// reset is the last value of X-RateLimit-Reset, which many responses share.
	resetUnix int64
	reset     string

	body []byte
}

const (
	slabValues = 255  // with the allocator's header, 4 KiB
	slabText   = 4096 // bytes
)

// Line returns a header's lines, of which value is the only one.
func (s *Slab) Line(value string) []string {
	if s.left == 0 {
		s.values, s.left = new([slabValues]string), slabValues
	}
	s.left--
	s.values[s.left] = value
	return s.values[s.left:][:1:1]
}

// SetHeaders sets those of the result's headers that m writes.
func (s *Slab) SetHeaders(header map[string][]string, names *respond.Names, r *rules.Result, m *Middleware) {
	n, wanted := respond.Headers(r), m.Writes()
	if wanted &= 1<<n - 1; wanted == 0 {
		return
	}
	if cap(s.text)-len(s.text) < respond.MaxText {
		s.text = make([]byte, 0, slabText)
	}
	if start := len(s.text); s.limiter != r.Limiter {
		s.text = respond.AppendPolicy(s.text, r.Limiter)
		s.limiter, s.policy = r.Limiter, view.String(s.text[start:])
	}
	if start, at := len(s.text), r.ResetUnix(); at != s.resetUnix || s.reset == "" {
		s.text = strconv.AppendInt(s.text, at, 10)
		s.resetUnix, s.reset = at, view.String(s.text[start:])
	}
	text, spans := respond.FormatCounts(s.text, r)
	s.text = text
	// This is quicker than a loop, in which Of would have to choose each time.
	set := func(h respond.Header, value string) {
		if wanted.Has(h) {
			header[names[h]] = s.Line(value)
		}
	}
	set(respond.HeaderLimit, spans.Of(respond.HeaderLimit, text, r))
	set(respond.HeaderRemaining, spans.Of(respond.HeaderRemaining, text, r))
	set(respond.HeaderReset, s.reset)
	set(respond.HeaderRateLimit, spans.Of(respond.HeaderRateLimit, text, r))
	set(respond.HeaderPolicy, s.policy)
	set(respond.HeaderRetryAfter, spans.Of(respond.HeaderRetryAfter, text, r))
}

// JSON returns a denial's body. Unlike the rest, it is valid only until the request ends.
func (s *Slab) JSON(r *rules.Result) []byte {
	s.body = append(respond.AppendJSON(s.body[:0], r), '\n')
	return s.body
}
