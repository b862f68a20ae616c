package admin

import (
	"context"
	"net/http"
	"net/url"
	"strconv"
	"time"
)

// MaxEntries is the most entries that [Client.Tail] returns.
const MaxEntries = 10_000

// RecordEntry is a denial and its repeats: a row of the record, or a line of the decision log.
// Address, Method, Path and RetryAfterMs are those of the first. What does not apply is empty.
type RecordEntry struct {
	Time time.Time `json:"time"` // of the first
	Last time.Time `json:"last"`
	// Outcome is "denied", "shadowed", "blocked", "new-ban" or "banned"; or "dropped",
	// for denials that there was no room to describe.
	Outcome      string `json:"outcome"`
	Count        int64  `json:"count"`
	Rule         string `json:"rule,omitempty"`
	Limit        string `json:"limit,omitempty"`
	Terms        string `json:"terms,omitempty"` // the rate that applied
	Key          string `json:"key,omitempty"`
	Client       string `json:"client,omitempty"`
	Address      string `json:"address,omitempty"`
	Method       string `json:"method,omitempty"`
	Path         string `json:"path,omitempty"`
	RetryAfterMs int64  `json:"retryAfterMs,omitempty"`
	// Serial stays the same while repeats are added, and Updated rises. The decision log has neither.
	Serial  int64 `json:"serial,omitempty"`
	Updated int64 `json:"updated,omitempty"`
}

// TailQuery chooses entries of the record. A field that is zero chooses all.
type TailQuery struct {
	Limit string
	// Key also finds what a client, an address or a range was denied under other keys.
	Key          string
	Since, Until time.Time
	// After is the highest Updated seen so far. It asks for what has changed since.
	After int64
}

// Tail lists the latest n entries that meet the query, in the order that they began.
func (c Client) Tail(ctx context.Context, q TailQuery, n int) ([]RecordEntry, error) {
	query := url.Values{"limit": {q.Limit}, "key": {q.Key}, "after": {strconv.FormatInt(q.After, 10)}, "n": {strconv.Itoa(n)}}
	for name, t := range map[string]time.Time{"since": q.Since, "until": q.Until} {
		if !t.IsZero() {
			query.Set(name, t.UTC().Format(time.RFC3339Nano))
		}
	}
	return call[RecordEntry](ctx, c, http.MethodGet, "tail", query)
}

// Spending is how many units a key has lately spent under a limit.
type Spending struct {
	Limit string `json:"limit"`
	Key   string `json:"key"`
	Spent int64  `json:"spent"`
	ID    string `json:"id,omitempty"` // see [Client.Salt]
}

// TopByUsage lists the n keys that have spent most of late, whether or not they were denied.
func (c Client) TopByUsage(ctx context.Context, limit string, n int) ([]Spending, error) {
	return call[Spending](ctx, c, http.MethodGet, "top", url.Values{"limit": {limit}, "n": {strconv.Itoa(n)}, "by": {"usage"}})
}
