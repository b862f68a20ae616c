package respond

import (
	"encoding/binary"
	"math/bits"
	"strconv"
)

// appendInt is strconv.AppendInt, but quicker: a denial has ten numbers.
// It may write to dst's spare capacity beyond what it appends.
func appendInt(dst []byte, n int64) []byte {
	if uint64(n) < 10 {
		return append(dst, '0'+byte(n))
	}
	return appendLong(dst, uint64(n))
}

func appendLong(dst []byte, n uint64) []byte {
	const zeros = 0x3030303030303030 // in ASCII
	first := n
	switch {
	case n >= 1e16 || cap(dst)-len(dst) < 16:
		return strconv.AppendInt(dst, int64(n), 10)
	case n >= 1e8:
		first = n / 1e8
	}
	if first-10 < 90 { // as in most counts, and at the start of a Unix time
		tens := first * 103 >> 10
		dst = append(dst, '0'+byte(tens), '0'+byte(first-tens*10))
	} else {
		digits := eightDigits(first)
		leading := bits.TrailingZeros64(digits) &^ 7 // the bits of the leading zeros
		dst = binary.LittleEndian.AppendUint64(dst, (digits+zeros)>>(leading&63))
		dst = dst[:len(dst)-leading/8]
	}
	if n >= 1e8 {
		dst = binary.LittleEndian.AppendUint64(dst, eightDigits(n-first*1e8)+zeros)
	}
	return dst
}

// eightDigits returns a byte for each decimal digit of n, which is below 1e8, with the first in the lowest. It splits n
// in halves, quarters and eighths, dividing all parts at once: by 100 as a product with 10486/2^20, and by 10 with 103/2^10.
func eightDigits(n uint64) uint64 {
	high := n / 1e4
	n = high | (n-high*1e4)<<32
	high = n * 10486 >> 20 & 0x7f0000007f
	n = high | (n-high*100)<<16
	high = n * 103 >> 10 & 0x0f000f000f000f
	return high | (n-high*10)<<8
}
