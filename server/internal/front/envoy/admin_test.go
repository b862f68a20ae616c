package envoy_test

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir/server"
	"github.com/weir/weir/server/admin"
)

// wantRows checks what an operator's command gives, apart from the keys.
func wantRows(t *testing.T, rows []admin.KeyStatus, want ...string) {
	t.Helper()
	var got []string
	for _, r := range rows {
		got = append(got, fmt.Sprintf("%s used %d, %d of %d, %s", r.Limit, r.Used, r.Remaining, r.Capacity, r.Terms))
	}
	if slices.Sort(got); !slices.Equal(got, want) {
		t.Errorf("got %q\nwant %q", got, want)
	}
}

func TestAValueStandsForItsDescriptors(t *testing.T) {
	d := start(t, server.Config{})
	c, ctx := dial(t, d.EnvoyAddr()), t.Context()
	const request = "user=annabel; org=other user=annabel; file=docs/a user=annabel; any=annabel 2/day; remote_address=192.0.2.1"
	c.want(request, "OK")
	c.want("user=annabel", "OVER")
	c.want("user=bob; user=bob", "OVER")
	wantRows(t, must(d.admin.Inspect(ctx, "", "annabel")), "envoy/day used 1, 0 of 0, per override",
		"envoy/hour used 1, 0 of 1, 1/h", "envoy/minute used 1, 0 of 1, 1/min", "envoy/second used 1, 0 of 1, 1/s")
	for _, text := range []string{"192.0.2.1", "ip=192.0.2.1"} {
		wantRows(t, must(d.admin.Inspect(ctx, "", text)), "envoy/year used 1, 2 of 3, 3/365d")
	}
	wantRows(t, must(d.admin.Inspect(ctx, "", "nobody")))
	if tail := must(d.admin.Tail(ctx, admin.TailQuery{Key: "annabel"}, 10)); len(tail) != 1 || !strings.Contains(tail[0].Key, "entry:user=a...l~") {
		t.Errorf("tail: %+v", tail)
	}

	must(d.admin.Reset(ctx, "", "annabel"))
	must(d.admin.Ban(ctx, "", "annabel", time.Hour))
	c.want("user=annabel", "OVER")
	c.want("user=annabel 5/month", "OVER")
	c.want("user=bob", "OK")
	must(d.admin.Unban(ctx, "", "annabel"))
	c.want(request, "OK")
	wantRows(t, must(d.admin.Bans(ctx, "", 10)))
}

func TestAValueIsFoundAfterARestart(t *testing.T) {
	cfg := server.Config{RulesFile: shopRules(t, ""), StateFile: filepath.Join(t.TempDir(), "state")}
	d := start(t, cfg)
	dial(t, d.EnvoyAddr()).want("org=acme team=red; file=docs/a user=red; tokens=red; tokens=blue", "OK")
	check(t, d.stop())
	wantRows(t, must(start(t, cfg).admin.Inspect(t.Context(), "", "red")),
		"envoy/day used 1, 8 of 9, 9/day", "envoy/hour used 1, 0 of 1, 1/h", "envoy/minute used 1, 99 of 100, 100/min")
}

func TestABanThatWouldRefuseNobodyIsAnError(t *testing.T) {
	d := start(t, server.Config{})
	for text, want := range map[string]string{
		"nobody":                       "no descriptor with that value",
		"envoy=shop user=ann":          "no descriptor with that value",
		"envoy=shop entry:usr=ann":     "no limit in Envoy's files",
		"envoy=shp entry:user=ann":     "no limit in Envoy's files",
		"envoy=shop entry:file=docs/a": "shares a count",
	} {
		_, err := d.admin.Ban(t.Context(), "", text, time.Hour)
		wantText(t, fmt.Sprint(err), want)
	}
	wantRows(t, must(d.admin.Bans(t.Context(), "", 10)))
	must(d.admin.Ban(t.Context(), "", "envoy=shop entry:file=docs/*", time.Hour))
	must(d.admin.Ban(t.Context(), "envoy/day", "envoy=shop entry:usr=ann", time.Hour))
	dial(t, d.EnvoyAddr()).want("file=docs/b; usr=ann 5/day", "OVER: over 0 of 2/hour 1h0m0s; over")
}

func TestInspectGivesTheFilesRates(t *testing.T) {
	d := start(t, server.Config{})
	wantRows(t, must(d.admin.Inspect(t.Context(), "", "envoy=shop entry:route=/cart/7")), "envoy/minute used 0, 2 of 2, 2/min")
	wantRows(t, must(d.admin.Inspect(t.Context(), "", "envoy=shop entry:plan=closed")), "envoy/minute used 0, 0 of 0, 0/min")
	if l := must(d.admin.Limits(t.Context(), "envoy/day"))[0]; l.Terms != "per descriptor" || l.Rate != 0 || l.Capacity != 0 {
		t.Errorf("got %+v", l)
	}
}

func TestShowKeysUnmasksDescriptors(t *testing.T) {
	d := start(t, server.Config{ShowKeys: true})
	dial(t, d.EnvoyAddr()).want("user=ann\x1b; user=ann\x1b", "OVER")
	key := must(d.admin.Top(t.Context(), "", 1, false))[0].Key
	if key != `envoy=shop entry:user="ann\x1b"` {
		t.Errorf("top has %q", key)
	}
	wantRows(t, must(d.admin.Inspect(t.Context(), "", key)), "envoy/minute used 0, 1 of 1, 1/min")
}
