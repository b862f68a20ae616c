package sharedlimit

import (
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/weir/weir/engine/fleet"
	"github.com/weir/weir/internal/banlog"
	"github.com/weir/weir/server/internal/limits"
)

// A pool gives all the limits of one fleet a single node, for as long as any is open. During a
// reload that changes its address, size or timeout there are two.
type pool struct {
	opts    []fleet.Option
	connect connector

	mu    sync.Mutex
	links map[limits.Fleet]*link
	// draining are the nodes that a reload has replaced while requests still held something of them.
	draining []*link
	timer    *time.Timer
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
	return &store{limiter, node, sync.OnceValue(func() error { return p.leave(at) })}, nil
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
	p.draining = append(p.draining, k)
	return p.drain()
}

// drain closes the replaced nodes that hold nothing, or all of them if none is in use. p.mu is held.
func (p *pool) drain() (err error) {
	p.draining = slices.DeleteFunc(p.draining, func(k *link) bool {
		done := len(p.links) == 0 || !k.node.Holding()
		if done {
			err = errors.Join(err, k.node.Close(), k.release())
		}
		return done
	})
	if p.timer != nil {
		p.timer.Stop()
	}
	if len(p.draining) > 0 {
		p.timer = time.AfterFunc(10*time.Second, func() {
			p.mu.Lock()
			defer p.mu.Unlock()
			_ = p.drain() // nobody is left to tell
		})
	}
	return err
}
