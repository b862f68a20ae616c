package contestant

import (
	"net"
	"net/http"
	"net/http/httptest"

	"github.com/didip/tollbooth/v8"
	"github.com/go-chi/httprate"
	golimiter "github.com/sethvargo/go-limiter/httplimit"

	"github.com/weir/weir/benchmarks/internal/result"
	"github.com/weir/weir/server/httplimit"
)

type middleware = func(http.Handler) http.Handler

// discard is a ResponseWriter that keeps only the headers.
type discard struct{ header http.Header }

func (d discard) Header() http.Header       { return d.header }
func (discard) Write(b []byte) (int, error) { return len(b), nil }
func (discard) WriteHeader(int)             {}

// netHTTP sends a request from each key, a RemoteAddr, through a middleware. It
// is for one goroutine, and counts a request as admitted if it reaches the handler.
func netHTTP(name string, role result.Role, build func(Setup) (middleware, error)) Contestant {
	return define(name, role, func(s Setup) (Limiter, error) {
		wrap, err := build(s)
		if err != nil {
			return Limiter{}, err
		}
		reached := 0
		handler := wrap(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { reached++ }))
		w, r := discard{http.Header{}}, httptest.NewRequest(http.MethodGet, "/api/items/42", nil)
		return plain(func(keys []string) int {
			reached = 0
			for _, r.RemoteAddr = range keys {
				clear(w.header)
				handler.ServeHTTP(w, r)
			}
			return reached
		})
	})
}

// BareHTTP is the handler with no middleware.
func BareHTTP(name string) Contestant {
	return netHTTP(name, result.Floor, func(Setup) (middleware, error) {
		return func(next http.Handler) http.Handler { return next }, nil
	})
}

// FiveHeaders decides nothing, and sets Weir's five headers to a value that it has ready.
func FiveHeaders(name string) Contestant {
	names, value := []string{"X-Ratelimit-Limit", "X-Ratelimit-Remaining", "X-Ratelimit-Reset", "Ratelimit", "Ratelimit-Policy"}, []string{"1"}
	return netHTTP(name, result.Floor, func(Setup) (middleware, error) {
		return func(next http.Handler) http.Handler {
			return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				header := w.Header()
				for _, name := range names {
					header[name] = value
				}
				next.ServeHTTP(w, r)
			})
		}, nil
	})
}

// HTTPLimit is Weir's net/http middleware, with one limit by address.
func HTTPLimit(name string, options ...httplimit.Option) Contestant {
	return netHTTP(name, result.Weir, func(s Setup) (middleware, error) { return httplimit.PerIP(s.Rate, s.Per, options...), nil })
}

// HTTPPeers returns other net/http middlewares, each with one limit by address.
func HTTPPeers() []Contestant {
	return []Contestant{
		netHTTP("httprate", result.Peer, func(s Setup) (middleware, error) {
			return httprate.LimitBy(int(s.Rate), s.Per, func(r *http.Request) (string, error) {
				address, _, err := net.SplitHostPort(r.RemoteAddr)
				return httprate.CanonicalizeIP(address), err
			}), nil
		}),
		netHTTP("go-limiter", result.Peer, func(s Setup) (middleware, error) {
			store, err := goLimiterStore(s)
			if err != nil {
				return nil, err
			}
			m, err := golimiter.NewMiddleware(store, golimiter.IPKeyFunc())
			if err != nil {
				return nil, err
			}
			return m.Handle, nil
		}),
		netHTTP("tollbooth", result.Peer, func(s Setup) (middleware, error) {
			return tollbooth.HTTPMiddleware(tollbooth.NewLimiter(float64(s.Rate)/s.Per.Seconds(), nil).SetBurst(int(s.Rate)).SetIgnoreURL(true)), nil
		}),
	}
}
