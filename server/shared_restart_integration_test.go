//go:build integration

package server

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"
)

func (d *daemon) used(limit, key string) int {
	var usage struct{ Used int }
	if err := json.Unmarshal([]byte(d.do("GET /v1/usage?limit="+limit+"&key="+key).want(200).body), &usage); err != nil {
		d.t.Fatal(err)
	}
	return usage.Used
}

// cut fills Redis, and waits until the daemon has lost every server.
func (f *testFleet) cut(d *daemon) {
	f.setFull(true)
	keys := 0
	eventually(f, "the outage", func() bool {
		keys++
		d.do(fmt.Sprint("POST /v1/take?key=probe", keys))
		return d.metric(`weir_shared_outages_total{limit="default"}`) >= len(f.servers)
	})
}

// mend ends the outage, and waits until the daemon has passed everything on.
func (f *testFleet) mend(d *daemon) {
	f.setFull(false)
	f.advanceUntil("the outbox to empty", func() bool {
		return d.svc.Unsent() == 0 && d.metric(`weir_shared_degraded{limit="default"}`) == 0
	})
}

// wantUsed takes the usage by "LIMIT KEY".
func (f *testFleet) wantUsed(d *daemon, usage map[string]int) {
	f.Helper()
	for budget, want := range usage {
		limit, key, _ := strings.Cut(budget, " ")
		if got := d.used(limit, key); got != want {
			f.Errorf("%s has used %d, want %d", budget, got, want)
		}
	}
}

func (f *testFleet) stop(d *daemon) {
	f.Helper()
	if err := d.stop(); err != nil {
		f.Fatal(err)
	}
}

func TestIntegrationAStopDuringAnOutageLosesNothing(t *testing.T) {
	onServerAndCluster(t, func(f *testFleet) {
		cfg := f.config(0)
		a := start(f, cfg)
		under, over := a.reserve("key=under&cost=100&ttl=1h"), a.reserve("key=over&cost=100&ttl=1h")
		renewed := a.reserve("limit=places&key=renewed&cost=2&ttl=1min")

		f.cut(a)
		a.do("POST /v1/settle?cost=10&id=" + under).want(200)
		a.do("POST /v1/settle?cost=300&id=" + over).want(200)
		a.do("POST /v1/renew?ttl=1h&id=" + renewed).want(200)
		made := map[string]string{}
		for _, limit := range []string{"default", "bucket", "counter", "log"} {
			a.do("POST /v1/take?key=k&cost=7&limit=" + limit).want(200)
			made[limit] = a.reserve("key=k&cost=20&ttl=1h&limit=" + limit)
		}
		made["places"] = a.reserve("limit=places&key=k&cost=3&ttl=1h")
		lapsed := a.reserve("limit=places&key=lapsed&ttl=1min")
		f.stop(a)
		wantText(f, a.logs.String(), "saved for the next start")

		a = start(f, cfg) // and stop again, with Redis still away
		f.cut(a)
		a.do("POST /v1/take?key=k&cost=1").want(200)
		a.do("POST /v1/renew?ttl=1h&id=" + lapsed).want(200)
		f.stop(a)
		saved := must(os.ReadFile(cfg.StateFile))
		if err := start(f, f.config(0)).svc.Set.Restore(bytes.NewReader(saved)); err != nil {
			f.Errorf("a middleware cannot read the file: %v", err)
		}

		f.clock.Advance(10 * time.Minute)
		a = start(f, cfg)
		f.mend(a)
		usage := map[string]int{
			"default under": 10, "default over": 300, "places renewed": 2, "places lapsed": 1,
			"default k": 28, "bucket k": 27, "counter k": 27, "log k": 27, "places k": 3,
		}
		f.wantUsed(a, usage)
		for limit, id := range made {
			a.do("POST /v1/settle?cost=5&id="+id).want(200, "true")
			usage[limit+" k"] = max(0, usage[limit+" k"]-15)
		}
		f.wantUsed(a, usage)

		// A crash leaves the file as it was at the start.
		f.stop(a)
		writeFile(f, cfg.StateFile, string(saved))
		a = start(f, cfg)
		f.mend(a)
		for _, id := range made {
			a.do("POST /v1/settle?cost=0&id="+id).want(200, "false")
		}
		f.wantUsed(a, usage)
	})
}

func TestIntegrationSavedUsageRestsWhileItWaits(t *testing.T) {
	f := onOneServer(t)
	cfg := f.config(0)
	a := start(t, cfg)
	f.cut(a)
	for _, limit := range []string{"default", "bucket", "counter", "log"} {
		a.do("POST /v1/take?key=k&cost=30&limit=" + limit).want(200)
		a.reserve("key=k&cost=20&limit=" + limit)
	}
	f.stop(a)
	// It is noon again, so half of the counter's day has gone. The node's share of the bucket has regained 12.
	f.clock.Advance(24 * time.Hour)
	a = start(t, cfg)
	f.mend(a)
	f.wantUsed(a, map[string]int{"default k": 50, "bucket k": 38, "counter k": 25, "log k": 0})
}

func TestIntegrationACrashDuringAnOutageKeepsSettlementsAndChargesNothingTwice(t *testing.T) {
	f := onOneServer(t)
	cfg := f.config(0)
	a := start(t, cfg)
	id := a.reserve("key=settled&cost=100")
	f.cut(a)
	a.do("POST /v1/settle?cost=300&id=" + id).want(200)
	a.do("POST /v1/take?key=k&cost=7").want(200)
	if err := a.snapshot(); err != nil {
		t.Fatal(err)
	}
	crashed := f.config(0)
	writeFile(t, crashed.StateFile, string(must(os.ReadFile(cfg.StateFile))))
	b := start(t, crashed)
	if n := b.svc.Unsent(); n != 1 {
		t.Errorf("the snapshot has %d changes, want the settlement", n)
	}
	f.mend(b)
	f.stop(a)
	a = start(t, cfg)
	f.mend(a)
	f.wantUsed(b, map[string]int{"default settled": 300, "default k": 7})
}

func TestIntegrationAReloadDuringAnOutageLosesNothing(t *testing.T) {
	f := onOneServer(t)
	cfg := f.config(0)
	cfg.StateFile = Off
	a := start(t, cfg)
	id := a.reserve("key=settled&cost=100")
	f.cut(a)
	a.do("POST /v1/settle?cost=10&id=" + id).want(200)
	a.do("POST /v1/take?key=k&cost=7").want(200)
	writeFile(t, cfg.RulesFile, f.rules(3)) // which takes a new node
	a.doAdmin("POST /v1/reload").want(200)
	f.mend(a)
	f.wantUsed(a, map[string]int{"default settled": 10, "default k": 7})

	f.setFull(true)
	a.do("POST /v1/take?key=k").want(200)
	f.stop(a)
	wantText(t, a.logs.String(), `is lost" changes=1`)
}

func TestIntegrationOperatorsBansOutlastAStopDuringAnOutage(t *testing.T) {
	f := onOneServer(t)
	cfg := f.config(0)
	a, b := start(t, cfg), start(t, f.config(0))
	await := func(d *daemon, limit, key string, status int) {
		t.Helper()
		eventually(t, fmt.Sprint(limit, " to answer ", key, " with ", status), func() bool {
			return d.do("GET /v1/peek?limit="+limit+"&key="+key).status == status
		})
	}
	for _, limit := range []string{"local", "default"} {
		a.doAdmin("POST /v1/ban?for=1h&key=key%3Dlifted&limit=" + limit).want(200)
		await(b, limit, "lifted", 429)
	}
	f.cut(a)
	a.doAdmin("POST /v1/ban?for=1h&key=key%3Dbanned&limit=local").want(200)
	for _, limit := range []string{"local", "default"} {
		a.doAdmin("POST /v1/unban?key=key%3Dlifted&limit=" + limit)
	}
	f.stop(a)
	a = start(t, cfg)
	f.mend(a)
	f.advanceUntil("the other daemon to rejoin", func() bool { return b.metric(`weir_shared_degraded{limit="default"}`) == 0 })
	for _, d := range []*daemon{a, b} {
		await(d, "local", "banned", 429)
		await(d, "local", "lifted", 200)
		await(d, "default", "lifted", 200)
	}
}

func TestIntegrationASettlementWaitsForTheDaemonThatMadeTheReservation(t *testing.T) {
	f := onOneServer(t)
	cfg := f.config(0)
	a, b := start(t, cfg), start(t, f.config(0))
	f.cut(a)
	b.do("POST /v1/settle?cost=300&id=" + a.reserve("key=k&cost=100&ttl=1h")).want(200)
	f.stop(a)
	f.setFull(false)
	back := f.clock.NowNano()
	f.advanceUntil("a minute to pass", func() bool { return f.clock.NowNano()-back > int64(time.Minute) })
	f.mend(start(t, cfg))
	f.mend(b)
	f.wantUsed(b, map[string]int{"default k": 300})
}
