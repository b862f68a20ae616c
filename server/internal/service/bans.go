package service

import (
	"cmp"
	"encoding/hex"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/weir/weir/internal/banlog"
	"github.com/weir/weir/server/admin"
	"github.com/weir/weir/server/internal/limits"
)

// Ban refuses a key for d.
func (s Operator) Ban(limit, key string, d time.Duration) ([]admin.KeyStatus, error) {
	return s.apply(limit, key, "banned a key", func(t target) (bool, error) {
		err := t.lim.Ban(t.key, d)
		if err == nil {
			s.noteBan(t.lim.Name(), t.key, d)
		}
		return true, err
	})
}

// Unban lifts a key's bans, and forgets usage that would have the key's next request banned again.
func (s Operator) Unban(limit, key string) ([]admin.KeyStatus, error) {
	if id, ok := parseBan(key); ok {
		return s.unbanID(limit, id)
	}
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

// showBan stands for a key that another node banned, and that this one knows only by its hash.
func showBan(id banlog.KeyID) string { return "ban=" + hex.EncodeToString(id[:]) }

func parseBan(text string) (id banlog.KeyID, ok bool) {
	digits, ok := strings.CutPrefix(text, "ban=")
	hash, err := hex.DecodeString(digits)
	if !ok || err != nil || len(hash) != len(id) {
		return id, false
	}
	return banlog.KeyID(hash), true
}

func (s Operator) unbanID(limit string, id banlog.KeyID) (rows []admin.KeyStatus, _ error) {
	limiters, err := s.limiters(limit)
	for _, lim := range limiters {
		if limits.UnbanID(lim, id) {
			s.cfg.Log.Info("lifted a ban", "limit", lim.Name(), "key", showBan(id))
			rows = append(rows, admin.KeyStatus{Limit: lim.Name(), Key: showBan(id)})
		}
	}
	return rows, err
}

// rowsAtOnce is how many rows are made together, since each may wait for Redis.
const rowsAtOnce = 128

// Bans lists up to n banned keys, those with longest to go first.
func (s Operator) Bans(limit string, n int) ([]admin.KeyStatus, error) {
	type ban struct {
		target // with no key if it is known only by id
		id     *banlog.KeyID
		left   time.Duration
	}
	var bans []ban
	limiters, err := s.limiters(limit)
	for _, lim := range limiters {
		for _, b := range lim.Bans() {
			bans = append(bans, ban{target{lim, b.Key}, nil, b.Left})
		}
		for id, left := range limits.HeardBans(lim) {
			bans = append(bans, ban{target{lim: lim}, &id, left})
		}
	}
	slices.SortFunc(bans, func(a, b ban) int { return cmp.Compare(b.left, a.left) })
	rows := make([]admin.KeyStatus, min(n, len(bans)))
	var wg sync.WaitGroup
	for first := range min(rowsAtOnce, len(rows)) {
		wg.Go(func() {
			for i := first; i < len(rows); i += rowsAtOnce {
				if b := bans[i]; b.id != nil {
					rows[i] = admin.KeyStatus{Limit: b.lim.Name(), Key: showBan(*b.id), BannedForMs: ceilMs(b.left)}
				} else {
					rows[i] = s.row(b.target)
				}
			}
		})
	}
	wg.Wait()
	return rows, err
}
