package fleet_test

import (
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/weir/weir/engine"
	"github.com/weir/weir/engine/fleet"
	"github.com/weir/weir/engine/fleet/internal/ledger"
	"github.com/weir/weir/engine/fleet/internal/link"
)

func TestOutageLimitsAtTheShareByTheNodesClock(t *testing.T) {
	simulate(t, engine.Limit{Rate: 10, Per: time.Second}, func(s *simulation) {
		s.ledger.setError(errLedgerDown)
		s.admit(5)
		s.deny(1, 200*time.Millisecond)
		s.advance(200 * time.Millisecond)
		s.admit(1)
		want := fleet.Stats{Degraded: true, Outages: 1, RedisCalls: 1, LocalDecisions: 3, Keys: 1}
		if got := s.limiter.Stats(); got != want {
			s.Errorf("got %+v, want %+v", got, want)
		}
	})
}

func TestNodeThatStartsWithoutItsLedgerIsDegraded(t *testing.T) {
	simulate(t, engine.Limit{Rate: 10, Per: year}, func(s *simulation) {
		s.ledger.setError(errLedgerDown)
		if got := s.addNode().Stats(); !got.Degraded || !strings.Contains(s.log.String(), errLedgerDown.Error()) {
			s.Errorf("before any call: %+v, and the log %q", got, s.log.String())
		}
	})
}

func TestRejoiningTakesTwoProbesInARow(t *testing.T) {
	simulate(t, engine.Limit{Rate: 10, Per: year}, func(s *simulation) {
		s.advance(time.Second)
		s.beginOutage()
		outcomes := []error{errLedgerDown, nil, errLedgerDown, nil, nil}
		for _, err := range outcomes {
			s.wantDegraded(true)
			s.ledger.setError(err)
			s.advance(sweepPeriod)
		}
		s.wantDegraded(false)
		s.advance(time.Second)
		if got, want := s.ledger.probeCount(), 1+len(outcomes); got != want {
			s.Errorf("%d probes, want %d: one at the start, and one for each sweep of the outage", got, want)
		}
		if log := s.log.String(); strings.Count(log, "\n") != 2 || !strings.Contains(log, "after=1.25s") {
			s.Errorf("the log is %q", log)
		}
	})
}

func TestRejoiningReportsTheDebtOnce(t *testing.T) {
	simulateLeased(t, 20, func(s *simulation) {
		s.admit(2)
		s.beginOutage()
		s.admit(3)
		s.reserve(6).Settle(4)
		if s.take(3).Allowed {
			s.Fatal("more than the share was admitted")
		}
		s.advance(5 * time.Second)
		s.wantKeys(1)
		s.endOutage()
		s.wantUsed(2 + 3 + 4)
		s.advance(2 * time.Second)
		s.wantKeys(0)
		s.wantCalls(2)
		s.admit(11) // the whole limit applies again
		s.wantUsed(20)
	})
}

func TestDebtLeavesOutWhatHasRefilled(t *testing.T) {
	simulate(t, engine.Limit{Rate: 2, Per: time.Second, Burst: 20}, func(s *simulation) {
		s.beginOutage()
		s.admit(10)
		s.advance(3*time.Second - 2*sweepPeriod)
		s.endOutage()
		if got := s.wantCalls(1)[0].Charge; got != 7 {
			s.Errorf("charged %d, want 10 less three seconds at the node's share", got)
		}
	})
}

func TestLeaseIsSpentInAnOutageAndGoesBackAfterIt(t *testing.T) {
	simulateLeased(t, 1000, func(s *simulation) {
		s.leaseForty()
		s.beginOutage()
		s.admit(5)
		if got := s.limiter.Stats().LocalDecisions; got != 0 {
			s.Errorf("%d decisions used the share though the lease was valid", got)
		}
		s.advance(5 * time.Second)
		s.endOutage()
		s.wantUsed(47)
	})
}

func TestRefundInAnOutageOfAnEarlierAdmissionFollowsIt(t *testing.T) {
	simulateLeased(t, 20, func(s *simulation) {
		hold := s.reserve(5)
		s.beginOutage()
		hold.Settle(0)
		s.advance(time.Minute)
		s.wantUsed(5)
		s.endOutage()
		s.wantUsed(0)
	})
}

func TestOutageStartsFromWhatTheNodeLastKnew(t *testing.T) {
	for _, idle := range []time.Duration{0, time.Minute} {
		for used, share := range map[int64]int64{20: 0, 19: 1, 12: 4, 1: 10} {
			simulateLeased(t, 20, func(s *simulation) {
				s.admit(used)
				s.advance(idle)
				s.beginOutage()
				s.advance(2 * time.Second)
				if got := race(30, "key", s.limiter); got != share {
					s.Errorf("with %d of 20 used, and %v idle, one of two nodes admitted %d, want %d", used, idle, got, share)
				}
				s.endOutage()
				s.wantUsed(used + share)
			})
		}
	}
}

func TestOutageKnowsOfAResetAndOfRest(t *testing.T) {
	simulate(t, engine.Limit{Rate: 10, Per: 10 * time.Second}, func(s *simulation) {
		s.admit(10)
		s.advance(2 * time.Second)
		if err := s.addNode().Reset("key"); err != nil {
			s.Fatal(err)
		}
		s.admit(2)
		s.limiter.Take("rests", 10)
		s.beginOutage()
		s.admit(4)
		if s.advance(11 * time.Second); !s.limiter.Take("rests", 5).Allowed {
			s.Error("a key that has rested since is still denied")
		}
	})
}

func TestCostAboveTheShareBecomesDebt(t *testing.T) {
	simulate(t, engine.Limit{Rate: 60, Per: time.Minute}, func(s *simulation) {
		s.beginOutage()
		s.admit(40)
		s.deny(1, 22*time.Second)
		s.deny(40, 80*time.Second)
		s.advance(80 * time.Second)
		s.admit(40)
	})
}

func TestOnOutage(t *testing.T) {
	for mode, want := range map[fleet.OnOutage]struct{ admitted, reported int64 }{
		fleet.Share: {10, 10}, fleet.Allow: {50, 20}, fleet.Deny: {0, 0},
	} {
		simulateLeased(t, 20, func(s *simulation) {
			s.limiter.SetOnOutage(mode)
			s.limiter.SetConfirming(true)
			s.beginOutage()
			claims, results := make([]fleet.Claim, 50), make([]fleet.Result, 50)
			for i := range claims {
				claims[i] = fleet.Claim{Limiter: s.limiter, Key: "key", Cost: 1}
			}
			fleet.DecideEach(claims, results)
			for i, r := range results {
				if r.Allowed != (int64(i) < want.admitted) || r.Allowed != (r.RetryAfter == 0) || !r.Local || r.Confirmed {
					s.Fatalf("mode %d, call %d: %+v", mode, i, r)
				}
			}
			s.deny(21, engine.Never)
			s.endOutage()
			s.wantUsed(want.reported)
		})
	}
}

func TestChargeAndOverageInAnOutageAreReported(t *testing.T) {
	simulateLeased(t, 20, func(s *simulation) {
		before := s.reserve(2)
		s.beginOutage()
		s.reserve(1).Settle(4)
		before.Settle(7)
		if d := s.limiter.Charge("key", 30); !d.Allowed || d.Remaining != 0 {
			s.Errorf("the charge got %+v", d)
		}
		s.endOutage()
		s.wantUsed(4 + 7 + 30)
	})
}

// Redis may yet run a call that it has not answered, so reporting it would count it twice.
func TestUnansweredCallIsNotReported(t *testing.T) {
	simulateLeased(t, 20, func(s *simulation) {
		s.ledger.setError(link.ErrUnanswered)
		s.admit(3)
		s.endOutage()
		s.wantUsed(0)
	})
}

// A slowLedger needs 30 µs for each Op, and counts the round trips that are therefore late.
type slowLedger struct {
	*memoryLedger
	late atomic.Int64
}

func (l *slowLedger) Run(deadline time.Time, calls ...*ledger.Call) {
	done := time.Now()
	for _, c := range calls {
		done = done.Add(time.Duration(len(c.Ops)) * 30 * time.Microsecond)
	}
	if l.memoryLedger.Run(deadline, calls...); done.After(deadline) {
		l.late.Add(1)
	}
}

func TestReportAfterAnOutageFitsAShortTimeout(t *testing.T) {
	simulate(t, engine.Limit{Rate: 10, Per: year}, func(s *simulation) {
		slow := &slowLedger{memoryLedger: s.ledger}
		node, err := fleet.NewNodeWithLedger(slow, 2, fleet.WithClock(s.clock), fleet.WithTimeout(5*time.Millisecond), logTo(&s.log))
		if err != nil {
			s.Fatal(err)
		}
		defer node.Close()
		s.limiter = newLimiter(s.T, node, s.ledger.limit)
		s.beginOutage()
		for i := range 500 {
			s.limiter.Allow(strconv.Itoa(i))
		}
		s.advance(sweepPeriod)
		s.endOutage()
		if s.wantUsed(500); slow.late.Load() > 0 {
			s.Errorf("%d round trips were late", slow.late.Load())
		}
	})
}

func TestHoldFromAnOutageIsRefundedAfterIt(t *testing.T) {
	simulateLeased(t, 20, func(s *simulation) {
		s.beginOutage()
		during, after := s.reserve(4), s.reserve(5)
		s.ledger.setError(nil)
		resume := s.ledger.stall()
		defer resume()
		s.advance(2 * sweepPeriod)
		during.Settle(1) // while the report is in flight
		resume()
		s.advance(time.Minute)
		s.wantUsed(1 + 5)
		after.Settle(2)
		s.wantUsed(1 + 2)
	})
}

func TestCloseInAnOutageLogsWhatIsLost(t *testing.T) {
	simulate(t, engine.Limit{Rate: 20, Per: year}, func(s *simulation) {
		hold := s.reserve(5)
		s.beginOutage()
		hold.Settle(1)
		s.limiter.Charge("key", 7)
		fleet.Decide(fleet.Claim{Limiter: s.limiter, Key: "other", Cost: 2, Verb: fleet.Reserve, TTL: time.Hour})
		if err := fleet.NodeOf(s.limiter).Close(); err != nil {
			s.Fatal(err)
		}
		if want := `is lost" changes=3`; !strings.Contains(s.log.String(), want) {
			s.Errorf("the log lacks %q: %s", want, s.log.String())
		}
	})
}

func TestALimiterThatClosesInAnOutageIsReportedAfterIt(t *testing.T) {
	simulate(t, engine.Limit{Rate: 1000, Per: year}, func(s *simulation) {
		s.leaseForty()
		s.beginOutage()
		s.limiter.Charge("other", 7)
		if err := s.limiter.Close(); err != nil {
			s.Fatal(err)
		}
		s.endOutage()
		s.wantUsed(42 + 7)
	})
}
