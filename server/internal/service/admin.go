package service

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/weir/weir/internal/units"
	"github.com/weir/weir/server/admin"
	"github.com/weir/weir/server/internal/limits"
	"github.com/weir/weir/server/rules"
	"github.com/weir/weir/server/sharedlimit"
)

// Operator is the service as one admin request sees it. In its actions an empty limit
// means every limit, and a key is what an operator would type; see rules.Set.Resolve.
type Operator struct {
	*Service
	// Salt, unless it is empty, gives each key an id that is the same on every daemon,
	// as its masked form is not. "id=" and that id then stands for the key.
	Salt string
}

func (s Operator) id(key rules.Key) string {
	if s.Salt == "" {
		return ""
	}
	sum := sha256.Sum256(fmt.Appendf(nil, "%q%s", s.Salt, []byte(key)))
	return hex.EncodeToString(sum[:8])
}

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
		if s.isEnvoys(lim) {
			row.Terms, row.Rate, row.Capacity = perDescriptor, 0, 0
		}
		if !row.Shared {
			row.Keys = lim.Engine().Stats().Keys
		}
		rows = append(rows, row)
	}
	return rows, err
}

// show returns a key as operators see it, in a form that they can give back.
func (s *Service) show(key rules.Key) string {
	if s.cfg.ShowKeys && bytes.Equal(key, rules.PlainKey(key)) { // a caller's own text
		return "key=" + strconv.QuoteToASCII(string(key))
	}
	if database, text, ok := key.InDatabase(); ok && s.cfg.ShowKeys {
		return "db:" + database + "=" + strconv.QuoteToASCII(text)
	}
	if s.cfg.ShowKeys {
		return key.Unmasked()
	}
	return key.String()
}

func (s Operator) row(t target) admin.KeyStatus {
	lim := t.lim
	if t.key.IsDescriptor() && s.isEnvoys(lim) {
		return s.descriptorRow(t)
	}
	if client := t.key.Client(); client != "" {
		if under, err := s.Set.LimiterFor(lim.Name(), client, "", rules.Rate{}); err == nil {
			lim = under
		}
	}
	terms := lim.Labels().Rate
	if under := s.underLastSeen(t); under != nil {
		lim, terms = under, under.Labels().Rate+" (as last seen)"
	}
	return s.rowUnder(t, lim, terms)
}

// rowUnder describes a target under the rate of lim.
func (s Operator) rowUnder(t target, lim *rules.Limiter, terms string) admin.KeyStatus {
	res, usage := lim.Peek(t.key, 1), lim.Usage(t.key)
	stats, _ := sharedlimit.Stats(lim)
	row := admin.KeyStatus{
		Limit: lim.Name(), Key: s.show(t.key), Terms: terms,
		Used: usage.Used, Capacity: usage.Capacity, Remaining: min(res.Remaining, usage.Capacity),
		RetryAfterMs: ceilMs(res.RetryAfter), ResetAfterMs: ceilMs(max(res.ResetAfter, usage.ResetAfter)), BannedForMs: ceilMs(lim.Banned(t.key)),
		Forever: lim.Banned(t.key) > limits.MaxBan, Degraded: stats.Degraded, ID: s.id(t.key),
	}
	if id, ok := limits.BanID(lim, t.key); ok && s.Salt != "" {
		row.Ban = showBan(id)
	}
	return row
}

func ceilMs(d time.Duration) int64 { return units.RoundUp(d, time.Millisecond) }

// targets returns every key that an operator's text can mean. A key copied from
// top or tail may be masked, so they, which hold it whole, are asked first.
func (s Operator) targets(limit, text string) ([]target, error) {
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
			return nil, fmt.Errorf("%v is a range, which only a ban from every limit takes; key=%[1]v means that text as given to /v1/take", prefix)
		}
	}
	if id, ok := strings.CutPrefix(text, "id="); ok && s.Salt != "" {
		return s.targetsWithID(limiters, id), nil
	}
	if _, ok := parseBan(text); ok {
		return nil, errors.New("this is the hash of a key that another node banned, which only unban takes")
	}
	var shown []rules.Key
	if strings.Contains(text, "...") {
		shown = s.keysSeen(func(key rules.Key) bool { return key.String() == text })
	}
	var (
		found    []target
		firstErr error
	)
	for _, lim := range limiters {
		keys, err := s.resolve(lim, text)
		firstErr = cmp.Or(firstErr, err)
		seen := map[string]bool{}
		for _, key := range slices.Concat(shown, keys) {
			if !seen[string(key)] && mayHave(lim, key) {
				seen[string(key)] = true
				found = append(found, target{lim, key})
			}
		}
	}
	if len(found) == 0 {
		return nil, cmp.Or(firstErr, fmt.Errorf("only the limit %s has databases", limits.ThrottleLimit))
	}
	return s.withDescriptors(limiters, text, found)
}

// targetsWithID finds none if this daemon has neither seen the key lately nor banned it.
func (s Operator) targetsWithID(limiters []*rules.Limiter, id string) (found []target) {
	keys := s.keysSeen(func(key rules.Key) bool { return s.id(key) == id })
	for i := 0; len(keys) == 0 && i < len(limiters); i++ {
		for _, ban := range limiters[i].Bans() {
			if s.id(ban.Key) == id {
				keys = append(keys, ban.Key)
			}
		}
	}
	for i := 0; len(keys) > 0 && i < len(limiters); i++ {
		if mayHave(limiters[i], keys[0]) {
			found = append(found, target{limiters[i], keys[0]})
		}
	}
	return found
}

// apply runs an action on each target, and logs and reports those it changed.
func (s Operator) apply(limit, key, done string, action func(target) (changed bool, err error)) ([]admin.KeyStatus, error) {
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
func (s Operator) Inspect(limit, key string) (rows []admin.KeyStatus, _ error) {
	targets, err := s.targets(limit, key)
	for _, t := range targets {
		if limit != "" || !s.isIdle(t) {
			rows = append(rows, s.row(t))
		}
	}
	return rows, err
}

// Reset forgets what a key has used, and says how much that was.
func (s Operator) Reset(limit, key string) ([]admin.KeyStatus, error) {
	var cleared []int64
	rows, err := s.apply(limit, key, "reset a key", func(t target) (bool, error) {
		if limit == "" && s.isIdle(t) {
			return false, nil
		}
		used := t.lim.Usage(t.key).Used
		err := t.lim.Reset(t.key)
		if err == nil {
			cleared = append(cleared, used)
		}
		return true, err
	})
	for i := range rows {
		rows[i].Cleared = cleared[i]
	}
	return rows, err
}
