package sharedlimit

import (
	"errors"
	"fmt"
	"net/url"

	"github.com/redis/go-redis/v9"
)

// dial returns a client of the kind that the URL asks for. It tries each connection once: the
// node does the retrying, and a refusal is the cause that its log line should give.
func dial(address string) (redis.UniversalClient, error) {
	if address == "" {
		return nil, errors.New("a shared limit needs a server: add one at the top, as in redis: redis://127.0.0.1:6379")
	}
	u, err := url.Parse(address)
	if err != nil { // which would quote the password
		return nil, errors.New("redis: is not a URL")
	}
	switch query := u.Query(); {
	case query.Has("master_name"):
		o, err := redis.ParseFailoverURL(address)
		if err != nil {
			return nil, fmt.Errorf("in the URL of the Sentinels: %w", err)
		}
		o.DialerRetries = 1
		return redis.NewFailoverClient(o), nil
	case query.Has("addr"):
		o, err := redis.ParseClusterURL(address)
		if err != nil {
			return nil, fmt.Errorf("in the URL of the Cluster: %w", err)
		}
		o.DialerRetries, o.ContextTimeoutEnabled = 1, true
		return redis.NewClusterClient(o), nil
	}
	o, err := redis.ParseURL(address)
	if err != nil {
		return nil, fmt.Errorf("in the URL of Redis: %w", err)
	}
	o.DialerRetries = 1
	return redis.NewClient(o), nil
}
