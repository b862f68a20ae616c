//go:build !race

package replay_test

import (
	"io"
	"runtime"
	"strconv"
	"testing"
	"time"

	"github.com/weir/weir/server/replay"
)

// endlessLog has a line every tenth of a second, from a hundred addresses.
type endlessLog struct {
	next    int
	pending []byte
}

func (l *endlessLog) Read(p []byte) (int, error) {
	for ; len(l.pending) < len(p); l.next++ {
		l.pending = strconv.AppendInt(append(l.pending, "198.18.0."...), int64(l.next%100), 10)
		l.pending = start.Add(time.Duration(l.next)*time.Second/10).AppendFormat(l.pending, " - - [02/Jan/2006:15:04:05 -0700]")
		l.pending = append(l.pending, ` "GET /api/items/1 HTTP/1.1" 200 5 "-" "curl"`+"\n"...)
	}
	n := copy(p, l.pending)
	l.pending = l.pending[:copy(l.pending, l.pending[n:])]
	return n, nil
}

func TestMemoryDoesNotGrowWithTheLines(t *testing.T) {
	var inUse []uint64
	log := replay.Log{Reader: io.LimitReader(new(endlessLog), 15<<20)}
	_, err := replay.Run(parse(t, plainRules), []replay.Log{log}, func(int64, time.Time) {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		inUse = append(inUse, stats.HeapAlloc)
	})
	// The allowance is for the pieces that are read ahead, and is under 7 bytes a line.
	if err != nil || len(inUse) < 10 || inUse[9] > inUse[0]+1<<20 {
		t.Errorf("bytes in use along the way: %v; %v", inUse, err)
	}
}
