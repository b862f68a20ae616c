package record

import (
	"sync/atomic"
	"time"
)

const (
	sets = 1024
	ways = 8

	// A slot's word is 0 while it is free. Otherwise it has, from the top, 31 bits of the
	// subject's hash, the ready bit, and the count. Any caller may claim a free word or raise
	// the count. Only the one that claimed it sets ready, once it has written the slot, and only
	// the collector frees a word, once it has read a ready slot.
	ready     = 1 << 32
	countMask = ready - 1
	tagMask   = ^uint64(ready | countMask)
)

// A head is all of a slot that a repeat touches, so that it costs one cache miss.
type head struct {
	word atomic.Uint64
	last atomic.Int64 // the instant of the latest repeat
}

type slot struct {
	entry Entry
	text  []byte
}

// inbox holds the events that are yet to be collected, with repeats folded. It takes no lock.
//
// An event goes to the set of its source, or if that is full to one of as many spare sets.
// So one source, however many keys it invents, can fill only its own set and the spare ones.
type inbox struct {
	heads   [2 * sets][ways]head
	slots   [2 * sets][ways]*slot // made when first needed
	dropped atomic.Int64
}

func (in *inbox) add(e *Event, now int64) (kept, repeat bool) {
	subject, source := e.hashes()
	tag := subject & tagMask
	for _, set := range [...]uint64{source % sets, sets + subject>>16%sets} {
		for i := range uint64(ways) {
			way := (subject>>29 + i) % ways
			h := &in.heads[set][way]
			word := &h.word
			for w := word.Load(); w == 0 || w&tagMask == tag && w&countMask < countMask; w = word.Load() {
				if !word.CompareAndSwap(w, (w|tag)+1) {
					continue
				}
				if w == 0 {
					if in.slots[set][way] == nil {
						in.slots[set][way] = new(slot)
					}
					s := in.slots[set][way]
					s.entry.Event, s.entry.First, s.entry.subject, s.entry.source = *e, now, subject, source
					s.text = s.entry.copyText(s.text)
					word.Or(ready)
				} else if now-h.last.Load() >= int64(time.Millisecond) {
					h.last.Store(now)
				}
				return true, w != 0
			}
		}
	}
	in.dropped.Add(1)
	return false, false
}

// drain empties the inbox into f, whose argument is valid only until it returns. Its callers must take turns.
func (in *inbox) drain(f func(*Entry)) {
	var (
		e    Entry
		text []byte
	)
	for set := range in.heads {
		for way := range ways {
			if h := &in.heads[set][way]; h.word.Load()&ready != 0 {
				e = in.slots[set][way].entry
				text = e.copyText(text)
				e.Last = max(e.First, h.last.Load())
				e.Count = int64(h.word.Swap(0) & countMask)
				f(&e)
			}
		}
	}
}
