// Package service is what the daemon does, apart from any protocol: deciding,
// reserving and settling, batches, and the operator's actions. A front end parses
// a request, calls a [Service], and writes the answer.
package service

import (
	"log/slog"
	"sync/atomic"

	"github.com/weir/weir/clock"
	"github.com/weir/weir/engine/fleet"
	"github.com/weir/weir/server/internal/archive"
	"github.com/weir/weir/server/internal/limits"
	"github.com/weir/weir/server/internal/record"
	"github.com/weir/weir/server/internal/reservation"
	"github.com/weir/weir/server/internal/sampler"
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
	// Shadow is rules.WithShadow.
	Shadow bool
	// Throttle adds [limits.ThrottleLimit] to the limits.
	Throttle bool
}

// Service is safe for concurrent use, except for Restore.
type Service struct {
	// Set is the rules in force.
	Set *rules.Set
	// Record has the recent denials. Call its Collect at each record.Interval.
	Record *record.Record

	cfg              Config
	reservations     *reservation.Registry
	outbox           fleet.Outbox
	denied, shadowed *topk.Summary
	spent            *topk.Summary
	spenders         *sampler.Sampler // chooses the decisions that spent is told of
	lastSeen         *lastSeen        // is told of those, and of denials
	selected         [maxDatabases]atomic.Bool
}

// New returns a service under the given rules, with no usage.
func New(cfg Config, config *rules.Config) (*Service, error) {
	s := &Service{cfg: cfg, denied: topk.New(), shadowed: topk.New()}
	s.reservations = s.newReservations()
	s.Record, s.spent, s.spenders = record.New(cfg.Clock, s.tally), topk.New(), sampler.New()
	fleetOptions := []fleet.Option{fleet.WithLogger(cfg.Log), fleet.WithOutbox(&s.outbox)}
	if manual, ok := cfg.Clock.(*clock.Manual); ok {
		fleetOptions = append(fleetOptions, fleet.WithTestClock(manual))
	}
	opts := []rules.Option{
		rules.WithClock(cfg.Clock), rules.WithLogger(cfg.Log), rules.WithMaxKeys(cfg.MaxKeys),
		rules.WithCounting(), rules.BehindProxy(), sharedlimit.Dial(fleetOptions...),
	}
	if cfg.Shadow {
		opts = append(opts, rules.WithShadow())
	}
	if cfg.Throttle {
		opts, s.lastSeen = append(opts, rules.WithThrottle()), new(lastSeen)
	}
	var err error
	s.Set, err = rules.New(config, opts...)
	return s, err
}

// Reservations returns the number on local limits that await settling.
func (s *Service) Reservations() int64 { return s.reservations.Len() }

// SharedReservations returns the number that were made here, and that Redis may still keep.
func (s *Service) SharedReservations() int64 { return s.reservations.Tickets() }

// CheckShared stops counting those that Redis no longer keeps. Call it at each [reservation.CheckInterval].
func (s *Service) CheckShared() { s.reservations.CheckTickets() }

// Sweep drops the reservations that have expired. Call it every few seconds.
func (s *Service) Sweep() { s.reservations.Sweep() }

// Unsent returns the number of changes that Redis has yet to hear of, and that Sources would save.
func (s *Service) Unsent() int { return s.outbox.Len() }

// Sources returns the sections of a state file that save the service. Only once Set is closed do they
// have all that Redis has yet to hear of.
func (s *Service) Sources() []archive.Source {
	sources, saved := s.Set.Registry().Sources()
	if s.Unsent() > 0 {
		sources = append(sources, archive.Source{Name: limits.OutboxSection, Save: s.outbox.Save})
	}
	return append(sources, archive.Source{Name: limits.ReservationsSection, Save: s.reservations.Saver(saved)})
}

// Restore loads all of the sections, or none, into a service that is new. The error
// is archive's ErrDamaged or ErrNewer. Only the outbox may be loaded without the rest,
// since it counts once in any case.
func (s *Service) Restore(sections []archive.Section) error {
	if len(sections) == 0 {
		return nil
	}
	for _, section := range sections {
		if section.Name != limits.OutboxSection {
			continue
		}
		if err := s.outbox.Restore(section.Data); err != nil {
			return limits.SectionError(section, err)
		}
	}
	restored := s.newReservations()
	err := s.Set.RestoreSections(sections, restored.Restore)
	if err == nil {
		s.reservations = restored
	}
	return err
}
