package httplimit_test

import (
	"net/http"
	"net/http/httptest"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir/weir/server/httplimit"
)

// PerIP has no Close, and a bubble fails if a goroutine outlasts it.
func TestPerIPWorksInASynctestBubble(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		handler := httplimit.PerIP(1, time.Minute)(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
		for _, call := range []struct {
			after  time.Duration
			status int
		}{{0, 200}, {59 * time.Second, 429}, {time.Second, 200}, {time.Hour, 200}, {0, 429}} {
			time.Sleep(call.after)
			w := httptest.NewRecorder()
			if handler.ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/", nil)); w.Code != call.status {
				t.Fatalf("%+v: got %d", call, w.Code)
			}
		}
	})
}
