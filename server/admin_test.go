package server

import (
	"fmt"
	"net"
	"net/url"
	"strings"
	"testing"
	"time"
)

func TestInspectResetBanAndUnban(t *testing.T) {
	d, ctx := start(t, configFor(t, testRules)), t.Context()
	const take = "GET /v1/take?key=alice&cost=3"
	d.do(take).want(200)
	if k := must(d.admin.Inspect(ctx, "default", "key=alice")); len(k) != 1 || k[0].Remaining != 0 || k[0].RetryAfterMs != 20_000 || k[0].ResetAfterMs != 60_000 {
		t.Errorf("inspect: %+v", k)
	}
	must(d.admin.Reset(ctx, "", "alice"))
	d.do(take).want(200)

	must(d.admin.Ban(ctx, "tokens", "alice", 48*time.Hour))
	d.do("GET /v1/take?limit=tokens&key=alice").want(429).wantHeaders("Retry-After: 172800")
	if k := must(d.admin.Bans(ctx, "", 9)); len(k) != 1 || k[0].Limit != "tokens" || k[0].BannedForMs != 172_800_000 {
		t.Errorf("bans: %+v", k)
	}
	for _, want := range []int{1, 0} {
		if k := must(d.admin.Unban(ctx, "", "alice")); len(k) != want {
			t.Errorf("unban: %+v", k)
		}
	}
	d.do("GET /v1/take?limit=tokens&key=alice").want(200)

	must(d.admin.Ban(ctx, "", "2001:db8::1", time.Minute))
	d.auth("caddy", "/api/x", "2001:db8::2").want(429)

	d.doAdmin("POST /v1/unban?key=2001:db8::/64").want(200, "2001:db8::/64")
	d.doAdmin("POST /v1/ban?key=203.0.113.0/24&limit=web").want(400, "is a range")

	const login = "GET /v1/take?limit=login&key=bob"
	d.do(login).want(200)
	d.do(login).want(429, "banned")
	must(d.admin.Unban(ctx, "", "bob"))
	d.do(login).want(200)

	d.doAdmin("POST /v1/reset").want(400, "key")
	d.doAdmin("POST /v1/reset?key=a&limt=x").want(400, "limt")
	d.doAdmin("POST /v1/reset?key=a limit=x").want(400, "query")
	d.doAdmin("POST /v1/reset?key=a&limit=x").want(404, "unknown limit", "default, login, tokens, web")
	d.doAdmin("POST /v1/ban?key=a&for=ever").want(400, "duration")
	d.doAdmin("GET /v1/top?n=0").want(400, "whole number")
	d.doAdmin("GET /v1/reset?key=a").want(405)
}

func TestTopRanksKeysAndItsKeysCanBeBanned(t *testing.T) {
	d, ctx := start(t, configFor(t, testRules)), t.Context()
	const secret = "sk-live-0123456789abcdefghij"
	for range 9 {
		d.do("GET /v1/take?key=" + secret)
		d.auth("nginx", "/api/x", "203.0.113.7")
		d.auth("nginx", "/trial", "203.0.113.8").want(200)
	}
	top := must(d.admin.Top(ctx, "", 9, false))
	if len(top) != 2 || top[0].Denied != 7 || !strings.Contains(top[0].Key, "203.0.113.7") || top[1].Denied != 6 || top[1].Limit != "default" {
		t.Fatalf("top: %+v", top)
	}
	if shadow := must(d.admin.Top(ctx, "default", 9, true)); len(shadow) != 1 || shadow[0].Denied != 8 {
		t.Errorf("shadow: %+v", shadow)
	}
	if banned := must(d.admin.Ban(ctx, "default", top[1].Key, time.Hour)); len(banned) != 1 {
		t.Errorf("banned %+v", banned)
	}
	d.do("GET /v1/take?key=" + secret).want(429).wantHeaders("Retry-After: 3600")
}

func TestSecretsAndEscapesStayOutOfWhatOperatorsSee(t *testing.T) {
	d, ctx := start(t, configFor(t, testRules)), t.Context()
	keys := []string{"k-paid-1", "sk-live-0123456789abcdefghij", "\x1b[2J\nlevel=ERROR\u009b\u202e"}
	var seen strings.Builder
	for range 5 {
		d.auth("caddy", "/api/x", "203.0.113.7", "X-API-Key: k-paid-1")
	}
	for _, key := range keys {
		for range 5 {
			d.do("GET /v1/take?key=" + url.QueryEscape(key))
		}
		fmt.Fprint(&seen, must(d.admin.Ban(ctx, "", key, time.Hour)), must(d.admin.Inspect(ctx, "", key)))
	}
	top := must(d.admin.Top(ctx, "", 99, false))
	if len(top) != 4 {
		t.Errorf("top: %+v", top)
	}
	fmt.Fprint(&seen, top, must(d.admin.Bans(ctx, "", 99)), d.doAdmin("GET /metrics").body, d.logs)
	for _, bad := range []string{keys[0], keys[1], "\x1b", "\nlevel=ERROR", "\u009b", "\u202e"} {
		if strings.Contains(seen.String(), bad) {
			t.Errorf("%q is shown", bad)
		}
	}
}

func TestMetricsAndSilence(t *testing.T) {
	d := start(t, configFor(t, testRules))
	for range 3 {
		d.do("GET /v1/take?limit=login&key=k")
		d.auth("nginx", "/api/x", "203.0.113.7")
		d.auth("nginx", "/trial", "203.0.113.7")
	}
	d.do("GET /nowhere")
	d.doAdmin("GET /metrics").want(200,
		`weir_decisions_total{limit="login",outcome="allowed"} 1`,
		`weir_decisions_total{limit="login",outcome="denied"} 2`,
		`weir_decisions_total{limit="default",outcome="shadowed"} 2`,
		`weir_rule_decisions_total{limit="web",outcome="denied",rule=`,
		`weir_bans_total{limit="login"} 1`, `weir_banned_keys{limit="login"} 1`,
		`weir_tracked_keys{limit="web"} 1`, `weir_evictions_total{limit="web"} 0`,
		`weir_snapshots_total{result="error"} 0`, "go_goroutines")
	if lines := strings.Count(d.logs.String(), "\n"); lines != 1 {
		t.Errorf("requests were logged:\n%s", d.logs)
	}
}

func TestShowKeysUnmasksOnlyCallersOwnKeys(t *testing.T) {
	cfg := configFor(t, testRules)
	cfg.ShowKeys = true
	d, ctx := start(t, cfg), t.Context()
	for range 4 {
		d.do("GET /v1/take?key=alice%1b")
		d.auth("caddy", "/api/x", "203.0.113.7", "X-API-Key: k-paid-1")
	}
	top := must(d.admin.Top(ctx, "", 9, false))
	if len(top) != 2 || strings.Contains(top[0].Key, "k-paid-1") || top[1].Key != `key="alice\x1b"` {
		t.Fatalf("top: %+v", top)
	}
	must(d.admin.Reset(ctx, "", top[1].Key))
	d.do("GET /v1/take?key=alice%1b").want(200)
}

func TestASharedLimitWithoutItsRedis(t *testing.T) {
	gone := must(net.Listen("tcp", "127.0.0.1:0"))
	_ = gone.Close()
	cfg := configFor(t, fmt.Sprintf("redis: redis://%s\nnodes: 2\nlimits: {default: {rate: 4/min, shared: true}}", gone.Addr()))
	d := start(t, cfg)
	for _, status := range []int{200, 200, 429} {
		d.do("GET /v1/take?key=k").want(status)
	}
	id := d.do("POST /v1/reserve?key=r&cost=2").want(200).decision().ID
	d.do(`POST /v1/batch {"requests":[{"key":"r","reserve":true}]}`).want(200, `"allowed":false`)
	d.do("POST /v1/settle?id="+id).want(400, "missing cost")
	d.do("POST /v1/renew?ttl=1h&id=" + id).want(200)
	d.do("POST /v1/settle?cost=1&id="+id).want(200, "true")
	d.do("POST /v1/take?key=r").want(200)
	d.doAdmin("GET /metrics").want(200, `weir_shared_degraded{limit="default"} 1`, "weir_reservations 0")
	if err := d.stop(); err != nil {
		t.Error(err)
	}
}

func TestTheClientSaysWhenItReachedTheDecisionListener(t *testing.T) {
	d := start(t, Config{})
	d.admin.Addr = d.Addr()
	_, err := d.admin.Limits(t.Context(), "")
	wantText(t, fmt.Sprint(err), "is the daemon's decision listener")
}
