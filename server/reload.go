package server

import (
	"errors"
	"runtime"
	"slices"
	"time"

	"github.com/weir/weir/server/rules"
)

// Reload reads the rules file again. Usage, bans and reservations carry over,
// and no request fails meanwhile. After an error, which is also logged, the
// old rules go on.
func (s *Server) Reload() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	began := time.Now()
	err := s.reload()
	s.metrics.Reloads.Record(began, err)
	if err != nil {
		s.log.Error("reload failed; the old rules stay", "err", err)
		return err
	}
	s.log.Info("reloaded", "file", s.cfg.RulesFile, "limits", len(s.svc.Set.Limiters()))
	return nil
}

func (s *Server) reload() error {
	switch {
	case s.closed:
		return errors.New("the daemon has stopped")
	case s.cfg.RulesFile == "":
		return errors.New("the daemon was started without a rules file")
	}
	// The last reload left a whole set of rules as garbage, and the collector would let several pile up.
	runtime.GC()
	rc, err := rules.Load(s.cfg.RulesFile)
	if err != nil {
		// The fix may come in a file that only the refused version names.
		if e, ok := errors.AsType[*rules.Error](err); ok {
			s.files = slices.Compact(slices.Sorted(slices.Values(append(s.files, e.Reads...))))
		}
		return err
	}
	s.files = rc.Files()
	if plan := s.svc.Set.Matcher(); len(rc.Envoy) == 0 && plan.Envoy != nil && s.cfg.Envoy != Off {
		// As with rules, that is usually a file cut short.
		return rules.ErrorList{{File: s.cfg.RulesFile, Field: "envoy", Cause: "no file is left, so Envoy would limit nothing", Fix: "keep at least one, or restart to run without"}}
	}
	return s.svc.Set.Reload(rc)
}

func (s *Server) reloadIfChanged() {
	s.mu.Lock()
	changed := s.watcher.Changed(s.files)
	s.mu.Unlock()
	if changed {
		_ = s.Reload()
	}
}
