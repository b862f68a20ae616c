package fleet_test

import (
	"strings"
	"testing"
	"time"

	"github.com/weir/weir/engine"
	"github.com/weir/weir/engine/fleet"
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
		if s.take(4).Allowed {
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

func TestRefundInAnOutageOfAnEarlierAdmissionIsDropped(t *testing.T) {
	simulateLeased(t, 20, func(s *simulation) {
		hold := s.reserve(5)
		s.beginOutage()
		hold.Settle(0)
		s.endOutage()
		s.wantUsed(5)
	})
}
