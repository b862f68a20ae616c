//go:build integration

package server

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir/clock"
	"github.com/weir/weir/internal/redistest"
)

const atTheBound = "outstanding reservations"

func TestIntegrationSharedReservationsAreBounded(t *testing.T) {
	onServerAndCluster(t, func(f *testFleet) {
		cfg := f.config(5)
		a, b := start(f, cfg), start(f, f.config(5))
		a.reserve("limit=local&key=k")
		var ids []string
		for i := range 4 {
			ids = append(ids, a.reserve(fmt.Sprint("cost=0&key=", i)))
		}
		wantFull := func() {
			f.Helper()
			a.do("POST /v1/reserve?key=more").want(429, atTheBound)
			a.do(`POST /v1/batch {"requests":[{"key":"more","reserve":true}]}`).want(429, atTheBound)
			if n, counted := f.records(), a.metric("weir_reservations_in_redis"); n != 4 || counted != 4 {
				f.Fatalf("Redis has %d records, and the daemon counts %d", n, counted)
			}
		}
		wantFull()
		a.do("POST /v1/settle?cost=0&id=" + ids[0]).want(200)
		a.reserve("key=k")
		wantFull()

		b.do("POST /v1/settle?cost=0&id=" + ids[1]).want(200)
		f.clock.Advance(250 * time.Millisecond)
		a.reserve("key=k")
		wantFull()

		b.do("POST /v1/renew?ttl=2h&id=" + ids[2]).want(200)
		writeFile(f, cfg.RulesFile, f.rules(3)) // which takes a new node
		a.doAdmin("POST /v1/reload").want(200)
		wantFull()
		_ = a.stop()
		a = start(f, cfg)
		wantFull()

		f.clock.Advance(time.Hour)
		for range 4 {
			a.reserve("key=k")
		}
		a.do("POST /v1/reserve?key=k").want(429, atTheBound)
		a.do("POST /v1/settle?cost=0&id="+ids[2]).want(200, "true")
	})
}

func TestIntegrationEndedReservationsCauseNoRefusalAndDoNotPileUp(t *testing.T) {
	onServerAndCluster(t, func(f *testFleet) {
		const bound = 4
		a, b := start(f, f.config(bound)), start(f, f.config(bound))
		for name, end := range map[string]func(id string){
			"settled elsewhere": func(id string) { b.do("POST /v1/settle?cost=0&id="+id).want(200, "true") },
			"expired":           func(string) { f.clock.Advance(time.Millisecond) },
			"renewed and settled": func(id string) {
				b.do("POST /v1/renew?ttl=24h&id=" + id).want(200)
				a.do("POST /v1/settle?cost=0&id="+id).want(200, "true")
			},
		} {
			for i := range 5 * bound {
				end(a.reserve(fmt.Sprint("ttl=1ms&key=", i)))
			}
			if n := f.records(); n > bound {
				f.Errorf("%s: Redis has %d records", name, n)
			}
		}
	})
}

func TestIntegrationReservationsSettledElsewhereAreNoticedInTheBackground(t *testing.T) {
	f := onOneServer(t)
	a, b := start(t, f.config(0)), start(t, f.config(0))
	expired := a.reserve("key=k&ttl=1s")
	f.clock.Advance(time.Second)
	batch := `POST /v1/batch {"requests":[` + strings.Repeat(`{"key":"k","cost":0,"reserve":true},`, 699) + `{"key":"k","reserve":true}]}`
	for _, result := range a.do(batch).want(200).decision().Results {
		b.do("POST /v1/settle?cost=0&id="+result.ID).want(200, "true")
	}
	eventually(t, "the count to fall", func() bool { return a.metric("weir_reservations_in_redis") == 1 })
	a.do("POST /v1/settle?cost=0&id=" + expired).want(404)
	if n := f.records(); n != 1 {
		t.Errorf("Redis has %d records; below the bound, an expired one must stay for late settlements", n)
	}
}

func TestIntegrationAnOutageLeavesRoomToReserve(t *testing.T) {
	f := onOneServer(t)
	a := start(t, f.config(3))
	for range 3 {
		a.reserve("key=k&ttl=1s")
	}
	f.clock.Advance(time.Second)
	f.servers[0].Kill()
	for range 3 {
		a.reserve("key=k")
	}
	a.do("POST /v1/reserve?key=k").want(429, atTheBound)
}

// settleAndStop has a daemon accept settlements during an outage, and stop until their reservations have expired.
func (f *testFleet) settleAndStop(d *daemon, ids ...string) {
	f.cut(d)
	for _, id := range ids {
		d.do("POST /v1/settle?cost=100&id=" + id).want(200)
	}
	f.stop(d)
	f.clock.Advance(time.Minute)
}

func TestIntegrationMakingRoomSparesTheSettlementsInTheOutbox(t *testing.T) {
	f := onOneServer(t)
	cfg := f.config(2)
	a := start(t, cfg)
	f.settleAndStop(a, a.reserve("key=k&cost=10&ttl=1s"), a.reserve("key=k&cost=10&ttl=1s"))
	f.setFull(false)
	a = start(t, cfg)
	a.reserve("key=other")
	f.mend(a)
	f.wantUsed(a, map[string]int{"default k": 200})
}

func TestIntegrationMakingRoomWaitsForOtherDaemonsAfterAnOutage(t *testing.T) {
	f := onOneServer(t)
	cfg := f.config(0)
	a, b := start(t, f.config(2)), start(t, cfg)
	id := a.reserve("key=k&cost=10&ttl=1s")
	a.reserve("key=abandoned&ttl=1s")
	f.cut(a)
	f.settleAndStop(b, id)
	f.mend(a)
	a.reserve("key=other")
	f.mend(start(t, cfg))
	f.wantUsed(a, map[string]int{"default k": 100})

	f.clock.Advance(10 * time.Second)
	a.reserve("key=other")
	a.do("POST /v1/reserve?key=other").want(429, atTheBound)
}

func TestIntegrationALostShardLeavesRoomToReserve(t *testing.T) {
	f := &testFleet{t, redistest.StartCluster(t), clock.NewManual(epoch)}
	const bound = 40
	a := start(t, f.config(bound))
	for i := range bound {
		a.reserve(fmt.Sprint("key=", i))
	}
	f.servers[1].Kill()
	a.reserve("key=k")
}
