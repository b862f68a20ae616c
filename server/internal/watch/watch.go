// Package watch notices when files change.
//
// It polls, because a stat follows the path afresh each time. That sees a write
// in place, a rename and a swapped symlink at any depth alike, also on the
// network and container mounts that deliver no events.
package watch

import (
	"io/fs"
	"os"
	"slices"
	"strings"
	"time"
)

// Interval is how often Changed should be called.
const Interval = 200 * time.Millisecond

// Watcher remembers what it last saw of some files.
type Watcher struct {
	seen    map[string]sighting
	looked  time.Time
	pending bool
}

// sighting is what a path led to.
type sighting struct {
	info  fs.FileInfo // nil if it is missing
	names []string    // in a folder, but for the hidden ones
}

func look(path string) (s sighting) {
	if s.info, _ = os.Stat(path); s.info != nil && s.info.IsDir() {
		entries, _ := os.ReadDir(path)
		for _, entry := range entries {
			if !strings.HasPrefix(entry.Name(), ".") {
				s.names = append(s.names, entry.Name())
			}
		}
	}
	return s
}

// New returns a watcher for files that were read no earlier than since.
func New(since time.Time, paths []string) *Watcher {
	w := &Watcher{looked: since}
	w.Changed(paths)
	return w
}

// Changed reports whether a file has changed and all have since kept still from
// one call to the next, so that a file is not read while it is being written.
// A folder changes when a name in it comes or goes.
func (w *Watcher) Changed(paths []string) bool {
	now, moved := time.Now(), false
	seen := make(map[string]sighting, len(paths))
	for _, path := range paths {
		found := look(path)
		seen[path] = found
		if before, known := w.seen[path]; known {
			moved = moved || !same(before, found)
		} else {
			moved = moved || found.info == nil || found.info.ModTime().After(w.looked)
		}
	}
	settled := w.pending && !moved
	w.seen, w.looked, w.pending = seen, now, moved
	return settled
}

func same(before, after sighting) bool {
	a, b := before.info, after.info
	switch {
	case a == nil || b == nil:
		return a == nil && b == nil
	case a.Mode() != b.Mode():
		return false
	case a.IsDir(): // its time also moves when some other file in it, such as the state, is replaced
		return slices.Equal(before.names, after.names)
	}
	return os.SameFile(a, b) && a.Size() == b.Size() && a.ModTime().Equal(b.ModTime())
}
