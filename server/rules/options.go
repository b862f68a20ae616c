package rules

import (
	"log/slog"

	"github.com/weir/weir/clock"
	"github.com/weir/weir/internal/banlog"
	"github.com/weir/weir/server/internal/limits"
	"github.com/weir/weir/server/internal/rulefile"
)

// Option adjusts a Set in [New].
type Option func(*options)

type options struct {
	limits.Options
	behindProxy bool
	checkShared func(limits.Spec) []*Error
	throttle    bool
}

func newOptions(opts []Option) *options {
	o := &options{Options: limits.Options{Clock: clock.NewCoarse()}}
	for _, opt := range opts {
		opt(o)
	}
	return o
}

// program returns what the options say of the program that a configuration is checked for.
func (o *options) program() rulefile.Program {
	return rulefile.Program{BehindProxy: o.behindProxy, CheckShared: o.checkShared}
}

// WithClock sets the source of time, such as a clock.Manual in a test.
func WithClock(c clock.Clock) Option { return func(o *options) { o.Clock = c } }

// WithLogger sets where the Set's few messages go; the default is slog.Default.
// There is none for each request.
func WithLogger(log *slog.Logger) Option { return func(o *options) { o.Log = log } }

// WithCounting keeps the figures of a Limiter's Counts and [Set.RuleCounts].
func WithCounting() Option { return func(o *options) { o.Counting = true } }

// WithShadow tries a whole configuration out. The limits spend and count as if they enforced, but
// what would be denied is Allowed and Shadowed, spends nothing and holds no place. Rules that block become
// shadow rules. Nobody is delayed, sees a rate-limit header or earns a ban. The bans that there are still refuse.
func WithShadow() Option { return func(o *options) { o.Shadow = true } }

// WithMaxKeys caps the keys of each limit that has no MaxKeys of its own.
// 0 means the engine's default.
func WithMaxKeys(n int) Option { return func(o *options) { o.MaxKeys = n } }

// BehindProxy is for a program that a proxy asks for verdicts. It trusts peers
// on loopback and Unix sockets, though not a loopback address further along
// X-Forwarded-For. It refuses a rule that names a leaky bucket, whose delay
// the proxy would not wait for, and a value: key, which needs a callback.
func BehindProxy() Option { return func(o *options) { o.behindProxy = true } }

// OnDenial calls f for each limit that denies a call, and with shadow set for
// each that a shadow rule, or shadow mode, would have. It runs on the caller's goroutine, and
// key is valid only until it returns.
func OnDenial(f func(l *Limiter, key Key, shadow bool)) Option {
	return func(o *options) { o.OnDenial = f }
}

// WithShared supplies the limits marked Shared, which are an error without it.
// Programs get this option from package server/sharedlimit. check says without
// connecting why open would refuse a limit, or openBans the fleet of one that is not
// shared. Both may be nil.
func WithShared(
	open func(limits.Spec) (limits.Store, error), openBans func(limits.Fleet) (*banlog.Log, func() error, error), check func(limits.Spec) []*Error,
) Option {
	return func(o *options) { o.OpenShared, o.OpenBans, o.checkShared = open, openBans, check }
}

// WithThrottle is for this module's daemon. It adds the limit of CL.THROTTLE to every configuration that does not define it.
func WithThrottle() Option { return func(o *options) { o.throttle = true } }
