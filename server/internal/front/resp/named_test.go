package resp

import (
	"maps"
	"strings"
	"testing"
	"time"
)

func TestCommandsOnNamedLimits(t *testing.T) {
	serve(t, setup{}).dial().script(`
		WEIR.TAKE api k                         => [0 3 2 -1 20000 0]
		WEIR.PEEK api k COST 2                  => [0 3 2 -1 20000 0]
		WEIR.TAKE api k cost 3                  => [1 3 2 20000 20000 0]
		WEIR.CHARGE api k COST 4                => [0 3 0 -1 100000 0]
		WEIR.USAGE api k                        => [5 3 100000]
		WEIR.PEEK api k                         => [1 3 0 60000 100000 0]
		WEIR.TAKE api k TIER paid               => [0 30 24 -1 12000 0]
		WEIR.TAKE api k TIER staff              => [0 -1 -1 -1 0 0]
		WEIR.USAGE api j TIER staff             => [0 -1 0]
		WEIR.TAKE api acme                      => [0 3 2 -1 20000 0]
		WEIR.TAKE api acme Client COST 5        => [0 300 295 -1 1000 0]
		WEIR.TAKE api j BURST 7 RATE 1/s        => [0 7 6 -1 1000 0]
		WEIR.TAKE queue k                       => [0 10 9 -1 100 0]
		WEIR.TAKE queue k                       => [0 10 8 -1 200 100]`)
}

func TestAMistakeRefusesOnlyItsCommand(t *testing.T) {
	serve(t, setup{}).dial().script(`
		WEIR.TAKE api k                  => [0 3 2 -1 20000 0]
		WEIR.TAKE nope k                 => -NOTFOUND unknown limit "nope": the limits are api, ...
		WEIR.TAKE api k COST 4           => -IMPOSSIBLE the cost can never fit...
		WEIR.TAKE streams k              => -IMPOSSIBLE limit "streams" counts calls in flight...
		WEIR.CHARGE streams k            => -IMPOSSIBLE limit "streams" counts calls in flight...
		WEIR.PEEK api k COST 4           => -IMPOSSIBLE the cost can never fit...
		WEIR.TAKE api CLIENT acme        => -ERR CLIENT comes after the id...
		WEIR.TAKE api k COST -1          => -ERR cost must be a whole number from 0 up...
		WEIR.TAKE api k 2                => -ERR '2' needs a name before it...
		WEIR.TAKE api k COST 1 COST 2    => -ERR cost is given twice
		WEIR.TAKE api k TTL 1s           => -ERR unknown parameter "ttl"...
		WEIR.TAKE api k KEY j            => -ERR unknown parameter "key"...
		WEIR.TAKE api k RATE fast        => -ERR rate: ...
		WEIR.RESERVE api k TTL 30        => -ERR ttl must be a duration such as 30s...
		WEIR.TAKE api                    => -ERR wrong number of arguments for 'weir.take' command
		WEIR.SETTLE nope COST 1          => -NOTFOUND the reservation is unknown or has expired
		WEIR.TAKE api k                  => [0 3 1 -1 40000 0]`)
}

func TestReservations(t *testing.T) {
	r := serve(t, setup{})
	c := r.dial()
	reserve := func(args string) string {
		return strings.Fields(strings.Trim(c.do("WEIR.RESERVE "+args), "[]"))[resultLen]
	}
	ids := strings.NewReplacer("ESTIMATE", reserve("tokens k COST 60"), "PLACE", reserve("streams k TTL 10s"))
	c.script(ids.Replace(`
		WEIR.RESERVE tokens k COST 60   => [1 100 40 720000 2160000 0 $-1]
		HELLO 3                         => {...
		WEIR.RESERVE streams k          => [1 1 0 1000 0 0 _]
		WEIR.RESERVE tokens j           => [0 100 99 ...
		WEIR.RESERVE tokens j           => -TRYAGAIN the daemon is at its limit of 3 ...
		WEIR.SETTLE ESTIMATE            => -ERR missing cost
		WEIR.SETTLE ESTIMATE COST 10    => 1
		WEIR.SETTLE ESTIMATE COST 0     => 0
		WEIR.USAGE tokens k             => [10 100 360000]
		WEIR.RENEW PLACE TTL 1min       => OK`))
	r.clock.Advance(30 * time.Second)
	c.script(ids.Replace(`
		WEIR.PEEK streams k    => [1 ...
		WEIR.SETTLE PLACE      => 1
		WEIR.RENEW PLACE       => -NOTFOUND ...
		WEIR.PEEK streams k    => [0 ...`))
}

func TestCommandsAreCountedByStatus(t *testing.T) {
	r := serve(t, setup{})
	r.dial().script(`
		CL.THROTTLE k 0 1 1  => [0 ...
		WEIR.TAKE api k      => [0 ...
		CL.THROTTLE k 0 1 1  => [1 ...
		CL.THROTTLE k 0 1 1  => [1 ...
		CL.THROTTLE k        => -Cell ...
		WEIR.TAKE nope k     => -NOTFOUND ...
		WEIR.PEEK api k COST 3 => [1 ...
		PING                 => PONG
		GET k                => -ERR unknown command 'GET'...`)
	want := map[string]map[int]int64{
		"cl.throttle": {200: 1, 429: 2, 400: 1}, "weir.take": {200: 1, 404: 1}, "weir.peek": {429: 1}, "other": {200: 1, 400: 1},
	}
	for _, route := range r.Traffic() {
		got := maps.Collect(route.Statuses)
		if maps.DeleteFunc(got, func(_ int, n int64) bool { return n == 0 }); !maps.Equal(got, want[route.Name]) {
			t.Errorf("%s: counted %v, want %v", route.Name, got, want[route.Name])
		}
		if timed, _, _ := route.Durations(); route.Name == "cl.throttle" && timed != 3 {
			t.Errorf("%d decisions were timed, want 3", timed)
		}
	}
}
