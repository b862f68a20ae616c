package httplimit_test

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/weir/weir/server/httplimit"
	"github.com/weir/weir/server/rules"
)

func TestRetryAfterInEachForm(t *testing.T) {
	date := func(text string) string { return url.QueryEscape(text + " GMT") }
	for answer, sent := range map[string]string{
		"status=429&after=7": "7s", "status=503&after=+7+": "7s", "status=429&after=1.5": "1.5s",
		"status=429&after=99999999999999999999999": "1h0m0s",
		// A bubble's clock starts with the year 2000.
		"status=429&after=" + date("Sat, 01 Jan 2000 00:00:09"):                                                "9s",
		"status=429&after=" + date("Tue, 01 Jan 2030 00:00:09") + "&date=" + date("Tue, 01 Jan 2030 00:00:05"): "4s",
		"status=429&after=" + date("Fri, 31 Dec 9999 00:00:00"):                                                "1h0m0s",
		"status=429&after=" + date("Fri, 31 Dec 1999 00:00:00"):                                                "0s",
		"status=429&after=1893456009&date=" + date("Tue, 01 Jan 2030 00:00:05"):                                "4s", "status=429&after=7,+7": "7s", "status=429&after=2000-01-01T00:00:09Z": "9s",
		"status=429&after=Sat,+01+Jan+2000+01:00:09+%2B0100": "9s", "status=429&after=Sat,+01+Jan+2000+00:00:09+UTC": "9s",

		"status=429": "0s", "status=429&after=-7": "0s", "status=429&after=soon": "0s", "status=429&after=NaN": "0s", "status=202&after=7": "0s",
	} {
		outgoing(t, "limits: {a: 9/s}\nrules: [{limit: a}]", func(u *upstream) {
			u.queue("x/1?"+answer, "x/2", "y/1")
			u.want("x/1@0s y/1@0s x/2@" + sent)
		})
	}
}

func TestAPauseEndsAtThePaceOfTheLimit(t *testing.T) {
	outgoing(t, "limits: {a: 2/s}\nrules: [{name: all, limit: a}]", func(u *upstream) {
		u.queue("x/0?status=429&after=10", "x/1", "x/2", "x/3", "x/4")
		u.refused(11*time.Second, "x/5", httplimit.NotSentError{Rule: "all", Limit: "a", RetryAfter: 11500 * time.Millisecond, Err: context.DeadlineExceeded})
		u.want("x/0@0s x/1@10s x/2@10s x/3@10.5s x/4@11s")
		if got := u.set.Limiter("a").Counts(); got != (rules.Counts{Allowed: 5, Denied: 1}) {
			t.Errorf("the limit counts %+v", got)
		}
	})
}

func TestAPauseSparesWhatAllHostsShareUnlessThatIsAll(t *testing.T) {
	outgoing(t, "limits: {all: 9/s, each: 9/s}\nrules: [{limit: all, key: global}, {host: x, limit: each, key: global}]", func(u *upstream) {
		u.queue("x/1?status=429&after=5", "x/2", "y/1?status=429&after=2", "y/2")
		u.want("x/1@0s x/2@5s y/1@0s y/2@2s")
	})
}

func TestAnExemptRequestPausesNothing(t *testing.T) {
	outgoing(t, "limits: {a: 9/s}\nrules: [{path: /free, exempt: true}, {limit: a}]", func(u *upstream) {
		u.queue("x/1", "x/free?status=429&after=5", "x/2")
		u.want("x/1@0s x/free@0s x/2@0s")
	})
}

func TestShadowModeHoldsUpNoRequest(t *testing.T) {
	outgoing(t, "limits: {a: 1/h}\nrules: [{limit: a, shadow: true}]", func(u *upstream) {
		u.queue("x/1?status=429&after=5", "x/2")
		inShadow := setOf(u.t, "limits: {a: 1/h}\nrules: [{limit: a}]", rules.WithShadow(), rules.WithCounting())
		u.client.Transport = httplimit.Transport(inShadow, u)
		u.queue("x/3?status=429&after=5", "x/4")
		u.want("x/1@0s x/2@0s x/3@0s x/4@0s")
		for _, set := range []*rules.Set{u.set, inShadow} {
			if got := set.Limiter("a").Counts(); got != (rules.Counts{Allowed: 1, Shadowed: 1}) {
				t.Errorf("the limit counts %+v", got)
			}
		}
	})
}

func TestPlacesOverRealConnections(t *testing.T) {
	var inFlight atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Upgrade") != "" {
			conn, _, _ := http.NewResponseController(w).Hijack()
			defer conn.Close()
			_, _ = io.WriteString(conn, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: echo\r\n\r\n")
			_, _ = io.Copy(conn, conn)
			return
		}
		if inFlight.Add(1) > 2 {
			t.Error("more than two requests are in flight")
		}
		runtime.Gosched()
		inFlight.Add(-1)
		_, _ = io.WriteString(w, "ok")
	}))
	defer server.Close()
	set := setOf(t, "limits: {a: {concurrent: 2}}\nrules: [{limit: a, key: global}]")
	client := &http.Client{Transport: httplimit.Transport(set, server.Client().Transport), Timeout: 30 * time.Second}
	held := func() int64 {
		l, key, _ := set.Budget("a", rules.Sender{})
		return l.Usage(key).Used
	}
	var calls sync.WaitGroup
	for range 100 {
		calls.Go(func() {
			if resp, err := client.Get(server.URL); err != nil {
				t.Error(err)
			} else {
				resp.Body.Close()
			}
		})
	}
	calls.Wait()

	req, _ := http.NewRequest(http.MethodGet, server.URL, nil)
	req.Header = http.Header{"Connection": {"Upgrade"}, "Upgrade": {"echo"}}
	resp, err := client.Transport.RoundTrip(req)
	if err != nil {
		t.Fatal(err)
	}
	if _, err := resp.Body.(io.Writer).Write([]byte("hello")); err != nil || held() != 1 {
		t.Errorf("an upgraded connection holds %d places, and its write gave %v", held(), err)
	}
	if resp.Body.Close(); held() != 0 {
		t.Error("a closed connection still holds its place")
	}

	_, _ = (&http.Client{Transport: client.Transport}).Get(server.URL) //nolint:bodyclose // it is forgotten on purpose
	for deadline := time.Now().Add(30 * time.Second); held() != 0; runtime.GC() {
		if time.Now().After(deadline) {
			t.Fatal("a forgotten body keeps its place")
		}
	}
}
