package reservation

import (
	"cmp"
	"encoding/gob"
	"io"
	"math"
	"slices"

	"github.com/weir/weir/clock"
	"github.com/weir/weir/engine"
	"github.com/weir/weir/server/internal/limits"
)

// A saved registry is a gob stream: a header, then pages until an empty one.
// The field names are part of the state file's format.
type (
	header struct {
		Secret [16]byte
		Issued []span
		Saved  int64 // in Unix nanoseconds; 0 in the files of the first release
	}
	record struct {
		Ticket   ticket
		Limit    string
		Hold     []byte
		Estimate int64
		Until    int64  // the date of expiry; 0 in the files of the first release
		Shared   string // a shared limit's ticket, in place of all the above
	}
)

const pageSize = 1024

// Saver returns a function that writes the holds on the given limiters. Call
// Saver before saving those limiters, and the function after: it then writes
// only holds whose charge is in the saved usage and whose refund is not, so
// that settling after a crash cannot mint.
func (r *Registry) Saver(limiters []*limits.Limiter) func(io.Writer) error {
	names := map[*engine.Limiter]string{}
	for _, l := range limiters {
		names[l.Engine()] = l.Name()
	}
	run, now := r.current(), r.clock.NowNano()
	issued := slices.DeleteFunc(append(slices.Clone(r.earlier), run), func(s span) bool {
		return s.Until+s.Offset <= now || s.After == s.Last
	})
	offset := clock.Offset(r.clock)
	for i := range issued {
		issued[i].Offset += offset
	}
	return func(w io.Writer) error {
		enc := gob.NewEncoder(w)
		err := enc.Encode(header{r.secret, issued, now + offset})
		page := make([]record, 0, pageSize)
		flush := func() {
			if err == nil {
				err = enc.Encode(page)
			}
			page = page[:0]
		}
		add := func(rec record) {
			if page = append(page, rec); len(page) == pageSize {
				flush()
			}
		}
		for _, ticket := range r.shared.sample(math.MaxInt) {
			add(record{Shared: ticket})
		}
		r.open.Range(func(t ticket, e *entry) bool {
			name, live := names[e.hold.Limiter.Engine()]
			until := e.until.Load()
			if !live || until <= now || run.Last < t.Serial && t.Serial <= r.last.Load() {
				return true
			}
			hold, failed := e.hold.MarshalBinary()
			err = cmp.Or(err, failed)
			add(record{Ticket: t, Limit: name, Hold: hold, Estimate: e.hold.Cost, Until: until + offset})
			return err == nil
		})
		if len(page) > 0 {
			flush()
		}
		flush()
		return err
	}
}

// Restore reads saved holds into a new registry, once their limiters have been
// restored. It skips those that have expired or whose limiter is not given.
// After an error the registry must be discarded.
func (r *Registry) Restore(in io.Reader, limiters map[string]*limits.Limiter) error {
	dec := gob.NewDecoder(in)
	var h header
	if err := dec.Decode(&h); err != nil {
		return err
	}
	r.setSecret(h.Secret)
	r.earlier = h.Issued
	now := r.clock.NowNano()
	// If the wall clock is behind the date of saving, no time has passed.
	toInstant := min(-clock.Offset(r.clock), now-h.Saved)
	for i := range r.earlier {
		r.earlier[i].Offset += toInstant
	}
	for {
		var page []record
		if err := dec.Decode(&page); err != nil || len(page) == 0 {
			return err
		}
		for _, rec := range page {
			if rec.Shared != "" {
				r.used.Add(1)
				r.AddTicket(rec.Shared)
				continue
			}
			lim, until := limiters[rec.Limit], rec.Until+toInstant
			if rec.Until == 0 {
				until = r.expiry(rec.Ticket)
			}
			if lim == nil || until <= now {
				continue
			}
			hold, err := limits.RestoreHold(lim, rec.Hold, rec.Estimate)
			if err != nil {
				return err
			}
			if r.used.Add(1); !r.keep(rec.Ticket, hold, until) {
				r.Release(1)
			}
		}
	}
}
