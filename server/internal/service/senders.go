package service

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/weir/weir/internal/units"
	"github.com/weir/weir/server/admin"
	"github.com/weir/weir/server/internal/bans"
	"github.com/weir/weir/server/internal/keys"
	"github.com/weir/weir/server/internal/limits"
	"github.com/weir/weir/server/internal/record"
	"github.com/weir/weir/server/rules"
)

const maxReason = 200

func checkReason(reason string) error {
	if len(reason) > maxReason || strings.ContainsFunc(reason, func(r rune) bool { return !unicode.IsPrint(r) || r == unicode.ReplacementChar }) {
		return fmt.Errorf("reason must be one line of printable text, in at most %d bytes", maxReason)
	}
	return nil
}

// sender returns the address, range or client that an operator's text names, with the client's
// id. known is false for a client that nothing vouches for, and ok for any other kind of key.
func (s Operator) sender(text string) (who bans.Sender, client string, known, ok bool) {
	plan := s.Set.Matcher().Plan
	if p, ok := bans.ParseRange(text, plan.IPv6Bits); ok {
		return bans.OfRange(p), "", true, true
	}
	if who, ok = bans.ParseHashed(text); ok {
		return who, "", true, true
	}
	terms := keys.ParseTerms(text)
	if len(terms) == 1 && terms[0].Kind == keys.Client {
		text = terms[0].Value
	} else if terms != nil || text == "" {
		return who, "", false, false
	}
	client = cmp.Or(plan.Clients.Verify(text).ID, text)
	// A proxy can name any client, so only the operator can say that bare text is one.
	known = plan.NamesClient(client) || terms != nil && plan.Clients.IDHeader != "" || s.inUse(keys.OfClient(client))
	return bans.OfClient(client), client, known, known || terms != nil
}

// inUse reports whether a key has usage or a ban under some limit, or has been seen lately.
func (s *Service) inUse(key rules.Key) bool {
	return len(s.keysSeen(func(seen rules.Key) bool { return bytes.Equal(seen, key) })) > 0 ||
		slices.ContainsFunc(s.Set.Limiters(), func(l *rules.Limiter) bool { return l.Banned(key) > 0 || l.Usage(key).Used > 0 })
}

// banSender bans what text names from everything. It returns no row if that is another kind of key.
func (s Operator) banSender(text string, d time.Duration, reason string) ([]admin.KeyStatus, error) {
	who, client, known, ok := s.sender(text)
	switch p, _ := bans.ParseRange(text, s.Set.Matcher().IPv6Bits); {
	case p.Bits() > bans.LongestIPv6:
		return nil, fmt.Errorf("the narrowest IPv6 range that can be banned is a /%d, and one visitor usually has a /64", bans.LongestIPv6)
	case ok && !known:
		return nil, Errorf(NotFound, "no client %s is listed, or has been seen lately", keys.Mask(client))
	case !ok:
		return nil, s.checkBareText(text)
	case who.Range().Bits() == 0:
		return nil, errors.New("this range has every address: to refuse everything, stop the proxy or add a rule with block")
	}
	note := bans.Note{Reason: reason}
	if _, left := s.Set.Registry().Senders.Find(who.Range().Addr(), client); left > 0 && reason == "" {
		note = s.Set.Registry().Senders.Note(who)
	}
	if client != "" && strings.HasPrefix(who.String(), "client-") {
		note.Client = client
	}
	if !s.Set.Registry().Senders.Ban(who, d, note) {
		return nil, Errorf(Conflict, "%d addresses, ranges and clients are banned already, which is the most", bans.MaxSenders)
	}
	row := s.senderRow(who, d)
	length := units.FormatDuration(d)
	if row.Forever {
		length = "forever"
	}
	s.cfg.Log.Info("banned a sender", "key", row.Key, "for", length, "reason", reason)
	s.Record.Add(&record.Event{Outcome: record.NewBan, Rule: row.Key, Addr: who.Range().Addr(), Client: client, RetryAfter: d})
	return []admin.KeyStatus{row}, nil
}

var addressLike = regexp.MustCompile(`^(\d{1,4}\.|[[:xdigit:]]{0,5}:){2,8}[[:xdigit:]]{0,5}(/\d{1,4})?$`)

// checkBareText refuses what was probably meant as a client, since a ban of it as a key of /v1/take would ban nobody.
func (s Operator) checkBareText(text string) error {
	clients := &s.Set.Matcher().Clients
	if keys.ParseTerms(text) != nil || strings.Contains(text, "...") || strings.HasPrefix(text, "id=") || clients.NumKeys() == 0 && clients.IDHeader == "" {
		return nil
	}
	targets, err := s.targets("", text)
	seen := map[string]bool{}
	for _, t := range targets {
		if !seen[string(t.key)] && s.inUse(t.key) {
			return nil
		}
		seen[string(t.key)] = true
	}
	if !addressLike.MatchString(text) {
		text = keys.Mask(text)
	}
	calls := "/v1/take"
	if s.cfg.Throttle {
		calls += " or CL.THROTTLE"
	}
	return cmp.Or(err, Errorf(NotFound, "%s is no address, range or known client, and no key that has been seen lately: "+
		"write client=ID for a client that a proxy names, or key=TEXT for a key of %s", text, calls))
}

// unbanSender lifts the ban of what text names. The error says which other ban still refuses it.
func (s Operator) unbanSender(text string) (rows []admin.KeyStatus, still error) {
	who, client, _, _ := s.sender(text)
	senders := s.Set.Registry().Senders
	if who == (bans.Sender{}) {
		return nil, nil
	}
	if row := s.senderRow(who, 0); senders.Unban(who) {
		s.cfg.Log.Info("lifted a ban", "key", row.Key)
		rows = append(rows, row)
	}
	p, _ := bans.ParseRange(text, s.Set.Matcher().IPv6Bits)
	if other, left := senders.Find(p.Addr(), client); left > 0 && (len(rows) == 0 || other.Range().Bits() < p.Bits()) {
		still = Errorf(Conflict, "%v is still refused by the ban of %v", p.Addr(), other)
	}
	return rows, still
}

func (s Operator) senderRow(who bans.Sender, left time.Duration) admin.KeyStatus {
	note := s.Set.Registry().Senders.Note(who)
	row := admin.KeyStatus{Limit: admin.EveryLimit, Key: who.String(), BannedForMs: ceilMs(left), Forever: left > limits.MaxBan, Reason: note.Reason}
	if s.Salt != "" {
		row.ID = s.id(who[:])
	}
	if note.Client != "" {
		row.Key = keys.OfClient(note.Client).String()
	}
	return row
}
