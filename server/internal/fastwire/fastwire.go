// Package fastwire carries requests and results between fasthttp and the
// rules without allocating. The daemon and the fasthttp middleware share it.
package fastwire

import (
	"strings"

	"github.com/valyala/fasthttp"

	"github.com/weir/weir/internal/view"
	"github.com/weir/weir/server/internal/limits"
	"github.com/weir/weir/server/internal/match"
	"github.com/weir/weir/server/internal/respond"
)

type headerSource fasthttp.RequestHeader

// Header gives the rules a request's headers.
func Header(h *fasthttp.RequestHeader) match.HeaderSource { return (*headerSource)(h) }

// plain reports whether every name is in canonical form, and none is a trailer's.
func (h *headerSource) plain() bool {
	header := (*fasthttp.RequestHeader)(h)
	return !header.NormalizingDisabled() && len(header.PeekTrailerKeys()) == 0
}

func (h *headerSource) First(name string) string {
	if h.plain() {
		return view.String((*fasthttp.RequestHeader)(h).PeekCanonical(view.Bytes(name)))
	}
	return append(h.Lines(make([]string, 0, 4), name), "")[0]
}

func (h *headerSource) Lines(scratch []string, name string) []string {
	header := (*fasthttp.RequestHeader)(h)
	if h.plain() {
		for _, line := range header.PeekAll(name) {
			scratch = append(scratch, view.String(line))
		}
		return scratch
	}
	// PeekAll would miss other spellings of the name, and would take in trailers,
	// which a client can send past a proxy that cleans its headers.
	for key, line := range header.All() {
		if strings.EqualFold(view.String(key), name) {
			scratch = append(scratch, view.String(line))
		}
	}
	return scratch
}

// AllowPage lets a page on another origin read a denial.
func AllowPage(ctx *fasthttp.RequestCtx) {
	if h := &ctx.Response.Header; Header(&ctx.Request.Header).First("Origin") != "" && h.Peek(respond.AllowOrigin) == nil {
		h.Set(respond.AllowOrigin, "*")
		h.Set(respond.ExposeHeaders, respond.Exposed)
	}
}

// SetHeaders sets all of the result's headers, in their usual spelling.
func SetHeaders(header *fasthttp.ResponseHeader, r *limits.Result) {
	SetSome(header, r, usualNames, respond.All)
}

var usualNames = respond.NamesBy(func(name string) string { return name })

// SetSome sets those of the result's headers that are wanted.
func SetSome(header *fasthttp.ResponseHeader, r *limits.Result, names *respond.Names, wanted respond.HeaderSet) {
	n := respond.Headers(r)
	if n == 0 {
		return
	}
	text, spans := respond.Format(make([]byte, 0, respond.MaxText), r)
	for h := range n {
		switch {
		case !wanted.Has(h):
		case h == respond.HeaderPolicy:
			header.SetCanonical(view.Bytes(names[h]), respond.AppendPolicy(text[len(text):], r.Limiter))
		default:
			header.SetCanonical(view.Bytes(names[h]), view.Bytes(spans.Of(h, text, r)))
		}
	}
}

// Deny answers a denial with its status and the result's JSON. It sets none of the result's headers.
func Deny(ctx *fasthttp.RequestCtx, r *limits.Result) {
	var buf [512]byte
	ctx.SetStatusCode(respond.Status(r))
	ctx.SetContentType("application/json")
	ctx.SetBody(append(respond.AppendJSON(buf[:0], r), '\n'))
}
