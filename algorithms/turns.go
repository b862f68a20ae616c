package algorithms

// Turns works out when calls that queue on one key of a fixed or dated window or a
// sliding counter will go, if each goes as soon as it fits. It is a value.
type Turns struct {
	rate, per uint64
	sliding   bool
	calendar  Calendar // of a dated window, or nil
	date      int64    // that of NewTurns's now, if there is a calendar
	// The last turn and the end of its window, in nanoseconds since NewTurns's now.
	at, end           uint64
	previous, current uint64
}

// LongestWait is where a wait behind other calls saturates.
const LongestWait = 1 << 61

// NewTurns returns the Turns for a word of m, or false under another algorithm.
func NewTurns(m Meter, t Terms, word uint64, now int64) (Turns, bool) {
	switch m := m.(type) {
	case *fixedWindow:
		number, left := m.locate(now, word&fixedLastNumber)
		return Turns{rate: t.Rate, per: m.per, end: left, current: countIn(word, number)}, true
	case *datedWindow:
		count := m.Usage(word, now)
		if count == 0 {
			word = m.open(t.Calendar, word, now)
		}
		return Turns{rate: t.Rate, per: m.per, calendar: t.Calendar, date: now + m.offset, end: uint64(m.end(word) - now), current: count}, true
	case *slidingCounter:
		number, left := m.locate(now, word&counterLastNumber)
		previous, current := counts(word, number)
		return Turns{rate: t.Rate, per: m.per, sliding: true, end: left, previous: previous, current: current}, true
	}
	return Turns{}, false
}

// Next queues a cost from 1 to the rate, and returns its wait.
func (t *Turns) Next(cost int64) int64 {
	if t.at >= LongestWait {
		return LongestWait
	}
	if t.current+uint64(cost) > t.rate {
		t.nextWindow()
	}
	if room := t.rate - t.current - uint64(cost); t.previous > room {
		early, _ := mulDiv(room, t.per, t.previous) // as in slidingCounter.Step
		if t.at = max(t.at, t.end-early); early == 0 {
			t.nextWindow()
		}
	}
	t.current += uint64(cost)
	return int64(min(t.at, LongestWait))
}

func (t *Turns) nextWindow() {
	if t.sliding {
		t.previous = t.current
	}
	t.at, t.end, t.current = t.end, t.end+t.per, 0
	if t.calendar != nil && t.at < LongestWait {
		t.end = uint64(t.calendar.End(t.date+int64(t.at)) - t.date)
	}
}
