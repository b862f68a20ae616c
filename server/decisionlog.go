package server

import (
	"fmt"
	"os"
	"path/filepath"

	"github.com/weir/weir/server/internal/decisionlog"
)

func (s *Server) openDecisionLog() error {
	name := s.cfg.DecisionLog
	if name == "" {
		return nil
	}
	for _, other := range append([]string{s.cfg.StateFile}, s.files...) {
		if other != Off && sameFile(name, other) {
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

// sameFile also knows a file that is yet to be made.
func sameFile(a, b string) bool {
	pathA, _ := filepath.Abs(a)
	pathB, _ := filepath.Abs(b)
	infoA, _ := os.Stat(a)
	infoB, _ := os.Stat(b)
	return pathA == pathB || os.SameFile(infoA, infoB)
}

func (s *Server) closeDecisionLog() {
	if log := s.metrics.DecisionLog; log != nil {
		s.svc.Record.Collect()
		s.svc.Record.CopyTo(nil)
		log.Close()
	}
}
