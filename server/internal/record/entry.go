package record

import (
	"cmp"
	"hash/maphash"
	"net/netip"
	"strings"
	"time"

	"github.com/weir/weir/internal/view"
)

// Outcome is what happened to the requests of an entry.
type Outcome uint8

// The outcomes.
const (
	Denied   Outcome = iota
	Shadowed         // would have been denied or blocked
	Blocked
	NewBan  // a ban began, at this denial or by an operator's hand
	Banned  // refused under a ban
	Dropped // there was no room to note what they were
)

func (o Outcome) String() string {
	return [...]string{"denied", "shadowed", "blocked", "new-ban", "banned", "dropped"}[o]
}

// Event is one denial. Limit, Rule and Terms are kept as they are; the other strings
// are copied, and so may be views of a reused buffer.
type Event struct {
	Outcome            Outcome
	Limit, Rule, Terms string
	Key                string // a keys.Key, which may hold a secret
	Client             string
	Addr               netip.Addr
	Method, Path       string // the query is cut off the path
	RetryAfter         time.Duration
}

// Entry is an event and its repeats. Those have the same outcome, limit, rule, key and sender.
type Entry struct {
	Event
	Count       int64
	First, Last int64 // Unix nanoseconds
	// Serial and Updated are the record's version when the entry was made, and when it last changed.
	Serial, Updated int64

	subject, source uint64 // see hashes
}

// The most bytes that are kept of what a client can make as long as it likes. A key has its own bound.
const (
	maxClient = 255
	maxMethod = 16
	maxPath   = 200
)

var seed = maphash.MakeSeed()

// hashes returns what an event shares with its repeats, and with all that has the same source:
// the client, else the address or IPv6 /48, else the key.
func (e *Event) hashes() (subject, source uint64) {
	const odd = 0x9E3779B97F4A7C15
	key := maphash.String(seed, e.Key)
	var sender uint64
	switch {
	case e.Client != "":
		source = maphash.String(seed, e.Client)
		sender = source
	case e.Addr.Is4():
		source = maphash.Comparable(seed, e.Addr.As4())
		sender = source
	case e.Addr.Is6():
		b := e.Addr.As16()
		sender, source = maphash.Bytes(seed, b[:8]), maphash.Bytes(seed, b[:6])
	default:
		source = key
	}
	name := cmp.Or(e.Rule, e.Limit) // a rule has one limit
	return ((key*odd+sender)*odd + maphash.String(seed, name) + uint64(e.Outcome)) * odd, source
}

// copyText moves the event's text into buf, which it returns, and drops what is not to be kept.
func (e *Event) copyText(buf []byte) []byte {
	e.Client, e.Method, e.Path = e.Client[:min(len(e.Client), maxClient)], e.Method[:min(len(e.Method), maxMethod)], e.Path[:min(len(e.Path), maxPath)]
	for _, mark := range []string{"?", "#", ";"} { // after a semicolon may come a session's id
		e.Path, _, _ = strings.Cut(e.Path, mark)
	}
	if size := len(e.Key) + len(e.Client) + len(e.Method) + len(e.Path); size > cap(buf) {
		buf = make([]byte, 0, size)
	}
	buf = buf[:0]
	for _, text := range [...]*string{&e.Key, &e.Client, &e.Method, &e.Path} {
		buf = append(buf, *text...)
		*text = view.String(buf[len(buf)-len(*text):])
	}
	return buf
}

// clone returns a copy that shares no buffer with e.
func (e *Entry) clone() *Entry {
	c := *e
	c.copyText(nil)
	return &c
}
