// Package watch notices when files change.
//
// It polls, because a stat follows the path afresh each time. That sees a write
// in place, a rename and a swapped symlink at any depth alike, also on the
// network and container mounts that deliver no events.
package watch

import (
	"io/fs"
	"os"
	"time"
)

// Interval is how often Changed should be called.
const Interval = 200 * time.Millisecond

// Watcher remembers what it last saw of some files.
type Watcher struct {
	seen    map[string]fs.FileInfo // nil for a file that is missing
	looked  time.Time
	pending bool
}

// New returns a watcher for files that were read no earlier than since.
func New(since time.Time, paths []string) *Watcher {
	w := &Watcher{looked: since}
	w.Changed(paths)
	return w
}

// Changed reports whether a file has changed and all have since kept still from
// one call to the next, so that a file is not read while it is being written.
func (w *Watcher) Changed(paths []string) bool {
	now, moved := time.Now(), false
	seen := make(map[string]fs.FileInfo, len(paths))
	for _, path := range paths {
		info, _ := os.Stat(path)
		seen[path] = info
		if before, known := w.seen[path]; known {
			moved = moved || !same(before, info)
		} else {
			moved = moved || info == nil || info.ModTime().After(w.looked)
		}
	}
	settled := w.pending && !moved
	w.seen, w.looked, w.pending = seen, now, moved
	return settled
}

func same(a, b fs.FileInfo) bool {
	if a == nil || b == nil {
		return a == nil && b == nil
	}
	return os.SameFile(a, b) && a.Size() == b.Size() && a.Mode() == b.Mode() && a.ModTime().Equal(b.ModTime())
}
