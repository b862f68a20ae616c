package sched

import (
	"sync/atomic"
	"unsafe"
)

// Only one goroutine runs at a time, so an atomic operation is a step and then a
// plain one.

type integer interface {
	~int32 | ~int64 | ~uint32 | ~uint64
}

// Load stands for atomic.LoadUint64 and its like.
func Load[T any](p *T) T {
	step(unsafe.Pointer(p), 0)
	return *p
}

// Store stands for atomic.StoreUint64 and its like.
func Store[T any](p *T, v T) {
	step(unsafe.Pointer(p), Write)
	*p = v
}

// Swap stands for atomic.SwapUint64 and its like.
func Swap[T any](p *T, v T) (old T) {
	step(unsafe.Pointer(p), Write)
	old, *p = *p, v
	return old
}

// CompareAndSwap stands for atomic.CompareAndSwapUint64 and its like.
func CompareAndSwap[T comparable](p *T, old, v T) bool {
	step(unsafe.Pointer(p), Write|CAS)
	if *p != old {
		wroteNothing()
		return false
	}
	*p = v
	return true
}

// Add stands for atomic.AddUint64 and its like.
func Add[T integer](p *T, delta T) T {
	step(unsafe.Pointer(p), Write)
	*p += delta
	return *p
}

// Or stands for atomic.OrUint64 and its like.
func Or[T integer](p *T, mask T) (old T) {
	step(unsafe.Pointer(p), Write)
	old, *p = *p, *p|mask
	return old
}

// value has the methods that all atomic types share.
type value[T comparable] struct{ v T }

func (x *value[T]) Load() T                      { return Load(&x.v) }
func (x *value[T]) Store(v T)                    { Store(&x.v, v) }
func (x *value[T]) Swap(v T) T                   { return Swap(&x.v, v) }
func (x *value[T]) CompareAndSwap(old, v T) bool { return CompareAndSwap(&x.v, old, v) }

type number[T integer] struct {
	_ [0]atomic.Int64 // aligns it as the real one is
	value[T]
}

func (x *number[T]) Add(delta T) T { return Add(&x.v, delta) }
func (x *number[T]) Or(mask T) T   { return Or(&x.v, mask) }

// Bool stands for atomic.Bool.
type Bool = value[bool]

type (
	// Int32 stands for atomic.Int32.
	Int32 = number[int32]
	// Int64 stands for atomic.Int64.
	Int64 = number[int64]
	// Uint32 stands for atomic.Uint32.
	Uint32 = number[uint32]
	// Uint64 stands for atomic.Uint64.
	Uint64 = number[uint64]
)

// Pointer stands for atomic.Pointer. Publishing one takes a second step, so that
// others can see an object that its maker has yet to finish with plain writes.
type Pointer[T any] struct{ p *T }

// Load stands for atomic.Pointer's.
func (x *Pointer[T]) Load() *T { return Load(&x.p) }

// Swap stands for atomic.Pointer's.
func (x *Pointer[T]) Swap(p *T) *T {
	old := Swap(&x.p, p)
	if p != nil {
		barrier()
	}
	return old
}

// Store stands for atomic.Pointer's.
func (x *Pointer[T]) Store(p *T) { x.Swap(p) }

// CompareAndSwap stands for atomic.Pointer's.
func (x *Pointer[T]) CompareAndSwap(old, p *T) bool {
	won := CompareAndSwap(&x.p, old, p)
	if won && p != nil {
		barrier()
	}
	return won
}
