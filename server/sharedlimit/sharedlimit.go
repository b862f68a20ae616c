// Package sharedlimit gives a rules.Set its shared limits and bans, kept in Redis by package fleet. It
// stands apart so that programs without shared limits compile no Redis client.
//
//	set, err := rules.New(config, sharedlimit.WithClient(client))
//
// The Set owns what is made for it: closing the Set gives back its leases.
package sharedlimit

import (
	"errors"
	"slices"
	"sync"

	"github.com/redis/go-redis/v9"

	"github.com/weir/weir/engine/fleet"
	"github.com/weir/weir/internal/banlog"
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

// A pool gives all the limits of one fleet a single node, for as long as any is open. During a
// reload that changes its address, size or timeout there are two.
type pool struct {
	opts    []fleet.Option
	connect connector

	mu    sync.Mutex
	links map[limits.Fleet]*link
}

type link struct {
	node    *fleet.Node
	release func() error
	users   int
}

func (p *pool) open(spec limits.Spec) (limits.Store, error) {
	at := spec.Fleet
	node, err := p.enter(at)
	if err != nil {
		return nil, err
	}
	limiter, err := node.NewLimiter(spec.Name, spec.Limit, fleet.WithMaxKeys(spec.MaxKeys))
	if err != nil {
		return nil, errors.Join(err, p.leave(at))
	}
	return &store{limiter, sync.OnceValue(func() error { return p.leave(at) })}, nil
}

func (p *pool) openBans(at limits.Fleet) (*banlog.Log, func() error, error) {
	node, err := p.enter(at)
	if err != nil {
		return nil, nil, err
	}
	return node.Bans(), sync.OnceValue(func() error { return p.leave(at) }), nil
}

func (p *pool) enter(at limits.Fleet) (*fleet.Node, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.links[at] == nil {
		client, release, err := p.connect(at.Redis)
		if err != nil {
			return nil, err
		}
		opts := p.opts
		if at.Timeout != 0 {
			opts = append(slices.Clip(opts), fleet.WithTimeout(at.Timeout))
		}
		node, err := fleet.NewNode(client, at.Nodes, opts...)
		if err != nil {
			return nil, errors.Join(err, release())
		}
		p.links[at] = &link{node: node, release: release}
	}
	p.links[at].users++
	return p.links[at].node, nil
}

func (p *pool) leave(at limits.Fleet) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	k := p.links[at]
	if k.users--; k.users > 0 {
		return nil
	}
	delete(p.links, at)
	return errors.Join(k.node.Close(), k.release())
}
