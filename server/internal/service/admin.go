package service

import (
	"bytes"
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"time"

	"github.com/weir/weir/server/admin"
	"github.com/weir/weir/server/internal/topk"
	"github.com/weir/weir/server/rules"
)

// In the operator's actions an empty limit means every limit, and a key is what
// an operator would type; see rules.Set.Resolve.

// target is one key under one limit.
type target struct {
	lim *rules.Limiter
	key rules.Key
}

func (s *Service) limiters(name string) ([]*rules.Limiter, error) {
	if name == "" {
		return s.Set.Limiters(), nil
	}
	l, err := s.limiter(name)
	if err != nil {
		return nil, err
	}
	return []*rules.Limiter{l}, nil
}

// Limits lists the limits with their totals.
func (s *Service) Limits(name string) (rows []admin.Limit, _ error) {
	limiters, err := s.limiters(name)
	for _, lim := range limiters {
		limit, counts := lim.Limit(), lim.Counts()
		row := admin.Limit{
			Limit: lim.Name(), Algorithm: limit.Algorithm.String(),
			Terms: lim.Labels().Rate, Rate: limit.Rate, PeriodMs: limit.Per.Milliseconds(), Capacity: limit.Capacity(),
			Shared: lim.Engine() == nil, Banned: lim.NumBans(),
			Allowed: counts.Allowed, Denied: counts.Denied, Shadowed: counts.Shadowed,
		}
		if !row.Shared {
			row.Keys = lim.Engine().Stats().Keys
		}
		rows = append(rows, row)
	}
	return rows, err
}

// Top lists the n keys most denied of late, or those that shadow rules would have denied.
func (s *Service) Top(limit string, n int, shadow bool) (rows []admin.Denials, _ error) {
	_, err := s.limiters(limit)
	for _, e := range s.summary(shadow).Top(limit, n) {
		rows = append(rows, admin.Denials{Limit: e.Group, Key: s.show(rules.Key(e.Key)), Denied: e.Count})
	}
	return rows, err
}

// AgeTop makes Top forget what came before the previous AgeTop.
func (s *Service) AgeTop() {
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

// show returns a key as operators see it, in a form that they can give back.
func (s *Service) show(key rules.Key) string {
	if s.cfg.ShowKeys && bytes.Equal(key, rules.PlainKey(key)) { // a caller's own text
		return "key=" + strconv.QuoteToASCII(string(key))
	}
	return key.String()
}

func (s *Service) row(t target) admin.KeyStatus {
	lim := t.lim
	if client := t.key.Client(); client != "" {
		if under, err := s.Set.LimiterFor(lim.Name(), client, "", rules.Rate{}); err == nil {
			lim = under
		}
	}
	res, usage := lim.Peek(t.key, 1), lim.Usage(t.key)
	return admin.KeyStatus{
		Limit: lim.Name(), Key: s.show(t.key), Terms: lim.Labels().Rate,
		Used: usage.Used, Capacity: usage.Capacity, Remaining: min(res.Remaining, usage.Capacity),
		RetryAfterMs: ceilMs(res.RetryAfter), ResetAfterMs: ceilMs(max(res.ResetAfter, usage.ResetAfter)), BannedForMs: ceilMs(lim.Banned(t.key)),
	}
}

func ceilMs(d time.Duration) int64 {
	return d.Milliseconds() + min(1, int64(d%time.Millisecond))
}

// targets returns every key that an operator's text can mean.
func (s *Service) targets(limit, text string) ([]target, error) {
	if text == "" || len(text) > 2*MaxKey {
		return nil, fmt.Errorf("key must be given, in at most %d bytes", 2*MaxKey)
	}
	limiters, err := s.limiters(limit)
	if err != nil {
		return nil, err
	}
	if prefix, err := netip.ParsePrefix(text); err == nil {
		// Taken for a plain key, a range would seem to be banned and not be.
		if _, err := s.Set.Resolve(limiters[0], "ip="+text); err != nil {
			return nil, fmt.Errorf("%v is a range, and a key is one address; key=%[1]v means that text as given to /v1/take", prefix)
		}
	}
	shown := s.keysShownAs(text)
	var (
		found    []target
		firstErr error
	)
	for _, lim := range limiters {
		keys, err := s.Set.Resolve(lim, text)
		firstErr = cmp.Or(firstErr, err)
		seen := map[string]bool{}
		for _, key := range slices.Concat(shown, keys) {
			if !seen[string(key)] {
				seen[string(key)] = true
				found = append(found, target{lim, key})
			}
		}
	}
	if len(found) == 0 {
		return nil, firstErr
	}
	return found, nil
}

// apply runs an action on each target, and logs and reports those it changed.
func (s *Service) apply(limit, key, done string, action func(target) (changed bool, err error)) ([]admin.KeyStatus, error) {
	targets, err := s.targets(limit, key)
	var rows []admin.KeyStatus
	for _, t := range targets {
		changed, failure := action(t)
		if failure != nil {
			// The other limits still get their turn.
			err = Errorf(Conflict, "limit %q: %w", t.lim.Name(), failure)
		} else if changed {
			s.cfg.Log.Info(done, "limit", t.lim.Name(), "key", s.show(t.key))
			rows = append(rows, s.row(t))
		}
	}
	return rows, err
}

// Inspect reports where a key stands, and spends nothing.
func (s *Service) Inspect(limit, key string) (rows []admin.KeyStatus, _ error) {
	targets, err := s.targets(limit, key)
	for _, t := range targets {
		rows = append(rows, s.row(t))
	}
	return rows, err
}

// Reset forgets what a key has used.
func (s *Service) Reset(limit, key string) ([]admin.KeyStatus, error) {
	return s.apply(limit, key, "reset a key", func(t target) (bool, error) { return true, t.lim.Reset(t.key) })
}

// Ban refuses a key for d.
func (s *Service) Ban(limit, key string, d time.Duration) ([]admin.KeyStatus, error) {
	return s.apply(limit, key, "banned a key", func(t target) (bool, error) {
		err := t.lim.Ban(t.key, d)
		if err == nil {
			s.noteBan(t.lim.Name(), t.key, d)
		}
		return true, err
	})
}

// Unban lifts a key's bans, and forgets usage that would have the key's next request banned again.
func (s *Service) Unban(limit, key string) ([]admin.KeyStatus, error) {
	return s.apply(limit, key, "lifted a ban", func(t target) (bool, error) {
		if t.lim.Banned(t.key) > 0 && t.lim.BanFor() > 0 {
			if err := t.lim.Reset(t.key); err != nil {
				t.lim.Unban(t.key)
				return true, fmt.Errorf("the ban is lifted, but the usage stays: %w", err)
			}
		}
		return t.lim.Unban(t.key), nil
	})
}

// Bans lists up to n banned keys, those with longest to go first.
func (s *Service) Bans(limit string, n int) (rows []admin.KeyStatus, _ error) {
	type ban struct {
		target
		until int64
	}
	var bans []ban
	limiters, err := s.limiters(limit)
	for _, lim := range limiters {
		for _, b := range lim.Bans() {
			bans = append(bans, ban{target{lim, b.Key}, b.Until})
		}
	}
	slices.SortFunc(bans, func(a, b ban) int { return cmp.Compare(b.until, a.until) })
	for _, b := range bans[:min(n, len(bans))] {
		rows = append(rows, s.row(b.target))
	}
	return rows, err
}
