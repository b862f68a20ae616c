package sharedlimit

import (
	"net/url"

	"github.com/redis/go-redis/v9"
)

// parseURL returns a function that makes a client of the kind that the URL asks for. The client
// tries each connection once: the node does the retrying, and a refusal is the cause that its
// log line should give. The error may quote a password; see checkURL.
func parseURL(address string) (newClient func() redis.UniversalClient, err error) {
	u, err := url.Parse(address)
	if err != nil {
		return nil, err
	}
	switch query := u.Query(); {
	case query.Has("master_name"):
		o, err := redis.ParseFailoverURL(address)
		return func() redis.UniversalClient {
			o.DialerRetries = 1
			return redis.NewFailoverClient(o)
		}, err
	case query.Has("addr"):
		o, err := redis.ParseClusterURL(address)
		return func() redis.UniversalClient {
			o.DialerRetries, o.ContextTimeoutEnabled = 1, true
			return redis.NewClusterClient(o)
		}, err
	}
	o, err := redis.ParseURL(address)
	return func() redis.UniversalClient {
		o.DialerRetries = 1
		return redis.NewClient(o)
	}, err
}

func dial(address string) (redis.UniversalClient, error) {
	if err := checkURL(address); err != nil {
		return nil, err
	}
	newClient, err := parseURL(address)
	if err != nil {
		return nil, err
	}
	return newClient(), nil
}
