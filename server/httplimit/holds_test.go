package httplimit_test

import (
	"context"
	"errors"
	"io"
	"net/http"
	"testing"
	"time"

	"github.com/weir/weir/server/httplimit"
)

func TestAPlaceIsHeldUntilTheBodyEnds(t *testing.T) {
	outgoing(t, "limits: {a: {concurrent: 1}}\nrules: [{limit: a}]", func(u *upstream) {
		for _, end := range []func(io.ReadCloser){func(b io.ReadCloser) { b.Close() }, func(b io.ReadCloser) { _, _ = io.ReadAll(b) }} {
			resp, err := u.client.Get("http://x/holds")
			if err != nil {
				u.t.Fatal(err)
			}
			defer resp.Body.Close()
			u.queue("x/1", "x/2")
			time.Sleep(1500 * time.Millisecond)
			end(resp.Body)
			u.calls.Wait()
		}
		if err := u.get(u.t.Context(), "x/0?fail"); !errors.Is(err, io.ErrUnexpectedEOF) {
			t.Errorf("got %v", err)
		}
		u.queue("x/3")
		u.want("x/holds@0s x/1@1.5s x/2@1.5s x/holds@1.5s x/1@3s x/2@3s x/0@3s x/3@3s")
	})
}

func TestAnOutgoingCostIsSettled(t *testing.T) {
	outgoing(t, "limits: {a: 10/10s}\nrules: [{limit: a, cost: 10}]", func(u *upstream) {
		req, _ := http.NewRequest(http.MethodGet, "http://x/1", nil)
		resp, _ := u.client.Do(req)
		resp.Body.Close()
		if err := httplimit.Settle(resp.Request, "a", 3); err != nil || req.Context() != context.Background() {
			t.Errorf("got %v, or the request was changed", err)
		}
		u.queue("x/2")
		u.want("x/1@0s x/2@3s")
	}, httplimit.WithSettle("a"))
}

func TestAPlaceEndsWithItsRequestsContext(t *testing.T) {
	outgoing(t, "limits: {a: {concurrent: 1}}\nrules: [{limit: a}]", func(u *upstream) {
		ctx, cancel := context.WithTimeout(u.t.Context(), 1500*time.Millisecond)
		defer cancel()
		req, _ := http.NewRequestWithContext(ctx, http.MethodGet, "http://x/holds", nil)
		resp, err := u.client.Do(req)
		if err != nil {
			u.t.Fatal(err)
		}
		defer resp.Body.Close()
		later, cancel := context.WithTimeout(u.t.Context(), time.Minute)
		defer cancel()
		if err := u.get(later, "x/1"); err != nil {
			u.t.Error(err)
		}
		u.want("x/holds@0s x/1@1.5s")
	})
}

func TestARefundLetsWaitingRequestsGoAtOnce(t *testing.T) {
	outgoing(t, "limits: {a: 10/min}\nrules: [{limit: a}]", func(u *upstream) {
		resp, _ := u.client.Get("http://x/1?cost=10")
		resp.Body.Close()
		ctx, cancel := context.WithTimeout(u.t.Context(), time.Second) // too short, but for the refund
		defer cancel()
		for range 2 {
			u.calls.Go(func() {
				if err := u.get(ctx, "x/2?cost=4"); err != nil {
					u.t.Error(err)
				}
			})
		}
		time.Sleep(100 * time.Millisecond)
		if err := httplimit.Settle(resp.Request, "a", 1); err != nil {
			u.t.Error(err)
		}
		u.want("x/1@0s x/2@100ms x/2@100ms")

		u.queue("y/1?status=429&after=5")
		u.refused(time.Second, "y/2", httplimit.NotSentError{Rule: "limit=a", Limit: "a", RetryAfter: 5 * time.Second, Err: context.DeadlineExceeded})
	}, httplimit.WithSettle("a"), costInQuery)
}

func TestARequestCancelledJustBeforeItsSlotSpendsNothing(t *testing.T) {
	outgoing(t, "limits: {a: {rate: 1/s, algorithm: leaky-bucket, burst: 9}, b: 2/h}\nrules: [{limit: a}, {limit: b}]", func(u *upstream) {
		u.queue("x/1")
		ctx, cancel := context.WithCancel(u.t.Context())
		time.AfterFunc(999*time.Millisecond, cancel)
		if err := u.get(ctx, "x/cancelled"); !errors.Is(err, context.Canceled) {
			u.t.Errorf("got %v", err)
		}
		u.queue("x/2")
		u.want("x/1@0s x/2@1s")
	})
}
