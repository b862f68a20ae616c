package fleet

import (
	"hash/maphash"
	"strings"
)

// maxInlineKey is the longest key that an entry holds. A longer one is recognised by its name in
// Redis, at the price of hashing it on every call.
const maxInlineKey = 128

// find returns the key's entry, or nil. The table's hash is only a hint: of two keys that
// collide, the second goes untracked.
func (l *Limiter) find(key string) *entry {
	e, ok := l.entries.Load(maphash.String(l.seed, key))
	if ok && e.is(key) {
		return e
	}
	return nil
}

func (e *entry) is(key string) bool {
	if e.long {
		return e.limiter.namespace.Names(key, e.name)
	}
	return e.key == key
}

// track returns an entry for a key that find missed. If the table is full, the entry serves one
// call: it asks Redis for just that cost, and is forgotten.
func (l *Limiter) track(key string) *entry {
	e := &entry{limiter: l, name: l.namespace.Key(key)}
	if l.closed.Load() {
		return e
	}
	if l.keys.Add(1) <= l.maxKeys {
		if e.long = len(key) > maxInlineKey; !e.long {
			e.key = strings.Clone(key)
		}
		// Being new keeps a sweep from dropping the entry before its first use.
		e.hash, e.tracked, e.heard = maphash.String(l.seed, key), true, l.node.now()
		other, lost := l.entries.LoadOrStore(e.hash, e)
		if !lost {
			return e
		}
		if e.tracked = false; other.name == e.name {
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
