package admin

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/weir/weir/internal/endpoint"
)

// ErrToken reports that the daemon wants a token other than the one given.
var ErrToken = errors.New("the daemon's token is missing or wrong")

// Client calls a daemon's admin listener. In its methods an empty limit means
// every limit, and a key is what an operator would type: a key given to
// /v1/take, an address, a client id, or a key as Top shows it.
type Client struct {
	Addr  string // HOST:PORT or unix:PATH
	Token string // if the daemon has one
	// Salt, if set, gives each key in an answer an ID. Daemons mask a key differently, but
	// under one salt they give it the same ID, and take "id=" and that ID as the key.
	Salt string
}

// Limits lists the limits.
func (c Client) Limits(ctx context.Context, limit string) ([]Limit, error) {
	return call[Limit](ctx, c, http.MethodGet, "limits", url.Values{"limit": {limit}})
}

// Inspect reports where a key stands, and spends nothing.
func (c Client) Inspect(ctx context.Context, limit, key string) ([]KeyStatus, error) {
	return call[KeyStatus](ctx, c, http.MethodGet, "inspect", url.Values{"limit": {limit}, "key": {key}})
}

// Reset forgets what a key has used. A ban stays.
func (c Client) Reset(ctx context.Context, limit, key string) ([]KeyStatus, error) {
	return call[KeyStatus](ctx, c, http.MethodPost, "reset", url.Values{"limit": {limit}, "key": {key}})
}

// Forever is the length of a ban that never ends.
const Forever time.Duration = math.MaxInt64

// Ban refuses a key for d. With no limit, an address, a range or a client is refused whatever it asks for.
func (c Client) Ban(ctx context.Context, limit, key string, d time.Duration) ([]KeyStatus, error) {
	return c.BanBecause(ctx, limit, key, d, "")
}

// BanBecause is Ban, with a reason for Bans and the daemon's log to show.
func (c Client) BanBecause(ctx context.Context, limit, key string, d time.Duration, reason string) ([]KeyStatus, error) {
	query := url.Values{"limit": {limit}, "key": {key}, "for": {d.String()}}
	if d == Forever {
		query.Set("for", "forever")
	}
	if reason != "" {
		query.Set("reason", reason)
	}
	return call[KeyStatus](ctx, c, http.MethodPost, "ban", query)
}

// Unban lifts a key's bans, and returns the keys that had one. Under a limit
// that bans by itself it also resets them, or they would be banned again.
func (c Client) Unban(ctx context.Context, limit, key string) ([]KeyStatus, error) {
	return call[KeyStatus](ctx, c, http.MethodPost, "unban", url.Values{"limit": {limit}, "key": {key}})
}

// Bans lists up to n banned keys, those with longest to go first.
func (c Client) Bans(ctx context.Context, limit string, n int) ([]KeyStatus, error) {
	return call[KeyStatus](ctx, c, http.MethodGet, "bans", url.Values{"limit": {limit}, "n": {strconv.Itoa(n)}})
}

// Top lists the n keys most denied of late, or, with shadow, those that shadow
// rules would have denied.
func (c Client) Top(ctx context.Context, limit string, n int, shadow bool) ([]Denials, error) {
	return call[Denials](ctx, c, http.MethodGet, "top",
		url.Values{"limit": {limit}, "n": {strconv.Itoa(n)}, "shadow": {strconv.FormatBool(shadow)}})
}

// Reload makes the daemon read its rules file again, and returns the new limits.
func (c Client) Reload(ctx context.Context) ([]Limit, error) {
	return call[Limit](ctx, c, http.MethodPost, "reload", nil)
}

func call[Row any](ctx context.Context, c Client, method, route string, query url.Values) ([]Row, error) {
	at, err := endpoint.Parse(c.Addr)
	if err != nil {
		return nil, err
	}
	if c.Salt != "" && (query.Has("key") || query.Has("n")) {
		query.Set("salt", c.Salt)
	}
	req, err := http.NewRequestWithContext(ctx, method, "http://localhost/v1/"+route+"?"+query.Encode(), nil)
	if err != nil {
		return nil, err
	}
	if c.Token != "" {
		req.Header.Set("Authorization", "Bearer "+c.Token)
	}
	// A bare transport follows no redirect, and its errors do not quote the key.
	transport := http.Transport{DisableKeepAlives: true, DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
		return at.Dial(ctx)
	}}
	resp, err := transport.RoundTrip(req)
	if err != nil {
		return nil, fmt.Errorf("cannot reach the daemon's admin listener at %s: %w", c.Addr, err)
	}
	defer resp.Body.Close()
	var answer struct {
		Results  []Row
		Message  string
		Listener string // which one it is, if it lacks the route
	}
	err = json.NewDecoder(resp.Body).Decode(&answer)
	switch {
	case err == nil && resp.StatusCode == http.StatusOK && answer.Results != nil:
		return answer.Results, nil
	case resp.StatusCode == http.StatusUnauthorized:
		return nil, ErrToken
	case answer.Listener == "decision":
		return nil, fmt.Errorf("%s is the daemon's decision listener: give the address of its admin listener", c.Addr)
	case strings.HasPrefix(answer.Message, `unknown or repeated parameter "salt"`):
		return nil, fmt.Errorf("the daemon at %s is an older release, which cannot be asked together with others: upgrade it, or give its address alone", c.Addr)
	case err == nil && answer.Message != "":
		return nil, errors.New(answer.Message)
	}
	return nil, fmt.Errorf("%s answered with status %d, and not as an admin listener does", c.Addr, resp.StatusCode)
}
