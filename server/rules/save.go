package rules

import (
	"bytes"
	"errors"
	"io"

	"github.com/weir/weir/server/internal/archive"
	"github.com/weir/weir/server/internal/limits"
)

// Save writes the usage and the bans of every limit to w, while decisions go on. It
// leaves out places in flight, and the usage of shared limits, which Redis has. Keep
// what it writes private: a ban holds its key.
func (s *Set) Save(w io.Writer) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	sources, _ := s.Registry().Sources()
	return archive.Encode(w, sources)
}

// Restore replaces all usage and bans with what Save wrote, or the daemon did, so call it
// before traffic starts. The time since then counts as passed, and usage carries over to
// changed rules as in a Reload. After an error nothing has changed.
func (s *Set) Restore(r io.Reader) error {
	data, err := io.ReadAll(r)
	if err != nil {
		return err
	}
	sections, err := archive.Decode(bytes.NewReader(data), int64(len(data)))
	if err != nil {
		return err
	}
	return s.RestoreSections(sections, nil)
}

// RestoreSections is Restore for this module's daemon, which takes the reservations too.
func (s *Set) RestoreSections(sections []archive.Section, reservations limits.RestoreFunc) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return errClosed
	}
	old := s.current.Load()
	registry, _, err := (&limits.Registry{Options: old.limits.Options}).Next(old.matcher.Limits)
	if err != nil {
		return err
	}
	if err := registry.Restore(sections, reservations); err != nil {
		return errors.Join(err, registry.Close())
	}
	s.current.Store(&generation{old.matcher, registry, old.ruleCounts})
	return old.limits.Close()
}
