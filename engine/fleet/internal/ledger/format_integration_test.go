//go:build integration

package ledger

import (
	"math/big"
	"math/rand/v2"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir/engine"
	"github.com/weir/weir/internal/redistest"
)

// oldScript returns a script of the first release, which takes its time from two further arguments.
func oldScript(t *testing.T, name string) (source string) {
	for _, file := range []string{"call", name} {
		text, err := os.ReadFile("testdata/first-release/" + file + ".lua")
		if err != nil {
			t.Fatal(err)
		}
		source += string(text)
	}
	return strings.Replace(source, "redis.call('TIME')", "{ARGV[4], ARGV[5]}", 1)
}

// runOld has such a script refund and then take. It returns the units that were free in between.
func (r *rig) runOld(source string, cost int64, refunds ...Grant) (free int64, receipt Receipt) {
	r.Helper()
	var grants, costs []byte
	for _, g := range refunds {
		grants = pack(grants, g.Units, g.Receipt.Generation, g.Receipt.at, g.Receipt.used, g.Receipt.returned)
	}
	if cost > 0 {
		costs = pack(nil, cost)
	}
	header := pack(nil, r.params.capacity, r.params.tickRate, r.params.unit, 1, 0, 0, 1, 0, 0)
	reply, err := r.client.Eval(r.Context(), source, []string{r.key}, header, grants, costs, r.now.Unix(), r.now.Nanosecond()/1000).Text()
	if err != nil {
		r.Fatal(err)
	}
	return word(reply, 0), Receipt{Generation: word(reply, 4), at: word(reply, 5), used: word(reply, 6), returned: word(reply, 7)}
}

// Old and new scripts take turns at random on one key, and refund their own grants. Both must always
// see the same usage, which is never less than if the refunded units had not been taken at all.
func TestIntegrationBesideTheFirstRelease(t *testing.T) {
	t.Parallel()
	client := redistest.Start(t).Client()
	for a, name := range map[engine.Algorithm]string{engine.TokenBucket: "bucket", engine.FixedWindow: "window", engine.SlidingLog: "log"} {
		t.Run(name, func(t *testing.T) {
			r, old := newRig(t, client, engine.Limit{Algorithm: a, Rate: 10, Per: time.Second}), oldScript(t, name)
			rng := rand.New(rand.NewPCG(5, 6))
			var history []event
			helped := map[bool]int{}
			for step := range 1200 {
				r.advance(time.Duration(1+rng.IntN(1+rng.IntN(150))) * time.Millisecond)
				before := r.run(Op{Verb: Peek}).Used
				if i := len(history) - 1 - rng.IntN(6); i >= 0 && history[i].open {
					e := &history[i]
					back := Grant{Units: 1 + rng.Int64N(e.Units), Receipt: e.Receipt}
					if e.Units, e.open = e.Units-back.Units, false; e.old {
						r.runOld(old, 0, back)
					} else {
						r.run(Op{Verb: Tell, More: &More{Refunds: []Grant{back}}})
					}
					if r.run(Op{Verb: Peek}).Used < before {
						helped[e.old]++
					}
				} else if before < 10 {
					e := event{at: r.now, open: true, old: rng.IntN(2) == 0, Grant: Grant{Units: 1 + rng.Int64N(10-before)}}
					if e.old {
						_, e.Receipt = r.runOld(old, e.Units)
					} else {
						e.Grant = r.take(e.Units)
					}
					history = append(history, e)
				}

				used, want := r.run(Op{Verb: Peek}).Used, replay(a, history, r.now)
				if free, _ := r.runOld(old, 0); free != 10-used {
					t.Fatalf("step %d: the old script has %d free, and the new one %d used", step, free, used)
				}
				if c := big.NewRat(used, 1).Cmp(want); c < 0 || c > 0 && !a.IsBucket() {
					t.Fatalf("step %d: %d units are counted, yet %s are in use", step, used, want.FloatString(2))
				}
			}
			if helped[true] < 50 || helped[false] < 50 {
				t.Errorf("too few refunds gave anything back: %v", helped)
			}
		})
	}
}

type event struct {
	Grant
	at        time.Time
	open, old bool
}

// replay returns what a history has used of 10 a second.
func replay(a engine.Algorithm, history []event, now time.Time) *big.Rat {
	used, last := new(big.Rat), now
	for _, e := range append(history[:len(history):len(history)], event{at: now}) {
		switch {
		case a.IsBucket():
			if used.Sub(used, big.NewRat(max(0, e.at.Sub(last).Milliseconds()), 100)).Sign() < 0 {
				used.SetInt64(0)
			}
		case now.Sub(e.at) >= time.Second || a.IsAligned() && e.at.Unix() != now.Unix():
			continue
		}
		used, last = used.Add(used, big.NewRat(e.Units, 1)), e.at
	}
	return used
}
