package bans

import (
	"iter"
	"time"

	"github.com/weir/weir/internal/banlog"
)

// leeway covers the time that an entry was on its way.
const leeway = time.Second

// Hear implements [banlog.Listener].
func (m *member) Hear(entries []banlog.Entry) {
	f := m.fleet.Load()
	now := f.Clock.NowNano()
	forced := map[banlog.KeyID]banlog.Entry{}
	posted := map[banlog.KeyID]bool{}
	for _, e := range entries {
		if m.outlasts(e, now) {
			continue
		}
		if e.Forced {
			forced[e.Key], posted[e.Key] = e, m.list.fleets.Left(string(e.Key[:]), now) > 0
		}
		m.note(e.Key, now, now+int64(e.Left))
	}
	if len(forced) == 0 {
		return
	}
	// Operators act seldom, so a scan is cheaper than an index of every ban by its hash.
	own := &m.list.own
	for key, end := range own.All(now) {
		id := m.topic.ID(key)
		e, ok := forced[id]
		// An operator's word does not reach a ban that was earned after it. That shows in the start of
		// one that has stayed on this node since it joined, and otherwise only in its end.
		start := end - int64(f.Earns)
		switch {
		case !ok || end > now+int64(e.Covers+leeway):
		case !posted[id] && start <= now && start > max(now-int64(e.Age), m.joined.Load()):
		case e.Left > 0:
			own.Add(key, now, now+int64(e.Left), banlog.MaxEntries, true)
		case own.Remove(key, now):
			f.Lifted(key)
		}
	}
}

// Known implements [banlog.Listener].
func (m *member) Known() iter.Seq2[banlog.KeyID, time.Duration] {
	return func(yield func(banlog.KeyID, time.Duration) bool) {
		now := m.fleet.Load().Clock.NowNano()
		for id, end := range m.list.fleets.All(now) {
			if !yield(banlog.KeyID([]byte(id)), time.Duration(end-now)) {
				return
			}
		}
	}
}
