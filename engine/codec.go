package engine

import (
	"encoding/binary"
	"fmt"
	"math"
	"time"

	"github.com/weir/weir/algorithms"
)

// This file encodes the fields of snapshots and saved holds. A number is an
// unsigned varint, unless it is called fixed: then it is little-endian, in 8
// bytes.

// appendLimit writes the algorithm, Rate, Per and Burst.
func appendLimit(b []byte, l Limit) []byte {
	return appendNumbers(b, int64(l.Algorithm), l.Rate, int64(l.Per), l.Burst)
}

// appendCalendar writes the rest of a limit: the Anchor, the Zone's length, and its bytes.
func appendCalendar(b []byte, l Limit) []byte {
	return append(appendNumbers(b, int64(l.Anchor), int64(len(l.Zone))), l.Zone...)
}

// appendPace writes the ticks in a nanosecond, and unless they are 0, those in a unit.
func appendPace(b []byte, p algorithms.Pace) []byte {
	scale, token := p.Parts()
	if b = appendNumbers(b, scale); scale != 0 {
		b = appendNumbers(b, token)
	}
	return b
}

// appendEntry writes At minus before as a signed varint; then Units and Part;
// then Of, unless Part is 0.
func appendEntry(b []byte, e algorithms.Entry, before int64) []byte {
	b = appendNumbers(binary.AppendVarint(b, e.At-before), e.Units, e.Part)
	if e.Part != 0 {
		b = appendNumbers(b, e.Of)
	}
	return b
}

func appendNumbers(b []byte, numbers ...int64) []byte {
	for _, n := range numbers {
		b = binary.AppendUvarint(b, uint64(n))
	}
	return b
}

// decoder reads those fields. It keeps its first error, after which reads return
// zero values, so a caller checks err once.
type decoder struct {
	rest []byte
	err  error
}

func (d *decoder) fail(cause string) {
	if d.err == nil {
		d.err = fmt.Errorf("%w: %s", ErrDamaged, cause)
	}
	d.rest = nil
}

func (d *decoder) bytes(n int) []byte {
	if len(d.rest) < n {
		d.fail("it ends too soon")
		return make([]byte, n)
	}
	b := d.rest[:n]
	d.rest = d.rest[n:]
	return b
}

func (d *decoder) fixed() uint64 { return binary.LittleEndian.Uint64(d.bytes(8)) }

// number reads a varint from 0 to most.
func (d *decoder) number(most int64) int64 {
	n, size := binary.Uvarint(d.rest)
	if size <= 0 || n > uint64(most) {
		d.fail("a number is out of range")
		return 0
	}
	d.rest = d.rest[size:]
	return int64(n)
}

func (d *decoder) limit() Limit {
	return Limit{
		Algorithm: Algorithm(d.number(math.MaxUint8)), Rate: d.number(math.MaxInt64),
		Per: time.Duration(d.number(math.MaxInt64)), Burst: d.number(math.MaxInt64),
	}
}

func (d *decoder) calendar(l *Limit) {
	l.Anchor = int(d.number(math.MaxInt8))
	l.Zone = string(d.bytes(int(d.number(math.MaxInt8))))
}

func (d *decoder) pace() (p algorithms.Pace) {
	if scale := d.number(math.MaxInt64); scale != 0 {
		var ok bool
		if p, ok = algorithms.NewPace(scale, d.number(math.MaxInt64)); !ok {
			d.fail("a key's rate is out of range")
		}
	}
	return p
}

func (d *decoder) entry(before int64) algorithms.Entry {
	after, size := binary.Varint(d.rest)
	// A window can begin before 1970, by less than a period.
	if at := before + after; size <= 0 || at < -maxUnits || after > 0 && at < before {
		d.fail("an instant is out of range")
		return algorithms.Entry{}
	}
	d.rest = d.rest[size:]
	e := algorithms.Entry{At: before + after, Units: d.number(maxUnits), Part: d.number(maxUnits)}
	if e.Part != 0 {
		if e.Of = d.number(maxUnits); e.Of <= e.Part {
			d.fail("a fraction is out of range")
		}
	}
	return e
}

// maxUnits is above every algorithm's ceiling, and safe to add to one.
const maxUnits = 1 << 61

// format reads a format number, from 1 to latest.
func (d *decoder) format(latest int64) int64 {
	n := d.number(math.MaxInt64)
	if n > latest {
		d.err, d.rest = fmt.Errorf("%w: it is format %d, and this release reads up to format %d", ErrNewerFormat, n, latest), nil
	} else if n < 1 {
		d.fail("its format is unknown")
	}
	return n
}

func (d *decoder) end() {
	if len(d.rest) > 0 {
		d.fail("it goes on past its end")
	}
}
