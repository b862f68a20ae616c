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
	"github.com/weir/weir/internal/units"
	"github.com/weir/weir/server/admin"
	"github.com/weir/weir/server/internal/bans"
	"github.com/weir/weir/server/internal/limits"
)

// Ban refuses a key for d, which may be limits.Forever. With no limit, an address, a range or
// a client is refused whatever it asks for. Only such a ban keeps its reason; all are logged with it.
func (s Operator) Ban(limit, key string, d time.Duration, reason string) ([]admin.KeyStatus, error) {
	if err := checkReason(reason); err != nil {
		return nil, err
	}
	if d > limits.MaxBan && d != limits.Forever {
		return nil, fmt.Errorf("for must be at most %s, or forever", units.FormatDuration(limits.MaxBan))
	}
	if limit == "" && key != "" && len(key) <= 2*MaxKey {
		if rows, err := s.banSender(key, d, reason); rows != nil || err != nil {
			return rows, err
		}
	}
	if d = min(d, limits.MaxBan); reason != "" {
		s.cfg.Log.Info("banning a key", "reason", reason)
	}
	rows, err := s.apply(limit, key, "banned a key", func(t target) (bool, error) {
		err := t.lim.Ban(t.key, d)
		if err == nil {
			s.noteBan(t.lim.Name(), t.key, d)
		}
		return true, err
	})
	if rows == nil && err == nil && !strings.HasPrefix(key, "id=") { // only Envoy's limits leave a text with no key
		err = errNoDescriptor
	}
	return rows, err
}

// Unban lifts a key's bans, and forgets usage that would have the key's next request banned again.
func (s Operator) Unban(limit, key string) ([]admin.KeyStatus, error) {
	if id, ok := parseBan(key); ok {
		return s.unbanID(limit, id)
	}
	var lifted []admin.KeyStatus
	var still error
	if limit == "" {
		lifted, still = s.unbanSender(key)
	}
	rows, err := s.unbanKey(limit, key)
	if _, isRange := bans.ParseRange(key, 0); limit == "" && (isRange || lifted != nil) && KindOf(err) == Invalid {
		err = nil // a range is no key
	}
	if limit != "" && len(rows) == 0 {
		who, client, _, _ := s.sender(key)
		if other, left := s.Set.Registry().Senders.Find(who.Range().Addr(), client); left > 0 {
			still = Errorf(Conflict, "%v is banned from every limit: lift that without naming one", other)
		}
	}
	return append(lifted, rows...), cmp.Or(err, still)
}

func (s Operator) unbanKey(limit, key string) ([]admin.KeyStatus, error) {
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
		sender bans.Sender // if there is no target
	}
	var all []ban
	limiters, err := s.limiters(limit)
	for _, lim := range limiters {
		for _, b := range lim.Bans() {
			all = append(all, ban{target{lim, b.Key}, nil, b.Left, bans.Sender{}})
		}
		for id, left := range limits.HeardBans(lim) {
			all = append(all, ban{target{lim: lim}, &id, left, bans.Sender{}})
		}
	}
	for who, left := range s.Set.Registry().Senders.All {
		all = append(all, ban{sender: who, left: left})
	}
	slices.SortFunc(all, func(a, b ban) int { return cmp.Compare(b.left, a.left) })
	rows := make([]admin.KeyStatus, min(n, len(all)))
	var wg sync.WaitGroup
	for first := range min(rowsAtOnce, len(rows)) {
		wg.Go(func() {
			for i := first; i < len(rows); i += rowsAtOnce {
				if b := all[i]; b.lim == nil {
					rows[i] = s.senderRow(b.sender, b.left)
				} else if b.id != nil {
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
