package bench

import (
	"encoding/binary"
	"encoding/hex"
	"math"
	"math/rand/v2"
	"slices"
	"unsafe"
)

const (
	// idDigits is the length of a key after its prefix.
	idDigits = 12
	// firstSpent is the first id of the keys that are spent beforehand.
	firstSpent = 1 << 47
	// minVisits is longer than a branch predictor can learn by heart.
	minVisits = 1 << 16
)

// block is a run of keys of one length, end to end, so that reading the next
// costs no cache miss.
type block struct {
	bytes []byte
	width int
}

func (b block) len() int { return len(b.bytes) / b.width }

func (b block) slice(from, to int) block { return block{b.bytes[from*b.width : to*b.width], b.width} }

// key is valid until the block is next written. The engine keeps no key.
func (b block) key(i int) string { return unsafe.String(&b.bytes[i*b.width], b.width) }

func appendKey(dst []byte, prefix string, id uint64) []byte {
	var raw [8]byte
	binary.BigEndian.PutUint64(raw[:], id)
	return hex.AppendEncode(append(dst, prefix...), raw[8-idDigits/2:])
}

// pool is a set of keys and the order in which they are visited.
type pool struct {
	prefix string
	first  uint64 // the lowest id
	size   int    // 0 if the keys are always new
	order  []uint32
	visits block // the keys of order
}

// newPool lays out visits to size keys, enough of them to hand out stride at a time.
func newPool(prefix string, first uint64, size int, d Distribution, stride int) *pool {
	p := &pool{prefix: prefix, first: first, size: size, visits: block{width: len(prefix) + idDigits}}
	if d == New {
		p.size = 0
		return p
	}
	random := rand.New(rand.NewPCG(1, uint64(size)))
	p.order = make([]uint32, (max(size, minVisits)+stride-1)/stride*stride)
	zipf := rand.NewZipf(random, 1.01, 1, uint64(size-1))
	for i := range p.order {
		if d == Zipf {
			p.order[i] = uint32(zipf.Uint64())
		} else {
			p.order[i] = uint32(i % size)
		}
	}
	random.Shuffle(len(p.order), func(i, j int) { p.order[i], p.order[j] = p.order[j], p.order[i] })
	p.visits.bytes = make([]byte, 0, len(p.order)*p.visits.width)
	for _, id := range p.order {
		p.visits.bytes = appendKey(p.visits.bytes, prefix, first+uint64(id))
	}
	return p
}

// each hands every key of the pool to f once, at most n at a time.
func (p *pool) each(n int, f func(block) error) error {
	b := block{width: p.visits.width}
	for from := 0; from < p.size; from += n {
		b.bytes = b.bytes[:0]
		for id := from; id < min(from+n, p.size); id++ {
			b.bytes = appendKey(b.bytes, p.prefix, p.first+uint64(id))
		}
		if err := f(b); err != nil {
			return err
		}
	}
	return nil
}

// hottest returns the share of the visits that go to the most visited key.
func (p *pool) hottest() float64 {
	if p.size == 0 {
		return 0
	}
	whole := cursor{pool: p, taken: int64(len(p.order))}
	return float64(slices.Max(p.calls([]*cursor{&whole}))) / float64(len(p.order))
}

// calls returns how often the cursors have visited each key.
func (p *pool) calls(cursors []*cursor) []int64 {
	// steps[i] is how many more times place i was visited than place i-1.
	places := int64(len(p.order))
	steps := make([]int64, places+1)
	for _, c := range cursors {
		end := int64(c.start) + c.taken
		steps[0] += end / places
		steps[c.start]++
		steps[end%places]--
	}
	calls, visited := make([]int64, p.size), int64(0)
	for i, id := range p.order {
		visited += steps[i]
		calls[id] += visited
	}
	return calls
}

// permitted returns how many of the cursors' calls may be admitted, if no key
// may have more than perKey.
func (p *pool) permitted(cursors []*cursor, perKey float64) (total int64) {
	if p.size == 0 {
		for _, c := range cursors {
			total += c.taken
		}
		return total
	}
	for _, calls := range p.calls(cursors) {
		total += int64(math.Min(float64(calls), perKey))
	}
	return total
}

// cursor is one goroutine's place in a pool.
type cursor struct {
	*pool
	stride        int
	start         int // a multiple of stride; for new keys, the goroutine's number
	goroutines    int
	taken         int64
	madeOnTheSpot []byte
}

// cursor returns the place of goroutine g of n. They start evenly spaced.
func (p *pool) cursor(g, n, stride int) *cursor {
	c := &cursor{pool: p, stride: stride, start: g, goroutines: n}
	if p.size > 0 {
		c.start = len(p.order) / stride * g / n * stride
	}
	return c
}

// next returns the next stride keys, which are valid until it is called again.
func (c *cursor) next() block {
	from := c.taken
	c.taken += int64(c.stride)
	if c.size > 0 {
		at := int((int64(c.start) + from) % int64(len(c.order)))
		return c.visits.slice(at, at+c.stride)
	}
	c.madeOnTheSpot = c.madeOnTheSpot[:0]
	for i := from; i < c.taken; i++ {
		c.madeOnTheSpot = appendKey(c.madeOnTheSpot, c.prefix, uint64(i)*uint64(c.goroutines)+uint64(c.start))
	}
	return block{c.madeOnTheSpot, c.visits.width}
}
