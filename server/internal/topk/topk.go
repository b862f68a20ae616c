// Package topk finds the most frequent keys of a stream in bounded memory.
//
// It is the Space-Saving summary, split into small sets by hash: a key that is
// not in its set replaces the set's lightest entry and inherits that weight, so
// a key with more than an eighth of its set's events is always present.
package topk

import (
	"cmp"
	"hash/maphash"
	"slices"
	"sync"
	"sync/atomic"
)

const (
	sets = 512
	ways = 8
)

// Entry is a key and how often it was seen since it entered the summary, which
// is its true count unless it was displaced before.
type Entry struct {
	Group, Key string
	Count      int64
	hash       uint64
}

type set struct {
	hash   [ways]atomic.Uint64
	weight [ways]atomic.Int64

	mu   sync.Mutex // held to replace an entry or to read slot
	slot [ways]struct {
		inherited int64
		group     string
		key       []byte   // reused by each key that takes the slot
		short     [32]byte // where key starts out
	}
}

type generation [sets]set

// Summary counts keys over the current and the previous generation.
type Summary struct {
	seed              maphash.Seed
	current, previous atomic.Pointer[generation]
}

// New returns an empty summary.
func New() *Summary {
	s := &Summary{seed: maphash.MakeSeed()}
	s.previous.Store(new(generation))
	s.current.Store(new(generation))
	return s
}

// Rotate forgets the previous generation and starts another.
func (s *Summary) Rotate() {
	s.previous.Store(s.current.Swap(new(generation)))
}

// Add counts n events of a key. It never blocks, and allocates only to grow a slot. An
// event that meets a replacement in its set may be lost or credited to the newcomer.
func (s *Summary) Add(group string, key []byte, n int64) {
	h := (maphash.Bytes(s.seed, key) ^ 3*maphash.String(s.seed, group)) | 1<<63
	set := &s.current.Load()[h%sets]
	if set.hit(h, n) || !set.mu.TryLock() {
		return
	}
	defer set.mu.Unlock()
	if set.hit(h, n) {
		return
	}
	lightest := 0
	for i := range ways {
		if set.weight[i].Load() < set.weight[lightest].Load() {
			lightest = i
		}
	}
	slot := &set.slot[lightest]
	if slot.key == nil {
		slot.key = slot.short[:]
	}
	slot.group, slot.key = group, append(slot.key[:0], key...)
	set.hash[lightest].Store(h)
	slot.inherited = set.weight[lightest].Add(n) - n
}

func (s *set) hit(h uint64, n int64) bool {
	for i := range ways {
		if s.hash[i].Load() == h {
			s.weight[i].Add(n)
			return true
		}
	}
	return false
}

// Top returns the n most frequent keys of a group, or of all if group is empty.
func (s *Summary) Top(group string, n int) []Entry {
	var top []Entry
	index := map[uint64]int{}
	// In this order a Rotate in between cannot make one generation count twice.
	previous := s.previous.Load()
	for _, gen := range slices.Compact([]*generation{previous, s.current.Load()}) {
		for i := range gen {
			for _, e := range gen[i].entries(group) {
				if at, ok := index[e.hash]; ok {
					top[at].Count += e.Count
				} else {
					index[e.hash] = len(top)
					top = append(top, e)
				}
			}
		}
	}
	slices.SortFunc(top, func(a, b Entry) int {
		return cmp.Or(cmp.Compare(b.Count, a.Count), cmp.Compare(a.Group, b.Group), cmp.Compare(a.Key, b.Key))
	})
	return top[:min(n, len(top))]
}

func (s *set) entries(group string) []Entry {
	s.mu.Lock()
	defer s.mu.Unlock()
	var list []Entry
	for i := range ways {
		if h, slot := s.hash[i].Load(), &s.slot[i]; h != 0 && (group == "" || group == slot.group) {
			list = append(list, Entry{slot.group, string(slot.key), s.weight[i].Load() - slot.inherited, h})
		}
	}
	return list
}
