package limits

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"slices"

	"github.com/weir/weir/clock"
	"github.com/weir/weir/engine"
	"github.com/weir/weir/internal/banlog"
	"github.com/weir/weir/server/internal/bans"
	"github.com/weir/weir/server/internal/keys"
)

// Options are what all the limits of a Registry have in common.
type Options struct {
	Clock    clock.Clock
	Log      *slog.Logger // nil means slog.Default
	Counting bool
	Shadow   bool // see shadow.go
	MaxKeys  int  // for each limit that sets none
	// OpenShared makes the store of a shared limit. It may be nil if there is none.
	OpenShared func(Spec) (Store, error)
	// OpenBans returns a fleet's log of bans, and what to call when it is no longer needed. If either
	// it or the log is nil, bans stay on this node.
	OpenBans func(Fleet) (*banlog.Log, func() error, error)
	OnDenial func(l *Limiter, key keys.Key, shadow bool)
}

// Logger returns where messages go.
func (o *Options) Logger() *slog.Logger { return cmp.Or(o.Log, slog.Default()) }

// Registry is the limits of one configuration. It never changes: a reload makes
// the [Registry.Next] one, which takes over its usage, bans and counts by name.
type Registry struct {
	*Options
	All    []*Limiter // in the order of their specs
	byName map[string]*Limiter
	// retired are earlier limits that still have usage or bans, the latest first.
	retired []*Limiter
	// Senders are banned whatever the limits. They outlast every reload.
	Senders     *bans.Senders
	banned      *Limiter
	banLog      *banlog.Log
	releaseBans func() error // may be nil
}

// Find returns the limit of that name, or nil.
func (r *Registry) Find(name string) *Limiter { return r.byName[name] }

// Next returns the registry for specs. Once that is in use, call [Registry.Retire].
// If a limit is refused, its name comes with the error, and nothing has changed.
func (r *Registry) Next(specs []Spec) (next *Registry, refused string, err error) {
	next = &Registry{Options: r.Options, byName: make(map[string]*Limiter, len(specs))}
	if next.Senders = r.Senders; r.Senders == nil {
		next.Senders = bans.NewSenders(r.Clock)
	}
	next.banned = next.newBanned()
	rates := new(rateCache)
	for _, spec := range specs {
		l, err := r.newLimiter(spec, rates)
		if l.senders = next.Senders; err == nil {
			next.All, next.byName[spec.Name] = append(next.All, l), l
			err = l.setStore(l.own)
		}
		if err != nil {
			return nil, spec.Name, errors.Join(err, next.closeExcept(r))
		}
	}
	banLog, err := next.openBans()
	if err != nil {
		return nil, specs[0].Name, errors.Join(err, next.closeExcept(r))
	}
	if refused, err := r.setLimits(next); err != nil {
		return nil, refused, errors.Join(err, next.closeExcept(r))
	}
	for _, l := range next.All {
		if shared, ok := l.own.(Shared); ok {
			shared.Configure(l.spec)
		}
	}
	next.inherit(r)
	for _, l := range next.All {
		l.join(banLog)
	}
	next.banLog = banLog
	next.Senders.Join(banLog, false)
	return next, "", nil
}

func (r *Registry) newLimiter(spec Spec, rates *rateCache) (l *Limiter, err error) {
	spec.MaxKeys = cmp.Or(spec.MaxKeys, r.MaxKeys)
	l = &Limiter{options: r.Options, spec: &spec, storeMaxKeys: spec.MaxKeys, rates: rates, retired: new([]Store)}
	if earlier := r.named(spec.Name); len(earlier) > 0 {
		l.bans, l.counts, l.pending = earlier[0].bans, earlier[0].counts, earlier[0].pending
	} else {
		l.bans, l.counts, l.pending = new(bans.List), r.NewCounters(), new(pendingHolds)
	}
	for _, old := range r.named(spec.Name) {
		if old.own != nil && old.spec.keepsStore(&spec) {
			l.own, l.storeMaxKeys = old.own, old.storeMaxKeys
			return l, nil
		}
	}
	l.own, err = r.open(spec)
	return l, err
}

func (s *Spec) keepsStore(next *Spec) bool {
	return s.keepsUsage(next) && (!s.Shared || s.Fleet == next.Fleet)
}

// keepsUsage is also true of a shared limit that needs another store, since its usage is in Redis.
func (s *Spec) keepsUsage(next *Spec) bool {
	return s.Shared == next.Shared && s.Limit.CheckCarryOver(next.Limit) == nil
}

func (o *Options) open(spec Spec) (Store, error) {
	if spec.Shared {
		return o.OpenShared(spec)
	}
	local, err := engine.New(spec.Limit, o.engineOptions(spec.MaxKeys)...)
	return Local{local}, err
}

func (o *Options) engineOptions(maxKeys int) []engine.Option {
	opts := []engine.Option{engine.WithClock(o.Clock)}
	if maxKeys != 0 {
		opts = append(opts, engine.WithMaxKeys(maxKeys))
	}
	return opts
}

// setLimits gives the stores that carry over their new limits. Only a shared one
// can refuse a checked limit, so those go first, and are put back if one does.
func (r *Registry) setLimits(next *Registry) (refused string, err error) {
	var done []*Limiter
	for _, shared := range []bool{true, false} {
		for _, l := range next.All {
			old := r.owner(l)
			if l.spec.Shared != shared || old == nil {
				continue
			}
			if err := l.own.SetLimit(l.spec.Limit); err != nil {
				for _, old := range done {
					err = errors.Join(err, old.own.SetLimit(old.spec.Limit))
				}
				return l.Name(), err
			}
			done = append(done, old)
		}
	}
	return "", nil
}

// owner returns the limit of r, in force or retired, that has l's store, or nil.
func (r *Registry) owner(l *Limiter) *Limiter {
	for _, other := range r.named(l.Name()) {
		if other.own == l.own {
			return other
		}
	}
	return nil
}

// Retire closes what next did not take over, and logs what has changed.
func (r *Registry) Retire(next *Registry) {
	if err := r.closeExcept(next); err != nil {
		r.Logger().Warn("closing a limit failed", "error", err)
	}
	for _, l := range r.All {
		if next.Find(l.Name()) == nil && len(next.named(l.Name())) > 0 {
			r.Logger().Info(goneMessage, "limit", l.Name())
		}
	}
	for _, l := range next.All {
		old, owner := r.Find(l.Name()), r.owner(l)
		switch {
		case owner == nil && old != nil && old.spec.keepsUsage(l.spec):
			if old.spec.Redis != l.spec.Redis {
				r.Logger().Info("limit has another Redis URL, and goes on from the usage that is there", "limit", l.Name())
			}
		case owner == nil && old != nil:
			r.Logger().Warn("limit starts afresh: its algorithm, window length or sharing changed", "limit", l.Name())
		case owner != old:
			r.Logger().Info("limit is back, with the usage that it had", "limit", l.Name())
		}
		if owner != nil && owner.spec.MaxKeys != l.spec.MaxKeys && l.storeMaxKeys != l.spec.MaxKeys {
			r.Logger().Warn("a changed max_keys takes effect at the next start", "limit", l.Name())
		}
	}
}

// Close stops the limits' background work. Decisions under way still finish.
func (r *Registry) Close() error { return r.closeExcept(new(Registry)) }

func (r *Registry) closeExcept(kept *Registry) (err error) {
	err = r.leaveBans(kept)
	for _, l := range slices.Concat(r.All, r.retired) {
		if l.own == nil || kept.owner(l) != nil {
			continue
		}
		if failed := l.own.Close(); failed != nil {
			err = errors.Join(err, fmt.Errorf("closing the limit %q: %w", l.Name(), failed))
		}
	}
	return err
}
