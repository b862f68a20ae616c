// Package trim returns a burst's memory to the system. Decisions allocate
// nothing, so otherwise no collection would come for minutes.
package trim

import (
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"time"
)

// Interval is how often to call [Trimmer.Trim].
const Interval = 2 * time.Second

const (
	quiet = 1 << 20  // allocated in an interval, at most, by a process at rest
	worth = 16 << 20 // what repays a collection
)

// Trimmer remembers the last trim. The zero value is ready.
type Trimmer struct {
	allocated int64 // in all, at the last look
	size      int64 // the process's least since the last trim
	held      int64 // the most since then
}

// Trim collects once allocation has paused, if the process has grown, or if held
// has fallen, which is how many bytes the caller's clients are tying up.
func (t *Trimmer) Trim(held int64) {
	allocated, size := read()
	busy := allocated-t.allocated > quiet
	t.allocated, t.size, t.held = allocated, min(t.size, size), max(t.held, held)
	if busy || size-t.size < max(worth, t.size/4) && t.held-held < worth {
		return
	}
	runtime.GC() // a pool keeps its items through one collection
	debug.FreeOSMemory()
	_, t.size = read()
	t.held = held
}

func read() (allocated, size int64) {
	s := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}, {Name: "/memory/classes/total:bytes"}, {Name: "/memory/classes/heap/released:bytes"}}
	metrics.Read(s)
	return int64(s[0].Value.Uint64()), int64(s[1].Value.Uint64() - s[2].Value.Uint64())
}
