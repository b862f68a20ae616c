// Package server is the daemon behind `weir serve`: rate-limit decisions over
// HTTP, forward auth for proxies, and an admin listener.
//
//	srv, err := server.New(server.Config{RulesFile: "weir.yaml"})
//	if err != nil {
//		return err
//	}
//	return srv.Run(ctx)
//
// To limit requests inside a Go program, use the middleware in httplimit or
// fastlimit instead.
package server

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/weir/weir/engine/fleet"
	"github.com/weir/weir/server/internal/reservation"
	"github.com/weir/weir/server/internal/topk"
	"github.com/weir/weir/server/internal/watch"
	"github.com/weir/weir/server/internal/wire"
	"github.com/weir/weir/server/rules"
	"github.com/weir/weir/server/sharedlimit"
)

const (
	shutdownGrace = 3 * time.Second
	sweepInterval = 10 * time.Second
	topGeneration = time.Hour
)

// Server is a daemon. [New] opens it, and [Server.Run] serves and then closes it.
type Server struct {
	cfg   Config
	log   *slog.Logger
	token []byte

	set              *rules.Set
	reservations     *reservation.Registry
	denied, shadowed *topk.Summary

	endpoints []*endpoint // the decision listener, then the admin one if any
	metrics   *prometheus.Registry
	panics    atomic.Int64

	reloads, snapshots attempts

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
	s := &Server{
		cfg: cfg, log: cfg.Logger, token: []byte(cfg.Token),
		denied: topk.New(), shadowed: topk.New(),
		files: rc.Files(), watcher: watch.New(began, rc.Files()),
	}
	if err := s.open(rc); err != nil {
		s.close()
		return nil, err
	}
	s.metrics = newMetrics(s)
	return s, nil
}

func (s *Server) open(rc *rules.Config) error {
	if err := s.startEmpty(rc); err != nil {
		return err
	}
	if err := s.listen("decision", s.cfg.Listen, s.decisionRoutes()); err != nil {
		return err
	}
	if s.cfg.Admin != Off {
		if err := s.listen("admin", s.cfg.Admin, s.adminRoutes()); err != nil {
			return err
		}
	}
	return s.openState(rc)
}

// startEmpty gives the server limits and reservations with nothing in them.
func (s *Server) startEmpty(rc *rules.Config) error {
	options := []rules.Option{
		rules.WithClock(s.cfg.Clock), rules.WithLogger(s.log), rules.WithCounting(),
		rules.BehindProxy(), rules.OnDenial(s.noteDenial), sharedlimit.Dial(fleet.WithLogger(s.log)),
	}
	if s.cfg.MaxKeys > 0 {
		options = append(options, rules.WithMaxKeys(s.cfg.MaxKeys))
	}
	set, err := rules.New(rc, options...)
	if err != nil {
		return err
	}
	if s.set != nil {
		_ = s.set.Close()
	}
	s.set = set
	s.reservations = reservation.New(s.cfg.Clock, s.cfg.MaxReservations, wire.MaxTTL)
	return nil
}

func (s *Server) noteDenial(l *rules.Limiter, key rules.Key, shadow bool) {
	s.summary(shadow).Add(l.Name(), key)
}

func (s *Server) summary(shadow bool) *topk.Summary {
	if shadow {
		return s.shadowed
	}
	return s.denied
}

// Addr returns the address of the decision routes, with the port that was bound.
func (s *Server) Addr() string { return s.endpoints[0].addr }

// AdminAddr returns the address of the admin routes, or [Off].
func (s *Server) AdminAddr() string {
	if len(s.endpoints) < 2 {
		return Off
	}
	return s.endpoints[1].addr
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
	every(sweepInterval, s.reservations.Sweep)
	every(topGeneration, func() { s.denied.Rotate(); s.shadowed.Rotate() })
	if s.cfg.Watch {
		every(watch.Interval, s.reloadIfChanged)
	}
	if s.state.file != nil {
		every(s.cfg.SnapshotInterval, func() { _ = s.snapshot() })
	}
	failures := make([]error, len(s.endpoints))
	for i, e := range s.endpoints {
		tasks.Go(func() { failures[i] = e.serve(ctx, s.log) })
	}
	s.log.Info("listening", "listen", s.Addr(), "admin", s.AdminAddr(), "state", s.cfg.StateFile)
	tasks.Wait()
	if s.state.file != nil && s.state.untouchable == nil {
		failures = append(failures, s.snapshot())
	}
	s.log.Info("stopped")
	return errors.Join(failures...)
}

func (s *Server) close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closed = true
	for _, e := range s.endpoints {
		_ = e.listener.Close()
	}
	if s.state.file != nil {
		_ = s.state.file.Close()
	}
	if s.set != nil {
		_ = s.set.Close()
	}
}
