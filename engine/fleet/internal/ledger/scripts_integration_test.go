//go:build integration

package ledger

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/weir/weir/engine"
	"github.com/weir/weir/internal/redistest"
)

// These tests cover what a limiter's verbs cannot bring about. Package fuzz holds the scripts to the
// exact model.

// A rig runs the real scripts on one key, at times of the test's choosing. Those lie in the
// future, so that the key outlasts the test.
type rig struct {
	*testing.T
	client *redis.Client
	key    string
	params *Params
	now    time.Time
}

func newRig(t *testing.T, client *redis.Client, limit engine.Limit) *rig {
	r := &rig{T: t, client: client, key: new(Namespace).Key(t.Name()), now: time.Now().Add(48 * time.Hour).Truncate(24 * time.Hour)}
	r.setLimit(limit)
	return r
}

func (r *rig) setLimit(limit engine.Limit) {
	var err error
	if r.params, err = NewParams(limit); err != nil {
		r.Fatal(err)
	}
}

func (r *rig) advance(d time.Duration) { r.now = r.now.Add(d) }

// try returns the Op with its reply.
func (r *rig) try(op Op) *Op {
	r.Helper()
	op.Key, op.Params = r.key, r.params
	c := &Call{Ops: []*Op{&op}, At: r.now.UnixMicro()}
	s, keys, args := c.request()
	reply, err := r.client.Eval(r.Context(), s.Source, keys, args[0]).Text()
	if err = errors.Join(err, c.decode(reply)); err != nil {
		r.Fatal(err)
	}
	return &op
}

func (r *rig) run(op Op) Reply {
	r.Helper()
	done := r.try(op)
	if done.Err != nil {
		r.Fatal(done.Err)
	}
	return done.Reply
}

func (r *rig) take(cost int64) Grant {
	r.Helper()
	reply := r.run(Op{Verb: Take, Cost: cost, More: &More{Reserves: true}})
	if !reply.Admitted {
		r.Fatalf("%d was refused with %d used", cost, reply.Used)
	}
	return Grant{Units: cost, Receipt: reply.Receipt}
}

func (r *rig) wantUsed(want int64, refunds ...Grant) {
	r.Helper()
	if got := r.run(Op{Verb: Tell, More: &More{Refunds: refunds}}).Used; got != want {
		r.Errorf("%d units are used, want %d", got, want)
	}
}

func TestIntegrationScripts(t *testing.T) {
	t.Parallel()
	client := redistest.Start(t).Client()
	for _, a := range engine.Algorithms() {
		for name, test := range map[string]func(*rig){
			"refund after a loss of data": func(r *rig) {
				g := r.take(10)
				client.Del(r.Context(), r.key)
				r.advance(time.Microsecond)
				r.take(10)
				r.wantUsed(10, g)
			},
			"clock set back": func(r *rig) {
				r.take(8)
				r.advance(-time.Hour)
				r.take(2)
				r.advance(time.Hour)
				r.wantUsed(10)
				r.advance(2 * time.Second)
				r.wantUsed(0)
			},
			"switching rates lowers no usage, and keeps refunds": func(r *rig) {
				g := r.take(8)
				for _, rate := range []int64{97, 3, 999_983, 7, 10} {
					r.setLimit(engine.Limit{Algorithm: a, Rate: rate, Per: time.Second})
					r.run(Op{Verb: Tell, More: &More{Charge: 1}})
				}
				r.wantUsed(13)
				g.Units = 6
				r.wantUsed(7, g)
			},
			"peek and denial write nothing": func(r *rig) {
				r.run(Op{Verb: Peek, Cost: 3})
				if client.Exists(r.Context(), r.key).Val() != 0 {
					r.Error("a peek wrote the key")
				}
				r.take(9)
				before := client.Dump(r.Context(), r.key).Val()
				r.advance(time.Millisecond)
				r.run(Op{Verb: Take, Cost: 2})
				if client.Dump(r.Context(), r.key).Val() != before {
					r.Error("a denial changed the key")
				}
			},
			"the key expires once it has rested": func(r *rig) {
				reset := r.run(Op{Verb: Take, Cost: 7}).Reset + time.Hour // which a test's time adds
				if ttl := client.PTTL(r.Context(), r.key).Val(); ttl > reset+2*time.Millisecond || ttl < reset-time.Minute {
					r.Errorf("it expires in %v, want %v", ttl, reset)
				}
			},
			"the largest charges saturate": func(r *rig) {
				var last int64
				for range 5 {
					used := r.run(Op{Verb: Tell, More: &More{Charge: MaxCharge}}).Used
					if r.advance(time.Microsecond); used < max(20, last) {
						r.Fatalf("the usage went from %d to %d", last, used)
					}
					last = used
				}
			},
		} {
			t.Run(fmt.Sprint(a, " ", name), func(t *testing.T) {
				test(newRig(t, client, engine.Limit{Algorithm: a, Rate: 10, Per: time.Second}))
			})
		}
	}
}

func TestIntegrationManyHoldsKeepTheValueSmall(t *testing.T) {
	t.Parallel()
	r := newRig(t, redistest.Start(t).Client(), engine.Limit{Rate: 1, Per: time.Second, Burst: 1_000_000})
	var grants []Grant
	for range 500 {
		grants = append(grants, r.take(1000))
		r.advance(time.Second)
	}
	if size := len(r.client.Get(r.Context(), r.key).Val()); size > 600 {
		t.Errorf("the value has %d bytes", size)
	}
	for i := range grants {
		grants[i].Units = 500
	}
	r.wantUsed(500*500-500, grants...)
}

func TestIntegrationLongLogRefundsAtBothEnds(t *testing.T) {
	t.Parallel()
	r := newRig(t, redistest.Start(t).Client(), engine.Limit{Algorithm: engine.SlidingLog, Rate: 10_000, Per: time.Hour})
	var grants []Grant
	for range 1100 {
		grants = append(grants, r.take(2))
		r.advance(time.Second)
	}
	r.wantUsed(2200-6, grants[0], grants[20], grants[1099])
	if got, want := r.run(Op{Verb: Peek, Cost: 10_000 - 2194 + 39}).Wait, time.Hour-1100*time.Second+21*time.Second; got != want {
		t.Errorf("the wait is %v, want %v", got, want)
	}
}

func TestIntegrationCalendarOutsideItsPeriodsChangesNothing(t *testing.T) {
	t.Parallel()
	r := newRig(t, redistest.Start(t).Client(), engine.Limit{Algorithm: engine.FixedWindow, Rate: 10, Per: engine.Month})
	now := r.now.UnixMicro()
	for _, from := range []int64{now + 1, now - 3} {
		op := r.try(Op{Verb: Take, Cost: 1, More: &More{Periods: [4]int64{from, from + 1, from + 2, from + 3}}})
		if !errors.Is(op.Err, ErrMistimed) || op.Reply.At != now || r.client.Exists(r.Context(), r.key).Val() != 0 {
			t.Errorf("got %+v, %v", op.Reply, op.Err)
		}
	}
}
