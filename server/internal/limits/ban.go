package limits

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/weir/weir/clock"
	"github.com/weir/weir/internal/units"
	"github.com/weir/weir/internal/view"
	"github.com/weir/weir/server/internal/keys"
)

// MaxBans is how many keys one limit bans at a time. Past it, the bans that are
// running stay, and a further key is only denied. [Limiter.Ban] has room for
// 10,000 more, so that a flood does not disarm the operator.
const MaxBans = 100_000

const banRoom = MaxBans + 10_000

// ErrTooManyBans means that a limit has no room for another ban.
var ErrTooManyBans = fmt.Errorf("the limit already bans %d keys, which is the most", banRoom)

// MaxBan bounds a ban's length, well short of where its end would overflow.
const MaxBan = 3660 * 24 * time.Hour

// Ban is a key that a limit refuses until some time. The field names are part of
// the state file's format.
type Ban struct {
	Key   keys.Key
	Until int64 // Unix nanoseconds
	// Left is how long the ban had to run, which a clock that is set back must not
	// lengthen. It is 0 in the files of the first release.
	Left time.Duration
}

// mayBan reports whether Banned has anything to look up.
func (l *Limiter) mayBan() bool { return !l.bans.Empty() || !l.senders.Empty() }

// Banned returns how long key's ban has left to run, or 0. That counts an operator's ban
// of the address or client which is all of the key, or its plain text.
func (l *Limiter) Banned(key keys.Key) (left time.Duration) {
	if !l.bans.Empty() {
		left = l.bans.Left(view.String(key), clock.Recent(l.options.Clock))
	}
	if !l.senders.Empty() {
		_, everywhere := l.senders.Find(key.Sender())
		left = max(left, everywhere)
	}
	return left
}

// BansKey reports whether the limit has a ban of its own on key.
func BansKey(l *Limiter, key keys.Key) bool {
	return l.bans.Left(view.String(key), clock.Recent(l.options.Clock)) > 0
}

// BanFor returns how long the limit bans a key that it denies, or 0.
func (l *Limiter) BanFor() time.Duration { return l.spec.Ban }

// Ban makes the limit refuse key for d from now, in place of any ban that it has.
// It returns [ErrTooManyBans], or an error if d is not between 0 and ten years.
func (l *Limiter) Ban(key keys.Key, d time.Duration) error {
	if d <= 0 || d > MaxBan {
		return fmt.Errorf("a ban must last more than no time, and at most %s", units.FormatDuration(MaxBan))
	}
	now := clock.Recent(l.options.Clock)
	if !l.bans.Add(view.String(key), now, now+int64(d), banRoom, true) {
		return ErrTooManyBans
	}
	l.counts.Add(&Result{newBan: true})
	return nil
}

// Pause bans key for d, as a denial would: never in place of a running ban, nor in the operator's room.
func Pause(l *Limiter, key keys.Key, d time.Duration) {
	now := clock.Recent(l.options.Clock)
	l.counts.Add(&Result{newBan: l.bans.Add(view.String(key), now, now+int64(d), MaxBans, false)})
}

// Prolong has the limit refuse key for at least d from now, on every node if it is shared. That is
// counted as no ban, since the key has not earned it.
func Prolong(l *Limiter, key keys.Key, d time.Duration) {
	now := l.options.Clock.NowNano()
	l.bans.Prolong(view.String(key), now, now+int64(d), MaxBans)
}

// Date returns the date by the limit's clock.
func Date(l *Limiter) time.Time {
	return time.Unix(0, l.options.Clock.NowNano()+clock.Offset(l.options.Clock))
}

// Unban lifts key's ban, and reports whether it had one. The key keeps its
// usage, which may earn it a new ban at once; see [Limiter.Reset].
func (l *Limiter) Unban(key keys.Key) bool {
	return l.bans.Remove(view.String(key), l.options.Clock.NowNano())
}

// NumBans returns the number of keys that are banned now.
func (l *Limiter) NumBans() int { return l.bans.Len(l.options.Clock.NowNano()) }

// Bans returns the running bans that this node imposed, in order of key. A key may hold a secret.
func (l *Limiter) Bans() (running []Ban) {
	now, offset := l.options.Clock.NowNano(), clock.Offset(l.options.Clock)
	for key, end := range l.bans.All(now) {
		running = append(running, Ban{keys.Key(key), end + offset, time.Duration(end - now)})
	}
	slices.SortFunc(running, func(a, b Ban) int { return bytes.Compare(a.Key, b.Key) })
	return running
}

// RestoreBans puts back what [Limiter.Bans] returned, less what has expired since.
func (l *Limiter) RestoreBans(saved []Ban) {
	now := l.options.Clock.NowNano()
	date := time.Unix(0, now+clock.Offset(l.options.Clock))
	for _, ban := range saved {
		if left := min(time.Unix(0, ban.Until).Sub(date), cmp.Or(ban.Left, MaxBan), MaxBan); left > 0 {
			l.bans.Restore(view.String(ban.Key), now, now+int64(left), banRoom)
		}
	}
	l.bans.Rejoin()
}
