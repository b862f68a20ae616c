package service

import (
	"errors"
	"time"

	"github.com/weir/weir/engine"
	"github.com/weir/weir/engine/fleet"
	"github.com/weir/weir/server/internal/limits"
	"github.com/weir/weir/server/internal/reservation"
)

// ID names a reservation: one that this daemon keeps, or one on a shared limit, which Redis keeps
// for all of them. The zero ID names none.
type ID struct {
	own    reservation.ID
	ticket string
}

// Append appends the ID as Settle takes it.
func (id ID) Append(dst []byte) []byte {
	if id.ticket != "" {
		return append(dst, id.ticket...)
	}
	return id.own.Append(dst)
}

// shadowedID is the id of every reservation that shadow mode let through. Those hold nothing,
// so any daemon can settle or renew them.
const shadowedID = "shadowed"

// unlimitedID is the same for reservations on a shared limit under an unlimited rate.
const unlimitedID = "unlimited"

func holdsNothing(id string) bool { return id == shadowedID || id == unlimitedID }

// NoCost is Settle's cost for a reservation of places, which needs none.
const NoCost = reservation.NoCost

var (
	errUnknown     = Errorf(NotFound, "the reservation is unknown or has expired")
	errNotOpen     = Errorf(NotFound, "the reservation is unknown, settled or expired")
	errMissingCost = errors.New("missing cost")
)

// Settle gives a reservation's true cost, and reports whether this was the first time.
func (s *Service) Settle(id string, cost int64) (settled bool, err error) {
	if holdsNothing(id) {
		return true, nil
	}
	if node, algorithm := s.nodeFor(id); node != nil {
		if cost == NoCost && algorithm != engine.Concurrent {
			return false, errMissingCost
		}
		gone, err := node.SettleRecord(id, cost)
		if gone {
			s.reservations.RemoveTicket(id)
		}
		switch {
		case err == nil, errors.Is(err, fleet.ErrSettled):
			return err == nil, nil
		case errors.Is(err, fleet.ErrUnknownTicket):
			return false, errUnknown
		default:
			return false, &Error{Busy, err}
		}
	}
	switch outcome := s.reservations.Settle(id, cost); outcome {
	case reservation.Unknown:
		return false, errUnknown
	case reservation.NeedsCost:
		return false, errMissingCost
	default:
		return outcome == reservation.Settled, nil
	}
}

// Renew makes a reservation last for ttl from now.
func (s *Service) Renew(id string, ttl time.Duration) error {
	if node, _ := s.nodeFor(id); node != nil {
		if err := node.Renew(id, ttl); err == nil {
			return nil
		} else if errors.Is(err, fleet.ErrBacklogFull) {
			return &Error{Busy, err}
		}
	} else if holdsNothing(id) || s.reservations.Renew(id, ttl) {
		return nil
	}
	return errNotOpen
}

// nodeFor returns nil unless the id is a ticket and some limit is shared.
func (s *Service) nodeFor(id string) (*fleet.Node, engine.Algorithm) {
	if algorithm, ok := fleet.TicketAlgorithm(id); ok {
		return s.node(), algorithm
	}
	return nil, 0
}

// node returns nil unless some limit is shared.
func (s *Service) node() *fleet.Node {
	for _, l := range s.Set.Registry().All {
		if store, ok := l.Store().(interface{ Node() *fleet.Node }); ok {
			return store.Node()
		}
	}
	return nil
}

func (s *Service) newReservations() *reservation.Registry {
	return reservation.New(s.cfg.Clock, s.cfg.MaxReservations, MaxTTL, func(tickets []string, purge bool) (gone []string, kept, unsure int) {
		if node := s.node(); node != nil {
			return node.CheckRecords(tickets, purge)
		}
		return tickets, 0, 0 // the daemon can neither settle them nor make more
	})
}

// allot sets aside room for n reservations. Each must then be passed to keep.
func (s *Service) allot(n int) error {
	if n == 0 || s.reservations.Allot(n) {
		return nil
	}
	return Errorf(Busy, "the daemon is at its limit of %d outstanding reservations: settle them, or shorten their ttl", s.cfg.MaxReservations)
}

func (s *Service) keep(allowed, shadowed bool, hold *limits.Hold, ttl time.Duration) (id ID) {
	switch {
	case !allowed:
	case shadowed:
		id.ticket = shadowedID
	case hold.Limiter.Unlimited() && hold.Limiter.Engine() == nil:
		id.ticket = unlimitedID
	default:
		if id.ticket = limits.Ticket(hold); id.ticket == "" {
			return ID{own: s.reservations.Add(*hold, ttl)}
		}
		s.reservations.AddTicket(id.ticket)
		return id
	}
	s.reservations.Release(1)
	return id
}
