package fleet

import (
	"hash/maphash"
	"strings"
)

// maxInlineKey is the longest key that an entry holds. A longer one is recognised by its Redis
// key, at the price of hashing it on every call.
const maxInlineKey = 128

// find returns the key's entry, or nil. The table's hash is only a hint: of two keys that
// collide, the second goes untracked.
func (l *Limiter) find(key string) *entry {
	e, ok := l.entries.Load(maphash.String(l.seed, key))
	if ok && e.matches(key) {
		return e
	}
	return nil
}

func (e *entry) matches(key string) bool {
	if e.longKey {
		return e.limiter.namespace.Matches(key, e.redisKey)
	}
	return e.key == key
}

// track returns an entry for a key that find missed. If the table is full, the entry serves one
// call: it asks Redis for just that cost, and is forgotten.
func (l *Limiter) track(key string) *entry {
	e := &entry{limiter: l, redisKey: l.namespace.Key(key)}
	if l.closed.Load() {
		return e
	}
	if l.keys.Add(1) <= l.maxKeys {
		if e.longKey = len(key) > maxInlineKey; !e.longKey {
			e.key = strings.Clone(key)
		}
		// Setting lastReply keeps a sweep from dropping the entry before its first use.
		e.hash, e.tracked, e.lastReply = maphash.String(l.seed, key), true, l.node.now()
		other, lost := l.entries.LoadOrStore(e.hash, e)
		if !lost {
			return e
		}
		if e.tracked = false; other.redisKey == e.redisKey {
			e = other
		}
	}
	l.keys.Add(-1)
	return e
}

// drop takes the entry out of the table. e.mu is held.
func (e *entry) drop() {
	if e.tracked {
		e.tracked = false
		e.limiter.entries.Delete(e.hash)
		e.limiter.keys.Add(-1)
	}
}
