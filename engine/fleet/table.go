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
func (ks *keyspace) find(key string) *entry {
	e, ok := ks.entries.Load(maphash.String(ks.seed, key))
	if ok && e.matches(key) {
		return e
	}
	return nil
}

func (e *entry) matches(key string) bool {
	if e.longKey {
		return e.namespace.Matches(key, e.redisKey)
	}
	return e.key == key
}

// newEntry returns an entry that is not in the table. Left so, it serves one call.
func (ks *keyspace) newEntry(key string) *entry {
	e := &entry{keyspace: ks, redisKey: ks.namespace.Key(key), hash: maphash.String(ks.seed, key), longKey: len(key) > maxInlineKey}
	if !e.longKey {
		e.key = strings.Clone(key)
	}
	return e
}

// track puts a new entry in the table, unless that is full. It returns the key's entry, which is
// another if that got there first.
func (e *entry) track() *entry {
	if e.isClosed() {
		return e
	}
	ks := e.keyspace
	if ks.keys.Add(1) <= ks.maxKeys {
		// Setting the time keeps a sweep from dropping the entry before its first use.
		e.tracked, e.known.at = true, ks.node.now()
		other, lost := ks.entries.LoadOrStore(e.hash, e)
		if !lost {
			return e
		}
		if e.tracked = false; other.redisKey == e.redisKey {
			e = other
		}
	}
	ks.keys.Add(-1)
	return e
}

// current returns the key's entry, which is another if e has been dropped.
func (e *entry) current() *entry {
	if other, ok := e.entries.Load(e.hash); ok && other.redisKey == e.redisKey {
		return other
	}
	return (&entry{keyspace: e.keyspace, key: e.key, longKey: e.longKey, hash: e.hash, redisKey: e.redisKey}).track()
}

// drop takes the entry out of the table. e.mu is held.
func (e *entry) drop() {
	if e.tracked {
		e.tracked = false
		e.entries.Delete(e.hash)
		e.keys.Add(-1)
	}
}
