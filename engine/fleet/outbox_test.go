package fleet_test

import (
	"bytes"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir/weir/engine"
	"github.com/weir/weir/engine/fleet"
	"github.com/weir/weir/engine/fleet/internal/link"
)

// addNodeWith is addNode for one that has the outbox.
func (s *simulation) addNodeWith(outbox *fleet.Outbox) (*fleet.Node, *fleet.Limiter) {
	node, err := fleet.NewNodeWithLedger(s.ledger, 2, fleet.WithClock(s.clock), fleet.WithOutbox(outbox), logTo(&s.log))
	if err != nil {
		s.Fatal(err)
	}
	s.Cleanup(func() { _ = node.Close() })
	synctest.Wait()
	return node, newLimiter(s.T, node, s.ledger.limit)
}

// stowUsage fails the ledger, and returns the outbox of a node that admitted so many keys and closed.
func (s *simulation) stowUsage(keys int) *fleet.Outbox {
	outbox := new(fleet.Outbox)
	s.ledger.setError(errLedgerDown)
	node, l := s.addNodeWith(outbox)
	for i := range keys {
		l.Take(strconv.Itoa(i), 1)
	}
	_ = node.Close()
	return outbox
}

func TestAnOutboxRestoresAllOrNothing(t *testing.T) {
	simulateLeased(t, 100, func(s *simulation) {
		var saved bytes.Buffer
		if err := s.stowUsage(2).Save(&saved); err != nil {
			s.Fatal(err)
		}
		var restored fleet.Outbox
		wantRefused := func(damage string, at int, file []byte) {
			if err := restored.Restore(bytes.NewReader(file)); !errors.Is(err, engine.ErrDamaged) || restored.Len() != 0 {
				s.Fatalf("%s at byte %d gave %d changes and the error %v", damage, at, restored.Len(), err)
			}
		}
		for i := range saved.Len() {
			file := bytes.Clone(saved.Bytes())
			wantRefused("a cut", i, file[:i])
			file[i] ^= 2
			wantRefused("a flipped bit", i, file)
		}
		newer := append([]byte{2}, saved.Bytes()[1:]...)
		newer = binary.BigEndian.AppendUint32(newer, crc32.ChecksumIEEE(newer))
		if err := restored.Restore(bytes.NewReader(newer)); !errors.Is(err, engine.ErrNewerFormat) {
			s.Errorf("a newer format gave %v", err)
		}
		if err := restored.Restore(&saved); err != nil || restored.Len() != 2 {
			s.Errorf("the whole file gave %d changes and the error %v", restored.Len(), err)
		}
	})
}

func TestAFullOutboxRefusesUsageAndStillTakesSettlements(t *testing.T) {
	simulate(t, engine.Limit{Rate: 100, Per: year}, func(s *simulation) {
		const most = 1_000_000
		outbox := s.stowUsage(1)
		outbox.Repeat(most - 2)
		node, l := s.addNodeWith(outbox)
		for _, key := range []string{"a", "b", "c"} {
			l.Take(key, 1)
		}
		ticket := fleet.Decide(fleet.Claim{Limiter: s.limiter, Key: "key", Cost: 1, Verb: fleet.Reserve, TTL: time.Hour}).Ticket
		if err := node.Settle(ticket, 5); err != nil {
			s.Fatal(err)
		}
		_ = node.Close()
		if n, log := outbox.Len(), s.log.String(); n != most+1 || !strings.Contains(log, "changes=2") {
			s.Errorf("the outbox has %d changes, and the log is %q", n, log)
		}
	})
}

func TestAChangeThatRedisKeepsRefusingIsLoggedAsLost(t *testing.T) {
	simulate(t, engine.Limit{Rate: 100, Per: year}, func(s *simulation) {
		outbox := s.stowUsage(1)
		s.ledger.setError(nil)
		s.ledger.refusal = link.Refusal("WRONGTYPE")
		s.addNodeWith(outbox)
		s.advance(90 * time.Minute)
		if n, log := outbox.Len(), s.log.String(); n != 0 || !strings.Contains(log, "changes=1") {
			s.Errorf("the outbox has %d changes, and the log is %q", n, log)
		}
	})
}

func TestALongOutboxDoesNotHoldUpClosing(t *testing.T) {
	simulate(t, engine.Limit{Rate: 100, Per: year}, func(s *simulation) {
		const keys = 10_000
		outbox := s.stowUsage(keys)
		s.ledger.setError(nil)
		s.ledger.delay = 200 * time.Millisecond // of the bubble's time
		node, _ := s.addNodeWith(outbox)
		s.advance(sweepPeriod)
		began := time.Now()
		_ = node.Close()
		if took, sent := time.Since(began), s.ledger.used(); took > 2*time.Second || sent == 0 || int(sent)+outbox.Len() != keys {
			s.Errorf("closing took %v, sent %d changes and left %d", took, sent, outbox.Len())
		}
	})
}

func TestClosingKeepsADebtWhoseReportThenFails(t *testing.T) {
	simulateLeased(t, 20, func(s *simulation) {
		s.beginOutage()
		s.admit(3)
		resume := s.ledger.stall()
		s.endOutage()
		s.ledger.setError(errLedgerDown)
		go s.limiter.Close()
		synctest.Wait()
		resume()
		synctest.Wait()
		s.endOutage()
		s.advance(time.Second)
		s.wantUsed(3)
	})
}

// A reload closes limiters and nodes while calls are still on their way through them.
func TestCallsThatEndAfterClosingReachTheOutbox(t *testing.T) {
	simulateLeased(t, 100, func(s *simulation) {
		var outbox fleet.Outbox
		s.ledger.setError(errLedgerDown)
		node, l := s.addNodeWith(&outbox)
		_ = node.Close()
		var ticket string
		for i, call := range []func(){
			func() { l.Take("key", 1) },
			func() { fleet.TakeAll(fleet.Claim{Limiter: l, Key: "key", Cost: 2}) },
			func() { _ = l.Wait(s.Context(), "key", 4) },
			func() {
				ticket = fleet.Decide(fleet.Claim{Limiter: l, Key: "key", Cost: 8, Verb: fleet.Reserve, TTL: time.Hour}).Ticket
			},
			func() { _ = node.Settle(ticket, 8) },
		} {
			if call(); outbox.Len() != i+1 {
				s.Fatalf("after call %d the outbox has %d changes", i+1, outbox.Len())
			}
		}
		s.ledger.setError(nil)
		s.addNodeWith(&outbox)
		s.advance(sweepPeriod)
		if got := s.ledger.used(); got != 15+8 { // this ledger takes a settlement's cost for a call's
			s.Errorf("the ledger counts %d units", got)
		}
	})
}
