package service

import (
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/weir/weir/engine"
	"github.com/weir/weir/internal/view"
	"github.com/weir/weir/server/admin"
	"github.com/weir/weir/server/internal/address"
	"github.com/weir/weir/server/internal/keys"
	"github.com/weir/weir/server/internal/record"
)

// Tail lists the latest n entries of the record that meet the query, in the order that they
// began. What was dropped could have been anybody's, so it meets every limit and key.
func (s Operator) Tail(q admin.TailQuery, n int) (rows []admin.RecordEntry, _ error) {
	if n > admin.MaxEntries {
		return nil, fmt.Errorf("n must be at most %d", admin.MaxEntries)
	}
	// A limit that has left the rules may still have entries.
	if _, err := s.limiters(q.Limit); err != nil && len(s.Record.Find(1, func(e *record.Entry) bool { return e.Limit == q.Limit })) == 0 {
		return nil, err
	}
	concerns, err := s.concerning(q.Key)
	if err != nil {
		return nil, err
	}
	for _, e := range s.Record.Find(n, func(e *record.Entry) bool {
		return e.Updated > q.After && !time.Unix(0, e.Last).Before(q.Since) && (q.Until.IsZero() || !time.Unix(0, e.First).After(q.Until)) &&
			(e.Outcome == record.Dropped || (q.Limit == "" || e.Limit == q.Limit) && concerns(e))
	}) {
		rows = append(rows, s.Show(e))
	}
	return rows, nil
}

// concerning returns whether an entry has the key, the client or the address that an operator's text can mean.
func (s Operator) concerning(text string) (func(*record.Entry) bool, error) {
	switch {
	case text == "":
		return func(*record.Entry) bool { return true }, nil
	case len(text) > 2*MaxKey:
		return nil, fmt.Errorf("key must be at most %d bytes", 2*MaxKey)
	case strings.HasPrefix(text, "id=") && s.Salt != "":
		return func(e *record.Entry) bool { return s.id(view.Bytes(e.Key)) == text[len("id="):] }, nil
	case slices.ContainsFunc(keys.ParseTerms(text), keys.Term.Masked):
		return func(e *record.Entry) bool { return keys.Key(e.Key).String() == text }, nil
	}
	addrs, isRange := address.ParseRange(strings.TrimPrefix(text, "ip="))
	limiters := s.Set.Limiters()
	meant, client, value := map[string]bool{}, "", entryValue(text)
	for _, lim := range limiters {
		found, err := s.Set.Resolve(lim, text)
		if err != nil && !isRange {
			return nil, err
		}
		selected, rest := s.inDatabases(lim, text)
		for _, key := range slices.Concat(found, selected, rest) {
			meant[string(key)] = true
		}
	}
	if terms := keys.ParseTerms(text); terms == nil || len(terms) == 1 && terms[0].Kind == keys.Client {
		if terms == nil {
			text = "client=" + strconv.Quote(text)
		}
		if found, err := s.Set.Resolve(limiters[0], text); err == nil { // it turns an API key into its client
			client, meant[string(found[0])] = found[0].Client(), true
		}
	}
	return func(e *record.Entry) bool {
		return meant[e.Key] || client != "" && e.Client == client || isRange && addrs.Contains(e.Addr) ||
			value != "" && keys.Key(view.Bytes(e.Key)).HasEntry(value)
	}, nil
}

// Show returns an entry as operators see it.
func (s *Service) Show(e *record.Entry) admin.RecordEntry {
	date := func(nano int64) time.Time { return time.Unix(0, nano).UTC().Truncate(time.Millisecond) }
	row := admin.RecordEntry{
		Time: date(e.First), Last: date(e.Last), Outcome: e.Outcome.String(), Count: e.Count,
		Rule: e.Rule, Limit: e.Limit, Terms: e.Terms, Client: printable(e.Client), Method: printable(e.Method), Path: printable(e.Path),
		Serial: e.Serial, Updated: e.Updated,
	}
	if e.Key != "" {
		row.Key = s.show(view.Bytes(e.Key))
	}
	if e.Addr != (netip.Addr{}) {
		row.Address = e.Addr.String()
	}
	if e.RetryAfter != engine.Never {
		row.RetryAfterMs = ceilMs(e.RetryAfter)
	}
	return row
}

// printable makes a client's text one word of printable ASCII, by percent-encoding.
func printable(text string) string {
	var out strings.Builder
	out.Grow(len(text))
	for _, c := range view.Bytes(text) {
		if c <= ' ' || c > '~' {
			fmt.Fprintf(&out, "%%%02X", c)
		} else {
			out.WriteByte(c)
		}
	}
	return out.String()
}
