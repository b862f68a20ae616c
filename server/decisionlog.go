package server

import (
	"fmt"

	"github.com/weir/weir/server/internal/decisionlog"
	"github.com/weir/weir/server/internal/statefile"
)

func (s *Server) openDecisionLog() error {
	name := s.cfg.DecisionLog
	if name == "" {
		return nil
	}
	for _, other := range append([]string{s.cfg.StateFile}, s.files...) {
		if other != Off && statefile.Same(name, other) {
			return fmt.Errorf("%s holds the rules or the state, and cannot also be the decision log", name)
		}
	}
	log, err := decisionlog.Open(name, s.log, s.svc.Show)
	if err == nil {
		s.metrics.DecisionLog = log
		s.svc.Record.CopyTo(log.Add)
	}
	return err
}

func (s *Server) closeDecisionLog() {
	if log := s.metrics.DecisionLog; log != nil {
		s.svc.Record.Collect()
		s.svc.Record.CopyTo(nil)
		log.Close()
	}
}
