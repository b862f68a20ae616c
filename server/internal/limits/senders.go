package limits

import (
	"cmp"
	"encoding/gob"
	"io"
	"net/netip"
	"time"

	"github.com/weir/weir/clock"
	"github.com/weir/weir/engine"
	"github.com/weir/weir/server/internal/bans"
)

// Forever is the length of a ban that never ends. One with more than MaxBan to run is such a ban.
const Forever = 4 * MaxBan

// everyLimit stands for a limit's name in the state file's section of banned senders.
const everyLimit = "*"

// newBanned returns what stands as the limit in the answer to a banned sender, which needs none of the file's.
func (r *Registry) newBanned() *Limiter {
	terms := Terms{Limit: engine.Limit{Rate: 1, Per: time.Second}, Unlimited: true}
	unused, _ := engine.New(terms.Limit, r.engineOptions(1)...) // the limit is valid, and with no keys it needs no Close
	l := &Limiter{options: r.Options, spec: &Spec{Name: "ban", Terms: terms}, bans: new(bans.List), senders: r.Senders}
	l.own, l.retired, l.rates, l.pending = Local{unused}, new([]Store), new(rateCache), new(pendingHolds)
	l.setTerms(terms, l.own)
	l.labels.Rate = "by an operator"
	return l
}

// RefuseBanned reports whether an operator has banned the address or the client, and if so makes result the answer.
func (r *Registry) RefuseBanned(result *Result, addr netip.Addr, client string) bool {
	switch _, left := r.Senders.Find(addr, client); {
	case left == 0:
		return false
	case left > MaxBan:
		*result = Result{Blocked: true, Banned: true, counted: denied}
	default:
		*result = Result{Limiter: r.banned, counted: denied}
		result.banFor(left)
	}
	return true
}

// senderBan is a Ban whose Key is a bans.Sender. The field names are part of the state file's format.
type senderBan struct {
	Key            []byte
	Until          int64
	Left           time.Duration
	Client, Reason string
}

func (r *Registry) saveSenders(w io.Writer) error {
	var saved []senderBan
	date := r.Clock.NowNano() + clock.Offset(r.Clock)
	for s, left := range r.Senders.All {
		note := r.Senders.Note(s)
		saved = append(saved, senderBan{s[:], date + int64(left), left, note.Client, note.Reason})
	}
	return gob.NewEncoder(w).Encode(saved)
}

func (r *Registry) restoreSenders(data io.Reader) error {
	var saved []senderBan
	err := gob.NewDecoder(data).Decode(&saved)
	date := time.Unix(0, r.Clock.NowNano()+clock.Offset(r.Clock))
	for _, ban := range saved {
		if left := min(time.Unix(0, ban.Until).Sub(date), cmp.Or(ban.Left, Forever), Forever); left > 0 && len(ban.Key) == len(bans.Sender{}) {
			r.Senders.Restore(bans.Sender(ban.Key), left, bans.Note{Client: ban.Client, Reason: ban.Reason})
		}
	}
	r.Senders.Join(r.banLog, true)
	return err
}
