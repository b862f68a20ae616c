package server

import (
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir/server/admin"
)

func TestABannedSenderIsRefusedWhateverItAsks(t *testing.T) {
	d, ctx := start(t, configFor(t, planRules+"  - {path: /healthz, exempt: true}")), t.Context()
	if rows := must(d.admin.BanBecause(ctx, "", "203.0.113.7", time.Hour, "scraping")); len(rows) != 1 ||
		rows[0] != (admin.KeyStatus{Limit: "*", Key: "ip=203.0.113.7", BannedForMs: 3_600_000, Reason: "scraping"}) {
		t.Errorf("the ban's rows: %+v", rows)
	}
	for _, path := range []string{"/api/x", "/healthz", "/unlimited"} {
		d.auth("caddy", path, "203.0.113.7", "X-API-Key: k-acme").want(429, "banned").wantHeaders("Retry-After: 3600")
	}
	d.auth("caddy", "/", "64:ff9b::203.0.113.7").want(429)
	d.do("GET /v1/take?key=203.0.113.7").want(429, "banned")
	d.auth("caddy", "/api/x", "203.0.113.8", "X-API-Key: k-acme").want(200).wantHeaders("X-RateLimit-Remaining: 6")
	d.doAdmin("GET /v1/tail?key=203.0.113.7").want(200, `"banned"`, "/api/x")

	must(d.admin.Ban(ctx, "", "k-bob", admin.Forever))
	d.auth("caddy", "/unlimited", "203.0.113.8", "X-API-Key: k-bob").want(403, "Forbidden")
	d.do(`POST /v1/batch {"requests":[{"client":"bob"},{"client":"acme","limit":"quota"}]}`).want(200, `[{"allowed":false`, `{"allowed":true`)

	must(d.admin.Ban(ctx, "", "2001:db8::/32", time.Minute))
	d.auth("caddy", "/", "2001:db8:5::1").want(429)
	d.auth("caddy", "/", "2001:db9::1").want(200)
	d.doAdmin("POST /v1/unban?key=2001:db8:5::1").want(409, "still refused", "2001:db8::/32")
	d.doAdmin("POST /v1/unban?key=bob&limit=default").want(409, "every limit")
	if n := d.metric("weir_banned_senders"); n != 3 {
		t.Errorf("the metric has %d", n)
	}
	for _, key := range []string{"2001:db8::/32", "bob"} {
		if rows := must(d.admin.Unban(ctx, "", key)); len(rows) != 1 {
			t.Errorf("unbanning %s: %+v", key, rows)
		}
	}
	d.auth("caddy", "/", "2001:db8:5::1", "X-API-Key: k-bob").want(200)
	d.clock.Advance(time.Hour)
	d.auth("caddy", "/", "203.0.113.7").want(200)
}

func TestABanThatWouldRefuseNobodyIsAnError(t *testing.T) {
	d := start(t, configFor(t, planRules))
	for query, cause := range map[string]string{"key=acmee": "key=TEXT", "key=client%3Dacmee": "no client", "key=203.0.113.0/33": "203.0.113.0/33 is no address"} {
		d.doAdmin("POST /v1/ban?"+query).want(404, cause)
	}
	for query, cause := range map[string]string{"key=0.0.0.0/0": "every address", "key=2001:db8::1/128": "narrowest", "key=acme&reason=a%0Ab": "one line", "key=acme&for=9999d": "forever"} {
		d.doAdmin("POST /v1/ban?"+query).want(400, cause)
	}
	d.doAdmin("GET /v1/bans").want(200, `"results":[]`)
	d.do("GET /v1/take?key=alice").want(200)
	d.doAdmin("POST /v1/ban?key=alice").want(200)
	d.do("GET /v1/take?key=alice").want(429, "banned")
}

func TestBannedSendersOutlastReloadsAndRestarts(t *testing.T) {
	cfg, long := configFor(t, planRules), strings.Repeat("customer-", 4)
	d := start(t, cfg)
	d.do("GET /v1/take?client=" + long).want(200)
	d.doAdmin("POST /v1/ban?for=forever&reason=fraud&key="+long).want(200, `"forever":true`)
	d.doAdmin("POST /v1/ban?for=2h&key=" + url.QueryEscape("ip=198.51.100.0/24")).want(200)
	writeFile(t, cfg.RulesFile, "limits: {other: 1/s}\nrules: [{limit: other, key: ip}]")
	d.doAdmin("POST /v1/reload").want(200)
	d.auth("caddy", "/", "198.51.100.9").want(429)
	if err := d.stop(); err != nil {
		t.Fatal(err)
	}
	d = startAt(t, cfg, epoch.Add(time.Hour))
	d.auth("caddy", "/", "198.51.100.9").want(429).wantHeaders("Retry-After: 3600")
	d.do("GET /v1/take?limit=other&client=" + long).want(429)
	d.doAdmin("GET /v1/bans").want(200, `"key":"client=`+long, `"forever":true,"reason":"fraud"`, "ip=198.51.100.0/24")
}

func TestAResetSaysWhatItCleared(t *testing.T) {
	d := start(t, configFor(t, planRules))
	d.do("POST /v1/charge?client=acme&cost=9").want(200)
	d.doAdmin("POST /v1/reset?key=client%3Dacme&limit=default").want(200, `"used":0`, `"cleared":9`)
}
