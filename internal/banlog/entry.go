// Package banlog spreads bans over a fleet. Each node posts its own to a log in a [Store], and reads
// those of the others from it a few times a second, so that no request waits for one.
//
// The log has the latest entry for each key of each limit, and knows keys only by their hashes.
package banlog

import "time"

const (
	// MaxEarned bounds the log for bans that limits impose. Past it such a ban stays on its node.
	MaxEarned = 100_000
	// MaxEntries leaves room beyond that, so that a flood does not disarm the operator.
	MaxEntries = MaxEarned + 10_000
	// PageSize bounds the entries that go each way in one exchange, and so how long it holds up the store.
	PageSize = 500
)

type (
	// A TopicID is the hash of a limit's name.
	TopicID [8]byte
	// A KeyID is the hash of a key under one limit.
	KeyID [16]byte
	// An Origin tells a [Topic] its own entries.
	Origin [8]byte
)

// An Entry says how long a key is banned. Its times count from the moment that it changes hands, so
// that the nodes' clocks need not agree. The field names are part of the state file's format.
type Entry struct {
	Topic  TopicID
	Key    KeyID
	Origin Origin
	Left   time.Duration // 0 or less if the ban has been lifted
	// Forced marks an operator's word. It takes the place of every ban of the key that would have ended
	// within Covers, and stays in the log that long for nodes that are away.
	Forced bool
	Covers time.Duration
	// Age is how long ago the entry was made. A post never takes the place of a later one.
	Age time.Duration
}

// After returns the entry as it stands once it has waited so long.
func (e Entry) After(waited time.Duration) Entry {
	e.Left, e.Covers, e.Age = e.Left-waited, e.Covers-waited, e.Age+waited
	return e
}

// Ancient is the Age of a post that only fills a gap in the log.
const Ancient = 50 * 365 * 24 * time.Hour

// A Cursor is a place in the log. The zero value is its start.
type Cursor struct {
	Generation int64 // differs once the log has been lost, or has run empty
	Serial     int64
}

// A Page is the entries after a cursor.
type Page struct {
	Entries []Entry
	Next    Cursor
	Lost    bool // the log is not the one that the cursor was in, so the entries are from its start
	Refused int  // posts for which there was no room
}

// A Store adds the posts to the log, in order, and returns a page. Sending a post twice does no harm.
type Store func(after Cursor, posts []Entry) (Page, error)
