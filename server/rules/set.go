package rules

import (
	"errors"
	"net/netip"
	"sync"
	"sync/atomic"

	"github.com/weir/weir/server/internal/limits"
	"github.com/weir/weir/server/internal/match"
	"github.com/weir/weir/server/internal/rulefile"
)

// Set is a configuration in force, with the usage and bans of its limits. Its
// methods are safe for concurrent use.
type Set struct {
	options                                 *options
	current                                 atomic.Pointer[generation]
	warnedHeaders, warnedTiers, warnedRates warnings
	nesting                                 limits.Nesting

	mu     sync.Mutex // orders Reload and Close; no decision takes it
	closed bool
	// Whether any middleware is on the Set, and whether one has a callback.
	attached, hasCallback bool
	costed                []string // the limits whose costs they work out
}

// generation is all that one configuration put in force. A decision loads one
// generation, so it never sees half of a reload.
type generation struct {
	matcher    *match.Matcher
	limits     *limits.Registry
	ruleCounts []*limits.Counters // as matcher.Rules
}

var errClosed = errors.New("the rule set is closed")

// New checks config and puts it in force. Its mistakes are an [ErrorList].
// The Set does not keep config.
func New(config *Config, opts ...Option) (*Set, error) {
	s := &Set{options: newOptions(opts)}
	s.current.Store(&generation{matcher: match.New(new(rulefile.Plan), false), limits: &limits.Registry{Options: &s.options.Options}})
	if err := s.Reload(config); err != nil {
		return nil, err
	}
	return s, nil
}

// Reload replaces the configuration while decisions go on. Usage, holds, bans
// and counts carry over by the limit's name, also under a new rate. A limit with
// another algorithm or window length starts with no usage, which is logged.
//
// After an error nothing has changed. A configuration without rules is refused
// if the present one has some, since that is usually a file cut short.
func (s *Set) Reload(config *Config) error {
	plan, err := config.compile(s.options.program())
	if err != nil {
		return err
	}
	for _, r := range plan.Rules {
		r.Shadow = r.Shadow || r.Block && s.options.Shadow
	}
	if s.options.Counting {
		plan.Hash = rulefile.Hash((*rulefile.Config)(config), plan)
	}
	if s.options.throttle {
		if err := plan.AddThrottle(); err != nil {
			return ErrorList{err}
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return errClosed
	}
	old := s.current.Load()
	if len(plan.Rules) == 0 && len(old.matcher.Rules) > 0 {
		return ErrorList{plan.ErrorAt("rules", "no rule is left, so nothing would be limited", "keep at least one, or restart to run without rules")}
	}
	if err := s.options.supports(plan); err != nil {
		return ErrorList{err}
	}
	if err := checkNoValues(plan); err != nil && s.attached && !s.hasCallback {
		return err
	}
	registry, refused, err := old.limits.Next(plan.Limits)
	if err != nil {
		return ErrorList{plan.ErrorAt("limits."+refused, err.Error(), "correct that, or remove the limit")}
	}
	s.current.Store(&generation{match.New(plan, s.options.behindProxy), registry, s.ruleCounters(plan, old)})
	old.limits.Retire(registry)
	s.warnOfLostSettles(old.limits, registry)
	s.logChanges(plan, old.matcher.Plan)
	return nil
}

func (s *Set) logChanges(plan, old *rulefile.Plan) {
	// Only the empty plan that a Set starts from has no limits.
	if added, removed := plan.Clients.Diff(&old.Clients); len(old.Limits) > 0 && added+removed > 0 {
		s.options.Logger().Info("API keys changed", "added", added, "removed", removed, "total", plan.Clients.NumKeys())
	}
	for _, doubt := range plan.Doubts {
		s.options.Logger().Warn("the clients may not be as meant", "why", doubt)
	}
	if plan.NoNodes != nil {
		s.options.Logger().Warn("assuming one node", "why", plan.NoNodes)
	}
	if plan.CallbackTier != nil {
		s.options.Logger().Warn("only a callback can put a client in this tier", "why", plan.CallbackTier)
	}
}

// supports returns what in the plan this program cannot do.
func (o *options) supports(plan *rulefile.Plan) *Error {
	for _, spec := range plan.Limits {
		if spec.Shared && o.OpenShared == nil {
			return plan.ErrorAt("limits."+spec.Name+".shared", "this program has no connection for shared limits",
				"pass sharedlimit.Dial() or sharedlimit.WithClient(client) to rules.New, or remove shared")
		}
	}
	return nil
}

// ruleCounters returns counters for the plan's rules. They carry over by the rule's name.
func (s *Set) ruleCounters(plan *rulefile.Plan, old *generation) (counters []*limits.Counters) {
	byName := make(map[string]*limits.Counters, len(old.ruleCounts))
	for i, r := range old.matcher.Rules {
		byName[r.Name] = old.ruleCounts[i]
	}
	for _, r := range plan.Rules {
		if byName[r.Name] == nil {
			byName[r.Name] = s.options.NewCounters()
		}
		counters = append(counters, byName[r.Name])
	}
	return counters
}

// Close stops the limits' background work. Decisions under way still finish.
func (s *Set) Close() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return nil
	}
	s.closed = true
	return s.current.Load().limits.Close()
}

// Hash tells whether two Sets have the same rules. It depends on no secret: not on API keys but for their
// number, on the Redis URL, on a header's value or on the environment. It is empty without [WithCounting].
func (s *Set) Hash() string { return s.current.Load().matcher.Hash }

// Trusts reports whether peer, which has no zone and is not IPv4-mapped, is a
// trusted proxy.
func (s *Set) Trusts(peer netip.Addr) bool { return s.current.Load().matcher.Trusts(peer) }
