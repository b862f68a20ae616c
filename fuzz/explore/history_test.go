//go:build explore

package explore

import (
	"encoding/binary"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/weir/weir/engine"
	"github.com/weir/weir/internal/sched"
)

type verb string

const (
	verbTake       verb = "Take"
	verbPeek       verb = "Peek"
	verbCharge     verb = "Charge"
	verbAllow      verb = "Allow"
	verbWait       verb = "Wait"
	verbReset      verb = "Reset"
	verbReserve    verb = "Reserve"
	verbSettle     verb = "Settle"
	verbClaim      verb = "Claim" // one key's part in a TakeAll
	verbSaved      verb = "Saved" // one key's part in a Save, as a Peek after restoring it shows
	verbSetRate    verb = "SetRate"
	verbCheckpoint verb = "Checkpoint"
	verbRestore    verb = "Restore"
	verbTick       verb = "Tick"
	verbLag        verb = "Lag" // a Tick that the clock's cache does not see
)

func (v verb) hasKey() bool {
	return v != verbSetRate && v != verbCheckpoint && v != verbRestore && !v.movesClock()
}

func (v verb) movesClock() bool { return v == verbTick || v == verbLag }

// call is one that has returned.
type call struct {
	verb verb
	key  key
	cost int64 // or a rate, or a duration
	hold int
	rate int64 // that the call brings, or 0
	got  engine.Decision
	span sched.Span
}

// history is the calls of one run.
type history struct {
	limit engine.Limit // the first one
	calls []call
	raced bool
}

// The calls before and after the race are given spans outside any race's.
const beforeRace, afterRace = -1 << 30, 1 << 30

func (h *history) reset(limit engine.Limit) { *h = history{limit: limit, calls: h.calls[:0]} }

func (h *history) add(c call) {
	c.key, c.rate = c.key.split()
	if c.span.First < 0 {
		at := beforeRace + len(h.calls)
		if h.raced {
			at = afterRace + len(h.calls)
		}
		c.span = sched.Span{First: at, Last: at}
	}
	h.calls = append(h.calls, c)
}

// keys returns those that the calls name.
func (h *history) keys() (keys []key) {
	for i := range h.calls {
		if c := &h.calls[i]; c.verb.hasKey() {
			keys = append(keys, c.key)
		}
	}
	slices.Sort(keys)
	return slices.Compact(keys)
}

func (c *call) precedes(other *call) bool { return c.span.Last < other.span.First }

// appendID appends what two histories of one scenario share only if their calls
// have the same answers and overlap in the same way.
func (h *history) appendID(id []byte) []byte {
	for i := range h.calls {
		c := &h.calls[i]
		if c.span.First < 0 {
			continue
		}
		var earlier, later int64
		for j := 0; j < len(h.calls) && c.span.First < afterRace; j++ {
			if h.calls[j].precedes(c) {
				earlier++
			} else if c.precedes(&h.calls[j]) {
				later++
			}
		}
		id = append(id, c.verb...)
		if c.got.Allowed {
			id = append(id, '+')
		}
		for _, n := range [...]int64{earlier, later, int64(c.key), c.cost, c.rate, int64(c.hold), c.got.Remaining, int64(c.got.RetryAfter), int64(c.got.ResetAfter), int64(c.got.Delay)} {
			id = binary.LittleEndian.AppendUint64(id, uint64(n))
		}
	}
	return id
}

func (h *history) String() string {
	var text strings.Builder
	for _, c := range h.calls {
		when := fmt.Sprintf("%d..%d", c.span.First, c.span.Last)
		if c.span.First < 0 {
			when = "before"
		} else if c.span.First >= afterRace {
			when = "after"
		}
		switch {
		case c.verb.movesClock():
			fmt.Fprintf(&text, "%10s %s(%v)\n", when, c.verb, time.Duration(c.cost))
		case c.verb.hasKey():
			fmt.Fprintf(&text, "%10s %s(key %d at rate %d, %d) = %v\n", when, c.verb, c.key, c.rate, c.cost, c.got)
		default:
			fmt.Fprintf(&text, "%10s %s(%d)\n", when, c.verb, c.cost)
		}
	}
	return text.String()
}
