// Package reservation keeps the holds that clients have yet to settle, under
// ids that cannot be guessed.
//
// An id is one AES block holding a serial number and an expiry. So an id that
// decrypts to a serial which was issued, has not expired and is no longer in the
// map must have been settled: repeats are recognised without remembering
// anything, and only outstanding holds count against the bound.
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
	"github.com/weir/weir/engine"
)

// Outcome is what settling an id did.
type Outcome int

// The outcomes of Settle.
const (
	Unknown Outcome = iota // never issued, or expired
	Settled
	Repeated
)

// ticket is what an id stands for.
type ticket struct {
	Serial uint64
	Expiry int64 // Unix ns
}

type entry struct {
	limiter  *engine.Limiter
	hold     engine.Hold
	estimate int64
}

// span is the serials (After, Last] that one run issued; all expire by Until.
type span struct {
	After, Last uint64
	Until       int64
}

// Registry is safe for concurrent use, except for Restore.
type Registry struct {
	clock  clock.Clock
	max    int64
	maxTTL time.Duration
	secret [16]byte
	block  cipher.Block

	open    *xsync.MapOf[ticket, entry]
	places  atomic.Int64 // entries in open, and places claimed for more
	swept   atomic.Int64 // when a full registry was last swept
	first   uint64       // this run's serials start after it
	last    atomic.Uint64
	earlier []span
}

// New returns a registry for at most limit holds that live at most maxTTL.
func New(c clock.Clock, limit int, maxTTL time.Duration) *Registry {
	r := &Registry{clock: c, max: int64(limit), maxTTL: maxTTL, open: xsync.NewMapOf[ticket, entry]()}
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
func (r *Registry) Len() int64 { return r.places.Load() }

// Claim sets n places aside, before anything is charged, and reports whether
// there was room. Each must be filled by Add or given back by Release.
func (r *Registry) Claim(n int) bool {
	if r.tryClaim(n) {
		return true
	}
	now, swept := r.clock.NowNano(), r.swept.Load()
	if now-swept < int64(time.Second) || !r.swept.CompareAndSwap(swept, now) {
		return false
	}
	r.Sweep()
	return r.tryClaim(n)
}

func (r *Registry) tryClaim(n int) bool {
	for {
		used := r.places.Load()
		if used+int64(n) > r.max {
			return false
		}
		if r.places.CompareAndSwap(used, used+int64(n)) {
			return true
		}
	}
}

// Release gives back n claimed places.
func (r *Registry) Release(n int) { r.places.Add(-int64(n)) }

// Add fills a claimed place with a hold on lim, and appends its id to dst.
func (r *Registry) Add(dst []byte, lim *engine.Limiter, hold engine.Hold, estimate int64, ttl time.Duration) []byte {
	t := ticket{r.last.Add(1), r.clock.NowNano() + int64(ttl)}
	r.open.Store(t, entry{lim, hold, estimate})
	var id [aes.BlockSize]byte
	binary.LittleEndian.PutUint64(id[:], t.Serial)
	binary.LittleEndian.PutUint64(id[8:], uint64(t.Expiry))
	r.block.Encrypt(id[:], id[:])
	return hex.AppendEncode(dst, id[:])
}

// Settle settles the hold behind id at its true total cost.
func (r *Registry) Settle(id string, actual int64) Outcome {
	raw, err := hex.DecodeString(id)
	if err != nil || len(raw) != aes.BlockSize {
		return Unknown
	}
	r.block.Decrypt(raw, raw)
	t := ticket{binary.LittleEndian.Uint64(raw), int64(binary.LittleEndian.Uint64(raw[8:]))}
	if t.Expiry <= r.clock.NowNano() {
		return Unknown
	}
	if e, ok := r.remove(t); ok {
		e.hold.Settle(actual)
		return Settled
	}
	issued := func(s span) bool { return s.After < t.Serial && t.Serial <= s.Last && t.Expiry <= s.Until }
	if issued(r.current()) || slices.ContainsFunc(r.earlier, issued) {
		return Repeated
	}
	return Unknown
}

func (r *Registry) current() span {
	return span{r.first, r.last.Load(), r.clock.NowNano() + int64(r.maxTTL)}
}

func (r *Registry) remove(t ticket) (entry, bool) {
	e, ok := r.open.LoadAndDelete(t)
	if ok {
		r.Release(1)
	}
	return e, ok
}

// Sweep drops expired holds, which keep their charge.
func (r *Registry) Sweep() {
	now := r.clock.NowNano()
	r.open.Range(func(t ticket, _ entry) bool {
		if t.Expiry <= now {
			if e, ok := r.remove(t); ok {
				e.hold.Settle(e.estimate)
			}
		}
		return true
	})
}
