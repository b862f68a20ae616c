package server

import (
	"regexp"
	"testing"
	"time"
)

func TestOpenReservationsEarnNoBanForTenSeconds(t *testing.T) {
	for _, reserve := range []string{
		"POST /v1/reserve?key=k", `POST /v1/batch {"all":true,"requests":[{"key":"k","reserve":true}]}`,
	} {
		d := start(t, configFor(t, "limits: {default: {rate: 2/15min, algorithm: sliding-log, ban: 1h}}"))
		id := func(r reply) string { return regexp.MustCompile(`[0-9a-f]{32}`).FindString(r.want(200).body) }
		first, second := id(d.do(reserve)), id(d.do(reserve))
		d.clock.Advance(9 * time.Second)
		d.do(reserve).want(429).wantHeaders("Retry-After: 891")
		d.do("GET /v1/take?key=k").want(429).wantHeaders("Retry-After: 891")
		d.do("POST /v1/settle?cost=0&id=" + first).want(200)
		d.do("POST /v1/settle?cost=1&id=" + second).want(200)

		id(d.do(reserve)) // a failure that nobody settles
		d.do(reserve).want(429).wantHeaders("Retry-After: 891")
		d.clock.Advance(10 * time.Second)
		d.do(reserve).want(429).wantHeaders("Retry-After: 3600")
	}
}

func TestOpenReservationsEarnNoBanAfterARestart(t *testing.T) {
	cfg := configFor(t, "limits: {default: {rate: 1/15min, algorithm: sliding-log, ban: 1h}}")
	d := start(t, cfg)
	d.do("POST /v1/reserve?key=k").want(200)
	if err := d.stop(); err != nil {
		t.Fatal(err)
	}
	d = start(t, cfg)
	d.do("POST /v1/reserve?key=k").want(429).wantHeaders("Retry-After: 900")
	d.clock.Advance(10 * time.Second)
	d.do("POST /v1/reserve?key=k").want(429).wantHeaders("Retry-After: 3600")
}
