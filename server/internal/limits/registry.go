package limits

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/weir/weir/clock"
	"github.com/weir/weir/engine"
	"github.com/weir/weir/internal/units"
	"github.com/weir/weir/server/internal/bans"
	"github.com/weir/weir/server/internal/keys"
)

// Options are what all the limits of a Registry have in common.
type Options struct {
	Clock    clock.Clock
	Log      *slog.Logger // nil means slog.Default
	Counting bool
	MaxKeys  int // for each limit that sets none
	// OpenShared makes the store of a shared limit. It may be nil if there is none.
	OpenShared func(Spec) (Store, error)
	OnDenial   func(l *Limiter, key keys.Key, shadow bool)
}

// Logger returns where messages go.
func (o *Options) Logger() *slog.Logger { return cmp.Or(o.Log, slog.Default()) }

// Registry is the limits of one configuration. It never changes: a reload makes
// the [Registry.Next] one, which takes over its usage, bans and counts by name.
type Registry struct {
	*Options
	All    []*Limiter // in the order of their specs
	byName map[string]*Limiter
}

// Find returns the limit of that name, or nil.
func (r *Registry) Find(name string) *Limiter { return r.byName[name] }

// Next returns the registry for specs. Once that is in use, call [Registry.Retire].
// If a limit is refused, its name comes with the error, and nothing has changed.
func (r *Registry) Next(specs []Spec) (next *Registry, refused string, err error) {
	next = &Registry{Options: r.Options, byName: make(map[string]*Limiter, len(specs))}
	for _, spec := range specs {
		l, err := r.newLimiter(spec)
		if err != nil {
			return nil, spec.Name, errors.Join(err, next.closeExcept(r))
		}
		next.All, next.byName[spec.Name] = append(next.All, l), l
	}
	if refused, err := r.setLimits(next); err != nil {
		return nil, refused, errors.Join(err, next.closeExcept(r))
	}
	return next, "", nil
}

func (r *Registry) newLimiter(spec Spec) (l *Limiter, err error) {
	spec.MaxKeys = cmp.Or(spec.MaxKeys, r.MaxKeys)
	limit, old := spec.Limit, r.Find(spec.Name)
	l = &Limiter{options: r.Options, spec: spec, storeMaxKeys: spec.MaxKeys}
	l.labels = Labels{Rate: units.FormatRate(limit.Rate, limit.Per), Count: fmt.Sprint(limit.Rate), Capacity: fmt.Sprint(limit.Capacity())}
	if limit.Per%time.Second == 0 {
		l.labels.Seconds, l.restsOnSeconds = fmt.Sprint(int64(limit.Per/time.Second)), limit.Algorithm.IsAligned()
	}
	if old == nil {
		l.bans, l.counts = new(bans.Table), r.NewCounters()
	} else {
		l.bans, l.counts = old.bans, old.counts
	}
	if old != nil && old.spec.keepsStore(&spec) {
		l.store, l.storeMaxKeys = old.store, old.storeMaxKeys
		return l, nil
	}
	l.store, err = r.open(spec)
	return l, err
}

func (s *Spec) keepsStore(next *Spec) bool {
	return s.Shared == next.Shared && s.Redis == next.Redis && s.Nodes == next.Nodes && s.Limit.CheckCarryOver(next.Limit) == nil
}

func (o *Options) open(spec Spec) (Store, error) {
	if spec.Shared {
		return o.OpenShared(spec)
	}
	opts := []engine.Option{engine.WithClock(o.Clock)}
	if spec.MaxKeys != 0 {
		opts = append(opts, engine.WithMaxKeys(spec.MaxKeys))
	}
	local, err := engine.New(spec.Limit, opts...)
	return Local{local}, err
}

// setLimits gives the stores that carry over their new limits. Only a shared one
// can refuse a checked limit, so those go first, and are put back if one does.
func (r *Registry) setLimits(next *Registry) (refused string, err error) {
	var done []*Limiter
	for _, shared := range []bool{true, false} {
		for _, l := range next.All {
			if l.spec.Shared != shared || !r.uses(l) {
				continue
			}
			if err := l.store.SetLimit(l.Limit()); err != nil {
				for _, old := range done {
					err = errors.Join(err, old.store.SetLimit(old.Limit()))
				}
				return l.Name(), err
			}
			done = append(done, r.Find(l.Name()))
		}
	}
	return "", nil
}

// uses reports whether l's store is also that of a limit in r.
func (r *Registry) uses(l *Limiter) bool {
	own := r.Find(l.Name())
	return own != nil && own.store == l.store
}

// Retire closes what next did not take over, and logs what was lost.
func (r *Registry) Retire(next *Registry) {
	if err := r.closeExcept(next); err != nil {
		r.Logger().Warn("closing a limit failed", "error", err)
	}
	for _, l := range next.All {
		switch old := r.Find(l.Name()); {
		case old == nil:
		case old.store != l.store:
			r.Logger().Warn("limit starts afresh: its algorithm, window length or sharing changed", "limit", l.Name())
		case old.spec.MaxKeys != l.spec.MaxKeys && l.storeMaxKeys != l.spec.MaxKeys:
			r.Logger().Warn("a changed max_keys takes effect at the next start", "limit", l.Name())
		}
	}
}

// Close stops the limits' background work. Decisions under way still finish.
func (r *Registry) Close() error { return r.closeExcept(new(Registry)) }

func (r *Registry) closeExcept(kept *Registry) (err error) {
	for _, l := range r.All {
		if kept.uses(l) {
			continue
		}
		if failed := l.store.Close(); failed != nil {
			err = errors.Join(err, fmt.Errorf("closing the limit %q: %w", l.Name(), failed))
		}
	}
	return err
}
