package sched

import (
	"fmt"
	"path"
	"runtime"
	"strings"
	"unsafe"
)

// Kind is a set of flags that describe an Access. With none it is a read.
type Kind uint8

const (
	// Write is an access that may have changed the memory.
	Write Kind = 1 << iota
	// CAS is a compare-and-swap, won or lost.
	CAS
	// Barrier is an access with effects that its address does not show, such as
	// to wake a goroutine.
	Barrier
)

// Access is one operation of a race.
type Access struct {
	Address   unsafe.Pointer
	Goroutine int
	Turn      int // an index into the Schedule
	Kind      Kind
}

// Conflicts reports whether the order of two accesses to memory matters.
func (a Access) Conflicts(b Access) bool {
	return a.Address == b.Address && (a.Kind|b.Kind)&Write != 0
}

// step comes before each operation, and is where a goroutine is preempted.
func step(address unsafe.Pointer, kind Kind) {
	if run.racing && !run.atomically {
		if run.turn.Only == 0 || kind&run.turn.Only != 0 {
			if run.turn.Steps == 0 {
				run.current.pause()
			}
			run.turn.Steps--
		}
		if run.Trace != nil {
			run.Trace(run.turn.Goroutine, caller())
		}
	}
	if run.racing {
		run.Accesses = append(run.Accesses, Access{address, run.turn.Goroutine, len(run.Schedule) - 1, kind})
	}
	if !run.atomically {
		if run.steps++; run.steps > run.deadline {
			Fail("livelock: no call ended in %d steps", run.MaxSteps)
		}
	}
}

func barrier() { step(nil, Barrier) }

// markBarrier records that the last step turned out to be a Barrier.
func markBarrier() {
	if run.racing {
		run.Accesses[len(run.Accesses)-1].Kind |= Barrier
	}
}

// wroteNothing records that the last step turned out to be only a read.
func wroteNothing() {
	if run.racing {
		run.Accesses[len(run.Accesses)-1].Kind &^= Write
	}
}

// caller names the operation in progress, and the line that called it.
func caller() string {
	var pcs [8]uintptr
	frames, operation := runtime.CallersFrames(pcs[:runtime.Callers(2, pcs[:])]), ""
	for {
		frame, more := frames.Next()
		name := path.Base(frame.Function)
		if !more || !strings.HasPrefix(name, "sched.") {
			return fmt.Sprintf("%s:%d %s: %s", path.Base(frame.File), frame.Line, name, operation)
		}
		operation = path.Ext(name)[1:]
	}
}
