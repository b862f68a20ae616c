package server

import (
	"regexp"
	"runtime"
	"strings"
	"testing"
)

func TestRequestsAreCountedByRouteAndStatusAndTimed(t *testing.T) {
	cfg := configFor(t, testRules)
	cfg.Version = "v1.2.3"
	d := start(t, cfg)
	for range 5 {
		d.do("POST /v1/take?key=alice")
	}
	d.do("POST /v1/take").want(400)
	d.do("GET /secret-path").want(404)
	d.do("GET /healthz", "X-Long: "+strings.Repeat("x", 65<<10)).want(431)
	d.auth("nginx", "/", "192.0.2.1")
	d.doAdmin("GET /v1/limits")
	for series, want := range map[string]int{
		`weir_requests_total{listener="decision",route="/v1/take",status="200"}`:       3,
		`weir_requests_total{listener="decision",route="/v1/take",status="429"}`:       2,
		`weir_requests_total{listener="decision",route="/v1/take",status="400"}`:       1,
		`weir_requests_total{listener="decision",route="/v1/take",status="500"}`:       0,
		`weir_requests_total{listener="decision",route="/v1/auth/nginx",status="200"}`: 1,
		`weir_requests_total{listener="decision",route="other",status="404"}`:          1,
		`weir_requests_total{listener="decision",route="other",status="431"}`:          1,
		`weir_requests_total{listener="admin",route="/v1/limits",status="200"}`:        1,
		`weir_decision_duration_seconds_count{route="/v1/take"}`:                       6,
		`weir_decision_duration_seconds_bucket{route="/v1/take",le="+Inf"}`:            6,
		`weir_build_info{goversion="` + runtime.Version() + `",version="v1.2.3"}`:      1,
	} {
		if got := d.metric(series); got != want {
			t.Errorf("%s is %d, want %d", series, got, want)
		}
	}
	if text := d.doAdmin("GET /metrics").body; strings.Contains(text, "secret-path") || strings.Contains(text, `_sum{route="/v1/take"} 0`+"\n") {
		t.Errorf("a label has a client's text, or the decisions took no time:\n%s", text)
	}
}

func TestTheHashOfTheRulesFollowsReloadsThatSucceed(t *testing.T) {
	cfg := configFor(t, testRules)
	d := start(t, cfg)
	hash := func(d *daemon) string {
		return strings.Join(regexp.MustCompile(`weir_rules_info\{hash="[0-9a-f]{16}"\} 1`).FindAllString(d.doAdmin("GET /metrics").body, -1), " ")
	}
	first := hash(d)
	if other := hash(start(t, configFor(t, testRules))); first == "" || other != first {
		t.Fatalf("daemons with equal rules have %q and %q", first, other)
	}
	for _, rules := range []string{"limits: {", "# A comment.\n" + testRules} {
		writeFile(t, cfg.RulesFile, rules)
		if _ = d.Reload(); hash(d) != first {
			t.Errorf("%.20q changed the hash", rules)
		}
	}
	writeFile(t, cfg.RulesFile, strings.Replace(testRules, "3/min", "4/min", 1))
	if must(0, d.Reload()); strings.Contains(hash(d), first) {
		t.Error("another rate has the same hash")
	}
}
