package limits

import (
	"time"

	"github.com/weir/weir/internal/banlog"
	"github.com/weir/weir/internal/view"
	"github.com/weir/weir/server/internal/bans"
	"github.com/weir/weir/server/internal/keys"
)

// Fleet says with which nodes a configuration shares its limits and bans. All its limits have the
// same one, which is zero if it names no Redis and shares nothing.
type Fleet struct {
	Redis   string        // may be empty
	Nodes   int           // at least 1
	Timeout time.Duration // 0 means the default
}

func (r *Registry) openBans() (log *banlog.Log, err error) {
	if r.OpenBans != nil && len(r.All) > 0 && r.All[0].spec.Fleet != (Fleet{}) {
		log, r.releaseBans, err = r.OpenBans(r.All[0].spec.Fleet)
	}
	return log, err
}

// leaveBans takes the limits that kept does not have out of the fleet.
func (r *Registry) leaveBans(kept *Registry) error {
	for _, l := range r.All {
		if successor := kept.Find(l.Name()); successor == nil || successor.bans != l.bans {
			l.join(nil)
		}
	}
	if r.Senders != nil && r.Senders != kept.Senders {
		r.Senders.Join(nil, false)
	}
	if r.releaseBans == nil {
		return nil
	}
	return r.releaseBans()
}

// join has the limit's bans go through log, or stay on this node if it is nil.
func (l *Limiter) join(log *banlog.Log) {
	l.bans.Join(bans.Fleet{
		Log: log, Name: l.Name(), Shared: l.spec.Shared, Earns: l.spec.Ban, Clock: l.options.Clock,
		Lifted: func(key string) {
			// Or its next request would be banned again. The operator's own node resets a shared limit.
			if !l.spec.Shared && l.spec.Ban > 0 {
				_ = l.Reset(keys.Key(key)) // a local store never fails
			}
		},
	})
}

// HeardBans returns the time left of each ban that another node imposed on l, by the hash of its key.
func HeardBans(l *Limiter) map[banlog.KeyID]time.Duration {
	now, left := l.options.Clock.NowNano(), map[banlog.KeyID]time.Duration{}
	for id, end := range l.bans.Heard(now) {
		left[id] = time.Duration(end - now)
	}
	return left
}

// BanID returns the hash by which a fleet knows key under l, if there is a fleet.
func BanID(l *Limiter, key keys.Key) (banlog.KeyID, bool) { return l.bans.ID(view.String(key)) }

// UnbanID is [Limiter.Unban] for a key that is known only by that hash.
func UnbanID(l *Limiter, id banlog.KeyID) bool { return l.bans.RemoveID(id, l.options.Clock.NowNano()) }
