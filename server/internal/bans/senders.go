package bans

import (
	"iter"
	"math/bits"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir/weir/clock"
	"github.com/weir/weir/internal/banlog"
	"github.com/weir/weir/internal/view"
	"github.com/weir/weir/server/internal/address"
)

// MaxSenders is how many senders can be banned at a time.
const MaxSenders = 1_000_000

// Senders are the addresses, ranges and clients that an operator has banned from everything.
// Look-ups take no lock, and cost one search for each length of range that has been banned.
type Senders struct {
	table Table
	kinds [4]atomic.Uint64 // a bit for each first byte that a Sender in table has had
	clock clock.Clock
	topic atomic.Pointer[banlog.Topic]
	log   *banlog.Log // only Join uses it

	mu    sync.Mutex
	notes map[Sender]Note
}

// A Note is what only the node that was given a ban knows of it.
type Note struct {
	Client string // the id, where the Sender has only its digest
	Reason string
}

// NewSenders returns an empty list, which is in no fleet.
func NewSenders(c clock.Clock) *Senders { return &Senders{clock: c, notes: map[Sender]Note{}} }

// Empty reports, with one load, that there is nothing to look up.
func (l *Senders) Empty() bool { return l.table.Empty() }

// Len returns the number of running bans.
func (l *Senders) Len() int { return l.table.Len(l.clock.NowNano()) }

// Find returns the longest ban on the address or the client, either of which may be zero, and how long it has to run.
func (l *Senders) Find(addr netip.Addr, id string) (banned Sender, left time.Duration) {
	now, buf := clock.Recent(l.clock), ids.Get().(*banlog.KeyID)
	try := func(s Sender) {
		*buf = banlog.KeyID(s)
		if d := l.table.Left(view.String(buf[:]), now); d > left {
			banned, left = s, d
		}
	}
	if inner, ok := address.Embedded(addr); ok {
		l.eachRange(inner, try)
	}
	if l.eachRange(addr, try); id != "" && l.kinds[client/64].Load() != 0 {
		try(OfClient(id))
	}
	ids.Put(buf)
	return banned, left
}

// eachRange visits the ranges around addr whose lengths are in use.
func (l *Senders) eachRange(addr netip.Addr, visit func(Sender)) {
	words := l.kinds[ipv6/64 : client/64]
	if !addr.IsValid() {
		return
	} else if addr.Is4() {
		words = l.kinds[:ipv6/64]
	}
	for i := range words {
		for lengths := words[i].Load(); lengths != 0; lengths &= lengths - 1 {
			if p := netip.PrefixFrom(addr, 64*i+bits.TrailingZeros64(lengths)); p.IsValid() {
				visit(OfRange(p))
			}
		}
	}
}

// Ban refuses s for d on every node, in place of any ban that it has. It reports false if there is no room.
func (l *Senders) Ban(s Sender, d time.Duration, note Note) bool {
	now := l.clock.NowNano()
	had := l.table.Left(string(s[:]), now)
	if had == 0 && l.table.Len(now) >= MaxSenders {
		return false
	}
	l.post(s, d, had)
	return l.Restore(s, d, note)
}

// Restore is Ban, and tells nobody.
func (l *Senders) Restore(s Sender, d time.Duration, note Note) bool {
	now := l.clock.NowNano()
	stored := l.add(s, now, d, true)
	l.mu.Lock()
	defer l.mu.Unlock()
	if delete(l.notes, s); stored && note != (Note{}) {
		l.notes[s] = note
	}
	// Dropping the notes of ended bans only once they are most of all keeps this O(1) a ban.
	if int64(len(l.notes)) > 2*l.table.size.Load()+64 {
		for s := range l.notes {
			if l.table.Left(string(s[:]), now) == 0 {
				delete(l.notes, s)
			}
		}
	}
	return stored
}

func (l *Senders) add(s Sender, now int64, d time.Duration, replace bool) bool {
	l.kinds[s[0]/64].Or(1 << (s[0] % 64))
	return l.table.Add(string(s[:]), now, now+int64(d), MaxSenders, replace)
}

// Unban lifts the ban of exactly s on every node, and reports whether there was one.
func (l *Senders) Unban(s Sender) bool {
	now := l.clock.NowNano()
	if had := l.table.Left(string(s[:]), now); had > 0 {
		l.post(s, 0, had)
	}
	return l.table.Remove(string(s[:]), now)
}

// All yields each running ban, and how long it has left.
func (l *Senders) All(yield func(Sender, time.Duration) bool) {
	now := l.clock.NowNano()
	for key, end := range l.table.All(now) {
		if !yield(Sender([]byte(key)), time.Duration(end-now)) {
			return
		}
	}
}

// Note returns that of a running ban.
func (l *Senders) Note(s Sender) Note {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.notes[s]
}

// Join has the bans go through a fleet's log, or stay on this node if that is nil. Joining the
// same log again follows a Restore. Calls must not overlap.
func (l *Senders) Join(log *banlog.Log, again bool) {
	topic := l.topic.Load()
	if log != l.log {
		if topic != nil {
			topic.Leave()
		}
		if l.log, topic, again = log, nil, true; log != nil {
			topic = log.Topic("*") // which names no limit
		}
		l.topic.Store(topic)
	}
	if again && topic != nil {
		topic.Listen(senderListener{l, topic})
	}
}

// post tells the log before the table changes, so that older news cannot undo the change.
func (l *Senders) post(s Sender, d, had time.Duration) {
	if topic := l.topic.Load(); topic != nil {
		topic.Post(banlog.Entry{Key: topic.Seal(s), Left: d, Forced: true, Covers: had})
	}
}

type senderListener struct {
	*Senders
	topic *banlog.Topic
}

// Hear implements [banlog.Listener].
func (l senderListener) Hear(entries []banlog.Entry) {
	now := l.clock.NowNano()
	for _, e := range entries {
		s := Sender(l.topic.Unseal(e.Key))
		switch replaces := e.Forced && l.table.Left(string(s[:]), now) <= max(e.Covers, e.Left)+leeway; {
		case e.Left > 0:
			l.add(s, now, e.Left, replaces)
		case replaces:
			l.table.Remove(string(s[:]), now)
		}
	}
}

// Known implements [banlog.Listener].
func (l senderListener) Known() iter.Seq2[banlog.KeyID, time.Duration] {
	return func(yield func(banlog.KeyID, time.Duration) bool) {
		l.All(func(s Sender, left time.Duration) bool { return yield(l.topic.Seal(s), left) })
	}
}
