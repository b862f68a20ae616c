package limits

import "runtime"

// Kept is the places and open charges of a request whose work outlasts its handler.
type Kept struct{ trail *Trail }

// Keep stops End from freeing the request's places, and its trails from being reused. t may be nil.
func (t *Trail) Keep() *Kept {
	k := &Kept{t}
	if t == nil {
		return k
	}
	if t.kept.CompareAndSwap(nil, k) {
		for outer := t.Outer; outer != nil; outer = outer.Outer {
			outer.kept.CompareAndSwap(nil, k)
		}
		runtime.AddCleanup(k, releasePlaces, t.places())
	}
	return t.kept.Load()
}

// IsKept reports whether Keep has been called.
func (t *Trail) IsKept() bool { return t.kept.Load() != nil }

// Settle is the middleware's Settle.
func (k *Kept) Settle(limit string, cost int64) error { return k.trail.Settle(limit, cost) }

// Release frees the places. It may be called again. If it never is, they are freed
// some time after nothing refers to k or the request any more.
func (k *Kept) Release() { releasePlaces(k.trail.places()) }

// places returns the holds on places, of this middleware and those around it.
func (t *Trail) places() (holds []Hold) {
	for ; t != nil; t = t.Outer {
		for i := range t.charges {
			if c := &t.charges[i]; c.Reserve && c.Limiter.CountsPlaces() {
				holds = append(holds, c.hold)
			}
		}
	}
	return holds
}

func releasePlaces(holds []Hold) {
	for i := range holds {
		holds[i].Keep()
	}
}
