//go:build integration

package httplimit_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/weir/weir/internal/redistest"
	"github.com/weir/weir/server/httplimit"
	"github.com/weir/weir/server/rules"
	"github.com/weir/weir/server/sharedlimit"
)

// A node is one program of a fleet. It reaches one server, whatever the host.
type node struct {
	*rules.Set
	client *http.Client
}

func startNodes(t *testing.T, upstream http.HandlerFunc) (nodes [2]node) {
	const text = `
redis: redis://%s
nodes: 2
redis_timeout: 10s
limits: {shared: {rate: 20/s, burst: 2, shared: true}, local: 20/s, places: {concurrent: 2, shared: true}}
rules: [{path: /shared, limit: shared}, {path: /local, limit: local}, {path: /places, limit: places}]`
	redis, server := redistest.Start(t), httptest.NewServer(upstream)
	t.Cleanup(server.Close)
	base := &http.Transport{DialContext: func(_ context.Context, network, _ string) (net.Conn, error) {
		return net.Dial(network, server.Listener.Addr().String())
	}}
	for i := range nodes {
		set := setOf(t, fmt.Sprintf(text, redis.Options().Addr), sharedlimit.Dial(), rules.WithCounting())
		nodes[i] = node{set, &http.Client{Transport: httplimit.Transport(set, base)}}
	}
	return nodes
}

func (n node) get(timeout time.Duration, host, target string) error {
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	req, _ := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+host+target, nil)
	resp, err := n.client.Do(req)
	if err == nil {
		resp.Body.Close()
	}
	return err
}

func (n node) paused(host string) time.Duration {
	l, key, _ := n.Budget("shared", rules.Sender{Identity: rules.Identity{Client: host}})
	return l.Banned(key)
}

func await(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(20 * time.Second); !done(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("timed out waiting for %s", what)
		}
	}
}

func askForPause(w http.ResponseWriter, r *http.Request) {
	if r.URL.RawQuery != "" {
		w.Header().Set("Retry-After", r.URL.RawQuery)
		w.WriteHeader(http.StatusTooManyRequests)
	}
}

func TestIntegrationAPauseReachesEveryNodeAndEndsAtTheSharedPace(t *testing.T) {
	const requests, pause, interval, burst = 10, 2 * time.Second, 50 * time.Millisecond, 2
	arrivals := make(chan time.Time, requests)
	nodes := startNodes(t, func(w http.ResponseWriter, r *http.Request) {
		if askForPause(w, r); r.Host == "x" && r.URL.RequestURI() == "/shared" {
			arrivals <- time.Now()
		}
	})
	start := time.Now()
	if err := errors.Join(nodes[0].get(time.Minute, "x", "/local?60"), nodes[0].get(time.Minute, "x", "/shared?2")); err != nil {
		t.Fatal(err)
	}
	await(t, "the pause", func() bool { return nodes[1].paused("x") > 0 })
	if err := errors.Join(nodes[1].get(10*time.Second, "x", "/local"), nodes[1].get(10*time.Second, "y", "/shared")); err != nil {
		t.Errorf("another node's local limit, or another host, was paused: %v", err)
	}
	var calls sync.WaitGroup
	for i := range requests {
		calls.Go(func() {
			if err := nodes[i%2].get(time.Minute, "x", "/shared"); err != nil {
				t.Error(err)
			}
		})
	}
	calls.Wait()
	close(arrivals)
	var after []time.Duration
	for at := range arrivals {
		after = append(after, at.Sub(start))
	}
	slices.Sort(after)
	for i, got := range after {
		// The pause starts after start, and each node's clock may be a few milliseconds stale.
		if least := pause + time.Duration(max(i+1-burst, 0))*interval - 10*time.Millisecond; got < least {
			t.Errorf("request %d came after %v, and not before %v was due", i, got, least)
		}
	}
	for _, n := range nodes {
		if got := n.Limiter("shared").Counts(); got != (rules.Counts{Allowed: requests/2 + 1}) {
			t.Errorf("a node counts %+v", got)
		}
	}
}

func TestIntegrationNodesWaitForEachOthersPlaces(t *testing.T) {
	var inFlight atomic.Int32
	nodes := startNodes(t, func(http.ResponseWriter, *http.Request) {
		if inFlight.Add(1) > 2 {
			t.Error("more than two requests are in flight")
		}
		time.Sleep(10 * time.Millisecond)
		inFlight.Add(-1)
	})
	var calls sync.WaitGroup
	for i := range 20 {
		calls.Go(func() {
			if err := nodes[i%2].get(time.Minute, "x", "/places"); err != nil {
				t.Error(err)
			}
		})
	}
	calls.Wait()
}

func TestIntegrationTheLongestPauseHoldsUntilAnOperatorLiftsIt(t *testing.T) {
	// Each pause is asked for once the test lets its response go.
	arrived, answer := make(chan struct{}), map[string]chan struct{}{"60": make(chan struct{}), "600": make(chan struct{})}
	nodes := startNodes(t, func(w http.ResponseWriter, r *http.Request) {
		arrived <- struct{}{}
		<-answer[r.URL.RawQuery]
		askForPause(w, r)
	})
	for _, host := range []string{"shorter-first", "longer-first", "shorter-heard"} {
		done, order := make(chan error), []string{"60", "600"}
		for i, seconds := range order {
			go func() { done <- nodes[i].get(time.Minute, host, "/shared?"+seconds) }()
			<-arrived
		}
		if host == "longer-first" {
			slices.Reverse(order)
		}
		for _, seconds := range order {
			answer[seconds] <- struct{}{}
			if err := <-done; err != nil {
				t.Fatal(err)
			}
			if host == "shorter-heard" {
				await(t, "the shorter pause", func() bool { return nodes[1].paused(host) > 0 })
			}
		}
		await(t, host, func() bool {
			return min(nodes[0].paused(host), nodes[1].paused(host)) > 9*time.Minute
		})
		l, key, _ := nodes[0].Budget("shared", rules.Sender{Identity: rules.Identity{Client: host}})
		l.Unban(key)
		await(t, "the unban", func() bool { return max(nodes[0].paused(host), nodes[1].paused(host)) == 0 })
	}
}
