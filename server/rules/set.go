package rules

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/weir/weir/clock"
	"github.com/weir/weir/engine"
	"github.com/weir/weir/server/rules/internal/bans"
)

// Set is a configuration in force, with the usage and bans of its limits. Its
// methods are safe for concurrent use.
type Set struct {
	options
	current     atomic.Pointer[generation]
	warnedProxy atomic.Bool

	mu     sync.Mutex // orders Reload and Close; no decision takes it
	closed bool
}

// generation is one configuration's plan, tied to state that may outlive it.
// A decision loads one generation, so it never sees half of a reload.
type generation struct {
	*plan
	limiters   []*Limiter // as plan.limits
	byName     map[string]*Limiter
	ruleCounts []*counters // as plan.rules
}

// New checks config and puts it in force. A mistake in it is an [*Error]. The
// Set does not keep config.
func New(config *Config, opts ...Option) (*Set, error) {
	s := &Set{options: options{clock: clock.NewCoarse()}}
	for _, opt := range opts {
		opt(&s.options)
	}
	s.current.Store(&generation{plan: new(plan)})
	if err := s.Reload(config); err != nil {
		return nil, err
	}
	return s, nil
}

func (o *options) logger() *slog.Logger { return cmp.Or(o.log, slog.Default()) }

// Reload replaces the configuration while decisions go on. Usage, holds, bans
// and counts carry over by the limit's name, also under a new rate. A limit with
// another algorithm or window length starts with no usage, which is logged.
//
// After an error nothing has changed. A configuration without rules is refused
// if the present one has some, since that is usually a file cut short.
func (s *Set) Reload(config *Config) error {
	p, err := compile(config)
	if err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return errors.New("the rule set is closed")
	}
	old := s.current.Load()
	next := &generation{plan: p, byName: map[string]*Limiter{}}
	if err := s.build(next, old, &config.source); err != nil {
		s.release(next, old)
		err.Reads = config.Files()
		return err
	}
	s.current.Store(next)
	s.release(old, next)
	s.logChanges(old, next)
	return nil
}

// build gives next its state, taking from old what carries over.
func (s *Set) build(next, old *generation, src *source) *Error {
	if len(next.rules) == 0 && len(old.rules) > 0 {
		return src.errorAt("rules", "no rule is left, so nothing would be limited", "keep at least one, or restart to run without rules")
	}
	if s.behindProxy && next.callbackTier != nil {
		return next.callbackTier
	}
	counts := make(map[string]*counters, len(old.rules))
	for i, r := range old.rules {
		counts[r.name] = old.ruleCounts[i]
	}
	for i, r := range next.rules {
		if s.behindProxy && next.delays(r) {
			return src.errorAt(item("rules", i)+".limit", leakyBehindProxy, leakyFix)
		}
		if counts[r.name] == nil {
			counts[r.name] = s.newCounters()
		}
		next.ruleCounts = append(next.ruleCounts, counts[r.name])
	}
	for _, p := range next.limits {
		if p.shared && s.newShared == nil {
			return src.errorAt("limits."+p.Name+".shared", "this program has no connection for shared limits",
				"pass sharedlimit.Dial() or sharedlimit.WithClient(client) to rules.New, or remove shared")
		}
		l, err := s.newLimiter(p, old.byName[p.Name])
		if err != nil {
			return src.errorAt("limits."+p.Name, err.Error(), "correct that, or remove the limit")
		}
		next.limiters, next.byName[p.Name] = append(next.limiters, l), l
	}
	return retune(next, old, src)
}

const (
	leakyBehindProxy = "a leaky bucket delays requests, and a proxy that asks the daemon would time out"
	leakyFix         = "use a token-bucket, or apply this rule in the middleware"
)

// delays reports whether the rule can make a request wait.
func (p *plan) delays(r *rule) bool {
	return !r.exempt && p.limits[r.limit].Limit.Algorithm == engine.LeakyBucket
}

func (s *Set) newLimiter(p limitPlan, old *Limiter) (l *Limiter, err error) {
	p.MaxKeys = cmp.Or(p.MaxKeys, s.maxKeys)
	l = &Limiter{set: s, plan: p, text: newHeaderText(&p)}
	if old != nil {
		l.bans, l.counts = old.bans, old.counts
	} else {
		l.bans, l.counts = new(bans.Table), s.newCounters()
	}
	if old != nil && old.plan.carriesOverTo(&p) {
		l.store = old.store
		return l, nil
	}
	if l.store = (&store{maxKeys: p.MaxKeys}); p.shared {
		l.shared, err = s.newShared(p.SharedSpec)
		return l, err
	}
	opts := []engine.Option{engine.WithClock(s.clock)}
	if p.MaxKeys != 0 {
		opts = append(opts, engine.WithMaxKeys(p.MaxKeys))
	}
	l.local, err = engine.New(p.Limit, opts...)
	return l, err
}

func (p *limitPlan) carriesOverTo(next *limitPlan) bool {
	return p.shared == next.shared && p.Redis == next.Redis && p.Nodes == next.Nodes &&
		p.Limit.Algorithm == next.Limit.Algorithm && (isBucket(p.Limit.Algorithm) || p.Limit.Per == next.Limit.Per)
}

// retune gives the stores that carry over their new limits. Only a shared one
// can refuse a checked limit, so those go first, and are put back if one does.
func retune(next, old *generation, src *source) *Error {
	var done []*Limiter
	for _, shared := range []bool{true, false} {
		for _, l := range next.limiters {
			was := old.byName[l.Name()]
			if l.plan.shared != shared || was == nil || was.store != l.store || was.Limit() == l.Limit() {
				continue
			}
			if err := l.tunable().SetLimit(l.Limit()); err != nil {
				for _, was := range done {
					err = errors.Join(err, was.tunable().SetLimit(was.Limit()))
				}
				return src.errorAt("limits."+l.Name(), err.Error(), "write a rate within that bound")
			}
			done = append(done, was)
		}
	}
	return nil
}

// release closes the stores of g that kept does not use.
func (s *Set) release(g, kept *generation) {
	for _, l := range g.limiters {
		if other := kept.byName[l.Name()]; other != nil && other.store == l.store {
			continue
		}
		if err := l.tunable().Close(); err != nil {
			s.logger().Warn("closing a limit failed", "limit", l.Name(), "error", err)
		}
	}
}

func (s *Set) logChanges(old, next *generation) {
	if next.noNodes != nil {
		s.logger().Warn("assuming one node", "why", next.noNodes)
	}
	if next.callbackTier != nil {
		s.logger().Warn("only a callback can put a client in this tier", "why", next.callbackTier)
	}
	for _, l := range next.limiters {
		switch was := old.byName[l.Name()]; {
		case was == nil:
		case was.store != l.store:
			s.logger().Warn("limit starts afresh: its algorithm, window length or sharing changed", "limit", l.Name())
		case was.plan.MaxKeys != l.plan.MaxKeys && l.maxKeys != l.plan.MaxKeys:
			s.logger().Warn("a changed max_keys takes effect at the next start", "limit", l.Name())
		}
	}
}

// Close stops the limits' background work. Decisions under way still finish.
func (s *Set) Close() (err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.closed {
		s.closed = true
		for _, l := range s.current.Load().limiters {
			if failed := l.tunable().Close(); failed != nil {
				err = errors.Join(err, fmt.Errorf("closing the limit %q: %w", l.Name(), failed))
			}
		}
	}
	return err
}

// Limiter returns the limit of that name, or nil. Look it up for each use: a
// reload replaces it.
func (s *Set) Limiter(name string) *Limiter { return s.current.Load().byName[name] }

// LimiterBytes is [Set.Limiter] for a name in a buffer.
func (s *Set) LimiterBytes(name []byte) *Limiter { return s.current.Load().byName[string(name)] }

// Limiters returns every limit, in order of name.
func (s *Set) Limiters() []*Limiter { return slices.Clone(s.current.Load().limiters) }

// Trusts reports whether peer is a trusted proxy. The zero Addr is a Unix socket.
func (s *Set) Trusts(peer netip.Addr) bool {
	return s.current.Load().trusts(bare(peer), s.behindProxy)
}
