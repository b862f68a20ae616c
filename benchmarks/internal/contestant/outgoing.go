package contestant

import (
	"fmt"
	"net/http"
	"net/url"

	"github.com/weir/weir/benchmarks/internal/result"
	"github.com/weir/weir/server/httplimit"
	"github.com/weir/weir/server/rules"
)

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

// outgoing makes a request for each key, a host, through a transport that has no network behind it. It is for one goroutine.
func outgoing(name string, role result.Role, wrap func(Setup, http.RoundTripper) http.RoundTripper) Contestant {
	return define(name, role, func(s Setup) (Limiter, error) {
		ok := &http.Response{StatusCode: http.StatusOK, Body: http.NoBody}
		transport := wrap(s, roundTripper(func(*http.Request) (*http.Response, error) { return ok, nil }))
		r := &http.Request{Method: http.MethodGet, URL: &url.URL{Scheme: "https", Path: "/api/items/42"}, Header: http.Header{}}
		return plain(func(keys []string) (sent int) {
			for _, r.URL.Host = range keys {
				_, err := transport.RoundTrip(r) //nolint:bodyclose // there is no body
				sent += count(err == nil)
			}
			return sent
		})
	})
}

// BareTransport sends every request at once.
func BareTransport(name string) Contestant {
	return outgoing(name, result.Floor, func(_ Setup, base http.RoundTripper) http.RoundTripper { return base })
}

// BucketTransport is Weir's transport, with a token bucket for each host.
func BucketTransport(name string) Contestant {
	return outgoing(name, result.Weir, func(s Setup, base http.RoundTripper) http.RoundTripper {
		return httplimit.Transport(bucketPerHost(s), base)
	})
}

// bucketPerHost panics, as PerHost does, if the limit is out of range.
func bucketPerHost(s Setup) *rules.Set {
	set, err := rules.New(&rules.Config{
		Limits: map[string]rules.Limit{"default": {Rate: fmt.Sprintf("%d/%dns", s.Rate, s.Per), Algorithm: "token-bucket"}},
		Rules:  []rules.Rule{{Limit: "default", Key: []string{"host"}}},
	})
	if err != nil {
		panic(err)
	}
	return set
}

// PerHost is Weir's transport, with a sliding log for each host.
func PerHost(name string) Contestant {
	return outgoing(name, result.Weir, func(s Setup, base http.RoundTripper) http.RoundTripper { return httplimit.PerHost(s.Rate, s.Per, base) })
}

// RateTransport waits on a limiter of x/time/rate's for each host.
func RateTransport(name string) Contestant {
	return outgoing(name, result.Peer, func(s Setup, base http.RoundTripper) http.RoundTripper {
		limiterOf := rateLimiters(s)
		return roundTripper(func(r *http.Request) (*http.Response, error) {
			if err := limiterOf(r.URL.Hostname()).Wait(r.Context()); err != nil {
				return nil, err
			}
			return base.RoundTrip(r)
		})
	})
}
