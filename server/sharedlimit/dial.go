package sharedlimit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/url"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
)

// A clientMaker returns a client, and the function that closes it.
type clientMaker func() (redis.UniversalClient, func() error)

// parseURL returns the maker of the kind of client that the URL asks for. It reads no file. The
// client keeps no idle connections, since a node makes its own. The error may quote a password; see checkURL.
func parseURL(address string) (clientMaker, error) {
	u, err := url.Parse(address)
	if err != nil {
		return nil, err
	}
	query := u.Query()
	files := tlsFilesOf(query)
	if files != (tlsFiles{}) { // go-redis does not know these options
		query.Del(caOption)
		query.Del(certOption)
		query.Del(keyOption)
		u.RawQuery = query.Encode()
		address = u.String()
	}
	switch {
	case query.Has("master_name"):
		o, err := redis.ParseFailoverURL(address)
		return func() (redis.UniversalClient, func() error) {
			if !query.Has("username") && !query.Has("password") {
				o.Username, o.Password = o.SentinelUsername, o.SentinelPassword
			}
			o.DialTimeout = cmp.Or(o.DialTimeout, sentinelDialTimeout)
			o.Dialer, o.MinIdleConns, o.PipelineMinIdleConns = files.dialer(o.TLSConfig, o.DialTimeout), 0, 0
			return newSentinelClient(*o)
		}, err
	case query.Has("addr"):
		o, err := redis.ParseClusterURL(address)
		return func() (redis.UniversalClient, func() error) {
			o.Dialer, o.MinIdleConns, o.PipelineMinIdleConns = files.dialer(o.TLSConfig, o.DialTimeout), 0, 0
			client := redis.NewClusterClient(o)
			return client, client.Close
		}, err
	}
	o, err := redis.ParseURL(address)
	return func() (redis.UniversalClient, func() error) {
		o.Dialer, o.MinIdleConns, o.PipelineMinIdleConns = files.dialer(o.TLSConfig, o.DialTimeout), 0, 0
		client := redis.NewClient(o)
		return client, client.Close
	}, err
}

// go-redis waits three times for a frozen Sentinel before it asks the others, and by default for
// twenty seconds each time.
const sentinelReadTimeout, sentinelDialTimeout = 500 * time.Millisecond, time.Second

// newSentinelClient returns a client that asks the Sentinels without logging in if they refuse the
// URL's user, who may be known only to the primary.
func newSentinelClient(o redis.FailoverOptions) (redis.UniversalClient, func() error) {
	o.ReadTimeout, o.MaxRetries, o.DialerRetries = cmp.Or(o.ReadTimeout, sentinelReadTimeout), -1, 1
	anonymous := o
	anonymous.SentinelUsername, anonymous.SentinelPassword = "", ""
	client, second := redis.NewFailoverClient(&o), redis.NewFailoverClient(&anonymous)

	dialers := [2]dialFunc{client.Options().Dialer, second.Options().Dialer}
	var preferred atomic.Int32 // the one that worked last
	client.Options().Dialer = func(ctx context.Context, network, addr string) (net.Conn, error) {
		i := preferred.Load()
		conn, err := dialers[i](ctx, network, addr)
		if errors.Is(err, redis.Nil) {
			return nil, errNoSuchMaster
		}
		if !redis.IsAuthError(err) {
			return conn, err
		}
		switch conn, again := dialers[1-i](ctx, network, addr); {
		case errors.Is(again, redis.Nil):
			return nil, errNoSuchMaster
		case redis.IsAuthError(again):
			return nil, fmt.Errorf("the Sentinels want another login; put theirs before the @, and the primary's in the options username and password: %s", err.Error())
		default:
			preferred.Store(1 - i)
			return conn, again
		}
	}
	return client, func() error { return errors.Join(client.Close(), second.Close()) }
}

var errNoSuchMaster = errors.New("the Sentinels know no primary of that master_name")

func dial(address string) (redis.UniversalClient, func() error, error) {
	if err := checkURL(address); err != nil {
		return nil, nil, err
	}
	newClient, err := parseURL(address)
	if err != nil {
		return nil, nil, err
	}
	client, release := newClient()
	return client, release, nil
}
