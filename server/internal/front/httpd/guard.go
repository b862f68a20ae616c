package httpd

import (
	"bytes"
	"errors"
	"net/netip"
	"strconv"
	"strings"

	"github.com/valyala/fasthttp"

	"github.com/weir/weir/internal/view"
	"github.com/weir/weir/server/internal/listen"
	"github.com/weir/weir/server/internal/token"
)

// Access is who may call a route.
type Access int

// The kinds of caller.
const (
	Writers Access = iota // the token's holders, or without one local programs other than web pages
	Readers               // the same, and an address typed into a local browser
	Proxies               // trusted proxies
	Anyone
)

// admit checks the caller. One that had something to prove keeps its connection at the cap.
func (o *Options) admit(ctx *fasthttp.RequestCtx, who Access) error {
	err := o.check(ctx, who)
	if x, ok := ctx.Conn().(*exchange); ok && err == nil && who != Anyone {
		x.Admit()
	}
	return err
}

func (o *Options) check(ctx *fasthttp.RequestCtx, who Access) error {
	ends, header := listen.EndsOf(ctx.Conn()), &ctx.Request.Header
	switch {
	case who == Anyone:
		return nil
	case who == Proxies && ends.Peer.IsValid() && !o.Trusts(ends.Peer):
		return errUntrusted
	case who == Proxies:
		return checkNoRebinding(header, ends)
	case o.Token != "" && !token.InHeader(view.String(header.Peek("Authorization")), o.Token):
		return errToken
	case o.Token == "" && ends.Peer.IsValid():
		return checkNoPage(header, who == Readers)
	}
	return nil // the token, or a Unix socket, which no page can reach and its mode guards
}

// The reasons for a refusal.
var (
	errUntrusted = errors.New("only a proxy on loopback, on a Unix socket or in trusted_proxies may call this route")
	errToken     = errors.New("this route needs the daemon's token: send Authorization: Bearer TOKEN")
	errBrowser   = errors.New("requests from web browsers are refused: call this from a program such as curl, " +
		"with no Origin, Sec-Fetch-Site or browser's User-Agent; or give the daemon a token and send that")
	errHost = errors.New("the Host header must be localhost or a loopback address, which rules out DNS rebinding: call the daemon as 127.0.0.1")
)

// checkNoPage refuses a request on a loopback port that a web page could have caused.
//
// A page that reaches the port under a name of its own (DNS rebinding) cannot
// hide that name in Host. One that uses a loopback name makes the browser send
// Sec-Fetch-Site, or Origin, and at least its own User-Agent. Sec-Fetch-Mode
// proves nothing, as Node's fetch sends it.
//
// An address typed into the browser may read, but not spend: a site can
// redirect such a navigation, and it still counts as typed.
func checkNoPage(h *fasthttp.RequestHeader, readOnly bool) error {
	// Every browser sends Host; a bare HTTP/1.0 client need not.
	if name, _ := splitHost(h.Host()); len(h.Host()) > 0 && !isLoopback(name) {
		return errHost
	}
	var browser, typed bool
	for name, value := range h.All() {
		switch string(name) {
		case "Sec-Fetch-Site":
			browser, typed = true, string(value) == "none"
		case "Origin":
			browser = true
		case "User-Agent":
			browser = browser || bytes.Contains(value, []byte("Gecko"))
		}
	}
	if browser && (!typed || !readOnly) {
		return errBrowser
	}
	return nil
}

// checkNoRebinding guards the forward-auth routes, where proxies relay a browser's
// headers and Host. Those routes require headers that a page can set only on
// its own origin, so the one way in is a name rebound to this machine, and then
// Host carries that name with the daemon's own port. A proxy sends an address,
// an upstream's name, or the site's Host, whose port is the proxy's.
func checkNoRebinding(h *fasthttp.RequestHeader, ends listen.Ends) error {
	if !ends.Peer.IsValid() || !ends.Peer.IsLoopback() && ends.Peer != ends.Local.Addr() {
		return nil
	}
	name, port := splitHost(h.Host())
	if isLoopback(name) {
		return nil
	}
	var buf [5]byte
	if port != string(strconv.AppendUint(buf[:0], uint64(ends.Local.Port()), 10)) {
		return nil
	}
	if _, err := netip.ParseAddr(name); err != nil {
		return errHost
	}
	return nil
}

func splitHost(header []byte) (name, port string) {
	name, port = view.String(header), "80"
	if i := strings.LastIndexByte(name, ':'); i >= 0 && !strings.HasSuffix(name, "]") {
		name, port = name[:i], name[i+1:]
	}
	return strings.TrimSuffix(strings.TrimPrefix(name, "["), "]"), port
}

// isLoopback accepts only the names to which browsers send Sec-Fetch-Site.
// They also reach loopback as 0.0.0.0 or ::ffff:127.0.0.1, but without it.
func isLoopback(name string) bool {
	if name == "127.0.0.1" || name == "::1" || strings.EqualFold(name, "localhost") {
		return true
	}
	if !strings.HasPrefix(name, "127.") {
		return false
	}
	_, err := netip.ParseAddr(name)
	return err == nil
}
