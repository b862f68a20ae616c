// Package decisionlog writes the record of denials as JSON lines, on a goroutine of its own.
// While the destination is slow or broken, entries are dropped and counted.
package decisionlog

import (
	"bytes"
	"encoding/json"
	"fmt"
	"log/slog"
	"os"
	"sync/atomic"
	"time"

	"github.com/weir/weir/server/admin"
	"github.com/weir/weir/server/internal/record"
)

// Stdout is the name that stands for standard output.
const Stdout = "-"

const (
	maxQueued = 1 << 15 // two collections of a full inbox
	// writeSize keeps a write within what a pipe takes whole, so that lines do not mix with another writer's.
	writeSize = 2 << 10
	// closePatience is how long a destination may hold up a shutdown.
	closePatience = time.Second
)

// Log is an open decision log.
type Log struct {
	name    string
	log     *slog.Logger
	show    func(*record.Entry) admin.RecordEntry
	queue   chan *record.Entry
	done    chan struct{}
	dropped atomic.Int64
	failing atomic.Bool

	// The rest is the goroutine's.
	file *os.File
	torn bool // the last write ended within a line
}

// Open appends to the named file, which only its owner may read if it is new. show gives an entry's line.
func Open(name string, log *slog.Logger, show func(*record.Entry) admin.RecordEntry) (*Log, error) {
	l := &Log{name: name, log: log, show: show, queue: make(chan *record.Entry, maxQueued), done: make(chan struct{})}
	if err := l.open(); err != nil {
		return nil, fmt.Errorf("opening the decision log: %w", err)
	}
	go l.run()
	return l, nil
}

// open makes file the one that has the name now, which after a rotation is a new one.
func (l *Log) open() error {
	if l.name == Stdout {
		l.file = os.Stdout
		return nil
	}
	held, _ := l.file.Stat()
	if named, _ := os.Stat(l.name); os.SameFile(held, named) {
		return nil
	}
	file, err := os.OpenFile(l.name, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err == nil {
		_ = l.file.Close()
		l.file, l.torn = file, false
	}
	return err
}

// Add queues an entry, or drops it. It never waits, and must not be called after Close.
func (l *Log) Add(e *record.Entry) {
	select {
	case l.queue <- e:
	default:
		l.dropped.Add(e.Count)
	}
}

// Dropped returns how many denials were in the entries that were not written.
func (l *Log) Dropped() int64 { return l.dropped.Load() }

// Failing reports whether the last write failed.
func (l *Log) Failing() bool { return l.failing.Load() }

func (l *Log) run() {
	defer close(l.done)
	var (
		lines   bytes.Buffer
		denials int64
	)
	encoder := json.NewEncoder(&lines)
	for e := range l.queue {
		_ = encoder.Encode(l.show(e)) // strings, numbers and dates of this age always encode
		if denials += e.Count; len(l.queue) > 0 && lines.Len() < writeSize {
			continue
		}
		err := l.write(lines.Bytes())
		if err != nil {
			l.dropped.Add(denials)
		}
		if failed := l.failing.Swap(err != nil); err != nil && !failed {
			l.log.Error("the decision log is not being written; decisions go on", "err", err)
		} else if err == nil && failed {
			l.log.Info("the decision log is being written again")
		}
		lines.Reset()
		denials = 0
	}
	if l.name != Stdout {
		_ = l.file.Close()
	}
}

func (l *Log) write(lines []byte) error {
	if err := l.open(); err != nil {
		return err
	}
	if l.torn {
		lines = append([]byte{'\n'}, lines...)
	}
	n, err := l.file.Write(lines)
	if n > 0 {
		l.torn = lines[n-1] != '\n'
	}
	return err
}

// Close writes what is queued, unless that takes too long.
func (l *Log) Close() {
	close(l.queue)
	select {
	case <-l.done:
	case <-time.After(closePatience):
		l.log.Warn("gave up waiting for the decision log", "entries", len(l.queue))
	}
}
