package server

import (
	"errors"
	"fmt"
	"time"

	"github.com/weir/weir/server/internal/archive"
	"github.com/weir/weir/server/internal/metrics"
	"github.com/weir/weir/server/internal/statefile"
	"github.com/weir/weir/server/rules"
)

// lockPatience lets a daemon that is stopping finish its last snapshot.
const lockPatience = shutdownGrace + 2*time.Second

type persistence struct {
	file *statefile.File // nil if off
	// untouchable is why the file must not be replaced: it holds state that
	// this process could not load but another may.
	untouchable error
	lastFailure string
}

// openState loads all of the state file or none. Only a file that is in use or
// cannot be a state file stops the daemon; other trouble costs it its memory.
func (s *Server) openState(rc *rules.Config) error {
	if s.cfg.StateFile == Off {
		return nil
	}
	for _, name := range rc.Files() {
		if statefile.Same(name, s.cfg.StateFile) {
			return fmt.Errorf("%s holds the rules, and cannot also be the state file", name)
		}
	}
	file, err := statefile.At(s.cfg.StateFile)
	if err != nil {
		return err
	}
	s.state.file, s.metrics.Snapshots = file, new(metrics.Job)
	if err := file.Lock(lockPatience); errors.Is(err, statefile.ErrInUse) {
		return err
	} else if err != nil {
		s.noteSnapshot(time.Now(), err)
	}
	sections, err := file.Read()
	if err == nil {
		err = s.svc.Restore(sections)
	}
	file.EndRead()
	if err == nil {
		if len(sections) > 0 {
			s.log.Info("restored", "state", file.Path(), "reservations", s.svc.Reservations())
		}
		return nil
	}
	if errors.Is(err, archive.ErrDamaged) && !errors.Is(err, archive.ErrUnreadable) {
		aside, moveErr := file.SetAside()
		if moveErr == nil {
			s.log.Error("starting afresh; the damaged state file was set aside", "err", err, "movedTo", aside)
			return nil
		}
		err = fmt.Errorf("%w, and cannot be set aside: %w", err, moveErr)
	}
	s.state.untouchable = fmt.Errorf("%s is left untouched: %w", file.Path(), err)
	s.noteSnapshot(time.Now(), s.state.untouchable)
	return nil
}

// snapshot saves the state while decisions go on.
func (s *Server) snapshot() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	began, err := time.Now(), s.state.untouchable
	if err == nil {
		err = s.state.file.Write(s.svc.Sources())
	}
	s.noteSnapshot(began, err)
	if err != nil {
		return fmt.Errorf("saving the state: %w", err)
	}
	s.log.Debug("saved the state", "took", time.Since(began))
	return nil
}

// saveAtStop closes the limits first, which puts all that Redis has yet to hear of in the state.
func (s *Server) saveAtStop() (err error) {
	_ = s.svc.Set.Close()
	saves := s.state.file != nil && s.state.untouchable == nil
	if saves {
		err = s.snapshot()
	}
	if unsent := s.svc.Unsent(); unsent > 0 && saves && err == nil {
		s.log.Info("what Redis has yet to hear of is saved for the next start", "changes", unsent)
	} else if unsent > 0 {
		s.log.Warn("what Redis has yet to hear of is lost", "changes", unsent)
	}
	return err
}

// noteSnapshot counts every attempt, but logs only when the outcome changes.
func (s *Server) noteSnapshot(began time.Time, err error) {
	s.metrics.Snapshots.Record(began, err)
	switch {
	case err != nil && err.Error() != s.state.lastFailure:
		s.state.lastFailure = err.Error()
		s.log.Error("the state is not being saved; decisions go on", "err", err)
	case err == nil && s.state.lastFailure != "":
		s.state.lastFailure = ""
		s.log.Info("the state is being saved again")
	}
}
