// Package server is the daemon behind `weir serve`: an HTTP API for decisions, forward
// auth for proxies, the Redis protocol, Envoy's rate limit service, and an admin listener.
//
//	srv, err := server.New(server.Config{RulesFile: "weir.yaml"})
//	if err != nil {
//		return err
//	}
//	return srv.Run(ctx)
//
// To limit requests inside a Go program, use httplimit, fastlimit or grpclimit instead.
package server

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/weir/weir/server/internal/listen"
	"github.com/weir/weir/server/internal/metrics"
	"github.com/weir/weir/server/internal/record"
	"github.com/weir/weir/server/internal/reservation"
	"github.com/weir/weir/server/internal/service"
	"github.com/weir/weir/server/internal/traffic"
	"github.com/weir/weir/server/internal/trim"
	"github.com/weir/weir/server/internal/watch"
)

const (
	shutdownGrace = 3 * time.Second
	sweepInterval = 10 * time.Second
	topGeneration = time.Hour
)

// Server is a daemon. [New] opens it, and [Server.Run] serves and then closes it.
type Server struct {
	cfg       Config
	log       *slog.Logger
	svc       *service.Service
	listeners map[string]*listener // by name
	metrics   metrics.Daemon

	// mu orders reloads, snapshots and closing. No decision takes it.
	mu      sync.Mutex
	closed  bool
	files   []string // what the rules were read from
	watcher *watch.Watcher
	state   persistence
}

// New loads the rules, opens the listeners and restores the saved state.
// Connections queue until Run is called.
func New(cfg Config) (*Server, error) {
	if err := cfg.complete(); err != nil {
		return nil, err
	}
	began := time.Now()
	rc, err := cfg.loadRules()
	if err != nil {
		return nil, err
	}
	svc, err := service.New(service.Config{
		Clock: cfg.Clock, Log: cfg.Logger, MaxKeys: cfg.MaxKeys, MaxReservations: cfg.MaxReservations, ShowKeys: cfg.ShowKeys, Shadow: cfg.Shadow,
		Throttle: cfg.RESP != Off,
	}, rc)
	if err != nil {
		return nil, err
	}
	s := &Server{
		cfg: cfg, log: cfg.Logger, svc: svc, listeners: map[string]*listener{},
		metrics: metrics.Daemon{Service: svc, Version: cfg.Version, Listeners: map[string]*listen.Bounded{}, Routes: map[string][]*traffic.Route{}},
		files:   rc.Files(), watcher: watch.New(began, rc.Files()),
	}
	if err = s.openListeners(); err == nil {
		s.inheritState()
		err = s.openState(rc)
	}
	if err == nil {
		err = s.openDecisionLog()
	}
	if err != nil {
		s.close()
		return nil, err
	}
	return s, nil
}

func (s *Server) inheritState() {
	if s.cfg.place == nil {
		return
	}
	if from, err := s.cfg.place.Inherit(); err != nil {
		s.log.Warn("the state may not follow a change of the listen address", "err", err)
	} else if from != "" {
		s.log.Info("took over the state of these rules from another listen address", "from", from)
	}
}

// Run serves until ctx is done. It then answers the requests in flight, saves
// the state and releases everything. Call it once.
func (s *Server) Run(ctx context.Context) error {
	defer s.close()
	var tasks sync.WaitGroup
	every := func(interval time.Duration, task func()) {
		tasks.Go(func() {
			ticker := time.NewTicker(interval)
			defer ticker.Stop()
			for ctx.Err() == nil {
				select {
				case <-ticker.C:
					task()
				case <-ctx.Done():
				}
			}
		})
	}
	every(sweepInterval, s.svc.Sweep)
	every(reservation.CheckInterval, s.svc.CheckShared)
	every(record.Interval, s.svc.Record.Collect)
	every(topGeneration, s.svc.AgeTop)
	if s.cfg.Watch {
		every(watch.Interval, s.reloadIfChanged)
	}
	if s.state.file != nil {
		every(s.cfg.SnapshotInterval, func() { _ = s.snapshot() })
	}
	var trimmer trim.Trimmer
	every(trim.Interval, func() { trimmer.Trim(s.held()) })
	for _, l := range s.listeners {
		tasks.Go(func() { l.serve(ctx, s.log) })
	}
	if s.cfg.Shadow {
		s.log.Warn("shadow mode: the rules and limits refuse nothing, and only bans do")
	}
	s.log.Info("listening", "listen", s.Addr(), "admin", s.AdminAddr(), "resp", s.RESPAddr(), "envoy", s.EnvoyAddr(), "state", s.cfg.StateFile)
	tasks.Wait()
	err := s.saveAtStop()
	s.log.Info("stopped")
	return err
}

func (s *Server) close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closed = true
	for _, l := range s.listeners {
		_ = l.Close()
	}
	if s.state.file != nil {
		_ = s.state.file.Close()
	}
	s.closeDecisionLog()
	_ = s.svc.Set.Close()
}
