package httplimit_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir/weir/engine"
	"github.com/weir/weir/server/httplimit"
	"github.com/weir/weir/server/rules"
)

// An upstream stands in for the network in a synctest bubble, and notes when each request reaches it.
// It answers with the status and the Retry-After that the request's query asks for.
type upstream struct {
	t      *testing.T
	set    *rules.Set
	client http.Client
	start  time.Time
	calls  sync.WaitGroup

	mu   sync.Mutex
	seen []string
}

func (u *upstream) RoundTrip(r *http.Request) (*http.Response, error) {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.seen = append(u.seen, fmt.Sprintf("%s%s@%v", r.URL.Host, r.URL.Path, time.Since(u.start).Round(time.Millisecond)))
	query := r.URL.Query()
	if query.Has("fail") {
		return nil, io.ErrUnexpectedEOF
	}
	status, _ := strconv.Atoi(query.Get("status"))
	header := http.Header{"Retry-After": query["after"], "Date": query["date"]}
	return &http.Response{StatusCode: max(status, 200), Header: header, Body: io.NopCloser(strings.NewReader("ok")), Request: r}, nil
}

func outgoing(t *testing.T, text string, test func(*upstream), opts ...httplimit.Option) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		u := &upstream{t: t, set: setOf(t, text, rules.WithCounting()), start: time.Now()}
		u.client.Transport = httplimit.Transport(u.set, u, opts...)
		test(u)
	})
}

func setOf(t *testing.T, text string, opts ...rules.Option) *rules.Set {
	config, err := rules.Parse("rules.yaml", []byte(text))
	if err != nil {
		t.Fatal(err)
	}
	set, err := rules.New(config, opts...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { set.Close() })
	return set
}

func (u *upstream) get(ctx context.Context, target string) error {
	req, _ := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+target, nil)
	resp, err := u.client.Do(req)
	if err == nil {
		resp.Body.Close()
	}
	return err
}

// queue starts the requests in order, each once the last has been sent or is waiting.
func (u *upstream) queue(targets ...string) {
	for _, target := range targets {
		u.calls.Go(func() {
			if err := u.get(u.t.Context(), target); err != nil {
				u.t.Error(err)
			}
		})
		synctest.Wait()
	}
}

// want waits for the queued requests, and compares all that were sent, in any order.
func (u *upstream) want(sent string) {
	u.t.Helper()
	u.calls.Wait()
	if !slices.Equal(slices.Sorted(slices.Values(u.seen)), slices.Sorted(strings.FieldsSeq(sent))) {
		u.t.Errorf("sent %v, want %s", u.seen, sent)
	}
}

// refused requires a request to fail at once.
func (u *upstream) refused(timeout time.Duration, target string, want httplimit.NotSentError) {
	u.t.Helper()
	ctx, cancel := context.WithTimeout(u.t.Context(), timeout)
	defer cancel()
	start := time.Now()
	err := u.get(ctx, target)
	if got, ok := errors.AsType[*httplimit.NotSentError](err); !ok || *got != want || time.Since(start) > 0 || !errors.Is(err, want.Err) {
		u.t.Errorf("%s: after %v got %v, want %v", target, time.Since(start), err, &want)
	}
}

var costInQuery = httplimit.WithCost("a", func(r *http.Request) int64 {
	cost, _ := strconv.ParseInt(r.URL.Query().Get("cost"), 10, 64)
	return max(cost, 1)
})

func TestRequestsGoInOrderUnderEveryAlgorithm(t *testing.T) {
	for limit, sent := range map[string]string{
		"{rate: 2/min, ban: 1h}":                           "x/1@0s x/2@0s x/3@30s x/4@1m0s x/5@1m30s",
		"{rate: 2/min, algorithm: sliding-log}":            "x/1@0s x/2@0s x/3@1m0s x/4@1m0s x/5@2m0s",
		"{rate: 2/min, algorithm: fixed-window}":           "x/1@0s x/2@0s x/3@1m0s x/4@1m0s x/5@2m0s",
		"{rate: 2/min, algorithm: leaky-bucket, burst: 2}": "x/1@0s x/2@30s x/3@1m0s x/4@1m30s x/5@2m0s",
	} {
		outgoing(t, "limits: {a: "+limit+"}\nrules: [{limit: a}]", func(u *upstream) {
			u.queue("x/1", "x/2", "x/3", "x/4", "x/5", "y/1")
			u.want(sent + " y/1@0s")
			if all, rule := u.set.Limiter("a").Counts(), u.set.RuleCounts()[0].Counts; all != (rules.Counts{Allowed: 6}) || rule != all {
				t.Errorf("%s counts %+v and %+v", limit, all, rule)
			}
		})
	}
}

func TestWhatTheKeysMeanForAnOutgoingRequest(t *testing.T) {
	outgoing(t, "limits: {a: {rate: 1/min, clients: {z: 2/min, '::1': 2/min}}}\nrules: [{limit: a}]", func(u *upstream) {
		u.queue("x/1", "X.:8080/2", "z/1", "z/2", "[::1]/1", "[::1]:80/2")
		u.want("x/1@0s X.:8080/2@1m0s z/1@0s z/2@0s [::1]/1@0s [::1]:80/2@0s")
	})
	outgoing(t, "limits: {a: 1/min}\nrules: [{limit: a, key: ip}]", func(u *upstream) {
		u.queue("x/1", "192.0.2.1/1")
		u.want("x/1@0s 192.0.2.1/1@1m0s")
	})
	synctest.Test(t, func(t *testing.T) {
		u := &upstream{t: t, start: time.Now()}
		u.client.Transport = httplimit.PerHost(2, time.Second, u)
		u.queue("x/1", "x/2", "x/3", "x/4", "y/1")
		u.want("x/1@0s x/2@0s x/3@1s x/4@1s y/1@0s")
	})
}

func TestAProxiedRequestCannotChooseItsBudget(t *testing.T) {
	outgoing(t, "limits: {a: {rate: 1/min, clients: {z: 9/min}}}\nrules: [{host: x, limit: a}]", func(u *upstream) {
		proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: "x"})
		proxy.Transport = u.client.Transport
		for _, target := range []string{"http://y/1", "http://z/2"} {
			r := httptest.NewRequest(http.MethodOptions, target, nil)
			r.Header = http.Header{"Origin": {"http://page"}, "Access-Control-Request-Method": {"PUT"}}
			proxy.ServeHTTP(httptest.NewRecorder(), r)
		}
		u.want("x/1@0s x/2@1m0s")
	})
}

func TestRulesSeeAnOutgoingPathAsItIsSent(t *testing.T) {
	outgoing(t, "limits: {a: 1/min}\nrules: [{path: [/, /a/b], exempt: true}, {limit: a, key: 'query:q'}]", func(u *upstream) {
		u.queue("x", "x/a/b", "x/a%2Fb", "x/c?q=1", "x/d")
		u.want("x@0s x/a/b@0s x/a/b@0s x/c@0s x/d@1m0s")
	})
}

func TestSmallRequestsDoNotOvertakeALargeOne(t *testing.T) {
	asked := 0
	outgoing(t, "limits: {a: 10/10s}\nrules: [{limit: a}]", func(u *upstream) {
		u.queue("x/1?cost=10", "x/2?cost=10")
		time.Sleep(3 * time.Second)
		u.queue("x/3")
		u.want("x/1@0s x/2@10s x/3@11s")
	}, costInQuery)
	outgoing(t, "limits: {a: 1/10s}\nrules: [{limit: a}]", func(u *upstream) {
		u.queue("x/1", "x/2")
		if u.want("x/1@0s x/2@10s"); asked != 2 {
			t.Errorf("two costs were worked out %d times", asked)
		}
	}, httplimit.WithCost("a", func(*http.Request) int64 { asked++; return 1 }))
}

func TestASlowBudgetHoldsUpOnlyThoseWhoNeedIt(t *testing.T) {
	const text = "limits: {all: 1/s, slow: 1/min}\nrules: [{limit: all, key: global}, {host: x, limit: slow}]"
	outgoing(t, text, func(u *upstream) {
		u.queue("x/1", "y/1", "x/2", "y/2", "y/3")
		u.want("x/1@0s y/1@1s y/2@2s y/3@3s x/2@1m0s")
	})
}

func TestARequestThatNeedsTwoBusyBudgetsGetsThem(t *testing.T) {
	const text = "limits: {a: 1/s, b: 1/s}\nrules: [{path: [/a, /both], limit: a}, {path: [/b, /both], limit: b}]"
	outgoing(t, text, func(u *upstream) {
		u.queue("x/a")
		time.Sleep(500 * time.Millisecond) // the two are never free at once by chance
		u.queue("x/b", "x/both")
		u.queue(slices.Repeat([]string{"x/a", "x/b"}, 10)...)
		u.calls.Wait()
		if at := slices.IndexFunc(u.seen, func(s string) bool { return strings.HasPrefix(s, "x/both") }); at > 5 {
			t.Errorf("sent %v", u.seen)
		}
	})
}

func TestARequestThatCannotBeSentFailsAtOnce(t *testing.T) {
	const text = "limits: {a: 2/min}\nrules: [{name: never, path: /admin, block: true}, {name: all, limit: a}]"
	outgoing(t, text, func(u *upstream) {
		u.queue("x/1?cost=2")
		late := httplimit.NotSentError{Rule: "all", Limit: "a", RetryAfter: 30 * time.Second, Err: context.DeadlineExceeded}
		u.refused(29*time.Second, "x/late", late)
		u.queue("x/2", "x/3")
		late.RetryAfter = 90 * time.Second
		u.refused(89*time.Second, "x/behind", late)
		u.refused(time.Hour, "x/huge?cost=3", httplimit.NotSentError{Rule: "all", Limit: "a", Err: engine.ErrNever})
		u.refused(time.Hour, "x/admin", httplimit.NotSentError{Rule: "never", Err: httplimit.ErrBlocked})
		u.refused(0, "y/expired", httplimit.NotSentError{Err: context.DeadlineExceeded})

		body := &closeCounter{Reader: strings.NewReader("text")}
		_, err := (&http.Client{Transport: u.client.Transport, Timeout: time.Second}).Post("http://x/", "text/plain", body) //nolint:bodyclose // there is no response
		if e, ok := errors.AsType[*url.Error](err); !ok || !e.Timeout() || body.closed != 1 {
			t.Errorf("got %v, and the body was closed %d times", err, body.closed)
		}
		ctx, cancel := context.WithTimeout(u.t.Context(), 91*time.Second)
		defer cancel()
		if err := u.get(ctx, "x/4"); err != nil {
			t.Error(err)
		}
		u.want("x/1@0s x/2@30s x/3@1m0s x/4@1m30s")
		if got := u.set.Limiter("a").Counts(); got != (rules.Counts{Allowed: 4, Denied: 3}) {
			t.Errorf("the limit counts %+v", got)
		}
	}, costInQuery)
}

type closeCounter struct {
	io.Reader
	closed int
}

func (c *closeCounter) Close() error {
	c.closed++
	return nil
}

func TestACancelledRequestSpendsNothing(t *testing.T) {
	for _, limit := range []string{"1/min", "{rate: 1/min, algorithm: leaky-bucket, burst: 9}"} {
		outgoing(t, "limits: {a: "+limit+"}\nrules: [{limit: a}]", func(u *upstream) {
			u.queue("x/1")
			ctx, cancel := context.WithCancel(u.t.Context())
			for range 2 {
				u.calls.Go(func() {
					if err := u.get(ctx, "x/cancelled"); !errors.Is(err, context.Canceled) {
						t.Errorf("got %v", err)
					}
				})
				synctest.Wait()
			}
			u.queue("x/2")
			time.Sleep(59 * time.Second)
			cancel()
			u.want("x/1@0s x/2@1m0s")
		})
	}
}

func TestAWaitingRequestFollowsAReload(t *testing.T) {
	outgoing(t, "limits: {a: 1/h}\nrules: [{limit: a}]", func(u *upstream) {
		u.queue("x/1", "x/2", "x/3")
		if err := u.set.Reload(&rules.Config{Limits: map[string]rules.Limit{"a": {Rate: "9/h"}}, Rules: []rules.Rule{{Limit: "a"}}}); err != nil {
			t.Fatal(err)
		}
		u.want("x/1@0s x/2@1s x/3@1s")
	})
}
