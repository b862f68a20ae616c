package banlog

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"iter"
	"slices"
	"time"

	"github.com/weir/weir/internal/view"
)

// A Listener keeps one limit's bans on this node. Its methods must not wait, nor call the Topic.
type Listener interface {
	// Hear takes other nodes' entries. It may be given one again.
	Hear([]Entry)
	// Known yields the fleet's bans, with the time that each has left, for a log that has lost them.
	Known() iter.Seq2[KeyID, time.Duration]
}

// A Topic is the part of the log that concerns one limit.
type Topic struct {
	log       *Log
	id        TopicID
	origin    Origin
	namespace [sha256.Size]byte
	block     cipher.Block
	listener  Listener
}

// Topic returns the topic of the limit of that name. It is silent until Listen.
func (g *Log) Topic(name string) *Topic {
	// The leading 1 is the version of the entries' format.
	namespace := sha256.Sum256(fmt.Appendf(nil, "bans 1 %q %q", g.secret, name))
	id := sha256.Sum256(namespace[:])
	t := &Topic{log: g, id: TopicID(id[:]), namespace: namespace}
	t.block, _ = aes.NewCipher(namespace[:]) // it fails only on a wrong size
	_, _ = rand.Read(t.origin[:])            // it never fails
	return t
}

// ID returns all that the log is told of a key.
func (t *Topic) ID(key string) KeyID {
	h := sha256.New()
	h.Write(t.namespace[:])
	h.Write(view.Bytes(key)) // a hash only reads its input
	var sum [sha256.Size]byte
	h.Sum(sum[:0])
	return KeyID(sum[:])
}

// Seal is ID for a key that fits one, and that every node must be able to read back with Unseal.
func (t *Topic) Seal(key [len(KeyID{})]byte) (id KeyID) {
	t.block.Encrypt(id[:], key[:])
	return id
}

// Unseal is the inverse of Seal.
func (t *Topic) Unseal(id KeyID) (key [len(KeyID{})]byte) {
	t.block.Decrypt(key[:], id[:])
	return key
}

// Listen has the listener hear the whole log and all that follows, and offers the log what it knows.
func (t *Topic) Listen(listener Listener) {
	g := t.log
	g.mu.Lock()
	defer g.mu.Unlock()
	if !slices.Contains(g.topics[t.id], t) {
		g.topics[t.id] = append(g.topics[t.id], t)
	}
	t.listener, g.replay = listener, true
	for _, other := range g.topics[t.id] {
		if other == t || g.store == nil {
			other.offerLocked()
		}
	}
	g.hurry()
}

// Leave ends Listen.
func (t *Topic) Leave() {
	g := t.log
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.topics[t.id] = slices.DeleteFunc(g.topics[t.id], func(other *Topic) bool { return other == t }); len(g.topics[t.id]) == 0 {
		delete(g.topics, t.id)
	}
}

// Post queues an entry, of which it fills in the Topic and the Origin. It never waits for the store.
func (t *Topic) Post(e Entry) {
	t.log.mu.Lock()
	defer t.log.mu.Unlock()
	t.postLocked(e)
	t.log.hurry()
}

func (t *Topic) postLocked(e Entry) {
	g := t.log
	switch e.Topic, e.Origin = t.id, t.origin; {
	case g.store == nil:
		e.Covers = max(e.Covers, e.Left)
		g.deliver([]Entry{e})
	case len(g.outbox) >= MaxEntries || len(g.outbox) >= MaxEarned && !e.Forced:
		g.unsent++
	default:
		g.outbox = append(g.outbox, post{e, g.now()})
	}
}

func (t *Topic) offerLocked() {
	for key, left := range t.listener.Known() {
		t.postLocked(Entry{Key: key, Left: left, Age: Ancient})
	}
}
