package httplimit

import (
	"cmp"
	"maps"
	"net/http"
	"net/netip"
	"net/url"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/weir/weir/server/internal/adapter"
	"github.com/weir/weir/server/internal/limits"
	"github.com/weir/weir/server/internal/respond"
	"github.com/weir/weir/server/rules"
)

// MaxPause bounds the pause that an upstream's Retry-After can cause.
const MaxPause = time.Hour

// PerHost returns a [Transport] that sends each host rate requests in every per, as a token
// bucket named "default". It panics if the limit is out of range.
//
//	client := &http.Client{Transport: httplimit.PerHost(10, time.Second, nil)}
func PerHost(rate int64, per time.Duration, base http.RoundTripper, opts ...Option) http.RoundTripper {
	return Transport(adapter.OneLimit("PerHost", rate, per, "host"), base, opts...)
}

// Transport returns a RoundTripper that applies the rules to outgoing requests, and passes each to base
// when its turn comes. A nil base is http.DefaultTransport. A request that is not sent gets a [*NotSentError].
//
// A request's client is its host, unless [WithIdentity] gives another, so by default each host has a budget of
// its own. All requests come from this program: the keys ip and network make one budget of them.
//
// A place in flight is held until the response's body is closed or read to its end. A 429 or 503 with Retry-After is
// returned as it is, and pauses the request's budgets for that long, up to [MaxPause]; see [rules.Verdict.Pause].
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
	if err := t.await(r, v); err != nil {
		verdicts.Put(v)
		if r.Body != nil {
			r.Body.Close()
		}
		return nil, err
	}
	if len(v.Holds) == 0 && len(t.Settles()) == 0 {
		resp, err = t.send(r, v)
		verdicts.Put(v)
		return resp, err
	}

	trail := new(limits.Trail)
	trail.Reset(nil, nil, t.Settles())
	trail.Add(v.Holds)
	release := sync.OnceFunc(func() {
		trail.End(len(t.Settles()) > 0, false)
		v.Released()
		verdicts.Put(v)
	})
	defer func() { // also if base panics
		if err != nil || resp == nil || resp.Body == nil || resp.Body == http.NoBody {
			release()
		} else {
			resp.Body = releasing(resp.Body, release)
		}
	}()
	if len(t.Settles()) > 0 {
		r = r.WithContext(&carrier{r.Context(), trail, outgoing})
	}
	return t.send(r, v)
}

// outgoing is a carrier's target that no incoming request has.
const outgoing = " "

func (t *transport) await(r *http.Request, v *rules.Verdict) error {
	host := cmp.Or(r.Host, r.URL.Host)
	req := rules.Request{
		Method: cmp.Or(r.Method, http.MethodGet), Host: host, Target: r.URL.RequestURI(),
		Peer: netip.IPv4Unspecified(), Header: rules.HeaderMap(r.Header), Hold: t.Settles(),
	}
	if t.identify != nil {
		req.Identity = t.identify(r)
	}
	if req.Identity.Client == "" {
		name := strings.TrimSuffix((&url.URL{Host: host}).Hostname(), ".")
		req.Identity.Client, req.Identity.Tier = strings.ToLower(name), rules.Anonymous
	}
	if t.costs != nil {
		req.Cost = &knownCosts{costs{&t.middleware, r}, map[string]int64{}}
	}
	if err := r.Context().Err(); err != nil {
		return &NotSentError{Err: err}
	}
	if err := t.Set.Await(r.Context(), &req, v); err != nil || !v.Allowed {
		return notSent(v, err)
	}
	return nil
}

// send pauses the budgets before any place is freed, so that no waiting request slips through.
func (t *transport) send(r *http.Request, v *rules.Verdict) (*http.Response, error) {
	resp, err := t.next().RoundTrip(r)
	if err == nil && v.Limiter != nil && resp != nil && (resp.StatusCode == http.StatusTooManyRequests || resp.StatusCode == http.StatusServiceUnavailable) {
		if pause := retryAfter(resp.Header, limits.Date(v.Limiter)); pause > 0 {
			v.Pause(min(pause, MaxPause))
		}
	}
	return resp, err
}

// retryAfter reads seconds or a date. A date counts from the upstream's own, so that the two clocks need not agree.
func retryAfter(header http.Header, now time.Time) time.Duration {
	text := strings.TrimSpace(header.Get("Retry-After"))
	if strings.Trim(text, "0123456789.") == "" { // some servers send a fraction
		seconds, _ := strconv.ParseFloat(text, 64) // 0 if it is no number, and +Inf if it is too large
		return time.Duration(min(seconds, MaxPause.Seconds()) * float64(time.Second))
	}
	until, err := http.ParseTime(text)
	if err != nil {
		return 0
	}
	if date, err := http.ParseTime(header.Get("Date")); err == nil {
		now = date
	}
	return until.Sub(now)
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
