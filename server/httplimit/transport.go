package httplimit

import (
	"cmp"
	"maps"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/weir/weir/engine"
	"github.com/weir/weir/server/internal/adapter"
	"github.com/weir/weir/server/internal/match"
	"github.com/weir/weir/server/internal/respond"
	"github.com/weir/weir/server/rules"
)

// PerHost returns a [Transport] that sends each host at most rate requests in any span of per. The limit is a sliding
// log named "default", since a token bucket would send twice the rate at first. It panics if the limit is out of range.
//
//	client := &http.Client{Transport: httplimit.PerHost(10, time.Second, nil)}
func PerHost(rate int64, per time.Duration, base http.RoundTripper, opts ...Option) http.RoundTripper {
	return Transport(adapter.OneLimit("PerHost", engine.SlidingLog, rate, per, "host"), base, opts...)
}

// Transport returns a RoundTripper that applies the rules to outgoing requests, and passes each to base
// when its turn comes. A nil base is http.DefaultTransport. A request that is not sent gets a [*NotSentError].
//
// A request's client is the host in its URL, unless [WithIdentity] gives another, so by default each host has a
// budget of its own. All requests come from this program: the keys ip and network make one budget of them.
//
// A place in flight is held until the response's body is closed or read to its end, or the request's context ends.
// A 429 or 503 with Retry-After is returned as it is, and pauses the request's budgets for that long, up to an hour.
//
// Under [WithSettle], pass the response's Request to [Settle]. Transport panics where [New] does, and if it is
// given [WithDenial] or [WithHeaders].
func Transport(set *rules.Set, base http.RoundTripper, opts ...Option) http.RoundTripper {
	t := &transport{middleware: middleware{Middleware: adapter.Middleware{Set: set}}, base: base}
	for _, opt := range opts {
		opt(&t.middleware)
	}
	if t.deny != nil || t.Writes() != respond.All {
		panic("a Transport writes no response, and would ignore WithDenial and WithHeaders")
	}
	t.Start(t.identify != nil, maps.Keys(t.costs))
	return t
}

type transport struct {
	middleware
	base http.RoundTripper
}

// next reads http.DefaultTransport late, as http.Client does.
func (t *transport) next() http.RoundTripper {
	if t.base == nil {
		return http.DefaultTransport
	}
	return t.base
}

// CloseIdleConnections serves http.Client's method of that name.
func (t *transport) CloseIdleConnections() {
	(&http.Client{Transport: t.next()}).CloseIdleConnections()
}

var verdicts = sync.Pool{New: func() any { return new(rules.Verdict) }}

func (t *transport) RoundTrip(r *http.Request) (resp *http.Response, err error) {
	if r.URL == nil {
		return t.next().RoundTrip(r) // which says what is wrong
	}
	v := verdicts.Get().(*rules.Verdict)
	switch err = t.await(r, v); {
	case err != nil:
		if r.Body != nil {
			r.Body.Close()
		}
	case len(v.Holds) == 0 && len(t.Settles()) == 0:
		resp, err = t.send(r, v)
	default:
		resp, err = t.sendHolding(r, v)
	}
	verdicts.Put(v)
	return resp, err
}

// sendHolding sends a request that has places to free, or charges to settle.
func (t *transport) sendHolding(r *http.Request, v *rules.Verdict) (resp *http.Response, err error) {
	trail, settles := v.Batch().Awaited(t.Settles()), len(t.Settles()) > 0
	release := func() { trail.End(settles, false) }
	defer func() { // also if base panics
		if err != nil || resp == nil || resp.Body == nil || resp.Body == http.NoBody ||
			!slices.ContainsFunc(v.Holds, func(h rules.Hold) bool { return h.Limiter.CountsPlaces() }) {
			release()
		} else {
			resp.Body = releasing(r.Context(), resp.Body, sync.OnceFunc(release))
		}
	}()
	if settles {
		r = r.WithContext(&carrier{r.Context(), trail, outgoing})
	}
	return t.send(r, v)
}

// outgoing marks the carrier of an outgoing request: no incoming request has a space for its target.
const outgoing = " "

func (t *transport) await(r *http.Request, v *rules.Verdict) error {
	var req rules.Request // filled in place, which is quicker than copying one
	req.Method, req.Header, req.Hold = cmp.Or(r.Method, http.MethodGet), rules.HeaderMap(r.Header), t.Settles()
	// The host is the URL's. A reverse proxy leaves its client's choice in r.Host, which would earn a new budget.
	match.Outgoing(&req, r.URL)
	if t.identify != nil {
		req.Identity = t.identify(r)
	}
	if t.costs != nil {
		req.Cost = &knownCosts{costs{&t.middleware, r}, map[string]int64{}}
	}
	if err := r.Context().Err(); err != nil {
		return &NotSentError{Err: err}
	}
	if err := v.Batch().Await(r.Context(), func() { t.Set.Decide(&req, v) }); err != nil || !v.Allowed {
		return notSent(v, err)
	}
	return nil
}

// send pauses the budgets before any place is freed, so that no waiting request slips through.
func (t *transport) send(r *http.Request, v *rules.Verdict) (*http.Response, error) {
	resp, err := t.next().RoundTrip(r)
	if err == nil && resp != nil && (resp.StatusCode == http.StatusTooManyRequests || resp.StatusCode == http.StatusServiceUnavailable) {
		pause(v, resp.Header)
	}
	return resp, err
}

// knownCosts asks the program once for each limit, however often the request tries.
type knownCosts struct {
	costs
	known map[string]int64
}

func (c *knownCosts) Cost(limit string) (cost int64, ok bool) {
	if cost, ok = c.known[limit]; !ok {
		if cost, ok = c.costs.Cost(limit); ok {
			c.known[limit] = cost
		}
	}
	return cost, ok
}
