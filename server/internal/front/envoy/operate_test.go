package envoy_test

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir/server"
	"github.com/weir/weir/server/admin"
)

func (d *daemon) metrics(t testing.TB) string {
	req := must(http.NewRequest(http.MethodGet, "http://"+d.AdminAddr()+"/metrics", nil))
	req.Header.Set("Authorization", "Bearer "+d.admin.Token)
	resp, err := http.DefaultClient.Do(req)
	check(t, err)
	defer resp.Body.Close()
	return string(must(io.ReadAll(resp.Body)))
}

func wantText(t testing.TB, text string, fragments ...string) {
	t.Helper()
	for _, fragment := range fragments {
		if !strings.Contains(text, fragment) {
			t.Errorf("%q is missing from:\n%.2000s", fragment, text)
		}
	}
}

func TestDenialsAreCountedAndRecordedWithoutSecrets(t *testing.T) {
	const secret = "sk-live-0123456789abcdef"
	log := filepath.Join(t.TempDir(), "denials")
	d := start(t, server.Config{DecisionLog: log})
	c := dial(t, d.EnvoyAddr())
	c.want("user="+secret+"; trial=t", "OK")
	c.want("user="+secret+"; remote_address=192.0.2.1", "OVER")
	c.want("trial=t", "OK")
	c.want("plan=closed", "OVER")
	c.want("@ a=1", "InvalidArgument")
	wantText(t, d.logs.String(), `cause="the domain is empty"`)

	const route = `route="/envoy.service.ratelimit.v3.RateLimitService/ShouldRateLimit"`
	wantText(t, d.metrics(t),
		`weir_envoy_decisions_total{descriptor="shop general",outcome="denied"} 1`,
		`weir_envoy_decisions_total{descriptor="shop trial",outcome="shadowed"} 1`,
		`weir_envoy_decisions_total{descriptor="shop remote_address",outcome="allowed"} 0`,
		`weir_decisions_total{limit="envoy/minute",outcome="allowed"} 2`,
		`weir_decisions_total{limit="envoy/minute",outcome="denied"} 2`,
		route+`,status="200"} 2`, route+`,status="429"} 2`, route+`,status="400"} 1`, `weir_connections{listener="envoy"} 1`)
	tail := fmt.Sprintf("%+v", must(d.admin.Tail(t.Context(), admin.TailQuery{}, 10)))
	wantText(t, tail, "Outcome:denied Count:1 Rule:shop general Limit:envoy/minute Terms:1/min Key:envoy=shop entry:user=sk-liv...cdef~",
		"Address:192.0.2.1", "RetryAfterMs:40500", "Outcome:shadowed", "Rule:shop plan=... Limit:envoy/minute Terms:0/min")
	check(t, d.stop())
	logged := string(must(os.ReadFile(log)))
	if wantText(t, logged, `"rule":"shop general"`); strings.Contains(tail+logged+d.logs.String(), secret) {
		t.Error("a descriptor's value was shown whole")
	}
}

func TestAnUnknownDomainIsLogged(t *testing.T) {
	d := start(t, server.Config{})
	c := dial(t, d.EnvoyAddr())
	const complaint = "limits nothing"
	c.want("unknown=key", "OK: ok")
	if logs := d.logs.String(); strings.Contains(logs, complaint) {
		t.Errorf("a known domain was logged:\n%s", logs)
	}
	c.want("@ a=1", "InvalidArgument") // another complaint, which must not use up the minute
	misspelt := parse("user=a")
	misspelt.Domain = "shpo\n\x1b" + strings.Repeat("x", 5000)
	for range 3 {
		if got := c.send(misspelt); got != "OK: ok" {
			t.Errorf("got %s", got)
		}
	}
	logs := d.logs.String()
	wantText(t, logs, `no file has the domain \"shpo\\n\\x1bxxx`)
	if strings.Count(logs, complaint) != 1 || len(logs) > 2000 {
		t.Errorf("the domain must be logged once, and cut short:\n%s", logs)
	}
}

func TestAnOperatorInspectsResetsAndBans(t *testing.T) {
	d := start(t, server.Config{})
	c, ctx := dial(t, d.EnvoyAddr()), t.Context()
	const limit, request, key = "envoy/hour", "user=annabel org=acme 1/hour", "envoy=shop entry:user=annabel entry:org=acme"
	c.want(request, "OK")
	c.want(request, "OVER")
	masked := must(d.admin.Top(ctx, limit, 1, false))[0].Key
	for _, text := range []string{key, masked} {
		if rows := must(d.admin.Inspect(ctx, limit, text)); rows[0].Used != 1 {
			t.Errorf("inspect %s: %+v", text, rows)
		}
	}
	must(d.admin.Reset(ctx, "", key))
	must(d.admin.Ban(ctx, limit, key, 2*time.Hour))
	c.want(request+"; route=/a", "OVER: over 0 of 1/hour 2h0m0s; ok 5 of 5/minute")
	must(d.admin.Unban(ctx, limit, masked))
	c.want(request, "OK")

	must(d.admin.Ban(ctx, "", "192.0.2.0/24", time.Hour))
	c.want("route=/a; remote_address=192.0.2.7 path=/", "OVER: ok; over")
	c.want("route=/a; remote_address=192.0.3.7", "OK: ok 4 of 5/minute")
}

func TestShadowModeRefusesOnlyUnderABan(t *testing.T) {
	d := start(t, server.Config{Shadow: true})
	c := dial(t, d.EnvoyAddr())
	for _, request := range []string{"user=a; route=/a", "user=a; route=/a", "plan=closed; user=a +0"} {
		if got := c.ask(request); got != "OK: ok; ok" {
			t.Errorf("%s: %s", request, got)
		}
	}
	wantText(t, d.metrics(t), `{descriptor="shop general",outcome="shadowed"} 1`, `{descriptor="shop route",outcome="allowed"} 1`,
		`weir_decisions_total{limit="envoy/minute",outcome="shadowed"} 2`)
	must(d.admin.Ban(t.Context(), "envoy/minute", "envoy=shop entry:user=b", time.Hour))
	c.want("user=b", "OVER")
}

func limitsFile(domain string, descriptors ...string) string {
	text := "domain: " + domain + "\ndescriptors:\n"
	for _, d := range descriptors {
		key, count, _ := strings.Cut(d, " ")
		text += fmt.Sprintf("  - key: %s\n    rate_limit: {unit: day, requests_per_unit: %s}\n", key, count)
	}
	return text
}

func TestUsageOutlastsReloadsAndRestarts(t *testing.T) {
	dir := t.TempDir()
	file := write(t, filepath.Join(dir, "shop.yaml"), limitsFile("shop", "a 5", "b 7"))
	cfg := server.Config{RulesFile: write(t, filepath.Join(dir, "weir.yaml"), "envoy: shop.yaml"), StateFile: filepath.Join(dir, "state")}
	d := start(t, cfg)
	c := dial(t, d.EnvoyAddr())
	reload := func(descriptors ...string) (hash string) {
		write(t, file, limitsFile("shop", descriptors...))
		check(t, d.Reload())
		return regexp.MustCompile(`hash="\w+"`).FindString(d.metrics(t))
	}
	c.want("a=1 x3; b=1; c=1 4/hour/2", "OK")
	if first := reload("a 5", "b 7"); first != reload("b 7", "a 5") || first == reload("b 7", "a 9") {
		t.Error("the hash must follow a rate, and not the order")
	}
	c.want("a=1", "OK: ok 5 of 9/day")

	write(t, file, limitsFile("shop", "a 1", "b many"))
	wantText(t, fmt.Sprint(d.Reload()), "shop.yaml:6: envoy.requests_per_unit")
	write(t, cfg.RulesFile, "limits: {a: {rate: 1/s}}")
	wantText(t, fmt.Sprint(d.Reload()), "no file is left")
	c.want("a=1", "OK: ok 4 of 9/day")

	write(t, cfg.RulesFile, "envoy: .")
	write(t, file, limitsFile("shop", "b 4", "a 6"))
	check(t, d.stop())
	c = dial(t, start(t, cfg).EnvoyAddr())
	c.want("a=1", "OK: ok 0 of 6/day")
	c.want("b=1", "OK: ok 0 of 4/day")
	c.want("c=1 4/hour/2", "OK: ok 0 of 4/hour/2")
}

func TestWatchFollowsAConfigMap(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	in := func(names ...string) string { return filepath.Join(dir, "limits", filepath.Join(names...)) }
	// publish does what the kubelet does.
	publish := func(version string, files map[string]string) {
		for name, text := range files {
			write(t, in(version, name), text)
		}
		check(t, os.Symlink(version, in("..data_tmp")))
		check(t, os.Rename(in("..data_tmp"), in("..data")))
		for _, name := range []string{"shop.yaml", "more.yaml"} {
			if files[name] == "" {
				_ = os.Remove(in(name))
			} else {
				_ = os.Symlink(filepath.Join("..data", name), in(name))
			}
		}
	}
	publish("..1", map[string]string{"shop.yaml": limitsFile("shop", "a 5")})
	d := start(t, server.Config{RulesFile: write(t, filepath.Join(dir, "weir.yaml"), "envoy: [limits/]"), Watch: true})
	c := dial(t, d.EnvoyAddr())
	c.want("a=1", "OK: ok 4 of 5/day")
	await := func(request, answer string) {
		eventually(t, answer, func() bool { return strings.HasSuffix(c.ask(request), answer) })
	}
	publish("..2", map[string]string{"shop.yaml": limitsFile("shop", "a 6")})
	await("a=1 +0", "5 of 6/day 11h59m41s")
	publish("..3", map[string]string{"shop.yaml": limitsFile("shop", "a 6"), "more.yaml": limitsFile("shop", "b 2")})
	await("b=1 +0", "2 of 2/day 11h59m41s")
	check(t, os.Remove(in("more.yaml")))
	await("b=1 +0", "OK: ok")
	write(t, in("team", "new.yml"), limitsFile("team", "c 3"))
	await("@team c=1 +0", "3 of 3/day 11h59m41s")
}
