package server

import (
	"fmt"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

const form = "Content-Type: application/x-www-form-urlencoded"

func TestTheBuiltInLimit(t *testing.T) {
	d := start(t, Config{})
	d.do("GET /v1/take?key=alice").want(200,
		`{"allowed":true,"capacity":100,"remaining":99,"retryAfterMs":0,"resetAfterMs":600,"delayMs":0}`)
	d.auth("caddy", "/anything", "203.0.113.7").want(200).wantHeaders("X-RateLimit-Remaining: 99")
	d.auth("caddy", "/healthz", "203.0.113.7").want(200).wantHeaders("X-RateLimit-Remaining: ")
	d.do("GET /healthz").want(200)
	d.doAdmin("GET /healthz").want(200)
	d.doAdmin("POST /v1/reload").want(422, "without a rules file")
	wantText(t, d.logs.String(), "msg=listening listen="+d.Addr()+" admin="+d.AdminAddr()+" resp=off envoy=off state=off")
}

func TestTakePeekAndCharge(t *testing.T) {
	d := start(t, configFor(t, testRules))
	d.do("GET /v1/peek?key=a+b").want(200, `"remaining":3`)
	d.do("POST /v1/take?key=a%20b&cost=2").want(200, `"remaining":1`).wantHeaders(
		"X-RateLimit-Limit: 3", "X-RateLimit-Remaining: 1", fmt.Sprint("X-RateLimit-Reset: ", epoch.Unix()+40),
		`RateLimit-Policy: "default";q=3;w=60`, "Retry-After: ")
	d.do("POST /v1/take?cost=1 key=a+b", form).want(200, `"remaining":0`)
	for _, verb := range []string{"take", "peek"} {
		d.do("GET /v1/"+verb+"?key=a+b").want(429, `"allowed":false`, `"error":"Too Many Requests"`, `"message"`, `"retryAfter":20`).
			wantHeaders("Retry-After: 20", "X-RateLimit-Remaining: 0")
	}
	d.do("GET /v1/take?key=a+b&cost=0").want(200)
	d.clock.Advance(20 * time.Second)
	d.do("GET /v1/take?key=a+b").want(200)

	d.do("POST /v1/charge?key=debtor&cost=5").want(200, `"allowed":true`, `"remaining":0`)
	d.do("GET /v1/take?key=debtor").want(429).wantHeaders("Retry-After: 60")
}

func TestBadRequestsNameTheCauseAndChargeNothing(t *testing.T) {
	d := start(t, configFor(t, testRules))
	const first = `POST /v1/batch {"requests":[{"key":"k","reserve":true},`
	for _, c := range []struct {
		request string
		status  int
		cause   string
	}{
		{"GET /v1/take", 400, "missing key"},
		{"GET /v1/take?key=", 400, "missing key"},
		{"GET /v1/take?key=k&cots=2", 400, "cots"},
		{"GET /v1/take?key=k&ttl=1s", 400, "ttl"},
		{"GET /v1/take?key=k&cost=1&cost=0", 400, "twice"},
		{"GET /v1/take?key=k&cost=-1", 400, "whole number"},
		{"GET /v1/take?key=k&cost=", 400, "whole number"},
		{"GET /v1/take?key=%zz", 400, "percent"},
		{"GET /v1/take?key=" + strings.Repeat("k", 1025), 400, "1024"},
		{"GET /v1/take?key=k&limit=%1b%22%ff", 404, "unknown limit"},
		{"GET /v1/take?key=k&cost=4", 422, "capacity of 3"},
		{"GET /v1/peek?key=k&cost=99999999999999999999999", 422, "capacity of 3"},
		{"POST /v1/reserve?key=k&cost=4", 422, "capacity of 3"},
		{"POST /v1/reserve?key=k&ttl=soon", 400, "ttl"},
		{"POST /v1/settle?id=00&cost=1", 404, "unknown"},
		{`POST /v1/take?key=k cost: 2`, 415, "query"},
		{`POST /v1/take?key=k {"key":"j"}`, 400, "twice"},
		{`POST /v1/take {"key":true}`, 400, "a string for key"},
		{`POST /v1/take {"key":1e3}`, 400, "a string or a whole number"},
		{`POST /v1/take {"key":"k","reserve":true}`, 400, "unknown parameter"},
		{`POST /v1/take {"key":"k"} {}`, 400, "nothing more"},
		{"GET /v1/charge?key=k", 405, "POST"},
		{"HEAD /v1/take?key=k", 405, ""},
		{"GET /v1/auth/nginx/../../take?key=k", 404, "/v1/take"},
		{"GET /metrics", 404, "no such route"},
		{first + `{"key":"k","limit":"nope"}]}`, 404, "requests[1]"},
		{first + `{"key":"k","cost":4}]}`, 422, "requests[1]"},
		{first + `{"key":"k","cost":3}],"all":true}`, 422, "never fit"},
		{first + `{"key":"k"`, 400, "expected"},
		{first + strings.Repeat(`{"key":"k"},`, 999) + `{"key":"k"}]}`, 413, "1000"},
		{first + strings.Repeat(" ", 1<<20), 413, "exceeds"},
		{`POST /v1/batch?all=true {"requests":[{"key":"k"}]}`, 400, "query"},
	} {
		d.do(c.request).want(c.status, c.cause)
	}
	d.do("GET /v1/take?key=k", "Cookie: "+strings.Repeat("c", 256<<10)).want(431, "exceed")
	d.do("GET /v1/peek?key=k").want(200, `"remaining":3`)
	if n := d.svc.Reservations(); n != 0 {
		t.Errorf("%d reservations", n)
	}
}

func TestEverySpellingOfACallMeansTheSame(t *testing.T) {
	d := start(t, Config{})
	for i, c := range []struct{ request, mediaType string }{
		{"GET /v1/take?key=42", ""},
		{`POST /v1/take {"key": 42}`, "application/json"},
		{`POST /v1/take {"key": 42.0, "cost": 1.0}`, "Application/JSON ; charset=UTF-8"},
		{`POST /v1/take {"key": "42", "cost": "1"}`, "application/vnd.api+json"},
		{"POST /v1/take \uFEFF\r\n{\"key\": 42}", "text/plain"},
		{"POST /v1/take key=42", "APPLICATION/X-WWW-FORM-URLENCODED"},
		{"POST /v1/take key=42", "Application/X-WWW-Form-Urlencoded; charset=UTF-8"},
		{`POST /v1/batch {"requests": [{"key": 42}]}`, ""},
	} {
		d.do(c.request, "Content-Type: "+c.mediaType).want(200, `"remaining":`+strconv.Itoa(99-i))
	}
}

func TestNoAnswerMayBeCached(t *testing.T) {
	d := start(t, configFor(t, testRules))
	for _, r := range []reply{
		d.do("GET /v1/take?key=k&cost=3").want(200), d.do("GET /v1/take?key=k").want(429), d.do("GET /v1/peek?key=j").want(200),
		d.do("GET /v1/take?key=k&limit=new").want(404), d.auth("caddy", "/api/x", "203.0.113.7").want(200), d.doAdmin("GET /v1/bans").want(200),
	} {
		r.wantHeaders("Cache-Control: no-store")
	}
}

func TestLongKeysStayApart(t *testing.T) {
	d := start(t, configFor(t, testRules))
	take := "GET /v1/take?cost=3&key=" + strings.Repeat("k", 1023)
	d.do(take + "a").want(200)
	d.do(take + "b").want(200)
	d.do(take + "a").want(429)
}

func TestReserveAndSettle(t *testing.T) {
	d := start(t, configFor(t, testRules))
	reserve := func(query string) string {
		return d.do("POST /v1/reserve?limit=tokens&" + query).want(200).decision().ID
	}
	refund, overrun, late := reserve("key=a&cost=60"), reserve("key=b&cost=10"), reserve("key=c&cost=50&ttl=1s")
	if id := d.do("POST /v1/reserve?limit=tokens&key=a&cost=60").want(429).decision().ID; id != "" {
		t.Errorf("a denial has id %s", id)
	}
	d.do("POST /v1/settle?cost=10&id="+refund).want(200, `"settled":true`)
	d.do("POST /v1/settle?cost=0&id="+refund).want(200, `"settled":false`)
	d.do("POST /v1/settle?cost=30&id=" + overrun).want(200)
	d.do("POST /v1/settle?cost=0&id=" + strings.Repeat("0", 32)).want(404)
	d.clock.Advance(time.Second)
	d.do("POST /v1/settle?cost=0&id=" + late).want(404)
	d.svc.Sweep()
	for key, want := range map[string]string{"a": "90", "b": "70", "c": "50"} {
		d.do("GET /v1/peek?limit=tokens&key=" + key).wantHeaders("X-RateLimit-Remaining: " + want)
	}
	d.clock.Advance(15 * time.Minute)
	d.do("POST /v1/settle?cost=0&id=" + refund).want(404)
	d.doAdmin("GET /metrics").want(200, "weir_reservations 0")
}

func TestOnlyOutstandingReservationsAreBounded(t *testing.T) {
	cfg := configFor(t, testRules)
	cfg.MaxReservations = 2
	d := start(t, cfg)
	const reserve = "POST /v1/reserve?limit=tokens&key=k&ttl=2s"
	for range 5 {
		d.do("POST /v1/settle?cost=0&id=" + d.do(reserve).want(200).decision().ID).want(200)
	}
	d.do(reserve).want(200)
	d.do(`POST /v1/batch {"requests":[{"key":"k","reserve":true},{"key":"k","reserve":true}]}`).want(429, "2 outstanding")
	d.do(reserve).want(200)
	d.do(reserve).want(429, "2 outstanding").wantHeaders("Retry-After: 1")
	d.clock.Advance(2 * time.Second)
	d.do(reserve).want(200, `"remaining":97`)
}

func TestRacingSettlesCountOnce(t *testing.T) {
	d := start(t, configFor(t, testRules))
	id := d.do("POST /v1/reserve?limit=tokens&key=k&cost=10").decision().ID
	var counted atomic.Int32
	var wg sync.WaitGroup
	for range 16 {
		wg.Go(func() {
			if strings.Contains(d.do("POST /v1/settle?cost=20&id="+id).want(200).body, "true") {
				counted.Add(1)
			}
		})
	}
	wg.Wait()
	if counted.Load() != 1 {
		t.Errorf("%d settles counted", counted.Load())
	}
	d.do("GET /v1/peek?limit=tokens&key=k").want(200, `"remaining":80`)
}

func TestALeakyBucketReportsItsDelay(t *testing.T) {
	d := start(t, configFor(t, "limits: {default: {rate: 10/s, burst: 2, algorithm: leaky-bucket}}"))
	d.do("GET /v1/take?key=k").want(200, `"delayMs":0`)
	d.do("GET /v1/take?key=k").want(200, `"delayMs":100`)
	d.do("GET /v1/take?key=k").want(429)
}

func TestBatchDecidesInOrder(t *testing.T) {
	d := start(t, configFor(t, testRules))
	d.do(`POST /v1/batch {"requests":[]}`).want(200, `{"results":[]}`)
	got := d.do(`POST /v1/batch {"requests":[{"limit":"","key":"k","cost":2},{"key":"k","cost":2},{"key":"k"},
		{"key":"k","reserve":true},{"limit":"tokens","key":"k","cost":40,"reserve":true,"ttl":"1min"},{"key":"j"}]}`).
		want(200).wantHeaders("X-RateLimit-Limit: 3", "Retry-After: ").decision().Results
	var summary []string
	for _, r := range got {
		summary = append(summary, fmt.Sprint(r.Allowed, r.Remaining, len(r.ID)))
	}
	if got, want := strings.Join(summary, ", "), "true 1 0, false 1 0, true 0 0, false 0 0, true 60 32, true 2 0"; got != want {
		t.Fatalf("got %s, want %s", got, want)
	}
	d.do("POST /v1/settle?cost=0&id="+got[4].ID).want(200, "true")
	d.do("GET /v1/peek?limit=tokens&key=k").want(200, `"remaining":100`)
	d.doAdmin("GET /metrics").want(200, "weir_reservations 0")
}

func TestBatchOfAllOrNone(t *testing.T) {
	d := start(t, configFor(t, testRules))
	const batch = `POST /v1/batch {"all":true,"requests":[{"limit":"tokens","key":"k","cost":10,"reserve":true},{"key":"k","cost":2}]}`
	id := d.do(batch).want(200, `"binding":1`).wantHeaders("X-RateLimit-Remaining: 1").decision().Results[0].ID
	denied := d.do(batch).want(429, `"error":"Too Many Requests"`, `"binding":1`).wantHeaders("Retry-After: 20").decision()
	if denied.Allowed || len(denied.Results) != 2 || denied.Results[0].ID != "" {
		t.Errorf("denied: %+v", denied)
	}
	d.do("GET /v1/peek?limit=tokens&key=k").want(200, `"remaining":90`)
	d.do("POST /v1/settle?cost=1&id="+id).want(200, "true")
	d.do("GET /v1/peek?limit=tokens&key=k").want(200, `"remaining":99`)
	d.doAdmin("GET /metrics").want(200, "weir_reservations 0")
}

func TestForwardAuth(t *testing.T) {
	d := start(t, configFor(t, testRules))
	for i, proxy := range []string{"nginx", "caddy?cost=0&key=x", "traefik"} {
		client := fmt.Sprint("203.0.113.", i)
		for _, left := range []string{"1", "0"} {
			r := d.auth(proxy, "/api/x", client, "X-Original-URI: /healthz", "Cookie: "+strings.Repeat("c", 32<<10))
			r.want(200).wantHeaders("X-RateLimit-Remaining: "+left, "Content-Length: 0")
		}
		r := d.auth(proxy, "/api/x", client).wantHeaders("Retry-After: 30", "X-RateLimit-Limit: 2")
		if proxy == "nginx" {
			r.want(403).wantHeaders("Content-Length: 0")
			r.status, r.body = 429, r.header.Get("X-RateLimit-Body")
		}
		if r.want(429, `"error":"Too Many Requests"`, `"retryAfter":30`).decision().Allowed {
			t.Error("the denial says allowed")
		}
	}
	d.auth("nginx", "/api/x", "203.0.113.0", "X-API-Key: k-paid-1").want(200)
	d.do("GET /v1/auth/nginx", "X-Original-URI: /api/x").want(400, "X-Forwarded-Uri")
}

func TestParametersAsJSON(t *testing.T) {
	d := start(t, Config{})
	d.do(`POST /v1/take {"key":"k","cost":10}`).want(200, `"remaining":90`)
	for _, empty := range []string{"{}", "null", " {}\n"} { // as some clients send with every POST
		d.do("POST /v1/peek?key=k "+empty, "Content-Type: application/json; charset=utf-8").want(200, `"remaining":90`)
	}
	id := d.do(`POST /v1/reserve?key=k {"cost":50,"ttl":"1min"}`).want(200, `"remaining":40`).decision().ID
	d.do(`POST /v1/settle {"id":"`+id+`","cost":null}`).want(400, "missing cost")
	d.do(`POST /v1/settle {"id":"`+id+`","cost":5}`).want(200, `"settled":true`)
	d.do("GET /v1/peek?key=k").want(200, `"remaining":85`)
}

func TestAnEmptyBatchOfAllIsAllowed(t *testing.T) {
	start(t, Config{}).do(`POST /v1/batch {"requests":[],"all":true}`).want(200, `{"allowed":true,"results":[]}`)
}
