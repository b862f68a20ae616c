// Package service is what the daemon does, apart from any protocol: deciding,
// reserving and settling, batches, and the operator's actions. A front end parses
// a request, calls a [Service], and writes the answer.
package service

import (
	"errors"
	"fmt"
	"log/slog"

	"github.com/weir/weir/clock"
	"github.com/weir/weir/engine"
	"github.com/weir/weir/engine/fleet"
	"github.com/weir/weir/server/internal/archive"
	"github.com/weir/weir/server/internal/limits"
	"github.com/weir/weir/server/internal/reservation"
	"github.com/weir/weir/server/internal/topk"
	"github.com/weir/weir/server/rules"
	"github.com/weir/weir/server/sharedlimit"
)

// Config describes a Service.
type Config struct {
	Clock                    clock.Clock
	Log                      *slog.Logger
	MaxKeys, MaxReservations int
	// ShowKeys shows operators the keys of calls unmasked.
	ShowKeys bool
}

// Service is safe for concurrent use, except for Restore.
type Service struct {
	// Set is the rules in force. Only Restore replaces it.
	Set *rules.Set

	cfg              Config
	reservations     *reservation.Registry
	denied, shadowed *topk.Summary
}

// New returns a service under the given rules, with no usage.
func New(cfg Config, config *rules.Config) (*Service, error) {
	s := &Service{cfg: cfg, denied: topk.New(), shadowed: topk.New()}
	return s, s.startEmpty(config)
}

func (s *Service) startEmpty(config *rules.Config) error {
	set, err := rules.New(config,
		rules.WithClock(s.cfg.Clock), rules.WithLogger(s.cfg.Log), rules.WithMaxKeys(s.cfg.MaxKeys),
		rules.WithCounting(), rules.BehindProxy(), sharedlimit.Dial(fleet.WithLogger(s.cfg.Log)),
		rules.OnDenial(func(l *rules.Limiter, key rules.Key, shadow bool) { s.summary(shadow).Add(l.Name(), key) }))
	if err == nil {
		s.Set, s.reservations = set, reservation.New(s.cfg.Clock, s.cfg.MaxReservations, MaxTTL)
	}
	return err
}

// Reservations returns the number that await settling.
func (s *Service) Reservations() int64 { return s.reservations.Len() }

// Sweep drops the reservations that have expired. Call it every few seconds.
func (s *Service) Sweep() { s.reservations.Sweep() }

// The reservations follow the limits' sections, since they refer to the usage.
const reservationsSection = "reservations"

// Sources returns the sections of a state file that save the service.
func (s *Service) Sources() []archive.Source {
	sources, saved := s.Set.Registry().Sources()
	return append(sources, archive.Source{Name: reservationsSection, Save: s.reservations.Saver(saved)})
}

// Restore loads all of the sections, or none, into a service that is new and
// has the given rules. The error is archive's ErrDamaged or ErrNewer.
func (s *Service) Restore(sections []archive.Section, config *rules.Config) (err error) {
	restored := map[string]*limits.Limiter{}
	for _, section := range sections {
		if section.Name == reservationsSection {
			err = s.reservations.Restore(section.Data, restored)
		} else {
			err = s.Set.Registry().Restore(section, restored)
		}
		if err != nil {
			cause := archive.ErrDamaged
			if errors.Is(err, engine.ErrNewerFormat) {
				cause = archive.ErrNewer
			}
			return errors.Join(fmt.Errorf("%w: %.80q: %w", cause, section.Name, err), s.Set.Close(), s.startEmpty(config))
		}
	}
	return nil
}
