// Package statefile keeps an archive on disk: private, locked and replaced atomically.
package statefile

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"time"

	"github.com/gofrs/flock"

	"github.com/weir/weir/server/internal/archive"
)

// ErrInUse reports that another process holds the file.
var ErrInUse = errors.New("another weir is using the state file")

// lockSuffix names the lock, an empty file that stays beside the state file.
const lockSuffix = ".lock"

// File is a state file on disk. It is not safe for concurrent use.
type File struct {
	path string
	lock *flock.Flock
	// reading is what the sections from Read read from, or nil.
	reading *os.File
}

// At returns the state file at path, which need not exist yet. It refuses to
// stand in for a folder, a device or a file of another kind, which saving would replace.
func At(path string) (*File, error) {
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target
	}
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return nil, fmt.Errorf("the state file %s is not a regular file", path)
	}
	if foreign(path) {
		return nil, fmt.Errorf("%s exists and is not a state file: name another file, or move this one away", path)
	}
	return &File{path: path, lock: flock.New(path + lockSuffix)}, nil
}

// foreign reports whether path is some other file, named by mistake: it does not
// begin as a state file does, and no daemon has left its lock beside it.
func foreign(path string) bool {
	if lock, err := os.Stat(path + lockSuffix); err == nil && lock.Size() == 0 {
		return false
	}
	f, err := os.Open(path)
	if err != nil {
		return false // Read reports it
	}
	defer f.Close()
	head, _ := io.ReadAll(io.LimitReader(f, int64(len(archive.Magic))))
	return string(head) != archive.Magic[:len(head)]
}

// Path returns where the file is.
func (f *File) Path() string { return f.path }

// Lock claims the file until Close, waiting up to patience for its holder to
// leave. The system drops the lock when the process dies.
func (f *File) Lock(patience time.Duration) error {
	if err := os.MkdirAll(filepath.Dir(f.path), 0o700); err != nil {
		return err
	}
	if _, err := os.Stat(f.lock.Path()); err != nil {
		// The lock was deleted, so what we may hold excludes nobody.
		_ = f.lock.Unlock()
	}
	if ok, err := f.lock.TryLock(); ok || err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	_, err := f.lock.TryLockContext(ctx, 20*time.Millisecond)
	if errors.Is(err, context.DeadlineExceeded) {
		return fmt.Errorf("%w %s", ErrInUse, f.path)
	}
	return err
}

// Close releases the file.
func (f *File) Close() error {
	f.EndRead()
	return f.lock.Close()
}

// Read checks the file and returns its sections, or none if it does not exist.
// Their data stays on disk, and can be read until EndRead.
func (f *File) Read() ([]archive.Section, error) {
	f.EndRead()
	in, err := os.Open(f.path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	f.reading = in
	info, err := in.Stat()
	if err != nil {
		return nil, err
	}
	return archive.Decode(in, info.Size())
}

// EndRead closes what Read opened. Call it before SetAside or Write, since
// Windows cannot rename a file that is open.
func (f *File) EndRead() {
	if f.reading != nil {
		_ = f.reading.Close() // nothing was written
		f.reading = nil
	}
}

// SetAside renames the file to a name that is not taken, and returns that name.
func (f *File) SetAside() (string, error) {
	if err := f.Lock(0); err != nil {
		return "", err
	}
	for n := 1; ; n++ {
		aside := fmt.Sprintf("%s.damaged-%d", f.path, n)
		if _, err := os.Lstat(aside); err != nil {
			return aside, os.Rename(f.path, aside)
		}
	}
}

// Write replaces the file, or leaves it as it was. The lock makes one fixed
// temporary name safe, so crashes cannot pile up half-written copies.
func (f *File) Write(sources []archive.Source) error {
	if err := f.Lock(0); err != nil {
		return err
	}
	temp := f.path + ".tmp"
	_ = os.Remove(temp) // if this fails, so does the exclusive create
	out, err := os.OpenFile(temp, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	err = errors.Join(archive.Encode(out, sources), out.Sync(), out.Close())
	if err == nil {
		err = os.Rename(temp, f.path)
	}
	if err != nil {
		_ = os.Remove(temp)
		return err
	}
	return syncDir(filepath.Dir(f.path))
}

// syncDir makes a rename outlast a power cut. Windows cannot sync a folder.
func syncDir(path string) error {
	if runtime.GOOS == "windows" {
		return nil
	}
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}

// Same reports whether two paths name one file, even one that is yet to be made.
func Same(a, b string) bool {
	pathA, _ := filepath.Abs(a)
	pathB, _ := filepath.Abs(b)
	infoA, _ := os.Stat(a)
	infoB, _ := os.Stat(b)
	return pathA == pathB || os.SameFile(infoA, infoB)
}
