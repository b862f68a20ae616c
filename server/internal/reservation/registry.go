// Package reservation keeps the holds that clients have yet to settle, under
// ids that cannot be guessed.
//
// An id is one AES block holding a serial number and an expiry. So an id that
// decrypts to a serial which was issued, has not expired and is no longer in the
// map must have been settled: repeats are recognised without remembering
// anything, and only outstanding holds count against the bound. A renewal
// changes only the entry in the map.
//
// Reservations on shared limits are in Redis, and only counted here; see shared.go.
package reservation

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/rand"
	"encoding/binary"
	"encoding/hex"
	"slices"
	"sync/atomic"
	"time"

	"github.com/puzpuzpuz/xsync/v3"

	"github.com/weir/weir/clock"
	"github.com/weir/weir/server/internal/limits"
)

// Outcome is what settling an id did.
type Outcome int

// The outcomes of Settle.
const (
	Unknown Outcome = iota // never issued, or expired
	Settled
	Repeated
	NeedsCost // nothing, since only places can be settled at NoCost
)

// NoCost is Settle's cost when the client has given none.
const NoCost = -1

// ticket is what an id stands for.
type ticket struct {
	Serial uint64
	Expiry int64 // an instant of the run that issued it; see span.Offset
}

// ID names a reservation to its client.
type ID [aes.BlockSize]byte

// Append appends the ID in hexadecimal, as Settle takes it.
func (id ID) Append(dst []byte) []byte { return hex.AppendEncode(dst, id[:]) }

// span is the serials (After, Last] that one run issued; all expire by Until.
type span struct {
	After, Last uint64
	Until       int64
	// Offset, added to an instant of that run such as Until, gives one of this run.
	// In the state file it gives a date. An id cannot be rewritten, so this is how
	// its expiry follows a wall clock that was set back.
	Offset int64
}

func (s span) has(serial uint64) bool { return s.After < serial && serial <= s.Last }

// Registry is safe for concurrent use, except for Restore.
type Registry struct {
	clock  clock.Clock
	max    int64
	maxTTL time.Duration
	secret [16]byte
	block  cipher.Block

	open    *xsync.MapOf[ticket, *entry]
	shared  tickets
	used    atomic.Int64 // holds in open, tickets in shared, and room allotted for more
	swept   atomic.Int64 // when a full registry was last swept
	first   uint64       // this run's serials start after it
	last    atomic.Uint64
	earlier []span
	// late has the serials of recent holds that were settled after a renewal, since their ids no longer tell.
	late [4096]atomic.Uint64
}

// New returns a registry for at most limit holds that live at most maxTTL.
func New(c clock.Clock, limit int, maxTTL time.Duration, check CheckFunc) *Registry {
	r := &Registry{clock: c, max: int64(limit), maxTTL: maxTTL, open: xsync.NewMapOf[ticket, *entry]()}
	r.shared.check = check
	var seed [24]byte
	rand.Read(seed[:])
	r.setSecret([16]byte(seed[:]))
	// A random start keeps this run's serials apart from those that a killed
	// run issued after its last snapshot, which must stay unknown.
	r.first = binary.LittleEndian.Uint64(seed[16:]) >> 1
	r.last.Store(r.first)
	return r
}

func (r *Registry) setSecret(secret [16]byte) {
	r.secret = secret
	r.block, _ = aes.NewCipher(secret[:]) // fails only on a wrong key size
}

// Len returns the number of outstanding holds.
func (r *Registry) Len() int64 { return max(0, r.used.Load()-r.Tickets()) }

// Allot sets aside room for n holds, before anything is charged, and reports
// whether there was enough. Each must be filled by Add or AddTicket, or given back by Release.
func (r *Registry) Allot(n int) bool {
	if r.tryAllot(n, r.max) {
		return true
	}
	now, swept := r.clock.NowNano(), r.swept.Load()
	if now-swept >= int64(time.Second) && r.swept.CompareAndSwap(swept, now) {
		r.Sweep()
	}
	return r.allotFromTickets(n)
}

func (r *Registry) tryAllot(n int, most int64) bool {
	for {
		used := r.used.Load()
		if used+int64(n) > most {
			return false
		}
		if r.used.CompareAndSwap(used, used+int64(n)) {
			return true
		}
	}
}

// Release gives back the room allotted for n holds.
func (r *Registry) Release(n int) { r.used.Add(-int64(n)) }

// Add keeps a hold in room that was allotted.
func (r *Registry) Add(hold limits.Hold, ttl time.Duration) (id ID) {
	t := ticket{r.last.Add(1), r.clock.NowNano() + int64(ttl)}
	r.keep(t, hold, t.Expiry)
	binary.LittleEndian.PutUint64(id[:], t.Serial)
	binary.LittleEndian.PutUint64(id[8:], uint64(t.Expiry))
	r.block.Encrypt(id[:], id[:])
	return id
}

// find returns what id stands for, and its entry if it has one.
func (r *Registry) find(id string) (t ticket, e *entry) {
	raw, err := hex.DecodeString(id)
	if err != nil || len(raw) != aes.BlockSize {
		return t, nil
	}
	r.block.Decrypt(raw, raw)
	t = ticket{binary.LittleEndian.Uint64(raw), int64(binary.LittleEndian.Uint64(raw[8:]))}
	e, _ = r.open.Load(t)
	return t, e
}

// Renew makes the hold behind id last for ttl from now, and reports whether it was still open.
// Places that a reset has freed are not, though their hold can still be settled.
func (r *Registry) Renew(id string, ttl time.Duration) bool {
	t, e := r.find(id)
	now := r.clock.NowNano()
	for e != nil && !limits.WasReset(&e.hold) {
		if until := e.until.Load(); until <= now {
			break
		} else if e.until.CompareAndSwap(until, now+int64(ttl)) {
			r.watch(t, e)
			return true
		}
	}
	return false
}

// Settle settles the hold behind id at its true total cost.
func (r *Registry) Settle(id string, actual int64) Outcome {
	t, e := r.find(id)
	now := r.clock.NowNano()
	if e != nil {
		switch until := e.until.Load(); {
		case until == settled:
			return Repeated
		case until <= now:
			return Unknown
		case actual == NoCost && !e.hold.Limiter.CountsPlaces():
			return NeedsCost
		case e.until.CompareAndSwap(until, settled):
			if until != r.expiry(t) {
				r.late[t.Serial%uint64(len(r.late))].Store(t.Serial)
			}
			e.hold.Settle(actual)
			r.remove(t, e)
			return Settled
		}
		return r.Settle(id, actual) // another call has just renewed, settled or expired it
	}
	if t.Serial != 0 && r.late[t.Serial%uint64(len(r.late))].Load() == t.Serial {
		return Repeated
	}
	if r.expiry(t) <= now {
		return Unknown
	}
	issued := func(s span) bool { return s.has(t.Serial) && t.Expiry <= s.Until }
	if issued(r.current()) || slices.ContainsFunc(r.earlier, issued) {
		return Repeated
	}
	return Unknown
}

func (r *Registry) current() span {
	return span{After: r.first, Last: r.last.Load(), Until: r.clock.NowNano() + int64(r.maxTTL)}
}

// expiry returns the instant at which a ticket was issued to expire.
func (r *Registry) expiry(t ticket) int64 {
	for _, s := range r.earlier {
		if s.has(t.Serial) {
			return t.Expiry + s.Offset
		}
	}
	return t.Expiry
}
