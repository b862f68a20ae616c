package bans

import (
	"time"

	"github.com/weir/weir/internal/banlog"
)

// sameEnd is how far apart two nodes' ends of a ban may be, and still count as the same.
const sameEnd = 100 * time.Millisecond

// Prolong bans the key until end, unless it is banned for longer already. If several nodes
// do so at once, the latest end holds on all of them.
func (l *List) Prolong(key string, now, end int64, room int) {
	if !l.own.Prolong(key, now, end, room) {
		return
	}
	if m := l.member.Load(); m != nil && m.fleet.Load().Shared {
		id := m.topic.ID(key)
		if had := l.fleets.Left(string(id[:]), now); now+int64(had) < end {
			l.prolonged.Prolong(string(id[:]), now, end, room)
			m.postLonger(id, now, end, had)
		}
	}
}

// postLonger posts a ban in place of the fleet's, which has so long left. Only a forced entry replaces a running one.
func (m *member) postLonger(id banlog.KeyID, now, end int64, had time.Duration) {
	m.topic.Post(banlog.Entry{Key: id, Left: time.Duration(end - now), Forced: had > 0, Covers: had})
	m.list.fleets.Prolong(string(id[:]), now, end, banlog.MaxEntries)
}

// outlasts reports whether this node has prolonged the key beyond an entry whose poster did not know of that.
// The log has then lost this node's post, so it is made again.
func (m *member) outlasts(e banlog.Entry, now int64) bool {
	left := m.list.prolonged.Left(string(e.Key[:]), now)
	switch {
	case left == 0 || left <= e.Left+sameEnd:
		return false
	case e.Left <= 0 || e.Forced && left <= e.Covers+sameEnd: // an operator has cut it short
		m.list.prolonged.Remove(string(e.Key[:]), now)
		return false
	}
	go m.postLonger(e.Key, now, now+int64(left), e.Left) // a listener must not call its topic
	return true
}
