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

import (
	"math/bits"
	"sync/atomic"
	"unsafe"
)

// Shard holds one table at a time. It is padded to a cache line.
type Shard[M any] struct {
	table atomic.Pointer[Table[M]]
	_     [64 - unsafe.Sizeof(uintptr(0))]byte
}

// Table returns the current table.
func (s *Shard[M]) Table() *Table[M] { return s.table.Load() }

// Replace publishes next if old is still current, and reports whether it did.
func (s *Shard[M]) Replace(old, next *Table[M]) bool { return s.table.CompareAndSwap(old, next) }

// Set is the shards of one limiter.
type Set[M any] []Shard[M]

// NewSet returns enough shards for maxKeys keys. All start with the table empty,
// so memory is taken only as keys arrive. They share that table, so the caller
// must replace it and never write to it.
//
// More shards make a rebuild shorter, and fewer keep their headers in the
// processor's cache, so the count follows the square root of maxKeys: 128 for
// a million keys, and 1,024 at most. A shard is meant for 4,096 keys or more,
// so that each holds a fair sample of all keys when some must be evicted.
func NewSet[M any](maxKeys int, empty *Table[M]) Set[M] {
	s := make(Set[M], max(1, min(1<<(bits.Len(uint(maxKeys))/2)/8, maxKeys/4096, 1024)))
	for i := range s {
		s[i].table.Store(empty)
	}
	return s
}

// Index returns which shard the top bits of fp select.
func (s Set[M]) Index(fp uint64) int { return int((fp >> 32) * uint64(len(s)) >> 32) }

// For returns fp's shard.
func (s Set[M]) For(fp uint64) *Shard[M] { return &s[s.Index(fp)] }
