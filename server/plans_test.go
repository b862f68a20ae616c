package server

import (
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

const planRules = `
limits:
  default: {rate: 2/min, tiers: {paid: 5/min}, clients: {acme: 7/min, monitor: unlimited}}
  quota:   {rate: 10/month, clients: {acme: {anchor: 15, zone: Asia/Kathmandu}}}
  streams: {concurrent: 2, tiers: {paid: 3}}
clients:
  keys: {k-bob: paid bob, k-acme: paid acme}
rules:
  - {path: /api/*, limit: default}
`

func TestACallChoosesItsRate(t *testing.T) {
	d := start(t, configFor(t, planRules))
	d.do("GET /v1/take?key=a").want(200, `"capacity":2,"remaining":1`)
	d.do("GET /v1/take?key=a&tier=Paid").want(200, `"capacity":5,"remaining":3`).wantHeaders("X-RateLimit-Limit: 5")
	d.do("GET /v1/take?key=a&tier=gold").want(429, "default (2/min)")
	d.do(`POST /v1/take {"key":"a","rate":"60/h","burst":4}`).want(200, `"capacity":4,"remaining":1`).wantHeaders(`RateLimit-Policy: "default";q=60;w=3600`)
	d.do("POST /v1/charge?key=a&cost=6").want(200)
	d.do("GET /v1/usage?key=a").want(200, `{"used":9,"capacity":2,"resetAfterMs":270000}`)

	d.auth("caddy", "/api/x?rate=100/s", "203.0.113.7", "X-API-Key: k-bob").want(200).wantHeaders("X-RateLimit-Remaining: 4")
	d.do("GET /v1/take?client=bob").want(200, `"capacity":5,"remaining":3`)
	d.do("GET /v1/take?key=bob").want(200, `"capacity":2,"remaining":1`)
	d.do("GET /v1/take?client=acme").want(200, `"capacity":7`)
	d.doAdmin("GET /v1/inspect?limit=default&key=client%3Dbob").want(200, `"terms":"5/min","used":2,"capacity":5`)

	d.do("GET /v1/take?client=monitor&cost=999").want(200, `"unlimited":true`).wantHeaders("X-RateLimit-Limit: ")
	id := d.do("POST /v1/reserve?client=monitor&cost=999").want(200).decision().ID
	d.do("POST /v1/settle?cost=5000&id="+id).want(200, `"settled":true`)
	d.do("GET /v1/usage?client=monitor").want(200, `{"used":0,"unlimited":true`)

	d.do(`POST /v1/batch {"requests":[{"key":"b","tier":"paid","cost":4},{"key":"c"},{"client":"monitor","cost":99}]}`).
		want(200, `"capacity":5,"remaining":1`, `"capacity":2,"remaining":1`, `"unlimited":true`)
}

func TestABadRateNamesItsParameterAndChargesNothing(t *testing.T) {
	d := start(t, configFor(t, planRules))
	for query, cause := range map[string]string{
		"rate=fast": "rate:", "rate=5/month": "rate:", "burst=0": "burst must", "zone=UTC": "zone:", "tier=a%0Ab": "tier:",
		"concurrent=2": "concurrent:", "client=bob": "key and client", "limit=quota&zone=../etc": "zone:",
		"limit=quota&anchor=32": "anchor:", "limit=quota&rate=5/day": "rate:", "limit=quota&burst=2": "burst:",
	} {
		d.do("GET /v1/take?key=a&"+query).want(400, cause)
	}
	d.do(`POST /v1/batch {"requests":[{"key":"a"},{"key":"a","rate":"0/s"}]}`).want(400, "requests[1]: rate:")
	d.do("GET /v1/usage?key=a").want(200, `"used":0`)
	d.do("GET /v1/usage?key=a&limit=quota").want(200, `"used":0`)
}

func TestPlacesAreFreedBySettlingOrByTheirOwnTTL(t *testing.T) {
	d := start(t, configFor(t, planRules))
	const reserve = "POST /v1/reserve?limit=streams&key=a"
	for _, request := range []string{"GET /v1/take?limit=streams&key=a", "POST /v1/charge?limit=streams&key=a", `POST /v1/batch {"requests":[{"limit":"streams","key":"a"}]}`} {
		d.do(request).want(422, "reserve a place")
	}
	first := d.do(reserve + "&ttl=10s").want(200).wantHeaders(`RateLimit-Policy: "streams";q=2;qu="concurrent-requests"`).decision().ID
	second := d.do(reserve + "&ttl=20s").want(200).decision().ID
	d.do(reserve).want(429, "2 at once").wantHeaders("Retry-After: 1")
	third := d.do(reserve + "&tier=paid").want(200).decision().ID
	if held := d.metric(`weir_places_held{limit="streams"}`); held != 3 {
		t.Errorf("the metric has %d places", held)
	}
	d.do("POST /v1/settle?id="+third).want(200, `"settled":true`)
	d.do("POST /v1/settle?cost=1&id="+third).want(200, `"settled":false`)
	d.do("POST /v1/renew?id=" + third).want(404)

	d.clock.Advance(9 * time.Second)
	d.do("POST /v1/renew?ttl=1min&id="+first).want(200, `"renewed":true`)
	d.clock.Advance(11 * time.Second)
	d.do("GET /v1/usage?limit=streams&key=a").want(200, `"used":1,`)
	d.do("POST /v1/renew?id=" + second).want(404)
	d.do("POST /v1/renew?ttl=1s&id=" + first).want(200)
	d.clock.Advance(time.Second)
	d.do("GET /v1/usage?limit=streams&key=a").want(200, `"used":0,`)

	d.do(`POST /v1/batch {"all":true,"requests":[{"limit":"streams","key":"a","reserve":true},{"key":"a","cost":2}]}`).want(200, `"binding":1`)
	d.do(`POST /v1/batch {"all":true,"requests":[{"limit":"streams","key":"a","reserve":true},{"key":"a"}]}`).want(429)
	d.do("GET /v1/usage?limit=streams&key=a").want(200, `"used":1,`)
	rated := d.do("POST /v1/reserve?key=b").want(200).decision().ID
	d.do("POST /v1/settle?id="+rated).want(400, "missing cost")
	d.do("POST /v1/settle?cost=0&id="+rated).want(200, `"settled":true`)
}

func TestRacingRenewalsAndSettlementsFreeAPlaceOnce(t *testing.T) {
	d := start(t, configFor(t, planRules))
	d.do("POST /v1/reserve?limit=streams&key=a&ttl=24h").want(200)
	for range 20 {
		id := d.do("POST /v1/reserve?limit=streams&key=a&ttl=1s").want(200).decision().ID
		var wg sync.WaitGroup
		var settled atomic.Int32
		for range 3 {
			wg.Go(func() { _ = d.svc.Renew(id, time.Second) })
			wg.Go(func() {
				if first, _ := d.svc.Settle(id, 0); first {
					settled.Add(1)
				}
			})
		}
		wg.Go(func() { d.clock.Advance(time.Second) })
		wg.Wait()
		d.do("GET /v1/usage?limit=streams&key=a").want(200, `"used":1,`)
		if settled.Load() > 1 || d.svc.Reservations() != 1 {
			t.Fatalf("settled %d times, and %d reservations are left", settled.Load(), d.svc.Reservations())
		}
	}
}

func TestQuotasRatesAndPlacesOutlastARestart(t *testing.T) {
	cfg, now := configFor(t, planRules), time.Date(2027, 1, 30, 12, 0, 0, 0, time.UTC)
	d := startAt(t, cfg, now)
	d.do("GET /v1/take?limit=quota&key=a&cost=10").want(200)
	d.do("GET /v1/take?limit=quota&client=acme&cost=10").want(200)
	slow := d.do("POST /v1/reserve?key=a&rate=10/10d&cost=10&ttl=1h").want(200).decision().ID
	place := d.do("POST /v1/reserve?limit=streams&key=a&ttl=1min").want(200).decision().ID
	d.do("POST /v1/reserve?limit=streams&key=a&ttl=1h").want(200)
	for _, id := range []string{slow, place} {
		d.do("POST /v1/renew?ttl=24h&id=" + id).want(200)
	}
	if err := d.stop(); err != nil {
		t.Fatal(err)
	}

	d = startAt(t, cfg, now.Add(23*time.Hour))
	d.do("GET /v1/take?limit=quota&key=a").want(429, `"retryAfter":46800`)
	d.do("GET /v1/take?limit=quota&client=acme").want(429).wantHeaders("X-RateLimit-Reset: 1802628900") // 15 February in Kathmandu
	d.do("GET /v1/usage?key=a").want(200, `"used":10,`)
	d.do("POST /v1/settle?cost=4&id="+slow).want(200, `"settled":true`)
	d.do("GET /v1/usage?key=a").want(200, `"used":4,`)
	d.do("GET /v1/usage?limit=streams&key=a").want(200, `"used":1,`)
	d.clock.Advance(time.Hour)
	d.do("GET /v1/usage?limit=streams&key=a").want(200, `"used":0,`)
}

func TestAnOperatorReachesAClientThatNothingLists(t *testing.T) {
	d := start(t, configFor(t, planRules))
	d.do("GET /v1/take?limit=quota&client=neg&cost=8").want(200)
	d.doAdmin("GET /v1/inspect?key=neg").want(200, `"key":"client=neg","terms":"10/month","used":8`)
	d.doAdmin("POST /v1/reset?key=neg").want(200)
	d.do("GET /v1/usage?limit=quota&client=neg").want(200, `"used":0`)
}

func TestSettlingAgainIsSafeAfterARenewal(t *testing.T) {
	d := start(t, configFor(t, planRules))
	id := d.do("POST /v1/reserve?key=a&ttl=1s").want(200).decision().ID
	d.do("POST /v1/renew?ttl=1min&id=" + id).want(200)
	d.clock.Advance(2 * time.Second)
	d.do("POST /v1/settle?cost=1&id="+id).want(200, `"settled":true`)
	d.do("POST /v1/settle?cost=1&id="+id).want(200, `"settled":false`)
}

func TestAPlaceThatAResetFreedCannotBeRenewed(t *testing.T) {
	cfg := configFor(t, planRules)
	d := start(t, cfg)
	const reserve = "POST /v1/reserve?limit=streams&key=a"
	freed := d.do(reserve).want(200).decision().ID
	d.doAdmin("POST /v1/reset?limit=streams&key=a").want(200)
	held := d.do(reserve).want(200).decision().ID
	for range 2 { // before a restart and after it
		d.do("POST /v1/renew?id=" + freed).want(404)
		d.do("POST /v1/renew?id=" + held).want(200)
		if err := d.stop(); err != nil {
			t.Fatal(err)
		}
		d = start(t, cfg)
	}
	d.do("POST /v1/settle?id=" + freed).want(200)
	d.do("GET /v1/usage?limit=streams&key=a").want(200, `"used":1,`)
}
