// Package fastwire carries requests and results between fasthttp and the
// rules without allocating. The daemon and the fasthttp middleware share it.
package fastwire

import (
	"net"
	"net/netip"
	"strings"

	"github.com/valyala/fasthttp"

	"github.com/weir/weir/internal/view"
	"github.com/weir/weir/server/internal/address"
	"github.com/weir/weir/server/internal/limits"
	"github.com/weir/weir/server/internal/match"
	"github.com/weir/weir/server/internal/respond"
)

type headerSource fasthttp.RequestHeader

// Header gives the rules a request's headers.
func Header(h *fasthttp.RequestHeader) match.HeaderSource { return (*headerSource)(h) }

func (h *headerSource) Lines(scratch []string, name string) []string {
	header := (*fasthttp.RequestHeader)(h)
	if !header.NormalizingDisabled() && len(header.PeekTrailerKeys()) == 0 {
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

// Peer returns the other end of the connection, or the zero Addr for a Unix socket.
func Peer(ctx *fasthttp.RequestCtx) netip.Addr {
	if tcp, ok := ctx.RemoteAddr().(*net.TCPAddr); ok {
		addr, _ := netip.AddrFromSlice(tcp.IP)
		return addr.Unmap()
	}
	addr, _ := address.Parse(ctx.RemoteAddr().String())
	return addr
}

// SetHeaders sets all of the result's headers, in their usual spelling.
func SetHeaders(header *fasthttp.ResponseHeader, r *limits.Result) {
	var buf [128]byte
	for h := range respond.Headers(r) {
		header.SetCanonical(view.Bytes(h.String()), respond.AppendHeader(buf[:0], r, h))
	}
}

// Deny answers 429 with the result's JSON. It sets none of the result's headers.
func Deny(ctx *fasthttp.RequestCtx, r *limits.Result) {
	var buf [512]byte
	ctx.SetStatusCode(fasthttp.StatusTooManyRequests)
	ctx.SetContentType("application/json")
	ctx.SetBody(append(respond.AppendJSON(buf[:0], r), '\n'))
}
