package rulefile

import (
	"crypto/sha256"
	"encoding/binary"
	"hash/maphash"
	"iter"
	"math/bits"

	"github.com/weir/weir/internal/view"
	"github.com/weir/weir/server/internal/keys"
)

// A million API keys in Go's maps take several times their own size, and every
// collection must visit them. So they are packed into pages of bytes, and found
// through tables of numbers. Neither holds a pointer.

type digest = [sha256.Size]byte

// entry is a listed API key. Its strings are views of a page.
type entry struct {
	Client
	key        string // or if hashed, the bytes of its digest
	hashed     bool
	prefixedID string // set by read
}

func (e *entry) digest() digest {
	if e.hashed {
		return digest(view.Bytes(e.key))
	}
	return keys.Digest(e.key)
}

// pages hold entries end to end, so that a look-up finds all of one in a cache line or two.
// An entry is three varints, the key, keys.ClientPrefix and the id. One longer than a page has its own.
type pages [][]byte

const pageSize = 16 << 10

// position is a page's number times pageSize, plus where in it an entry starts.
type position uint64

func (p *pages) add(e *entry) position {
	keyAndForm := uint64(len(e.key)) << 1
	if e.hashed {
		keyAndForm |= 1
	}
	var buf [3 * binary.MaxVarintLen64]byte
	head := binary.AppendUvarint(binary.AppendUvarint(binary.AppendUvarint(buf[:0], keyAndForm), uint64(len(e.ID))), uint64(e.Tier))
	prefix, last := keys.ClientPrefix(e.ID), len(*p)-1
	if size := len(head) + len(e.key) + len(prefix) + len(e.ID); last < 0 || len((*p)[last])+size > pageSize {
		*p, last = append(*p, make([]byte, 0, max(size, pageSize))), last+1
	}
	page := (*p)[last]
	(*p)[last] = append(append(append(append(page, head...), e.key...), prefix[:]...), e.ID...)
	return position(last)*pageSize + position(len(page))
}

// read fills e, and returns its size in the page.
func (p pages) read(at position, e *entry) (size int) {
	data := p[at/pageSize][at%pageSize:]
	keyAndForm, idSize, tier, size := int(data[0]), int(data[1]), int(data[2]), 3
	if keyAndForm|idSize|tier >= 0x80 { // they are not all one byte long
		next := func() int {
			n, width := binary.Uvarint(data[size:])
			size += width
			return int(n)
		}
		size = 0
		keyAndForm, idSize, tier = next(), next(), next()
	}
	text := view.String(data[size:])
	e.key, e.hashed, e.Tier = text[:keyAndForm>>1], keyAndForm&1 != 0, Tier(tier)
	e.prefixedID = text[len(e.key):][:keys.ClientPrefixSize+idSize]
	e.ID = e.prefixedID[keys.ClientPrefixSize:]
	return size + len(e.key) + len(e.prefixedID)
}

// all yields the entries in the order in which they were added. Each is valid until the next.
func (p pages) all() iter.Seq2[position, *entry] {
	return func(yield func(position, *entry) bool) {
		var e entry
		for i, page := range p {
			for start := 0; start < len(page); {
				at := position(i)*pageSize + position(start)
				if start += p.read(at, &e); !yield(at, &e) {
					return
				}
			}
		}
	}
}

// A way is a text by which entries are found.
type way int

const (
	byKey        way = iota // a plain key
	byDigest                // the digest of a key in either form
	byBareDigest            // the digest that a plain key spells, if it may be one without its "sha256:"
	byID                    // a client's id
	ways
)

func (e *entry) has(w way, text string) bool {
	if w == byKey { // kept apart, so that this is inlined
		return e.key == text
	}
	return e.hasOther(w, text)
}

func (e *entry) hasOther(w way, text string) bool {
	var sum digest
	switch w {
	case byID:
		return e.ID == text
	case byDigest:
		sum = e.digest()
	default:
		sum, _ = parseDigest(e.key)
	}
	return string(sum[:]) == text
}

// keyTable holds API keys and their clients.
//
// Each way has slots of its own, with linear probing. A slot is 0, or has an entry's
// position under a tag, which is 23 bits of a hash with a secret seed. Texts are compared
// only where the tags are equal, so the time that a wrong key takes does not tell how
// near it is to a right one.
type keyTable struct {
	pages pages
	room  int // the most entries that it can be given, since the slots never grow
	slots [ways][]uint64
	count [ways]int // of the slots in use
}

const positionBits = 40

var tableSeed = maphash.MakeSeed()

// find reports whether an entry has that text, and if so leaves it in e.
func (t *keyTable) find(w way, text string, e *entry) bool {
	if t.count[w] == 0 {
		return false
	}
	slot, _ := t.probe(w, text, e)
	return *slot != 0
}

// put makes the text lead to the entry at that position, in place of any other.
func (t *keyTable) put(w way, text string, at position) {
	if t.slots[w] == nil {
		t.slots[w] = make([]uint64, t.room+t.room/3+8)
	}
	slot, tag := t.probe(w, text, new(entry))
	if *slot == 0 {
		t.count[w]++
	}
	*slot = tag | uint64(at)
}

// index finds the entries by key and by id, once all have been added. In a loop
// this short, the processor can wait for several slots at a time.
func (t *keyTable) index() {
	for at, e := range t.pages.all() {
		if t.put(byID, e.ID, at); !e.hashed {
			t.put(byKey, e.key, at)
		}
	}
}

// probe returns the slot of the entry that has the text, which it leaves in e, or else the empty slot for it.
func (t *keyTable) probe(w way, text string, e *entry) (slot *uint64, tag uint64) {
	slots, hash := t.slots[w], maphash.String(tableSeed, text)
	i, _ := bits.Mul64(hash, uint64(len(slots)))
	for tag = (hash | 1) << positionBits; slots[i] != 0; {
		if at := slots[i] ^ tag; at>>positionBits == 0 {
			if t.pages.read(position(at), e); e.has(w, text) {
				break
			}
		}
		if i++; i == uint64(len(slots)) {
			i = 0
		}
	}
	return &slots[i], tag
}
