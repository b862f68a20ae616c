// Package sharedlimit gives a rules.Set its shared limits and bans, kept in Redis by package fleet. It
// stands apart so that programs without shared limits compile no Redis client.
//
//	set, err := rules.New(config, sharedlimit.WithClient(client))
//
// The Set owns what is made for it: closing the Set gives back its leases.
package sharedlimit

import (
	"github.com/redis/go-redis/v9"

	"github.com/weir/weir/engine/fleet"
	"github.com/weir/weir/server/internal/limits"
	"github.com/weir/weir/server/rules"
)

// WithClient keeps shared limits on the given client, in place of the rules' Redis URL. The
// client stays the caller's, to close after the Set.
func WithClient(client redis.UniversalClient, opts ...fleet.Option) rules.Option {
	return option(opts, checkLimit, func(string) (redis.UniversalClient, func() error, error) {
		return client, func() error { return nil }, nil
	})
}

// Dial keeps shared limits at the rules' Redis URL, and follows it across reloads. A URL with
// master_name names Sentinels, and any other one server or members of a Cluster:
//
//	redis://user:password@host:6379/0
//	redis://host1:6379?addr=host2:6379&addr=host3:6379
//	redis://host1:26379?master_name=main&addr=host2:26379
func Dial(opts ...fleet.Option) rules.Option {
	check := func(spec limits.Spec) []*rules.Error {
		if err := checkURL(spec.Redis); err != nil {
			return append(checkLimit(spec), err)
		}
		return checkLimit(spec)
	}
	return option(opts, check, dial)
}

// Stats returns the figures of a shared limit; ok is false for a local one.
func Stats(l *rules.Limiter) (stats fleet.Stats, ok bool) {
	shared, ok := l.Store().(*store)
	if !ok {
		return stats, false
	}
	return shared.Stats(), true
}

// A connector returns the client for a URL, and what to call when it is no longer needed.
type connector func(address string) (client redis.UniversalClient, release func() error, err error)

func checkLimit(spec limits.Spec) []*rules.Error {
	if !spec.Shared {
		return nil
	}
	if err := fleet.Validate(spec.Limit, spec.Nodes); err != nil {
		return []*rules.Error{{Field: "limits." + spec.Name + ".shared", Cause: err.Error(), Fix: "correct that, or remove shared"}}
	}
	return nil
}

func option(opts []fleet.Option, check func(limits.Spec) []*rules.Error, connect connector) rules.Option {
	p := &pool{opts: opts, connect: connect, links: map[limits.Fleet]*link{}}
	return rules.WithShared(p.open, p.openBans, check)
}
