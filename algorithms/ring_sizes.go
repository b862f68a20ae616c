package algorithms

import (
	"math/bits"
	"sync/atomic"
)

// MinShrunkSize is the least Size that Shrink can be asked for. At that size,
// merging moves an entry by under a quarter of the period.
const MinShrunkSize = 2 * minCells

const sizeClasses = maxCellsBits + 1

// SizeCounts holds at index i the number of words whose Size is 2^i, for the
// sizes above MinShrunkSize.
type SizeCounts [sizeClasses]int64

// Excess returns how many entries shrinking every word to size would free, at least.
func (c *SizeCounts) Excess(size int64) (excess int64) {
	for i, n := range c {
		excess += n * max(1<<i-size, 0)
	}
	return excess
}

// SizeToFree returns the largest size whose Excess is n or more, or else MinShrunkSize.
func (c *SizeCounts) SizeToFree(n int64) int64 {
	size := int64(maxCells)
	for size > MinShrunkSize && c.Excess(size) < n {
		size /= 2
	}
	return size
}

// sizeCounters is a SizeCounts that writers share. It leaves out the small
// rings, so that a new key does not write to it.
type sizeCounters [sizeClasses]atomic.Int32

func (c *sizeCounters) add(size int64, n int32) {
	if size > MinShrunkSize {
		c[bits.TrailingZeros64(uint64(size))].Add(n)
	}
}

func (c *sizeCounters) addTo(counts *SizeCounts) {
	for i := range c {
		counts[i] += int64(c[i].Load())
	}
}
