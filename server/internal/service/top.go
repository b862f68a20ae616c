package service

import (
	"math"
	"slices"

	"github.com/weir/weir/internal/view"
	"github.com/weir/weir/server/admin"
	"github.com/weir/weir/server/internal/record"
	"github.com/weir/weir/server/internal/topk"
	"github.com/weir/weir/server/rules"
)

// tally counts an event of the record towards Top, if a limit's decision was behind it.
func (s *Service) tally(e record.Event, n int64) {
	if e.Terms != "" && e.Key != "" {
		s.summary(e.Outcome == record.Shadowed).Add(e.Limit, view.Bytes(e.Key), n)
	}
}

// Top lists the n keys most denied of late, or those that shadow rules would have denied.
func (s Operator) Top(limit string, n int, shadow bool) (rows []admin.Denials, _ error) {
	_, err := s.limiters(limit)
	s.Record.Collect()
	for _, e := range s.summary(shadow).Top(limit, n) {
		rows = append(rows, admin.Denials{Limit: e.Group, Key: s.show(rules.Key(e.Key)), Denied: e.Count, ID: s.id(rules.Key(e.Key))})
	}
	return rows, err
}

// TopByUsage lists the n keys that have spent most of late.
func (s Operator) TopByUsage(limit string, n int) (rows []admin.Spending, _ error) {
	_, err := s.limiters(limit)
	for _, e := range s.spent.Top(limit, n) {
		rows = append(rows, admin.Spending{Limit: e.Group, Key: s.show(rules.Key(e.Key)), Spent: e.Count, ID: s.id(rules.Key(e.Key))})
	}
	return rows, err
}

// AgeTop makes Top forget what came before the previous AgeTop.
func (s *Service) AgeTop() {
	s.Record.Collect()
	s.denied.Rotate()
	s.shadowed.Rotate()
	s.spent.Rotate()
}

func (s *Service) summary(shadow bool) *topk.Summary {
	if shadow {
		return s.shadowed
	}
	return s.denied
}

// keysSeen returns the keys that match among those that top and tail can show. One may come more than once.
func (s *Service) keysSeen(match func(rules.Key) bool) (found []rules.Key) {
	for _, e := range slices.Concat(s.denied.Top("", math.MaxInt), s.shadowed.Top("", math.MaxInt), s.spent.Top("", math.MaxInt)) {
		if key := rules.Key(e.Key); match(key) {
			found = append(found, key)
		}
	}
	for _, e := range s.Record.Find(1, func(e *record.Entry) bool { return e.Key != "" && match(rules.Key(e.Key)) }) {
		found = append(found, rules.Key(e.Key))
	}
	return found
}
