//go:build unix && integration

package integration

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/weir/weir/internal/redistest"
	"github.com/weir/weir/internal/testproc"
	"github.com/weir/weir/server/admin"
)

func lastPart(reply string) string { return reply[strings.LastIndexByte(reply, ',')+1:] }

func TestIntegrationThrottledKeysOutlastReloadsAndRestarts(t *testing.T) {
	file := rulesFile(t, respLimits)
	args := []string{"--config", file, "--state", filepath.Join(t.TempDir(), "state")}
	d := serveRESP(t, "", args...)
	c := d.client()
	wantReply(t, c, "CL.THROTTLE slow 9 1 3600 7", "0,10,3")
	id := lastPart(wantReply(t, c, "WEIR.RESERVE default k COST 50", "0,100,50"))
	rested := time.Now().Add(2500 * time.Millisecond)
	wantReply(t, c, "CL.THROTTLE quick 4 2 1 5", "0,5,0")

	writeFile(t, file, respLimits+"  cl.throttle: {rate: 1000/s, max_keys: 5000}\n")
	must(admin.Client{Addr: d.Admin}.Reload(t.Context()))(t)
	wantReply(t, c, "CL.THROTTLE slow 9 1 3600", "0,10,2")
	wantExit(t, d.Daemon, 0)

	// A start without the listener has no such limit, and must not lose its keys.
	writeFile(t, file, respLimits)
	plain := testproc.Serve(t, args...)
	newAPI(t, plain).expect(t, http.StatusNotFound, "take?limit=cl.throttle&key=slow")
	wantExit(t, plain, 0)

	// Each key drains at its own rate while the daemon is down.
	time.Sleep(time.Until(rested) + 100*time.Millisecond)
	d = serveRESP(t, "", args...)
	c = d.client()
	wantReply(t, c, "CL.THROTTLE slow 9 1 3600", "0,10,1")
	wantReply(t, c, "CL.THROTTLE quick 4 2 1 0", "0,5,5")
	newAPI(t, d.Daemon).expect(t, http.StatusOK, "settle?cost=5&id="+id)
	id = newAPI(t, d.Daemon).expect(t, http.StatusOK, "reserve?key=k&cost=50").ID
	wantReply(t, c, "WEIR.SETTLE "+id+" COST 2", "1")
	wantReply(t, c, "WEIR.USAGE default k", "7,100")
}

func TestIntegrationOperatorsSeeThrottledKeys(t *testing.T) {
	const key = "sk-live-0123456789abcdef"
	log := filepath.Join(t.TempDir(), "denials")
	d := serveRESP(t, "", "--decision-log", log)
	c, operator, ctx, call := d.client(), admin.Client{Addr: d.Admin}, t.Context(), "CL.THROTTLE "+key+" 1 1 3600"
	wantReply(t, c, call+" 2", "0,2,0")
	wantReply(t, c, call, "1,2,0")

	var entries []admin.RecordEntry
	d.Await("the denial to be recorded", func() bool {
		entries = must(operator.Tail(ctx, admin.TailQuery{Key: key}, 10))(t)
		return len(entries) > 0
	})
	if e := entries[0]; e.Limit != "cl.throttle" || e.Terms != "1/h" || strings.Contains(e.Key, key) {
		t.Errorf("the record has %+v", e)
	}
	if top := must(operator.Top(ctx, "cl.throttle", 1, false))(t); len(top) != 1 || top[0].Key != entries[0].Key {
		t.Errorf("top has %+v", top)
	}
	if rows := must(operator.Reset(ctx, "cl.throttle", entries[0].Key))(t); !slices.ContainsFunc(rows, func(r admin.KeyStatus) bool { return r.Cleared == 2 }) {
		t.Errorf("the reset gave %+v", rows)
	}
	wantReply(t, c, call, "0,2,1")
	must(operator.Ban(ctx, "", "203.0.113.7", time.Hour))(t)
	wantReply(t, c, "CL.THROTTLE 203.0.113.7 9 1 1", "1,10,0")

	third := redis.NewClient(&redis.Options{Addr: d.addr, DB: 3})
	defer third.Close()
	wantReply(t, third, "CL.THROTTLE alice 9 1 3600 4", "0,10,6")
	if rows := must(operator.Inspect(ctx, "cl.throttle", "db:3=alice"))(t); rows[0].Used != 4 {
		t.Errorf("inspect gave %+v", rows)
	}
	wantExit(t, d.Daemon, 0)
	if text := string(must(os.ReadFile(log))(t)); !strings.Contains(text, entries[0].Key) || strings.Contains(text, key) {
		t.Errorf("the decision log has %s", text)
	}
}

func redisReads(t *testing.T, store *redistest.Server) (n int) {
	must(fmt.Sscan(store.Client().InfoMap(t.Context(), "stats").Item("Stats", "total_reads_processed"), &n))(t)
	return n
}

func TestIntegrationEveryVerbIsPipelinedToRedis(t *testing.T) {
	store := redistest.Start(t)
	c := serveRESP(t, "", "--config", rulesFile(t, "redis: redis://"+store.Addr+`
redis_timeout: 900ms
nodes: 2
limits:
  tokens: {rate: 10/day, algorithm: token-bucket, shared: true}
  strict: {rate: 10/day, algorithm: token-bucket, shared: true, ban: 1h}
`)).client()
	// pipeline sends each step for so many keys, and checks how the replies start.
	pipeline := func(keys int, steps ...[2]string) {
		p := c.Pipeline()
		for i := range keys * len(steps) {
			p.Do(t.Context(), words(fmt.Sprintf(steps[i%len(steps)][0], i/len(steps)))...)
		}
		for i, cmd := range must(p.Exec(t.Context()))(t) {
			if got := fmt.Sprint(cmd.(*redis.Cmd).Val()); !strings.HasPrefix(got, steps[i%len(steps)][1]) {
				t.Fatalf("%v: got %s, want %s", cmd.Args(), got, steps[i%len(steps)][1])
			}
		}
	}
	wantReply(t, c, "WEIR.USAGE tokens first", "0,10")
	const keys = 100
	before := redisReads(t, store)
	pipeline(keys,
		[2]string{"WEIR.PEEK tokens k%d COST 10", "[0 10 10 "},
		[2]string{"WEIR.TAKE tokens k%d COST 3", "[0 10 7 "},
		[2]string{"WEIR.USAGE tokens k%d", "[3 10 "},
		[2]string{"WEIR.CHARGE tokens k%d COST 12", "[0 10 0 "},
		[2]string{"WEIR.USAGE tokens k%d", "[15 10 "},
		[2]string{"WEIR.PEEK tokens k%d", "[1 10 0 "})
	if reads := redisReads(t, store) - before; reads > keys {
		t.Errorf("Redis read %d times for %d calls", reads, 6*keys)
	}
	// A peek sees the ban that the call before it has earned.
	pipeline(3,
		[2]string{"WEIR.TAKE strict k%d COST 6", "[0 10 4 "},
		[2]string{"WEIR.TAKE strict k%d COST 6", "[1 10 0 "},
		[2]string{"WEIR.PEEK strict k%d", "[1 10 0 "},
		[2]string{"WEIR.CHARGE strict k%d", "[0 10 0 "},
		[2]string{"WEIR.USAGE strict k%d", "[7 10 "})
}

func TestIntegrationTwoDaemonsShareThrottledKeys(t *testing.T) {
	store := redistest.Start(t)
	rules := "redis: redis://" + store.Addr + `
redis_timeout: 900ms
nodes: 2
limits:
  cl.throttle: {rate: unlimited, shared: true}
  tokens: {rate: 100/day, algorithm: token-bucket, shared: true}
`
	a, b := serveRESP(t, "", "--config", rulesFile(t, rules)), serveRESP(t, "", "--config", rulesFile(t, rules))
	clients := []*redis.Client{a.client(), b.client()}
	for i, v := range vectors[:8] {
		wantReply(t, clients[i%2], v[0], v[1])
	}
	wantReply(t, clients[0], "CL.THROTTLE odd 9 7 86400 4", "0,10,6,-1,49372")
	wantReply(t, clients[1], "CL.THROTTLE odd 9 7 86400 0", "0,10,6")
	wantReply(t, clients[1], "CL.THROTTLE odd 9 7 86400 11", "1,10,6,-1")
	wantReply(t, clients[1], "CL.THROTTLE odd 19 1 3600", "0,20,15")
	wantReply(t, clients[1], "CL.THROTTLE huge 999999999 700000 1 1000000", "0,1000000000,999000000,-1,2")
	id := lastPart(wantReply(t, clients[0], "WEIR.RESERVE tokens k COST 60", "0,100,40"))
	wantReply(t, clients[1], "WEIR.SETTLE "+id+" COST 10", "1")
	wantReply(t, clients[0], "WEIR.USAGE tokens k", "10,100")

	const calls, keys = 400, 100
	before, allowed := redisReads(t, store), 0
	for _, c := range clients {
		p := c.Pipeline()
		for i := range calls / 2 {
			p.Do(t.Context(), "CL.THROTTLE", fmt.Sprint("k", i%keys), 2, 1, 3600)
		}
		for _, cmd := range must(p.Exec(t.Context()))(t) {
			allowed += 1 - int(must(cmd.(*redis.Cmd).Int64Slice())(t)[0])
		}
	}
	reads := redisReads(t, store) - before
	if t.Logf("Redis read %d times for %d calls", reads, calls); allowed != 3*keys || reads > calls/5 {
		t.Errorf("%d calls were allowed, want %d; and Redis read %d times", allowed, 3*keys, reads)
	}
}

func TestIntegrationAShutdownSavesEveryAnsweredThrottle(t *testing.T) {
	const call = "CL.THROTTLE k 999999999 1 1"
	args := []string{"--state", filepath.Join(t.TempDir(), "state")}
	d := serveRESP(t, "", args...)
	c, began := d.dial(), time.Now()
	go func() { _ = sendUntilRefused(c, strings.Repeat(call+"\r\n", 1000), 100_000) }()
	answered := make(chan int, 1)
	go func() { answered <- countLines(c) / 6; c.Close() }()
	d.Await("some calls", func() bool { return d.Metric("weir_decisions_total", `outcome="allowed"`) > 10_000 })
	wantExit(t, d.Daemon, 0)
	if strings.Contains(d.Log(), "gave up waiting") {
		t.Error("the pipeline outlasted the grace")
	}
	n := int64(<-answered)
	used := 1e9 - must(serveRESP(t, "", args...).client().Do(t.Context(), words(call+" 0")...).Int64Slice())(t)[2]
	if refilled := int64(time.Since(began).Seconds()) + 1; used > n || used < n-refilled {
		t.Errorf("%d calls were answered, and %d units are used", n, used)
	}
}
