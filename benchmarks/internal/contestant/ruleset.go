package contestant

import (
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"

	"github.com/valyala/fasthttp"

	"github.com/weir/weir/benchmarks/internal/measure"
	"github.com/weir/weir/benchmarks/internal/result"
	"github.com/weir/weir/server/fastlimit"
	"github.com/weir/weir/server/httplimit"
	"github.com/weir/weir/server/rules"
)

// Visitor describes the requests that a rule set is sent. Each has the next of
// the paths, and a loop's key as its API key.
type Visitor struct {
	Paths []string
	// Behind, if set, is the address that the peer says it forwards for.
	Behind string
	at     int
}

const visitorHost, apiKeyHeader, forwardedFor = "api.example", "X-Api-Key", "X-Forwarded-For"

var visitorPeer = netip.MustParseAddrPort("192.0.2.1:50000")

func (v *Visitor) nextPath() string {
	if v.at++; v.at == len(v.Paths) {
		v.at = 0
	}
	return v.Paths[v.at]
}

// header returns the request's headers, and where its API key goes.
func (v *Visitor) header() (header http.Header, apiKey *string) {
	header = http.Header{apiKeyHeader: {""}, "Accept": {"*/*"}, "User-Agent": {"curl/8.14.1"}}
	if v.Behind != "" {
		header.Set(forwardedFor, v.Behind)
	}
	return header, &header[apiKeyHeader][0]
}

// Way is an interface through which a request reaches a rule set. Its loop is for
// one goroutine, and counts a request as admitted only if a limit has decided so.
type Way struct {
	result.Column
	Loop func(*rules.Set, Visitor) measure.Loop
}

// Ways returns Set.Decide and the two middlewares.
func Ways() []Way {
	return []Way{
		{result.Column{Name: "Decide", Role: result.Weir}, throughDecide},
		{result.Column{Name: "net/http", Role: result.Weir}, throughNetHTTP},
		{result.Column{Name: "fasthttp", Role: result.Weir}, throughFastHTTP},
	}
}

func throughDecide(set *rules.Set, v Visitor) measure.Loop {
	header, apiKey := v.header()
	req, verdict := &rules.Request{Method: http.MethodGet, Host: visitorHost, Peer: visitorPeer.Addr(), Header: rules.HeaderMap(header)}, new(rules.Verdict)
	return func(keys []string) (admitted int) {
		for _, *apiKey = range keys {
			req.Target = v.nextPath()
			set.Decide(req, verdict)
			admitted += count(verdict.Allowed && verdict.Limiter != nil)
		}
		return admitted
	}
}

func throughNetHTTP(set *rules.Set, v Visitor) measure.Loop {
	reached := 0
	handler := httplimit.New(set)(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { reached += count(len(w.Header()) > 0) }))
	w, r := discard{http.Header{}}, httptest.NewRequest(http.MethodGet, "http://"+visitorHost, nil)
	header, apiKey := v.header()
	r.Header, r.RemoteAddr = header, visitorPeer.String()
	return func(keys []string) int {
		reached = 0
		for _, *apiKey = range keys {
			r.RequestURI = v.nextPath()
			r.URL.Path = r.RequestURI
			clear(w.header)
			handler.ServeHTTP(w, r)
		}
		return reached
	}
}

func throughFastHTTP(set *rules.Set, v Visitor) measure.Loop {
	first := []byte(http.CanonicalHeaderKey(rules.HeaderLimit.String()))
	handler := fastlimit.New(set)(func(*fasthttp.RequestCtx) {})
	ctx := new(fasthttp.RequestCtx)
	ctx.Init(new(fasthttp.Request), net.TCPAddrFromAddrPort(visitorPeer), nil)
	request := &ctx.Request.Header
	request.SetHost(visitorHost)
	header, _ := v.header()
	for name := range header {
		request.Set(name, header.Get(name))
	}
	name, value := []byte(apiKeyHeader), []byte(nil)
	return func(keys []string) (admitted int) {
		for _, key := range keys {
			value = append(value[:0], key...)
			request.SetRequestURI(v.nextPath())
			request.SetCanonical(name, value)
			ctx.Response.Reset()
			handler(ctx)
			admitted += count(ctx.Response.StatusCode() == fasthttp.StatusOK && ctx.Response.Header.PeekCanonical(first) != nil)
		}
		return admitted
	}
}
