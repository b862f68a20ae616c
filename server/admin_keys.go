package server

import (
	"bytes"
	"cmp"
	"fmt"
	"math"
	"net/netip"
	"slices"
	"strconv"
	"time"

	"github.com/valyala/fasthttp"

	"github.com/weir/weir/server/admin"
	"github.com/weir/weir/server/rules"
)

// target is one key under one limit.
type target struct {
	lim *rules.Limiter
	key rules.Key
}

// show returns a key as operators see it, in a form that they can give back.
func (s *Server) show(key rules.Key) string {
	if s.cfg.ShowKeys && bytes.Equal(key, rules.PlainKey(key)) { // a caller's own text
		return "key=" + strconv.QuoteToASCII(string(key))
	}
	return key.String()
}

func (s *Server) row(t target) admin.Key {
	res := t.lim.Peek(t.key, 1)
	return admin.Key{
		Limit: t.lim.Name(), Key: s.show(t.key),
		Capacity: t.lim.Limit().Capacity(), Remaining: res.Remaining,
		RetryAfterMs: ceilMs(res.RetryAfter), ResetAfterMs: ceilMs(res.ResetAfter), BannedForMs: ceilMs(t.lim.Banned(t.key)),
	}
}

func ceilMs(d time.Duration) int64 {
	return d.Milliseconds() + min(1, int64(d%time.Millisecond))
}

// targets returns every key that an operator's text can mean. A key copied from
// top may be masked, so the summary, which holds it whole, is asked first.
func (s *Server) targets(q adminQuery) ([]target, error) {
	text := q.args["key"]
	if prefix, err := netip.ParsePrefix(text); err == nil && len(q.limiters) > 0 {
		// Taken for a plain key, a range would seem to be banned and not be.
		if _, err := q.limiters[0].Resolve("ip=" + text); err != nil {
			return nil, fmt.Errorf("%v is a range, and a key is one address; key=%[1]v means that text as given to /v1/take", prefix)
		}
	}
	var shown []rules.Key
	for _, e := range s.denied.Top("", math.MaxInt) {
		if key := rules.Key(e.Key); key.String() == text {
			shown = append(shown, key)
		}
	}
	var (
		found    []target
		firstErr error
	)
	for _, lim := range q.limiters {
		keys, err := lim.Resolve(text)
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
func (s *Server) apply(q adminQuery, done string, action func(target) (changed bool, err error)) ([]admin.Key, error) {
	targets, err := s.targets(q)
	var rows []admin.Key
	for _, t := range targets {
		changed, failure := action(t)
		if failure != nil {
			// The other limits still get their turn.
			err = withStatus(fasthttp.StatusConflict, fmt.Errorf("limit %q: %w", t.lim.Name(), failure))
		} else if changed {
			s.log.Info(done, "limit", t.lim.Name(), "key", s.show(t.key))
			rows = append(rows, s.row(t))
		}
	}
	return rows, err
}

func (s *Server) inspect(q adminQuery) (rows []admin.Key, _ error) {
	targets, err := s.targets(q)
	for _, t := range targets {
		rows = append(rows, s.row(t))
	}
	return rows, err
}

func (s *Server) reset(q adminQuery) ([]admin.Key, error) {
	return s.apply(q, "reset a key", func(t target) (bool, error) { return true, t.lim.Reset(t.key) })
}

func (s *Server) ban(q adminQuery) ([]admin.Key, error) {
	text := cmp.Or(q.args["for"], "1h")
	d, err := rules.ParseDuration(text)
	if err != nil || d <= 0 {
		return nil, fmt.Errorf("for must be a duration such as 15min or 2days, not %.40q", text)
	}
	return s.apply(q, "banned a key", func(t target) (bool, error) { return true, t.lim.Ban(t.key, d) })
}

// unban also forgets usage that would have the key's next request banned again.
func (s *Server) unban(q adminQuery) ([]admin.Key, error) {
	return s.apply(q, "lifted a ban", func(t target) (bool, error) {
		if t.lim.Banned(t.key) > 0 && t.lim.BanFor() > 0 {
			if err := t.lim.Reset(t.key); err != nil {
				t.lim.Unban(t.key)
				return true, fmt.Errorf("the ban is lifted, but the usage stays: %w", err)
			}
		}
		return t.lim.Unban(t.key), nil
	})
}

func (s *Server) listBans(q adminQuery) (rows []admin.Key, _ error) {
	type ban struct {
		target
		until time.Time
	}
	var bans []ban
	for _, lim := range q.limiters {
		for _, b := range lim.Bans() {
			bans = append(bans, ban{target{lim, b.Key}, b.Until})
		}
	}
	slices.SortFunc(bans, func(a, b ban) int { return b.until.Compare(a.until) })
	for _, b := range bans[:min(q.rows, len(bans))] {
		rows = append(rows, s.row(b.target))
	}
	return rows, nil
}
