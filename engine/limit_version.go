package engine

import (
	"cmp"
	"math"
	"sync/atomic"

	"github.com/weir/weir/clock"
)

// limitVersion is a limit and the instant at which it took effect. Each SetLimit
// makes a new one.
type limitVersion struct {
	rate
	// perKey says that keys may differ in more than their usage: a bucket's tables
	// have cells, and a fixed window is dated. Once set, it is in every later version.
	perKey bool
	offset int64 // the clock's Offset when this version was made
	// inherited is where the windows lay before this version took effect.
	inherited alignment
	// since is the instant at which this version took effect, plus 1; 0 means not
	// yet fixed. It is read from the clock only after the version is published.
	// Decisions read the clock before they check the version, so none under the
	// previous version has used a later time.
	since atomic.Int64
	// next is the version that replaces this one, set before that is published. A
	// Hold follows these links to convert its receipt.
	next atomic.Pointer[limitVersion]
}

func newLimitVersion(limit Limit, perKey bool, o options) (*limitVersion, error) {
	return newLimitVersionAt(limit, perKey, o, clock.Offset(o.clock))
}

func newLimitVersionAt(limit Limit, perKey bool, o options, offset int64) (*limitVersion, error) {
	r, err := limit.compile(o.maxEntries, offset, perKey)
	if err != nil {
		return nil, err
	}
	return &limitVersion{rate: r, perKey: perKey || limit.IsCalendar(), offset: offset, inherited: alignment{offset, math.MinInt64}}, nil
}

// isDated reports whether each key has a period of its own.
func (ver *limitVersion) isDated() bool { return ver.perKey && ver.bucket == nil }

// start returns the instant at which a published version took effect. The first
// caller fixes it, so nobody waits for SetLimit to do so.
func (ver *limitVersion) start(c clock.Clock) int64 {
	if ver.since.Load() == 0 {
		ver.since.CompareAndSwap(0, c.NowNano()+1)
	}
	return ver.since.Load() - 1
}

// publish puts ver in force.
func (ks *keyspace) publish(ver *limitVersion) {
	ks.waiters.mu.Lock()
	defer ks.waiters.mu.Unlock()
	ks.unqueued.Store(nil)
	ks.version.Store(ver)
	if ks.waiters.count.Load() == 0 {
		ks.unqueued.Store(ver)
	}
}

// setVersion publishes a new version, and then converts every table to it. A
// decision that meets an unconverted table converts it first. Calls must not
// overlap, so that no table with keys is ever more than one version behind.
func (ks *keyspace) setVersion(limit Limit, perKey bool) error {
	old := ks.version.Load()
	if perKey = perKey || old.perKey; limit == old.limit && perKey == old.perKey && ks.dateOffset(old) == clock.Offset(ks.clock) {
		return nil
	}
	if err := cmp.Or(limit.Validate(), old.limit.CheckCarryOver(limit)); err != nil {
		return err
	}
	ver, err := newLimitVersion(limit, perKey, ks.options)
	if err != nil {
		return err
	}
	ver.inherited, _ = old.windows()
	ks.origin.noteChange()
	old.next.Store(ver)
	ks.publish(ver)
	ver.start(ks.clock)
	ks.settle()
	ks.waiters.wakeAll()
	return nil
}
