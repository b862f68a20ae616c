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
	for _, e := range entries {
		if m.note(e.Key, now, now+int64(e.Left)); e.Forced {
			forced[e.Key] = e
		}
	}
	if len(forced) == 0 {
		return
	}
	// Operators act seldom, so a scan is cheaper than an index of every ban by its hash.
	own := &m.list.own
	for key, end := range own.All(now) {
		switch e, ok := forced[m.topic.ID(key)]; {
		case !ok || end > now+int64(e.Covers+leeway): // it was earned since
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
