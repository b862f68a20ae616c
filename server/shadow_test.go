package server

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir/server/admin"
)

func startInShadow(t *testing.T, rules string) *daemon {
	cfg := configFor(t, rules)
	cfg.Shadow = true
	return start(t, cfg)
}

func TestShadowModeCountsWhatEnforcingWouldDeny(t *testing.T) {
	rules := strings.Replace(recordRules, ", ban: 1h", "", 1)
	enforcing, shadow := start(t, configFor(t, rules)), startInShadow(t, rules)
	rng := rand.New(rand.NewPCG(1, 2))
	for range 150 {
		who, kind, pause := fmt.Sprint("192.0.2.", rng.IntN(3)), rng.IntN(8), time.Duration(rng.IntN(200))*time.Second
		ask := func(d *daemon) reply {
			switch d.clock.Advance(pause); kind {
			case 0:
				return d.do("POST /v1/take?limit=org&key=" + who)
			case 1:
				return d.do("POST /v1/reserve?limit=calls&key=" + who)
			case 2:
				return d.do(strings.ReplaceAll(`POST /v1/batch {"all":true,"requests":[{"limit":"wide","key":"K"},{"limit":"api","key":"K","reserve":true}]}`, "K", who))
			case 3:
				return d.do("GET /v1/peek?limit=org&key=" + who)
			}
			return d.auth("caddy", []string{"/api/x", "/login", "/org", "/trial"}[kind-4], who)
		}
		would, did := ask(enforcing), ask(shadow).want(200).wantHeaders("X-RateLimit-Limit: ", "RateLimit: ", "Retry-After: ")
		if kind < 4 && (!did.decision().Allowed || strings.Contains(did.body, `"shadowed":true`) != (would.status == 429)) {
			t.Fatalf("%s got %s, where enforcing gave %s", did.asked, did.body, would.body)
		}
	}
	got, total := must(shadow.admin.Limits(t.Context(), "")), int64(0)
	for i, want := range must(enforcing.admin.Limits(t.Context(), "")) {
		total += want.Denied
		if want.Denied, want.Shadowed, want.Keys = 0, want.Denied+want.Shadowed, got[i].Keys; got[i] != want {
			t.Errorf("got %+v, want %+v", got[i], want)
		}
	}
	if total < 30 {
		t.Errorf("only %d calls were denied", total)
	}
	if record := shadow.tail(admin.TailQuery{}); strings.Count(record, "shadowed ") != strings.Count(record, "\n")+1 {
		t.Errorf("the record has more than shadowed calls:\n%s", record)
	}
	shadow.doAdmin("GET /v1/top").want(200, `"results":[]`)
	shadow.doAdmin("GET /v1/top?shadow=true").want(200, "192.0.2.1")
	if on, off := shadow.metric("weir_shadow"), enforcing.metric("weir_shadow"); on != 1 || off != 0 {
		t.Errorf("weir_shadow is %d and %d", on, off)
	}
}

func TestInShadowModeOnlyAnOperatorBans(t *testing.T) {
	d := startInShadow(t, recordRules)
	for range 3 {
		d.auth("caddy", "/login", "192.0.2.1").want(200)
	}
	d.doAdmin("GET /v1/bans").want(200, `"results":[]`)
	must(d.admin.Ban(t.Context(), "wide", "ip=192.0.2.1", time.Hour))
	must(d.admin.Ban(t.Context(), "wide", "key=192.0.2.1", time.Hour))
	d.auth("caddy", "/api/x", "192.0.2.1").want(429, "banned").wantHeaders("Retry-After: 3600")
	d.do("POST /v1/take?limit=wide&key=192.0.2.1").want(429, "banned")
	d.do(`POST /v1/batch {"all":true,"requests":[{"limit":"org","key":"a","cost":2},{"limit":"wide","key":"192.0.2.1"}]}`).want(429, "banned")
	d.wantTail(admin.TailQuery{Limit: "login"}, "shadowed 2 login login 1/15min ip=192.0.2.1 192.0.2.1 GET /login")
}

func TestShadowModeDelaysNobodyAndGivesEveryReservationAnID(t *testing.T) {
	cfg := configFor(t, recordRules)
	cfg.Shadow = true
	d := start(t, cfg)
	for range 3 {
		d.do("POST /v1/take?limit=queue&key=a").want(200, `"delayMs":0`)
	}
	d.do("POST /v1/take?limit=org&key=a&cost=2").want(200, `"shadowed":true`) // it could never fit
	held := d.do("POST /v1/reserve?limit=calls&key=a").want(200).decision().ID
	extra := d.do("POST /v1/reserve?limit=calls&key=a").want(200, `"shadowed":true`).decision().ID
	inBatch := d.do(`POST /v1/batch {"all":true,"requests":[{"limit":"wide","key":"a","reserve":true},{"limit":"org","key":"a","cost":2}]}`).want(200).decision().Results[0].ID
	must(0, d.stop())

	d = start(t, cfg)
	d.do("POST /v1/renew?id=" + extra).want(200)
	d.do("POST /v1/settle?id="+extra).want(200, "true")
	d.do("GET /v1/usage?limit=calls&key=a").want(200, `"used":1`)
	d.do("POST /v1/settle?id="+held).want(200, "true")
	d.do("GET /v1/usage?limit=calls&key=a").want(200, `"used":0`)
	d.do("POST /v1/settle?cost=500&id="+inBatch).want(200, "true")
	d.do("GET /v1/usage?limit=wide&key=a").want(200, `"used":0`)
}
