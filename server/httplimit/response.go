package httplimit

import (
	"net/http"
	"unsafe"

	"github.com/weir/weir/server/internal/adapter"
	"github.com/weir/weir/server/rules"
)

// headerBlock is the one allocation behind all of a response's header values.
// Each byte of text is written once, so strings may point into it.
type headerBlock struct {
	values [len(adapter.HeaderNames)]string
	text   [96]byte // append moves on to a larger array if this is too small
}

func setHeaders(header http.Header, r *rules.Result, omitted adapter.Omitted) {
	var (
		block *headerBlock
		text  []byte
	)
	for h := range r.Headers() {
		if omitted.Has(h) {
			continue
		}
		if block == nil {
			block = new(headerBlock)
			text = block.text[:0]
		}
		start := len(text)
		text = r.AppendHeader(text, h)
		block.values[h] = unsafe.String(&text[start], len(text)-start)
		header[adapter.HeaderNames[h]] = block.values[h : h+1 : h+1]
	}
}

func deny(w http.ResponseWriter, _ *http.Request, r rules.Result) {
	w.Header()["Content-Type"] = []string{"application/json"}
	w.WriteHeader(http.StatusTooManyRequests)
	_, _ = w.Write(append(r.AppendJSON(make([]byte, 0, 256)), '\n')) // the client may have gone
}
