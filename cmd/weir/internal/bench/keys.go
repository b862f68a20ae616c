package bench

import (
	"math"
	"math/rand/v2"

	"github.com/weir/weir/internal/keygen"
)

// firstSpent is the first id of the keys that are spent beforehand.
const firstSpent = 1 << 47

// pool is a set of keys and the order in which they are visited.
type pool struct {
	prefix string
	first  uint64 // the lowest id
	size   int    // 0 if the keys are always new
	order  []uint32
	visits keygen.Block // the keys of order
}

// newPool lays out visits to size keys, enough of them to hand out stride at a time.
func newPool(prefix string, first uint64, size int, d Distribution, stride int) *pool {
	p := &pool{prefix: prefix, first: first, size: size, visits: keygen.Block{Width: len(prefix) + keygen.HexDigits}}
	if d == New {
		p.size = 0
		return p
	}
	random := rand.New(rand.NewPCG(1, uint64(size)))
	visits := (max(size, keygen.MinVisits) + stride - 1) / stride * stride
	if d == Zipf {
		p.order = keygen.ZipfIDs(random, size, visits)
	} else {
		p.order = make([]uint32, visits)
		for i := range p.order {
			p.order[i] = uint32(i % size)
		}
	}
	keygen.Shuffle(random, p.order)
	p.visits.Bytes = make([]byte, 0, len(p.order)*p.visits.Width)
	for _, id := range p.order {
		p.visits.Bytes = keygen.AppendHex(p.visits.Bytes, prefix, first+uint64(id))
	}
	return p
}

// each hands every key of the pool to f once, at most n at a time.
func (p *pool) each(n int, f func(keygen.Block) error) error {
	b := keygen.Block{Width: p.visits.Width}
	for from := 0; from < p.size; from += n {
		b.Bytes = b.Bytes[:0]
		for id := from; id < min(from+n, p.size); id++ {
			b.Bytes = keygen.AppendHex(b.Bytes, p.prefix, p.first+uint64(id))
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
	return keygen.Hottest(p.order, p.size)
}

// calls returns how often the cursors have visited each key.
func (p *pool) calls(cursors []*cursor) []int64 {
	// steps[i] is how many more times order[i] was visited than order[i-1].
	length := int64(len(p.order))
	steps := make([]int64, length+1)
	for _, c := range cursors {
		end := int64(c.start) + c.taken
		steps[0] += end / length
		steps[c.start]++
		steps[end%length]--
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

// cursor is one goroutine's position in a pool.
type cursor struct {
	*pool
	stride        int
	start         int // a multiple of stride; for new keys, the goroutine's number
	goroutines    int
	taken         int64
	madeOnTheSpot []byte
}

// cursor returns the position of goroutine g of n. They start evenly spaced.
func (p *pool) cursor(g, n, stride int) *cursor {
	c := &cursor{pool: p, stride: stride, start: g, goroutines: n}
	if p.size > 0 {
		c.start = len(p.order) / stride * g / n * stride
	}
	return c
}

// next returns the next stride keys, which are valid until it is called again.
func (c *cursor) next() keygen.Block {
	from := c.taken
	c.taken += int64(c.stride)
	if c.size > 0 {
		at := int((int64(c.start) + from) % int64(len(c.order)))
		return c.visits.Slice(at, at+c.stride)
	}
	c.madeOnTheSpot = c.madeOnTheSpot[:0]
	for i := from; i < c.taken; i++ {
		c.madeOnTheSpot = keygen.AppendHex(c.madeOnTheSpot, c.prefix, uint64(i)*uint64(c.goroutines)+uint64(c.start))
	}
	return keygen.Block{Bytes: c.madeOnTheSpot, Width: c.visits.Width}
}
