// Package bans keeps the keys that a limit refuses until some time: those that this node has banned,
// and those that it has heard of from a fleet.
package bans

import (
	"iter"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir/weir/clock"
	"github.com/weir/weir/internal/banlog"
	"github.com/weir/weir/internal/view"
)

// List is one limit's bans. Its methods are those of [Table], over both kinds, unless they say
// otherwise. The zero value is empty, and in no fleet.
type List struct {
	own Table // imposed on this node, by key
	// fleets are the bans that the fleet has, by KeyID. This node's are among them once it has posted them.
	fleets Table
	// prolonged has the ends that this node has asked of the fleet through Prolong, by KeyID.
	prolonged Table
	member    atomic.Pointer[member]
}

// A Fleet says how a list takes part in one.
type Fleet struct {
	Log    *banlog.Log // nil for none
	Name   string      // the limit's
	Shared bool        // the bans that keys earn are posted too, and not only an operator's
	Earns  time.Duration
	Clock  clock.Clock
	// Lifted is told of each key that this node had banned, and that an operator has unbanned on another.
	Lifted func(key string)
}

// A member is a list in a fleet, and the log's listener for it.
type member struct {
	list   *List
	topic  *banlog.Topic
	log    *banlog.Log
	fleet  atomic.Pointer[Fleet]
	joined atomic.Int64 // the time of the last Rejoin
}

// Join puts the list in a fleet, in place of any other. Calls of Join and Rejoin must not overlap.
func (l *List) Join(f Fleet) {
	old := l.member.Load()
	if old != nil && old.log == f.Log {
		old.fleet.Store(&f)
		return
	}
	if old != nil {
		old.topic.Leave()
	}
	if f.Log == nil {
		// Nobody could lift the bans that it has heard of.
		l.member.Store(nil)
		l.fleets.Clear()
		return
	}
	m := &member{list: l, topic: f.Log.Topic(f.Name), log: f.Log}
	m.fleet.Store(&f)
	l.member.Store(m)
	l.Rejoin()
}

// Rejoin follows a Restore. It offers the list's bans to the fleet, and hears which have been lifted.
func (l *List) Rejoin() {
	m := l.member.Load()
	if m == nil {
		return
	}
	f := m.fleet.Load()
	now := f.Clock.NowNano()
	if m.joined.Store(now); f.Shared {
		for key, end := range l.own.All(now) {
			l.fleets.Add(m.id(key), now, end, banlog.MaxEntries, false)
		}
	}
	m.topic.Listen(m)
}

func (m *member) id(key string) string {
	id := m.topic.ID(key)
	return string(id[:])
}

// Empty reports, with two loads, that there is nothing to look up.
func (l *List) Empty() bool { return l.own.Empty() && l.fleets.Empty() }

// ids spares a look-up its allocation, since the table lets a key escape.
var ids = sync.Pool{New: func() any { return new(banlog.KeyID) }}

// Left returns how long the key's ban has to run, or 0.
func (l *List) Left(key string, now int64) time.Duration {
	left := l.own.Left(key, now)
	if m := l.member.Load(); m != nil && !l.fleets.Empty() {
		id := ids.Get().(*banlog.KeyID)
		*id = m.topic.ID(key)
		left = max(left, l.fleets.Left(view.String(id[:]), now))
		ids.Put(id)
	}
	return left
}

// Add bans the key. With replace it is an operator's word, which the fleet always hears.
func (l *List) Add(key string, now, end int64, room int, replace bool) bool {
	if !l.own.Add(key, now, end, room, replace) {
		return false
	}
	if m := l.member.Load(); m != nil && (replace || m.fleet.Load().Shared) {
		m.post(m.topic.ID(key), now, end, replace)
	}
	return true
}

// Restore puts back a saved ban, and tells nobody.
func (l *List) Restore(key string, now, end int64, room int) { l.own.Add(key, now, end, room, true) }

// Remove lifts the key's ban on every node, and reports whether one was running on this one.
func (l *List) Remove(key string, now int64) bool {
	running := l.Left(key, now) > 0
	if m := l.member.Load(); m != nil {
		m.post(m.topic.ID(key), now, now, true)
	}
	l.own.Remove(key, now)
	return running
}

// post tells the log before it changes the table, so that older news cannot undo the change.
func (m *member) post(id banlog.KeyID, now, end int64, forced bool) {
	e := banlog.Entry{Key: id, Left: time.Duration(end - now), Forced: forced}
	if forced {
		m.list.prolonged.Remove(string(id[:]), now)
		e.Covers = max(m.fleet.Load().Earns, m.list.fleets.Left(string(id[:]), now))
	}
	m.topic.Post(e)
	m.note(id, now, end)
}

func (m *member) note(id banlog.KeyID, now, end int64) {
	if end > now {
		m.list.fleets.Add(string(id[:]), now, end, banlog.MaxEntries, true)
	} else {
		m.list.fleets.Remove(string(id[:]), now)
	}
}

// All yields the key and the end of each running ban that was imposed on this node.
func (l *List) All(now int64) iter.Seq2[string, int64] { return l.own.All(now) }

// Heard returns the end of each other running ban. This node knows their keys only by their hashes.
func (l *List) Heard(now int64) map[banlog.KeyID]int64 {
	m := l.member.Load()
	if m == nil || l.fleets.Empty() {
		return nil
	}
	heard := map[banlog.KeyID]int64{}
	for id, end := range l.fleets.All(now) {
		heard[banlog.KeyID([]byte(id))] = end
	}
	for key := range l.own.All(now) {
		delete(heard, m.topic.ID(key))
	}
	return heard
}

// ID returns the hash by which the fleet knows a key, if the list is in one.
func (l *List) ID(key string) (id banlog.KeyID, ok bool) {
	if m := l.member.Load(); m != nil {
		return m.topic.ID(key), true
	}
	return id, false
}

// RemoveID is Remove for a key that is known by its hash. It does nothing unless a ban is running.
func (l *List) RemoveID(id banlog.KeyID, now int64) bool {
	m := l.member.Load()
	if m == nil || l.fleets.Left(string(id[:]), now) == 0 {
		return false
	}
	covers := l.fleets.Left(string(id[:]), now)
	m.post(id, now, now, true)
	m.Hear([]banlog.Entry{{Key: id, Forced: true, Covers: covers}})
	return true
}

// Len returns the number of running bans.
func (l *List) Len(now int64) int { return l.own.Len(now) + len(l.Heard(now)) }
