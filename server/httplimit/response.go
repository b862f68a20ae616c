package httplimit

import (
	"net/http"
	"unsafe"

	"github.com/weir/weir/server/internal/adapter"
	"github.com/weir/weir/server/rules"
)

// slab is unused room for header values, allocated for many responses at once.
// What is handed out is never written again, so a response may keep it for ever.
type slab struct {
	values []string
	text   []byte
}

const (
	slabValues = 63   // with the allocator's header, 1 KiB
	slabText   = 1024 // bytes
	maxValue   = 128  // a name of 64 bytes and two numbers
)

func (s *slab) setHeaders(header http.Header, r *rules.Result, omitted adapter.Omitted) {
	values, text := s.values, s.text
	for h := range r.Headers() {
		if omitted.Has(h) {
			continue
		}
		if len(values) == 0 {
			values = make([]string, slabValues)
		}
		if cap(text) < maxValue {
			text = make([]byte, 0, slabText)
		}
		text = r.AppendHeader(text, h)
		values[0] = unsafe.String(&text[0], len(text))
		header[adapter.HeaderNames[h]] = values[:1:1]
		values, text = values[1:], text[len(text):]
	}
	s.values, s.text = values, text
}

func deny(w http.ResponseWriter, _ *http.Request, r rules.Result) {
	w.Header()["Content-Type"] = []string{"application/json"}
	w.WriteHeader(http.StatusTooManyRequests)
	_, _ = w.Write(append(r.AppendJSON(make([]byte, 0, 256)), '\n')) // the client may have gone
}
