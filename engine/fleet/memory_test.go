package fleet_test

import (
	"cmp"
	"errors"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir/weir/clock"
	"github.com/weir/weir/engine"
	"github.com/weir/weir/engine/fleet"
	"github.com/weir/weir/engine/fleet/internal/ledger"
	"github.com/weir/weir/internal/logtest"
)

// A memoryLedger is a ledger for one token bucket or fixed window, which records its calls. It is
// simpler than the scripts, which have their own tests: a bucket takes back every refund in full,
// and a lease is not tapered at the end of a window.
type memoryLedger struct {
	clock clock.Clock
	limit engine.Limit

	mu      sync.Mutex
	budgets map[string]budget
	calls   []ledger.Op // those that were answered
	trips   int
	probes  int
	err     error         // if set, the outcome of every method
	refusal error         // if set, the outcome of Run alone
	gate    chan struct{} // if set, Run waits until it is closed
	delay   time.Duration // of each Run
}

type budget struct {
	used  int64
	since int64 // when a bucket last refilled a unit, or a window began
}

func (m *memoryLedger) Run(_ time.Time, calls ...*ledger.Call) {
	time.Sleep(m.delay)
	m.mu.Lock()
	defer m.mu.Unlock()
	if gate := m.gate; gate != nil {
		m.mu.Unlock()
		<-gate
		m.mu.Lock()
	}
	m.trips++
	for _, c := range calls {
		if c.Err = cmp.Or(m.err, m.refusal); c.Err == nil {
			for _, op := range c.Ops {
				m.run(op)
			}
		}
	}
}

func (*memoryLedger) Slot(string) int      { return 0 }
func (*memoryLedger) Server(string) string { return "" }

func (m *memoryLedger) run(op *ledger.Op) {
	c, b, capacity := *op, m.budget(op.Key), m.limit.Capacity()
	if c.More == nil {
		c.More = new(ledger.More)
	}
	r := &c.Reply
	if r.At = m.clock.NowNano() / 1000; m.limit.Algorithm.IsAligned() {
		r.Receipt.Generation, r.Left = b.since, m.timeToFree(b, 1)
	}
	for _, g := range c.Refunds {
		if g.Receipt.Generation == r.Receipt.Generation {
			b.used = max(0, b.used-g.Units)
		}
	}
	b.used += c.Charge
	rest, awaited := capacity-b.used-c.Cost, capacity-c.Cost
	if r.Admitted = c.Cost == 0 || rest >= 0; r.Admitted {
		if c.Lease.Units > 0 && rest > 0 {
			r.Leased = min(c.Lease.Units, rest, max(rest/c.Lease.Divisor, c.Lease.Floor))
		}
		if c.Verb != ledger.Peek {
			b.used += c.Cost + r.Leased
		}
		awaited = max(0, min(b.used, capacity)-1)
	}
	r.Used, r.Wait, r.Reset = b.used, m.timeToFree(b, b.used-awaited), m.timeToFree(b, b.used)
	m.budgets[c.Key], m.calls, op.Reply = b, append(m.calls, c), *r
}

// budget returns the key's usage as of now.
func (m *memoryLedger) budget(key string) budget {
	b, now := m.budgets[key], m.clock.NowNano()
	if m.limit.Algorithm.IsAligned() {
		if start := now - now%int64(m.limit.Per); start != b.since {
			return budget{since: start}
		}
		return b
	}
	if refilled := (now - b.since) / m.interval(); refilled < b.used {
		return budget{b.used - refilled, b.since + refilled*m.interval()}
	}
	return budget{since: now}
}

func (m *memoryLedger) interval() int64 { return int64(m.limit.Per) / m.limit.Rate }

func (m *memoryLedger) timeToFree(b budget, units int64) time.Duration {
	switch elapsed := m.clock.NowNano() - b.since; {
	case units <= 0:
		return 0
	case m.limit.Algorithm.IsAligned():
		return m.limit.Per - time.Duration(elapsed)
	default:
		return time.Duration(units*m.interval() - elapsed)
	}
}

func (m *memoryLedger) Delete(_ time.Time, key string) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.err == nil {
		delete(m.budgets, key)
	}
	return m.err
}

func (m *memoryLedger) Probe(time.Time, string) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.probes++
	return m.err
}

var errLedgerDown = errors.New("the ledger is down")

func (m *memoryLedger) setError(err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.err = err
}

// stall holds up every Run until resume is called.
func (m *memoryLedger) stall() (resume func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	gate := make(chan struct{})
	m.gate = gate
	return sync.OnceFunc(func() { close(gate) })
}

// used returns the usage of all keys, leases included.
func (m *memoryLedger) used() (units int64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for key := range m.budgets {
		units += m.budget(key).used
	}
	return units
}

// newCalls returns the calls answered since it was last called.
func (m *memoryLedger) newCalls() []ledger.Op {
	m.mu.Lock()
	defer m.mu.Unlock()
	calls := slices.Clone(m.calls)
	m.calls = m.calls[:0]
	return calls
}

func (m *memoryLedger) probeCount() int {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.probes
}

func (m *memoryLedger) tripCount() int {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.trips
}

// A simulation is one limiter on one of two nodes, with a manual clock and a memoryLedger. Its
// methods act on the key "key", and return once the node's background work is done.
type simulation struct {
	*testing.T
	clock   *clock.Manual
	ledger  *memoryLedger
	limiter *fleet.Limiter
	log     logtest.Buffer
}

// simulate runs the test from the start of a window. It uses a synctest bubble only to wait for
// the node's goroutine.
func simulate(t *testing.T, limit engine.Limit, test func(*simulation), opts ...fleet.LimiterOption) {
	synctest.Test(t, func(t *testing.T) {
		s := &simulation{T: t, clock: clock.NewManual(time.Unix(0, 0).Add(60 * year))}
		s.ledger = &memoryLedger{clock: s.clock, limit: limit, budgets: map[string]budget{}}
		s.limiter = s.addNode(opts...)
		test(s)
	})
}

func (s *simulation) addNode(opts ...fleet.LimiterOption) *fleet.Limiter {
	node, err := fleet.NewNodeWithLedger(s.ledger, 2, fleet.WithClock(s.clock), fleet.WithEagerLeases(), logTo(&s.log))
	if err != nil {
		s.Fatal(err)
	}
	s.Cleanup(func() { _ = node.Close() })
	synctest.Wait()
	return newLimiter(s.T, node, s.ledger.limit, opts...)
}

// sweepPeriod is the documented time between a node's sweeps, and between its probes.
const sweepPeriod = 250 * time.Millisecond

// advance moves the clock in steps short enough that no sweep is skipped.
func (s *simulation) advance(d time.Duration) {
	for ; d > 0; d -= sweepPeriod {
		s.clock.Advance(min(d, sweepPeriod))
		synctest.Wait()
	}
}

func (s *simulation) take(cost int64) engine.Decision {
	defer synctest.Wait()
	return s.limiter.Take("key", cost)
}

func (s *simulation) admit(cost int64) {
	s.Helper()
	if d := s.take(cost); !d.Allowed {
		s.Fatalf("a cost of %d was denied: %+v", cost, d)
	}
}

func (s *simulation) deny(cost int64, retryAfter time.Duration) {
	s.Helper()
	if d := s.take(cost); d.Allowed || d.RetryAfter != retryAfter {
		s.Fatalf("a cost of %d got %+v, want a denial for %v", cost, d, retryAfter)
	}
}

func (s *simulation) reserve(cost int64) engine.Hold {
	s.Helper()
	hold, d := s.limiter.Reserve("key", cost)
	if synctest.Wait(); !d.Allowed {
		s.Fatalf("a cost of %d was denied: %+v", cost, d)
	}
	return hold
}

// leaseForty spends 42 units of a fresh key, which leaves the node with a lease of 40 more: the
// first call's 41 as demand, slightly decayed and rounded down.
func (s *simulation) leaseForty() {
	s.Helper()
	s.admit(41)
	s.admit(1)
	s.wantCalls(2)
	s.wantUsed(82)
}

func (s *simulation) wantUsed(want int64) {
	s.Helper()
	if got := s.ledger.used(); got != want {
		s.Fatalf("the ledger counts %d units, want %d", got, want)
	}
}

// wantCalls checks how many calls the ledger has answered since the last check, and returns them.
func (s *simulation) wantCalls(want int) []ledger.Op {
	s.Helper()
	calls := s.ledger.newCalls()
	if len(calls) != want {
		s.Fatalf("the ledger answered %d calls, want %d: %+v", len(calls), want, calls)
	}
	return calls
}

func (s *simulation) wantKeys(want int64) {
	s.Helper()
	if got := s.limiter.Stats().Keys; got != want {
		s.Fatalf("the node tracks %d keys, want %d", got, want)
	}
}

func (s *simulation) wantDegraded(want bool) {
	s.Helper()
	if got := s.limiter.Stats().Degraded; got != want {
		s.Fatalf("Degraded is %t, want %t", got, want)
	}
}

// beginOutage fails the ledger, and has the node find out without spending anything.
func (s *simulation) beginOutage() {
	s.Helper()
	s.ledger.setError(errLedgerDown)
	s.limiter.Peek("another key", 1)
	s.wantDegraded(true)
}

// endOutage mends the ledger, and waits for the two probes after which the node rejoins.
func (s *simulation) endOutage() {
	s.Helper()
	s.ledger.setError(nil)
	s.advance(2 * sweepPeriod)
	s.wantDegraded(false)
}
