package resp

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir/server/admin"
	"github.com/weir/weir/server/internal/keys"
	"github.com/weir/weir/server/internal/limits"
	"github.com/weir/weir/server/internal/service"
)

func (r *rig) operator() service.Operator { return service.Operator{Service: r.svc} }

func wantRows[T any](t *testing.T, rows []T, show func(T) string, want ...string) {
	t.Helper()
	var got []string
	for _, row := range rows {
		got = append(got, show(row))
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func limitAndKey(k admin.KeyStatus) string { return k.Limit + " " + k.Key }

func TestABanOfASenderReachesEveryDatabase(t *testing.T) {
	r := serve(t, setup{})
	must(r.operator().Ban("", "203.0.113.0/24", time.Hour, ""))
	must(r.operator().Ban("", "acme", time.Hour, ""))
	r.dial().script(`
		SELECT 700                     => OK
		CL.THROTTLE 203.0.113.7 4 1 1  => [1 5 0 3600 3600]
		CL.THROTTLE acme 4 1 1         => [1 5 0 3600 3600]
		CL.THROTTLE 203.0.114.7 4 1 1  => [0 5 4 -1 1]`)
}

func TestABareKeyMeansEveryDatabaseInUse(t *testing.T) {
	r := serve(t, setup{showKeys: true})
	c, op := r.dial(), r.operator()
	c.script(`
		SELECT 40              => OK
		SELECT 3               => OK
		CL.THROTTLE bob 0 1 9  => [0 1 0 -1 9]
		CL.THROTTLE bob 0 1 9  => [1 1 0 9 9]`)
	wantRows(t, must(op.Tail(admin.TailQuery{Key: "bob"}, 9)), func(e admin.RecordEntry) string { return e.Key }, `db:3="bob"`)

	// These stand for what a state file or another daemon has left, in databases that nobody has selected here.
	l := r.svc.Set.Limiter(limits.ThrottleLimit)
	must(limits.UnderThrottle(l, limits.Throttle{Count: 1, Seconds: 9})).Take(keys.AppendInDatabase(nil, 5, "bob"), 1)
	if err := l.Ban(keys.AppendInDatabase(nil, 15, "bob"), time.Hour); err != nil {
		t.Fatal(err)
	}
	wantRows(t, must(op.Ban(limits.ThrottleLimit, "bob", time.Hour, "")), func(k admin.KeyStatus) string { return k.Key },
		`key="bob"`, `db:3="bob"`, `db:40="bob"`, `db:5="bob"`, `db:15="bob"`)
	wantRows(t, must(op.Unban("", `db:3="bob"`)), limitAndKey, `cl.throttle db:3="bob"`)
	must(op.Reset("", "bob"))
	c.script(`
		CL.THROTTLE bob 0 1 9  => [0 1 0 -1 9]
		SELECT 40              => OK
		CL.THROTTLE bob 0 1 9  => [1 1 0 3600 3600]
		SELECT 1024            => -ERR DB index is out of range: Weir has 0 to 1023
		SELECT one             => -ERR a database is a whole number, not 'one'`)
}

func TestAKeyInOneDatabase(t *testing.T) {
	r := serve(t, setup{showKeys: true})
	op := r.operator()
	wantRows(t, must(op.Inspect("", "db:03=a b=c")), limitAndKey, `cl.throttle db:3="a b=c"`)
	wantRows(t, must(op.Inspect("api", "db:0=a")), limitAndKey, `api key="a"`)
	wantRows(t, must(op.Inspect("api", "db:x=a")), limitAndKey, `api key="db:x=a"`)
	if _, err := op.Inspect("api", "db:3=a"); err == nil || !strings.Contains(err.Error(), "only the limit cl.throttle") {
		t.Errorf("got %v", err)
	}
}

func TestAKeyInADatabaseIsMasked(t *testing.T) {
	for _, secret := range []string{"sk-live-0123456789abcdef", strings.Repeat("0123456789", 30)} {
		r := serve(t, setup{})
		r.dial().script("SELECT 2 => OK\nCL.THROTTLE " + secret + " 0 1 9 => [0 ...")
		shown := must(r.operator().TopByUsage("", 1))[0].Key
		if !strings.HasPrefix(shown, "db:2=") || strings.Contains(shown, "0123456789") {
			t.Errorf("the key is shown as %s", shown)
		}
		wantRows(t, must(r.operator().Reset("", shown)), func(k admin.KeyStatus) string { return fmt.Sprint(k.Limit, " ", k.Cleared) }, "cl.throttle 1")
	}
}

func TestInspectGoesByTheRateLastSeen(t *testing.T) {
	r := serve(t, setup{})
	c := r.dial()
	want := func(key, row string) {
		t.Helper()
		wantRows(t, must(r.operator().Inspect(limits.ThrottleLimit, key)), func(k admin.KeyStatus) string {
			return fmt.Sprintf("%s: %d used, %d of %d, retry %d, rested %d", k.Terms, k.Used, k.Remaining, k.Capacity, k.RetryAfterMs, k.ResetAfterMs)
		}, row)
	}
	c.script(`CL.THROTTLE k 1 100 3600 2 => [0 2 0 -1 72]`)
	want("k", "100/h (as last seen): 2 used, 0 of 2, retry 36000, rested 72000")
	c.script(`
		CL.THROTTLE k 9 3 1       => [0 10 7 -1 1]
		CL.THROTTLE k 99 1 1 0    => [0 100 97 -1 3]
		WEIR.USAGE cl.throttle k  => [3 -1 0]`)
	want("k", "3/s (as last seen): 3 used, 7 of 10, retry 0, rested 1000")
	want("j", "unlimited: 0 used, 0 of 0, retry 0, rested 0")
}

func TestTheRecordHasEachDenialWithTheCallersRate(t *testing.T) {
	r := serve(t, setup{})
	c, want := r.dial(), []string{"3/s", "6/2s", "7/h", "700000/s", "5/1000d"}
	for i, rate := range []string{"3 1", "6 2", "7 3600", "700000 1", "5 86400000"} {
		c.script(fmt.Sprintf("CL.THROTTLE k%d 0 %s 2 => [1 1 1 -1 0]", i, rate)) // it can never fit
		r.clock.Advance(time.Second)
	}
	wantRows(t, must(r.operator().Tail(admin.TailQuery{}, 9)), func(e admin.RecordEntry) string { return e.Terms }, want...)
	if got := r.svc.Set.Limiter(limits.ThrottleLimit).Counts().Denied; got != int64(len(want)) {
		t.Errorf("%d denials were counted", got)
	}
}
