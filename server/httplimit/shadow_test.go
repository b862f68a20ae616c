package httplimit_test

import (
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/weir/weir/server/httplimit"
	"github.com/weir/weir/server/rules"
)

func TestInShadowModeAHandlerRunsAndSettlesAsEver(t *testing.T) {
	config, err := rules.Parse("weir.yaml", []byte(`
limits: {tokens: {rate: 10/day, algorithm: token-bucket, ban: 1h}, calls: {concurrent: 1}}
rules: [{limit: tokens, key: ip, cost: 5}, {limit: calls, key: ip}]`))
	if err != nil {
		t.Fatal(err)
	}
	set, err := rules.New(config, rules.WithShadow(), rules.WithCounting())
	if err != nil {
		t.Fatal(err)
	}
	defer set.Close()
	limit := httplimit.New(set, httplimit.WithSettle("tokens"))
	served := 0
	handler := limit(limit(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { // nested, yet counted once
		if served++; httplimit.Settle(r, "tokens", 4) != nil {
			t.Errorf("request %d cannot be settled", served)
		}
	})))
	for range 5 {
		w := httptest.NewRecorder()
		if handler.ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/", nil)); w.Code != http.StatusOK || len(w.Header()) > 0 {
			t.Errorf("status %d, with the headers %v", w.Code, w.Header())
		}
	}
	tokens, calls := set.Limiter("tokens"), set.Limiter("calls")
	if got := tokens.Counts(); served != 5 || got != (rules.Counts{Allowed: 2, Shadowed: 3}) || calls.Engine().Stats().Places != 0 {
		t.Errorf("%d were served and %d places are held, with the counts %+v", served, calls.Engine().Stats().Places, got)
	}
}
