package fleet_test

import (
	"strconv"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir/weir/engine"
	"github.com/weir/weir/engine/fleet"
)

// simulateLeased runs the test for each leased algorithm, at a rate too slow to refill a unit meanwhile.
func simulateLeased(t *testing.T, capacity int64, test func(*simulation), opts ...fleet.LimiterOption) {
	for _, a := range []engine.Algorithm{engine.TokenBucket, engine.FixedWindow} {
		t.Run(a.String(), func(t *testing.T) {
			simulate(t, engine.Limit{Algorithm: a, Rate: capacity, Per: year}, test, opts...)
		})
	}
}

func TestNilClockIsRefused(t *testing.T) {
	_, err := fleet.NewNodeWithLedger(new(memoryLedger), 2, fleet.WithClock(nil))
	wantError(t, err, "clock is nil")
}

func TestKeySeenOnceTakesNoLease(t *testing.T) {
	simulateLeased(t, 1000, func(s *simulation) {
		s.admit(7)
		s.wantUsed(7)
		s.advance(time.Second - 1)
		s.wantKeys(1)
		s.advance(1)
		s.wantKeys(0)
		s.wantCalls(1)
	})
}

func TestLeaseFollowsDemand(t *testing.T) {
	simulateLeased(t, 100_000, func(s *simulation) {
		var spent int64
		for _, perSecond := range []int64{100, 1000, 200} {
			s.ledger.newCalls()
			var largest int64 // in the last of the five seconds
			for i := range 5 * perSecond {
				s.advance(time.Second / time.Duration(perSecond))
				s.admit(1)
				if spent++; i >= 4*perSecond {
					largest = max(largest, s.ledger.used()-spent)
				}
			}
			if want := perSecond / 2; largest < want*9/10 || largest > want*11/10 {
				s.Errorf("at %d a second the lease is %d, want about %d", perSecond, largest, want)
			}
			if calls := len(s.ledger.newCalls()); calls > 40 {
				s.Errorf("five seconds at %d a second made %d calls", perSecond, calls)
			}
		}
	})
}

func TestLeaseIsCapped(t *testing.T) {
	// The bucket refills so fast that only the cap, and not the remaining budget, bounds the request.
	simulate(t, engine.Limit{Rate: 100_000, Per: time.Second, Burst: 1000}, func(s *simulation) {
		s.admit(1000)
		s.advance(10 * time.Millisecond)
		s.admit(1)
		if got := s.wantCalls(2)[1].Lease.Units; got != 250 {
			s.Errorf("the node asked for %d, want the capacity over twice the nodes", got)
		}
	})
}

func TestLeasesShrinkAndStrandNothing(t *testing.T) {
	simulateLeased(t, 1000, func(s *simulation) {
		for spent := int64(1); spent <= 1000; spent++ {
			s.admit(1)
			if held, rest := s.ledger.used()-spent, 1000-spent; held > min(250, rest*3/4) {
				s.Fatalf("with %d units unspent the node holds %d", rest, held)
			}
		}
		if s.take(1).Allowed {
			s.Error("a unit beyond the capacity was admitted")
		}
	})
}

func TestSmallLimitIsNotLeased(t *testing.T) {
	simulateLeased(t, 99, func(s *simulation) {
		for spent := range int64(99) {
			s.admit(1)
			s.wantUsed(spent + 1)
		}
		s.wantCalls(99)
	})
}

func TestKeyBeyondMaxKeysIsNotLeased(t *testing.T) {
	simulateLeased(t, 1000, func(s *simulation) {
		s.limiter.Allow("fills the table")
		s.admit(40)
		s.admit(1)
		s.wantUsed(42)
		s.wantKeys(1)
	}, fleet.WithMaxKeys(1))
}

func TestLeaseIsRenewedWithAQuarterLeft(t *testing.T) {
	simulateLeased(t, 1000, func(s *simulation) {
		s.leaseForty()
		s.admit(29)
		s.wantCalls(0)

		resume := s.ledger.stall()
		defer resume()
		s.admit(1)
		s.admit(4) // from the old lease, while the renewal is in flight
		resume()
		synctest.Wait()
		renewal := s.wantCalls(1)[0]
		if renewal.Cost != 0 || len(renewal.Refunds) != 0 || renewal.Reply.Leased == 0 {
			s.Fatalf("the renewal was %+v", renewal)
		}
		// The old lease's last 6 units are carried over, and go back with the new ones.
		s.advance(time.Second)
		s.wantUsed(42 + 29 + 1 + 4)
	})
}

func TestLeaseLapsesAndGoesBack(t *testing.T) {
	simulateLeased(t, 1000, func(s *simulation) {
		s.leaseForty()
		s.advance(time.Second - 1)
		s.admit(5)
		s.wantCalls(0)
		s.advance(1)
		s.wantUsed(47)
		s.advance(time.Second)
		s.wantKeys(0)
		s.wantCalls(1)
	})
}

func TestLapsedLeaseIsNotSpentBeforeTheSweep(t *testing.T) {
	simulateLeased(t, 1000, func(s *simulation) {
		s.advance(time.Millisecond) // so that the lease lapses between two sweeps
		s.leaseForty()
		s.advance(time.Second - time.Millisecond)
		s.advance(time.Millisecond)
		s.wantCalls(0)
		s.admit(1)
		if c := s.wantCalls(1)[0]; len(c.Refunds) != 1 || c.Refunds[0].Units != 40 {
			s.Errorf("the call gave back %+v, want the 40 unspent units", c.Refunds)
		}
	})
}

func TestCloseGivesLeasesBack(t *testing.T) {
	simulateLeased(t, 1000, func(s *simulation) {
		s.leaseForty()
		if err := s.limiter.Close(); err != nil {
			s.Fatal(err)
		}
		s.wantUsed(42)
		s.admit(1)
		s.wantUsed(43)
	})
}

func TestLeaseEndsWithItsWindow(t *testing.T) {
	simulate(t, engine.Limit{Algorithm: engine.FixedWindow, Rate: 1000, Per: 200 * time.Millisecond}, func(s *simulation) {
		other := s.addNode()
		s.leaseForty()
		s.advance(199 * time.Millisecond)
		s.admit(1)
		s.wantCalls(0)

		s.advance(time.Millisecond)
		if !other.Take("key", 1000).Allowed {
			s.Fatal("the new window was not empty")
		}
		s.deny(1, 200*time.Millisecond)
		s.wantUsed(1000)
	})
}

func TestRenewalCarriesNothingIntoTheNextWindow(t *testing.T) {
	simulate(t, engine.Limit{Algorithm: engine.FixedWindow, Rate: 1000, Per: 200 * time.Millisecond}, func(s *simulation) {
		other := s.addNode()
		s.leaseForty()
		s.advance(190 * time.Millisecond)
		resume := s.ledger.stall()
		defer resume()
		s.admit(30) // leaves 10, and starts a renewal that the next window answers
		s.advance(10 * time.Millisecond)
		resume()
		synctest.Wait()
		leased := s.wantCalls(1)[0].Reply.Leased
		if !other.Take("key", 1000-leased).Allowed {
			s.Fatal("the rest of the new window was not free")
		}
		s.deny(leased+1, 200*time.Millisecond)
	})
}

func TestDenialIsRememberedUntilTheCostFits(t *testing.T) {
	simulate(t, engine.Limit{Rate: 10, Per: time.Second}, func(s *simulation) {
		s.admit(8)
		s.deny(5, 300*time.Millisecond)
		s.wantCalls(2)

		s.advance(300*time.Millisecond - 1)
		s.deny(5, 1)
		if d, denied := s.limiter.Recall("key", 5); !denied || d.RetryAfter != 1 {
			s.Errorf("Recall gave %+v, %t", d, denied)
		}
		if _, denied := s.limiter.Recall("key", 4); denied {
			s.Error("a smaller cost, which fits, is recalled as denied")
		}
		s.wantCalls(0)

		s.advance(1)
		s.admit(5)
	})
}

func TestDenialIsRememberedForASecondAtMost(t *testing.T) {
	simulate(t, engine.Limit{Algorithm: engine.FixedWindow, Rate: 5, Per: time.Hour}, func(s *simulation) {
		s.admit(5)
		if err := s.addNode().Reset("key"); err != nil {
			s.Fatal(err)
		}
		s.advance(time.Second - 1)
		s.deny(1, time.Hour-time.Second+1)
		s.wantCalls(1)
		s.advance(1)
		s.admit(1)
	})
}

func TestBusyKeyLetsAnEmptyBucketRefill(t *testing.T) {
	simulate(t, engine.Limit{Rate: 1000, Per: time.Second}, func(s *simulation) {
		s.admit(1000)
		s.advance(time.Millisecond)
		s.admit(1)
		s.wantCalls(2)
		s.advance(99 * time.Millisecond)
		s.deny(1, time.Millisecond)
		s.wantCalls(0)
		s.advance(time.Millisecond)
		s.admit(1)
		if got := s.wantCalls(1)[0].Reply.Leased; got != 99 {
			s.Errorf("the node leased %d, want the other 99 that had refilled", got)
		}
	})
}

// A distant Redis leaves no time to wait for another round trip first.
func TestNoCallerQueuesBehindARoundTrip(t *testing.T) {
	simulateLeased(t, 5, func(s *simulation) {
		resume := s.ledger.stall()
		defer resume()
		var admitted atomic.Int64
		for i := range int64(8) {
			go func() {
				if s.limiter.Allow("key") {
					admitted.Add(1)
				}
			}()
			if synctest.Wait(); s.limiter.Stats().RedisCalls != i+1 {
				s.Fatalf("caller %d has not been sent: %+v", i, s.limiter.Stats())
			}
		}
		resume()
		if synctest.Wait(); admitted.Load() != 5 {
			s.Errorf("admitted %d of 5", admitted.Load())
		}
	})
}

func TestCallerIsNotDeniedWhatItsOwnNodeIsLeasing(t *testing.T) {
	simulateLeased(t, 100, func(s *simulation) {
		s.admit(20)
		var admitted atomic.Int64
		resume := s.ledger.stall()
		for range 90 {
			go func() {
				if s.limiter.Allow("key") {
					admitted.Add(1)
				}
			}()
		}
		synctest.Wait()
		resume()
		if synctest.Wait(); admitted.Load() != 80 {
			s.Errorf("admitted %d of the 80 that were left", admitted.Load())
		}
	})
}

func TestBatchTakesOneRoundTrip(t *testing.T) {
	simulateLeased(t, 2, func(s *simulation) {
		keys, out := make([]string, 1000), make([]engine.Decision, 1000)
		for i := range keys {
			keys[i] = strconv.Itoa(i % 400)
		}
		s.limiter.TakeBatch(keys, 1, out)
		for i, d := range out {
			if d.Allowed != (i < 800) || d.Remaining != max(0, int64(1-i/400)) {
				s.Fatalf("call %d: %+v", i, d)
			}
		}
		if got := s.ledger.tripCount(); got != 1 {
			s.Errorf("%d round trips", got)
		}
	})
}

func TestRefundReturnsToAnOpenLease(t *testing.T) {
	simulateLeased(t, 1000, func(s *simulation) {
		s.leaseForty()
		hold := s.reserve(20)
		hold.Settle(5)
		hold.Settle(0)
		refundable, _ := s.limiter.TakeRefundable("key", 2)
		refundable.Settle(9) // a cost above this one's estimate changes nothing
		s.wantCalls(0)
		s.advance(time.Second)
		s.wantUsed(42 + 5 + 2)
	})
}

func TestRefundGoesToTheLedgerOnceTheLeaseHasLapsed(t *testing.T) {
	simulateLeased(t, 1000, func(s *simulation) {
		s.leaseForty()
		hold := s.reserve(20)
		s.advance(time.Second)
		s.wantUsed(62)
		hold.Settle(5)
		s.wantUsed(47)
	})
}

// A lease with nothing left is never given back, so nothing may be put back in it once it is over.
func TestRefundOutlivesASpentLease(t *testing.T) {
	for name, end := range map[string]func(*simulation){
		"lapsed": func(s *simulation) { s.advance(2 * time.Second) },
		"closed": func(s *simulation) { _ = s.limiter.Close() },
	} {
		t.Run(name, func(t *testing.T) {
			simulateLeased(t, 1000, func(s *simulation) {
				s.admit(4)
				s.admit(1) // and a lease of 3, which is too small to be renewed
				hold := s.reserve(3)
				s.wantCalls(2)
				end(s)
				hold.Settle(0)
				s.advance(2 * time.Second)
				s.wantUsed(5)
			})
		})
	}
}

func TestRefundEndsARememberedDenial(t *testing.T) {
	simulate(t, engine.Limit{Rate: 5, Per: 5 * time.Hour}, func(s *simulation) {
		hold := s.reserve(5)
		s.deny(1, time.Hour)
		hold.Settle(3)
		s.admit(2)
		s.deny(1, time.Hour)
	})
}

func TestRefundNamesItsOwnWindow(t *testing.T) {
	simulate(t, engine.Limit{Algorithm: engine.FixedWindow, Rate: 5, Per: time.Second}, func(s *simulation) {
		hold := s.reserve(3)
		s.advance(time.Second)
		s.admit(4)
		hold.Settle(0)
		s.wantUsed(4)
	})
}

func TestDecisionFromALeaseDoesNotAllocate(t *testing.T) {
	simulateLeased(t, 1_000_000, func(s *simulation) {
		s.admit(10_000)
		s.admit(1)
		s.wantCalls(2)
		if got := testing.AllocsPerRun(1000, func() { s.limiter.Take("key", 1) }); got != 0 {
			s.Errorf("%v allocations a call", got)
		}
		s.wantCalls(0)
	})
}
