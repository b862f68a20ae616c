package rules

import (
	"bytes"
	"fmt"
	"slices"
	"time"

	"github.com/weir/weir/clock"
	"github.com/weir/weir/internal/units"
	"github.com/weir/weir/server/rules/internal/keys"
)

// MaxBans is how many keys one limit bans at a time. Past it, the bans that are
// running stay, and a further key is only denied. [Limiter.Ban] has room for
// 10,000 more, so that a flood does not disarm the operator.
const MaxBans = 100_000

const banRoom = MaxBans + 10_000

// ErrTooManyBans means that a limit has no room for another ban.
var ErrTooManyBans = fmt.Errorf("the limit already bans %d keys, which is the most", banRoom)

// Ban is a key that a limit refuses until some time.
type Ban struct {
	Key   Key
	Until time.Time
}

// Banned returns how long key's ban has left to run, or 0.
func (l *Limiter) Banned(key Key) time.Duration {
	if l.bans.Empty() {
		return 0
	}
	return l.banLeft(key)
}

func (l *Limiter) banLeft(key Key) time.Duration {
	return l.bans.Left(keys.View(key), clock.Recent(l.set.clock))
}

// Ban makes the limit refuse key for d from now, in place of any ban that it has.
// It returns [ErrTooManyBans], or an error if d is not between 0 and ten years.
func (l *Limiter) Ban(key Key, d time.Duration) error {
	if d <= 0 || d > maxBan {
		return fmt.Errorf("a ban must last more than no time, and at most %s", units.FormatDuration(maxBan))
	}
	now := clock.Recent(l.set.clock)
	if !l.bans.Add(keys.View(key), now, now+int64(d), banRoom, true) {
		return ErrTooManyBans
	}
	l.counts.add(banned)
	return nil
}

// Unban lifts key's ban, and reports whether it had one. The key keeps its
// usage, which may earn it a new ban at once; see [Limiter.Reset].
func (l *Limiter) Unban(key Key) bool {
	return l.bans.Remove(keys.View(key), l.set.clock.NowNano())
}

// NumBans returns the number of keys that are banned now.
func (l *Limiter) NumBans() int { return l.bans.Len(l.set.clock.NowNano()) }

// Bans returns the running bans, in order of key. A key may hold a secret.
func (l *Limiter) Bans() (running []Ban) {
	for key, end := range l.bans.All(l.set.clock.NowNano()) {
		running = append(running, Ban{Key(key), time.Unix(0, end)})
	}
	slices.SortFunc(running, func(a, b Ban) int { return bytes.Compare(a.Key, b.Key) })
	return running
}

// RestoreBans puts back what [Limiter.Bans] returned, less what has expired since.
func (l *Limiter) RestoreBans(saved []Ban) {
	now := l.set.clock.NowNano()
	for _, ban := range saved {
		if left := min(ban.Until.Sub(time.Unix(0, now)), maxBan); left > 0 {
			l.bans.Add(keys.View(ban.Key), now, now+int64(left), banRoom, true)
		}
	}
}
