package server

import (
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"sync/atomic"
	"time"

	"github.com/weir/weir/engine"
	"github.com/weir/weir/server/internal/statefile"
	"github.com/weir/weir/server/rules"
)

// The state file's sections: usage/LIMIT and bans/LIMIT for each limit, then
// the reservations, which can be restored only after the usage.
const (
	usageSection        = "usage"
	bansSection         = "bans"
	reservationsSection = "reservations"
)

// lockPatience lets a daemon that is stopping finish its last snapshot.
const lockPatience = shutdownGrace + 2*time.Second

type persistence struct {
	file *statefile.File // nil if off
	// untouchable is why the file must not be replaced: it holds state that
	// this process could not load but another may.
	untouchable error
	lastFailure string
	took        atomic.Int64 // by the last good snapshot, in ns
}

// savedBan's field names are part of the state file's format.
type savedBan struct {
	Key   []byte
	Until int64 // Unix ns
}

// openState loads all of the state file or none. Only a file that is in use or
// cannot be a state file stops the daemon; other trouble costs it its memory.
func (s *Server) openState(rc *rules.Config) error {
	if s.cfg.StateFile == Off {
		return nil
	}
	for _, name := range rc.Files() {
		a, _ := os.Stat(name)
		if b, _ := os.Stat(s.cfg.StateFile); os.SameFile(a, b) {
			return fmt.Errorf("%s holds the rules, and cannot also be the state file", name)
		}
	}
	file, err := statefile.At(s.cfg.StateFile)
	if err != nil {
		return err
	}
	s.state.file = file
	if err := file.Lock(lockPatience); errors.Is(err, statefile.ErrInUse) {
		return err
	} else if err != nil {
		s.noteSnapshot(err)
	}
	sections, err := file.Read()
	if err == nil {
		err = s.restore(sections)
	}
	if err == nil {
		return nil
	}
	if errors.Is(err, statefile.ErrDamaged) {
		aside, moveErr := file.SetAside()
		if moveErr == nil {
			s.log.Error("starting afresh; the damaged state file was set aside", "err", err, "movedTo", aside)
			return s.startEmpty(rc)
		}
		err = fmt.Errorf("%w, and cannot be set aside: %w", err, moveErr)
	}
	s.state.untouchable = fmt.Errorf("%s is left untouched: %w", file.Path(), err)
	s.noteSnapshot(s.state.untouchable)
	return s.startEmpty(rc)
}

func (s *Server) restore(sections []statefile.Section) error {
	restored := map[string]*engine.Limiter{}
	for _, section := range sections {
		var err error
		switch kind, name, _ := strings.Cut(section.Name, "/"); kind {
		case usageSection:
			restored[name], err = s.restoreUsage(name, section.Data)
		case bansSection:
			err = s.restoreBans(name, section.Data)
		case reservationsSection:
			err = s.reservations.Restore(section.Data, restored)
		default:
			err = errors.New("unknown section")
		}
		if errors.Is(err, engine.ErrNewerFormat) {
			return fmt.Errorf("%w: %w", statefile.ErrNewer, err)
		} else if err != nil {
			return fmt.Errorf("%w: %.80q: %w", statefile.ErrDamaged, section.Name, err)
		}
	}
	if len(sections) > 0 {
		s.log.Info("restored", "state", s.state.file.Path(), "reservations", s.reservations.Len())
	}
	return nil
}

// restoreUsage returns the limiter that took the usage, or nil if none can.
func (s *Server) restoreUsage(name string, data io.Reader) (*engine.Limiter, error) {
	lim := s.set.Limiter(name)
	if lim == nil || lim.Engine() == nil {
		s.log.Info("dropping the saved usage of a limit that is gone or now shared", "limit", name)
		return nil, nil
	}
	err := lim.Engine().Restore(data)
	if errors.Is(err, engine.ErrIncompatible) {
		s.log.Warn("limit starts afresh: its algorithm or window has changed", "limit", name)
		return nil, nil
	}
	return lim.Engine(), err
}

func (s *Server) restoreBans(name string, data io.Reader) error {
	var saved []savedBan
	if err := gob.NewDecoder(data).Decode(&saved); err != nil {
		return err
	}
	bans := make([]rules.Ban, len(saved))
	for i, b := range saved {
		bans[i] = rules.Ban{Key: b.Key, Until: time.Unix(0, b.Until)}
	}
	if lim := s.set.Limiter(name); lim != nil {
		lim.RestoreBans(bans)
	}
	return nil
}

func saveBans(lim *rules.Limiter) func(io.Writer) error {
	return func(w io.Writer) error {
		var saved []savedBan
		for _, b := range lim.Bans() {
			saved = append(saved, savedBan{b.Key, b.Until.UnixNano()})
		}
		return gob.NewEncoder(w).Encode(saved)
	}
}

// snapshot saves the state while decisions go on.
func (s *Server) snapshot() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	began, err := time.Now(), s.state.untouchable
	if err == nil {
		err = s.state.file.Write(s.stateSources())
	}
	s.noteSnapshot(err)
	if err != nil {
		return fmt.Errorf("saving the state: %w", err)
	}
	s.state.took.Store(int64(time.Since(began)))
	s.log.Debug("saved the state", "took", time.Since(began))
	return nil
}

func (s *Server) stateSources() []statefile.Source {
	var sources []statefile.Source
	names := map[*engine.Limiter]string{}
	for _, lim := range s.set.Limiters() {
		if local := lim.Engine(); local != nil {
			names[local] = lim.Name()
			sources = append(sources, statefile.Source{Name: usageSection + "/" + lim.Name(), Save: local.Save})
		}
		sources = append(sources, statefile.Source{Name: bansSection + "/" + lim.Name(), Save: saveBans(lim)})
	}
	return append(sources, statefile.Source{Name: reservationsSection, Save: s.reservations.Saver(names)})
}

// noteSnapshot counts every attempt, but logs only when the outcome changes.
func (s *Server) noteSnapshot(err error) {
	s.snapshots.record(err)
	switch {
	case err != nil && err.Error() != s.state.lastFailure:
		s.state.lastFailure = err.Error()
		s.log.Error("the state is not being saved; decisions go on", "err", err)
	case err == nil && s.state.lastFailure != "":
		s.state.lastFailure = ""
		s.log.Info("the state is being saved again")
	}
}
