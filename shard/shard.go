// Package shard is the limiter's storage: a keyed hash that turns keys into
// fingerprints, and lock-free tables that map each fingerprint to one word. It
// does not know what a word means.
//
// A word is updated in place by CAS. Everything else (growing, shrinking,
// dropping keys, rewriting words) is a rebuild:
//
//  1. [Table.Freeze] the shard's table, which makes its words final.
//  2. [Table.Fill] a new, private table with what should stay.
//  3. [Shard.Replace] the old table with the new one.
//
// A goroutine that meets a frozen word does the same, and one copy wins. A
// goroutine that stalls at any step therefore holds up nobody.
package shard

import (
	"math/bits"
	"sync/atomic"
	"unsafe"
)

// Shard holds one table at a time, and fills a cache line.
type Shard[F any] struct {
	table atomic.Pointer[Table[F]]
	_     [64 - unsafe.Sizeof(uintptr(0))]byte
}

// Table returns the current table.
func (s *Shard[F]) Table() *Table[F] { return s.table.Load() }

// Replace publishes next if old is still current, and reports whether it did.
func (s *Shard[F]) Replace(old, next *Table[F]) bool { return s.table.CompareAndSwap(old, next) }

// Set is the shards of one limiter.
type Set[F any] []Shard[F]

// NewSet returns shards enough for maxKeys keys. All start with empty, which
// the caller must replace rather than write to, so memory is taken only as keys
// arrive.
//
// More shards make a rebuild shorter, and fewer keep their headers in the
// processor's cache, so the count follows the square root of maxKeys: 128 for
// a million keys, and 1,024 at most. A shard is meant for 4,096 keys or more,
// so that each holds a fair sample of all keys when some must be evicted.
func NewSet[F any](maxKeys int, empty *Table[F]) Set[F] {
	s := make(Set[F], max(1, min(1<<(bits.Len(uint(maxKeys))/2)/8, maxKeys/4096, 1024)))
	for i := range s {
		s[i].table.Store(empty)
	}
	return s
}

// Index returns which shard the top bits of fp select.
func (s Set[F]) Index(fp uint64) int { return int((fp >> 32) * uint64(len(s)) >> 32) }

// For returns fp's shard.
func (s Set[F]) For(fp uint64) *Shard[F] { return &s[s.Index(fp)] }
