package descriptor

import (
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/weir/weir/engine"
)

// Unit is a period, numbered as in Envoy's protocol. Its zero is no unit.
type Unit uint32

// units are fixed windows that start at multiples of their length in Unix time, as in envoyproxy/ratelimit.
var units = [...]struct {
	name, period string // the latter as a rate spells it
	length       time.Duration
}{
	1: {"second", "s", time.Second},
	2: {"minute", "min", time.Minute},
	3: {"hour", "h", time.Hour},
	4: {"day", "day", engine.Day},
	5: {"month", "30d", 30 * engine.Day},
	6: {"year", "365d", 365 * engine.Day},
	7: {"week", "week", engine.Week},
}

// UnitNames lists the units as a file spells them.
var UnitNames = []string{"second", "minute", "hour", "day", "week", "month", "year"}

// ParseUnit reads one of UnitNames, in any letter case. It returns 0 for other text.
func ParseUnit(text string) Unit {
	for u := Unit(1); u.Valid(); u++ {
		if strings.EqualFold(text, units[u].name) {
			return u
		}
	}
	return 0
}

// Valid reports whether u is a unit.
func (u Unit) Valid() bool { return u > 0 && u < Unit(len(units)) }

// Rate is so many requests in a period.
type Rate struct {
	Count uint32
	Unit  Unit
	// Multiplier, if it is above 1, makes the period that many units. Only an override has one.
	Multiplier uint32
}

// maxPeriod is the engine's longest.
const maxPeriod = 366 * engine.Day

// Multiplied reports whether the period is several units.
func (r Rate) Multiplied() bool { return r.Multiplier > 1 }

// Valid reports whether the rate has a unit, and a period that a limit can have.
func (r Rate) Valid() bool {
	return r.Unit.Valid() && int64(r.Multiplier) <= int64(maxPeriod/units[r.Unit].length)
}

// Period returns the period of a valid rate.
func (r Rate) Period() time.Duration {
	return units[r.Unit].length * time.Duration(max(r.Multiplier, 1))
}

// AppendWithCount appends the rate of count in r's period, as a rules file spells it.
func (r Rate) AppendWithCount(dst []byte, count int64) []byte {
	return r.appendPeriod(append(strconv.AppendInt(dst, count, 10), '/'))
}

func (r Rate) appendPeriod(dst []byte) []byte {
	if r.Multiplied() {
		return append(strconv.AppendInt(dst, int64(r.Period()/time.Second), 10), 's')
	}
	return append(dst, units[r.Unit].period...)
}

// All the descriptors with one unit are counted in one limit, each under its own rate, so a
// descriptor costs no engine of its own and its usage outlasts any edit but one of its unit.
// Only a bucket lets each key have its own period, so all multiplied periods share one further limit, a bucket.
var limitNames = func() (names [len(units)]string) {
	names[0] = "envoy/multiplied"
	for u := Unit(1); u.Valid(); u++ {
		names[u] = "envoy/" + units[u].name
	}
	return names
}()

// LimitName returns the name of the limit that counts under a valid rate.
func (r Rate) LimitName() string {
	if r.Multiplied() {
		return limitNames[0]
	}
	return limitNames[r.Unit]
}

// Limits yields the limits that LimitName can name. Their rates are never in force.
func Limits(yield func(name string, limit engine.Limit) bool) {
	for _, name := range UnitNames {
		if u := ParseUnit(name); !yield(limitNames[u], engine.Limit{Algorithm: engine.FixedWindow, Rate: math.MaxUint32, Per: units[u].length}) {
			return
		}
	}
	yield(limitNames[0], engine.Limit{Algorithm: engine.TokenBucket, Rate: 1000, Per: time.Second})
}
