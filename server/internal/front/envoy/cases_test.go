package envoy_test

import (
	"strings"
	"testing"
	"time"

	rls "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"

	"github.com/weir/weir/server"
)

// cases are requests under testdata/shop.yaml, each with its answer. They run in this order on one daemon.
var cases = []struct {
	name  string
	steps [][2]string
}{
	{"an exact value, then the first wildcard, then the key", [][2]string{
		{"route=/cart/10", "OK: ok 3 of 4/minute 41s"},
		{"route=/cart/11", "OK: ok 1 of 2/minute 41s"},
		{"route=/other", "OK: ok 4 of 5/minute 41s"},
		{"route=", "OK: ok 4 of 5/minute 41s"},
		{"code=007; code=7", "OK: ok 6 of 7/minute 41s; ok"},
	}},
	{"a wildcard anywhere", [][2]string{
		{"route=/a/img/b/c.png; route=/img/.png; route=/a/img/c.pngx", "OK: ok 5 of 6/minute 41s; ok 5 of 6/minute 41s; ok 4 of 5/minute 41s"},
	}},
	{"each value has its own count", [][2]string{
		{"route=/cart/a x2", "OK: ok 0 of 2/minute 41s"},
		{"route=/cart/a", "OVER: over 0 of 2/minute 41s"},
		{"route=/cart/b", "OK: ok 1 of 2/minute 41s"},
	}},
	{"share_threshold pools the values", [][2]string{
		{"file=docs/a", "OK: ok 1 of 2/hour 59m41s"},
		{"file=docs/b", "OK: ok 0 of 2/hour 59m41s"},
		{"file=docs/a user=ann", "OK: ok 0 of 1/hour 59m41s"},
		{"file=docs/b user=ann; file=docs/b user=bob", "OVER: over 0 of 1/hour 59m41s; ok 1 of 1/hour 59m41s"},
	}},
	{"no backtracking, and only the last entry has a limit", [][2]string{
		{"org=acme user=ann", "OK: ok"},
		{"org=acme team=a", "OK: ok 8 of 9/day 11h59m41s"},
		{"org=other; route=/x user=ann; user=ann org=other; unknown=1; ", "OK: ok; ok; ok; ok; ok"},
	}},
	{"shadow_mode is not inherited", [][2]string{
		{"org=other user=ann", "OK: ok 0 of 1/second 1s"},
		{"org=other user=ann", "OVER: over 0 of 1/second 1s"},
	}},
	{"domains", [][2]string{
		{"@other user=ann; user=ann 0/minute", "OK: ok; ok"},
		{"@ user=ann", "InvalidArgument"},
		{"", "InvalidArgument"},
	}},
	{"unlimited", [][2]string{{"plan=internal x1000", "OK: ok 4294967295"}}},
	{"a rate of 0", [][2]string{
		{"plan=closed; route=/z", "OVER: over 0 of 0/minute 41s; ok 5 of 5/minute 41s"},
		{"plan=closed +0", "OK: ok 0 of 0/minute 41s"},
	}},
	{"shadow_mode counts, and refuses nothing", [][2]string{
		{"trial=a; plan=closed", "OVER: ok 1 of 1/minute 41s; over 0 of 0/minute 41s"},
		{"trial=a", "OK: ok 0 of 1/minute 41s"},
		{"trial=a; route=/s", "OK: ok 0 of 1/minute 41s; ok 4 of 5/minute 41s"},
	}},
	{"replaces", [][2]string{
		{"user=cy; plan=vip", "OK: ok; ok 49 of 50/minute 41s vip"},
		{"user=cy", "OK: ok 0 of 1/minute 41s general"},
		{"plan=vip; user=cy", "OK: ok 48 of 50/minute 41s vip; ok"},
	}},
	{"an override skips the files and shadow_mode", [][2]string{
		{"any=1 2/hour", "OK: ok 1 of 2/hour 59m41s"},
		{"any=1 9/hour", "OK: ok 7 of 9/hour 59m41s"},
		{"any=1 2/hour", "OVER: over 0 of 2/hour 59m41s"},
		{"any=1 2/minute/1", "OK: ok 1 of 2/minute 41s"},
		{"trial=a 1/minute", "OVER: over 0 of 1/minute 41s"},
		{"any=2 9/minute; any=2 1/minute", "OVER: over 1 of 9/minute 41s; over 1 of 1/minute 41s"},
		{"any=1 2/unknown", "InvalidArgument"},
	}},
	{"unit_multiplier", [][2]string{
		{"any=1 2/second/30 x2", "OK: ok 0 of 2/second/30 30s"},
		{"any=1 2/second/30", "OVER: over 0 of 2/second/30 15s"},
		{"any=1 2/minute/5", "OK: ok 1 of 2/minute/5 2m30s"},
		{"any=1 2/year/2", "InvalidArgument"},
	}},
	{"a denied request is not charged", [][2]string{
		{"tokens=a x60", "OK: ok 40 of 100/minute 41s"},
		{"tokens=a x41; tokens=b", "OVER: over 40 of 100/minute 41s; ok 100 of 100/minute 41s"},
		{"tokens=a x4294967295", "OVER: over 40 of 100/minute 41s"},
		{"tokens=a x40; tokens=b", "OK: ok 0 of 100/minute 41s; ok 60 of 100/minute 41s"},
	}},
	{"a client that retries is charged only as it crosses the limit", [][2]string{
		{"tokens=r +60; plan=closed", "OVER: ok 100 of 100/minute 41s; over 0 of 0/minute 41s"},
		{"tokens=r +60; plan=closed +1", "OVER: ok 100 of 100/minute 41s; over 0 of 0/minute 41s"},
		{"tokens=r +60; daily=r 1000/day +60", "OK: ok 40 of 100/minute 41s; ok 940 of 1000/day 11h59m41s"},
		{"tokens=r +60; daily=r 1000/day +60", "OVER: over 0 of 100/minute 41s; ok 880 of 1000/day 11h59m41s"},
		{"tokens=r +60; daily=r 1000/day +60", "OVER: over 0 of 100/minute 41s; ok 880 of 1000/day 11h59m41s"},
		{"tokens=r +60; daily=r 1000/day +60", "OVER: over 0 of 100/minute 41s; ok 880 of 1000/day 11h59m41s"},
		{"bucket=r 10/second/10 +6", "OK: ok 4 of 10/second/10 6s"},
		{"bucket=r 10/second/10 +6", "OVER: over 4 of 10/second/10 2s"},
	}},
	{"0 only checks, and the reports that follow are charged in any case", [][2]string{
		{"tokens=c +0 x9", "OK: ok 100 of 100/minute 41s"},
		{"tokens=c +100 x9; tokens=d", "OK: ok 0 of 100/minute 41s; ok 91 of 100/minute 41s"},
		{"tokens=c +0", "OK: ok 0 of 100/minute 41s"},
		{"tokens=d +92; tokens=e +5; tokens=f", "OVER: over 0 of 100/minute 41s; ok 95 of 100/minute 41s; ok 100 of 100/minute 41s"},
		{"tokens=d +0; tokens=f", "OVER: over 0 of 100/minute 41s; ok 100 of 100/minute 41s"},
		{"tokens=d +7; tokens=e +7", "OVER: over 0 of 100/minute 41s; ok 88 of 100/minute 41s"},
		{"tokens=g +9223372036854775807", "OVER: over 0 of 100/minute 41s"},
		{"tokens=g", "OVER: over 0 of 100/minute 41s"},
	}},
	{"so are the reports that follow a request at the default cost", [][2]string{
		{"route=/llm; org=acme team=llm", "OK: ok 4 of 5/minute 41s; ok 8 of 9/day 11h59m41s"},
		{"route=/llm +4; org=acme team=llm +4", "OK: ok 0 of 5/minute 41s; ok 4 of 9/day 11h59m41s"},
		{"route=/llm +3; org=acme team=llm +3", "OVER: over 0 of 5/minute 41s; ok 1 of 9/day 11h59m41s"},
	}},
	{"a refund is refused, and charges nothing", [][2]string{
		{"tokens=h; tokens=h +5 refund", "InvalidArgument"},
		{"tokens=h; tokens=h +18446744073709551615", "InvalidArgument"},
		{"tokens=h +0", "OK: ok 100 of 100/minute 41s"},
	}},
	{"the same descriptor twice counts twice", [][2]string{
		{"route=/t; route=/t", "OK: ok 3 of 5/minute 41s; ok 3 of 5/minute 41s"},
		{"a=1; a=1", "OVER: over 1 of 1/minute 41s; over 1 of 1/minute 41s"},
	}},
	{"keys do not run together", [][2]string{
		{"a_b=c; a=b_c", "OK: ok 0 of 1/minute 41s; ok 0 of 1/minute 41s"},
		{"p=1 q=2 1/minute; q=2 p=1 1/minute", "OK: ok 0 of 1/minute 41s; ok 0 of 1/minute 41s"},
	}},
	{"a long value is limited like any other", [][2]string{
		{"a=" + long + "1; a=" + long + "2", "OK: ok 0 of 1/minute 41s; ok 0 of 1/minute 41s"},
		{"a=" + long + "1", "OVER: over 0 of 1/minute 41s"},
		{deep + "a=1 1/minute; " + deep + "a=2 1/minute", "OK: ok 0 of 1/minute 41s; ok 0 of 1/minute 41s"},
		{deep + "a=1 1/minute", "OVER: over 0 of 1/minute 41s"},
	}},
	{"windows start at multiples of their length in Unix time", [][2]string{
		{"per=week; per=month; remote_address=192.0.2.1", "OK: ok 0 of 1/week 131h59m41s; ok 0 of 1/month 11h59m41s; ok 2 of 3/year 8411h59m41s"},
	}},
	{"bounds", [][2]string{
		{strings.Repeat("a=1 ", 65), "ResourceExhausted"},
		{strings.Repeat("tokens=i;", 1001), "ResourceExhausted"},
		{"tokens=i +0", "OK: ok 100 of 100/minute 41s"},
	}},
}

var long, deep = strings.Repeat("v", 60<<10), strings.Repeat("b="+strings.Repeat("v", 100)+" ", 63)

func runCases(t *testing.T, d *daemon, send func(*rls.RateLimitRequest) string) {
	for _, c := range cases {
		for _, step := range c.steps {
			if got := send(parse(step[0])); got != step[1] {
				t.Errorf("%s: %.100s\n got %q\nwant %q", c.name, step[0], got, step[1])
			}
		}
	}
	d.clock.Advance(41 * time.Second)
	if got := send(parse("tokens=g")); got != "OK: ok 99 of 100/minute 1m0s" {
		t.Errorf("in the next window: %s", got)
	}
}

func TestAnswers(t *testing.T) {
	d := start(t, server.Config{})
	runCases(t, d, dial(t, d.EnvoyAddr()).send)
}
