// Package shard is the limiter's memory: a secret hash that turns keys into
// fingerprints, and lock-free tables that map each fingerprint to one word. It
// does not know what a word means.
//
// It is not for users, and carries no promise of compatibility: any release may
// change it. Use package engine.
//
// A word is updated by compare-and-swap (CAS). Everything else (growing,
// shrinking, dropping keys, rewriting words) is a rebuild:
//
//  1. [Table.Freeze] the shard's table, which makes its words final.
//  2. [Table.Fill] a new, private table with what should stay.
//  3. [Shard.Replace] the old table with the new one.
//
// A goroutine that meets a frozen word does the rebuild itself instead of
// waiting, and the first Replace wins. So one that stalls at any step blocks
// nobody.
package shard

import "sync/atomic"

// Shard holds one table at a time. Only a rebuild writes to it, so shards lie side by
// side; the padding is in the tables, around what inserts write.
type Shard[M any] struct{ table atomic.Pointer[Table[M]] }

// Table returns the current table.
func (s *Shard[M]) Table() *Table[M] { return s.table.Load() }

// Replace publishes next if old is still current, and reports whether it did.
func (s *Shard[M]) Replace(old, next *Table[M]) bool { return s.table.CompareAndSwap(old, next) }

// MaxKeys is how many keys a Set should have for each shard, at most. More shards make a
// rebuild shorter, and fewer keep their headers in the processor's cache. Only tests change it.
var MaxKeys int64 = 4096

const (
	// A Set grows by this factor, which is about that of three growths of a table. So a
	// split takes the place of the third, and adds no copying.
	splitFactor = 4
	maxShards   = 1024
)

// CountFor returns the number of shards that suits so many keys.
func CountFor(keys int64) int {
	n := 1
	for n < maxShards && keys > int64(n)*MaxKeys {
		n *= splitFactor
	}
	return n
}

// Set divides all fingerprints among its shards, in order. Its length comes from
// CountFor, so each shard of a smaller Set has the keys of some whole shards of a larger.
type Set[M any] []Shard[M]

// NewSet returns n shards that all have the same table, which the caller must
// replace and never write to.
func NewSet[M any](n int, first *Table[M]) Set[M] {
	s := make(Set[M], n)
	for i := range s {
		s[i].table.Store(first)
	}
	return s
}

// Index returns which shard the top bits of fp select.
func (s Set[M]) Index(fp uint64) int { return int((fp >> 32) * uint64(len(s)) >> 32) }

// For returns fp's shard.
func (s Set[M]) For(fp uint64) *Shard[M] { return &s[s.Index(fp)] }

// Range returns the least and the greatest fingerprint of the shard that has fp.
func (s Set[M]) Range(fp uint64) (first, last uint64) {
	rest := ^uint64(0) / uint64(len(s))
	return fp &^ rest, fp | rest
}

// Within returns the shards that have any of the fingerprints from first to last.
func (s Set[M]) Within(first, last uint64) []Shard[M] { return s[s.Index(first) : s.Index(last)+1] }

// Divide copies keys into one list for each of the n shards from index first, which must have them all.
func (s Set[M]) Divide(keys []Slot, first, n int) [][]Slot {
	lists := make([][]Slot, n)
	for i := range lists {
		lists[i] = make([]Slot, 0, len(keys)/n+len(keys)/n/4)
	}
	for _, key := range keys {
		list := &lists[s.Index(key.Fingerprint)-first]
		*list = append(*list, key)
	}
	return lists
}
