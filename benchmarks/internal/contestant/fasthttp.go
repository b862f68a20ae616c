package contestant

import (
	"fmt"
	"net"

	"github.com/valyala/fasthttp"

	"github.com/weir/weir/benchmarks/internal/measure"
	"github.com/weir/weir/benchmarks/internal/result"
	"github.com/weir/weir/internal/keygen"
	"github.com/weir/weir/server/fastlimit"
	"github.com/weir/weir/server/rules"
)

// fastLoop sends a request for each key through a middleware, once prepare has
// shaped it. It is for one goroutine.
func fastLoop(wrap func(fasthttp.RequestHandler) fasthttp.RequestHandler, prepare func(request *fasthttp.RequestHeader, peer net.IP, key string)) measure.Loop {
	reached := 0
	handler := wrap(func(*fasthttp.RequestCtx) { reached++ })
	ctx, peer := new(fasthttp.RequestCtx), &net.TCPAddr{IP: net.IP{203, 0, 113, 7}, Port: 50000}
	ctx.Init(new(fasthttp.Request), peer, nil)
	ctx.Request.Header.SetRequestURI("/api/items/42")
	ctx.Request.Header.SetHost("api.example")
	return func(keys []string) int {
		reached = 0
		for _, key := range keys {
			prepare(&ctx.Request.Header, peer.IP, key)
			ctx.Response.Reset()
			handler(ctx)
		}
		return reached
	}
}

// fromAddress takes the key for the four bytes of the peer's address.
func fromAddress(_ *fasthttp.RequestHeader, peer net.IP, key string) { copy(peer, key) }

// BareFast is a fasthttp handler with no middleware.
func BareFast(name string) Contestant {
	return define(name, result.Floor, func(Setup) (Limiter, error) {
		return plain(fastLoop(func(next fasthttp.RequestHandler) fasthttp.RequestHandler { return next }, fromAddress))
	})
}

// FastLimit is Weir's fasthttp middleware, with one limit by address.
func FastLimit(name string) Contestant {
	return define(name, result.Weir, func(s Setup) (Limiter, error) {
		return plain(fastLoop(fastlimit.PerIP(s.Rate, s.Per), fromAddress))
	})
}

// ManyRules is the fasthttp middleware with so many rules, each for a path of its
// own, and so many API keys. Whatever keys it is given, it makes as many requests
// of its own, spread over all the rules and API keys.
func ManyRules(name string, ruleCount, apiKeys int) Contestant {
	return define(name, result.Weir, func(s Setup) (Limiter, error) {
		// The setup's budget for all its keys, shared among these.
		rate := fmt.Sprintf("%d/%v", s.Rate*int64(max(s.Keys/apiKeys, 1)), s.Per)
		config := &rules.Config{
			Limits:  map[string]rules.Limit{"free": {Rate: rate, Algorithm: "token-bucket"}},
			Clients: rules.Clients{Header: "X-API-Key", Keys: map[string]string{}},
		}
		path := func(dst []byte, id uint32) []byte { return fmt.Appendf(dst, "/api/service-%04d/items/42", id) }
		for i := range ruleCount {
			config.Rules = append(config.Rules, rules.Rule{
				Path: []string{fmt.Sprintf("/api/service-%04d/*", i)}, Tier: []string{"free"}, Limit: "free", Key: []string{"client"},
			})
		}
		for _, key := range keygen.Range(keygen.Sized(36), 0, apiKeys) {
			config.Clients.Keys[key] = "free"
		}
		set, err := rules.New(config)
		if err != nil {
			return Limiter{}, err
		}
		paths, clients, at := keygen.Uniform(path, ruleCount).Keys, keygen.Uniform(keygen.Sized(36), apiKeys).Keys, 0
		limit := fastlimit.New(set)
		// A request that met no rule would pass too, but without headers.
		limited := func(next fasthttp.RequestHandler) fasthttp.RequestHandler {
			handler := limit(func(*fasthttp.RequestCtx) {})
			return func(ctx *fasthttp.RequestCtx) {
				if handler(ctx); ctx.Response.StatusCode() == fasthttp.StatusOK && ctx.Response.Header.Peek("X-Ratelimit-Limit") != nil {
					next(ctx)
				}
			}
		}
		return Limiter{Close: func() { set.Close() }, Loop: fastLoop(limited, func(request *fasthttp.RequestHeader, _ net.IP, _ string) {
			at++
			request.SetRequestURI(paths[at%len(paths)])
			request.Set("X-Api-Key", clients[at%len(clients)])
		})}, nil
	})
}
