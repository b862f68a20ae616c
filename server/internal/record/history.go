package record

import "time"

// foldWithin is the longest pause after which a repeat still joins its entry.
const foldWithin = int64(time.Minute)

// An entry is kept in one of three rings, and only a later entry of the same ring displaces it.
// Each minute, a source's first entries go to the ordinary ring, and so do a rule's first, with
// verified clients counted apart. The rest are a flood's, and can displace only another flood's.
const (
	ordinary = iota
	ofCrowds // the rule had more than perRule
	ofFloods // the source had more than perSource

	perSource = 8
	perRule   = 128

	maxSources = 1 << 16 // that are counted in a minute
)

// At perRule a minute, the ordinary ring lasts two hours.
var ringSizes = [...]int{ordinary: 16384, ofCrowds: 16384, ofFloods: 2048}

type ring struct {
	entries []*Entry
	oldest  int // once it is full
}

type ruleGroup struct {
	limit, rule string
	verified    bool
}

type history struct {
	rings  [len(ringSizes)]ring
	latest map[uint64]*Entry // by subject
	// version rises with each change. It keeps up with the time in microseconds, so that
	// it also rises across a restart.
	version int64

	minute   int64 // that the next two count in
	bySource map[uint64]int
	byRule   map[ruleGroup]int
}

func newHistory() history {
	return history{latest: map[uint64]*Entry{}, bySource: map[uint64]int{}, byRule: map[ruleGroup]int{}}
}

// advance must be called with the date before a round of adds.
func (h *history) advance(now int64) {
	h.version = max(h.version, now/int64(time.Microsecond))
	if minute := now / int64(time.Minute); minute != h.minute {
		h.minute = minute
		clear(h.bySource)
		clear(h.byRule)
	}
}

func (h *history) add(e *Entry) {
	h.version++
	if kept := h.latest[e.subject]; kept != nil && e.First-kept.Last <= foldWithin && e.Limit == kept.Limit && e.Terms == kept.Terms {
		kept.Count, kept.First, kept.Last, kept.Updated = kept.Count+e.Count, min(kept.First, e.First), max(kept.Last, e.Last), h.version
		return
	}
	e = e.clone()
	e.Serial, e.Updated, h.latest[e.subject] = h.version, h.version, e
	which := h.ringFor(e)
	r := &h.rings[which]
	if len(r.entries) < ringSizes[which] {
		r.entries = append(r.entries, e)
		return
	}
	if old := r.entries[r.oldest]; h.latest[old.subject] == old {
		delete(h.latest, old.subject)
	}
	r.entries[r.oldest], r.oldest = e, (r.oldest+1)%len(r.entries)
}

func (h *history) ringFor(e *Entry) int {
	if n := h.bySource[e.source]; n >= perSource {
		return ofFloods
	} else if n > 0 || len(h.bySource) < maxSources {
		h.bySource[e.source]++
	}
	group := ruleGroup{e.Limit, e.Rule, e.Client != ""}
	if h.byRule[group]++; h.byRule[group] > perRule {
		return ofCrowds
	}
	return ordinary
}
