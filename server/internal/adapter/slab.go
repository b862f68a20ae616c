package adapter

import (
	"github.com/weir/weir/internal/view"
	"github.com/weir/weir/server/internal/respond"
	"github.com/weir/weir/server/rules"
)

// Slab is unused room for header values, allocated for many responses at once.
// What is handed out is never written again, so a response may keep it for ever.
type Slab struct {
	values []string
	text   []byte
}

const (
	slabValues = 63   // with the allocator's header, 1 KiB
	slabText   = 1024 // bytes
	maxValue   = 128  // a name of 64 bytes and two numbers
)

// SetHeaders sets those of the result's headers that m writes.
func (s *Slab) SetHeaders(header map[string][]string, names *Names, r *rules.Result, m *Middleware) {
	values, text := s.values, s.text
	for h := range respond.Headers(r) {
		if !m.Writes(h) {
			continue
		}
		if len(values) == 0 {
			values = make([]string, slabValues)
		}
		if cap(text) < maxValue {
			text = make([]byte, 0, slabText)
		}
		text = respond.AppendHeader(text, r, h)
		values[0] = view.String(text)
		header[names[h]] = values[:1:1]
		values, text = values[1:], text[len(text):]
	}
	s.values, s.text = values, text
}
