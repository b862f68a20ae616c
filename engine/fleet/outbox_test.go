package fleet_test

import (
	"bytes"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir/weir/engine"
	"github.com/weir/weir/engine/fleet"
)

func TestAnOutboxRestoresAllOrNothing(t *testing.T) {
	simulate(t, engine.Limit{Rate: 100, Per: time.Hour}, func(s *simulation) {
		var outbox, restored fleet.Outbox
		s.ledger.setError(errLedgerDown)
		node, err := fleet.NewNodeWithLedger(s.ledger, 2, fleet.WithClock(s.clock), fleet.WithOutbox(&outbox), logTo(&s.log))
		if err != nil {
			s.Fatal(err)
		}
		synctest.Wait()
		l := newLimiter(s.T, node, s.ledger.limit)
		l.Take("one", 1)
		l.Take("two", 1)
		_ = node.Close()
		var saved bytes.Buffer
		if err := outbox.Save(&saved); err != nil {
			s.Fatal(err)
		}
		if err := restored.Restore(bytes.NewReader(saved.Bytes()[:saved.Len()-1])); err == nil || restored.Len() != 0 {
			s.Errorf("a file cut short gave %d changes and the error %v", restored.Len(), err)
		}
		if err := restored.Restore(&saved); err != nil || restored.Len() != 2 {
			s.Errorf("the whole file gave %d changes and the error %v", restored.Len(), err)
		}
	})
}
