package engine_test

import (
	"errors"
	"math/rand/v2"
	"os"
	"testing"
	"time"

	"github.com/weir/weir/engine"
)

func TestRollingReservationsOverBanksNothing(t *testing.T) {
	onBuckets.run(t, engine.Limit{Rate: 1, Per: sec, Burst: 10}, func(tl *timeline) {
		var holds []engine.Hold
		for second := range time.Duration(1000) {
			tl.seek(second * sec)
			for h, d := tl.Reserve("key", 1); d.Allowed; h, d = tl.Reserve("key", 1) {
				holds = append(holds, h)
			}
			old := holds
			holds = nil
			for _, h := range old {
				h.Settle(0)
				if h, d := tl.Reserve("key", 1); d.Allowed {
					holds = append(holds, h)
				}
			}
		}
		passed := 0
		for _, h := range holds {
			h.Settle(0)
			passed += tl.admitted(999*sec, 2)
		}
		if passed != 10 {
			tl.Errorf("%d calls passed at one instant, want 10", passed)
		}
	})
}

func TestARefundIsTheLowestUsageSince(t *testing.T) {
	onBuckets.run(t, engine.Limit{Rate: 1, Per: sec, Burst: 10}, func(tl *timeline) {
		first := tl.reserve(0, 5)
		second := tl.reserve(2*sec, 7)
		tl.seek(6 * sec)
		first.Settle(0) // the usage fell to 3 before the second was made
		wantRemaining(tl.T, tl.Key("key"), 7)
		tl.play(beat{6 * sec, 7, 0, 0})
		second.Settle(0) // without the first, it had drained to 3
		wantRemaining(tl.T, tl.Key("key"), 3)
	})
}

func TestMoreHoldsThanALedgerKeepsApart(t *testing.T) {
	const n = 1000
	onBuckets.run(t, engine.Limit{Rate: 1, Per: sec, Burst: n}, func(tl *timeline) {
		var holds []engine.Hold
		for range n {
			holds = append(holds, tl.reserve(0, 1))
		}
		for settled, i := range rand.New(rand.NewPCG(1, 2)).Perm(n) {
			holds[i].Settle(0)
			wantRemaining(tl.T, tl.Key("key"), int64(settled+1))
		}
	})
}

// Format 1 has the key's usage just after the reservation as its receipt.
func TestABucketsHoldOfFormat1Settles(t *testing.T) {
	onBuckets.run(t, engine.Limit{Rate: 1, Per: sec, Burst: 10}, func(tl *timeline) {
		file, hold := readFixture(tl.T, "format1-held-"+tl.Limit().Algorithm.String())
		// They were saved at second 0, after a Take of 4 and a Reserve of 5.
		lim := restored(tl.T, file, tl.Limit(), testStart.Add(3*sec))
		h, err := lim.RestoreHold(hold)
		if err != nil || !h.Settle(1) {
			tl.Fatalf("the hold did not settle: %v", err)
		}
		wantRemaining(tl.T, lim.Key("key"), 8)
	})
}

func readFixture(t *testing.T, name string) (snapshot, hold []byte) {
	snapshot, err1 := os.ReadFile("testdata/" + name + ".snapshot")
	hold, err2 := os.ReadFile("testdata/" + name + ".hold")
	if err := errors.Join(err1, err2); err != nil {
		t.Fatal(err)
	}
	return snapshot, hold
}
