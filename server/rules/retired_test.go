package rules_test

import (
	"fmt"
	"strings"
	"testing"
	"time"
)

func TestARollbackFindsItsQuotasAndBans(t *testing.T) {
	const good = "limits: {quota: 3/day, login: {rate: 1/min, ban: 1h}}\nrules: [{path: /api, limit: quota}, {path: /login, limit: login}]"
	for name, bad := range map[string]string{
		"removed":           "limits: {other: 9/s}\nrules: [{limit: other}]",
		"another algorithm": "limits: {quota: 9/s, other: 9/s}\nrules: [{path: /api, limit: quota}]",
	} {
		t.Run(name, func(t *testing.T) {
			f := start(t, good)
			f.expect("AA", "/api")
			f.expect("AD", "/login")
			f.reload(bad)
			f.reload(bad)
			f.expect("AAA", "/api")
			f.expect("AA", "/login")
			equal(t, "listed", f.Limiter("login") == nil, true)
			equal(t, "logged once", strings.Count(f.log.String(), "kept until they run out, in case it returns\" limit=login"), 1)
			f.clock.Advance(10 * time.Minute)
			f.reload(strings.Replace(good, "3/day", "4/day", 1))
			f.expect("AAD", "/api")
			equal(t, "the ban", f.decide("/login").RetryAfter, 50*time.Minute)
		})
	}
}

func TestTheLatest64LimitsWithUsageAreKept(t *testing.T) {
	only := func(i int) string { return fmt.Sprintf("limits: {l%d: 1/day}\nrules: [{limit: l%[1]d}]", i) }
	f := start(t, only(0))
	for i := range 66 {
		f.reload(only(i))
		f.expect("A", "/")
		f.reload(only(1000 + i)) // never used, so it takes no room
	}
	f.reload(only(2))
	f.expect("D", "/")
	f.reload(only(1))
	f.expect("A", "/")
}

func TestARollbackDoesNotUndoAReset(t *testing.T) {
	const good = "limits: {a: 1/day}\nrules: [{limit: a}]"
	f := start(t, good)
	f.expect("AD", "/")
	f.reload(strings.Replace(good, "1/day", "1/h", 1))
	f.reload(strings.Replace(good, "1/day", "2/h", 1))
	equal(t, "reset", f.Limiter("a").Reset(f.key("a", "ip=203.0.113.7")), nil)
	f.reload(good)
	f.expect("AD", "/")
}
