// Package link runs scripts on Redis, within a deadline and never twice.
//
// A pool of connections cannot do that well. Each of its connections carries one call at a time, so
// a distant Redis needs hundreds; they are made, and found dead, at some caller's expense; and a
// late reply costs the connection. So a Link takes only its settings from a go-redis client, and
// keeps one connection to each primary. Calls are written to it as they come, without waiting for
// earlier replies, and a goroutine of its own makes, watches and replaces it.
package link

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cespare/xxhash/v2"
	"github.com/redis/go-redis/v9"
)

// A Script is Lua that returns one string.
type Script struct{ Source, Digest string }

// NewScript prepares a script. Make each one once.
func NewScript(source string) Script { return Script{source, redis.NewScript(source).Hash()} }

func (s Script) command(withSource bool) (verb, script string) {
	if withSource {
		return "EVAL", s.Source
	}
	return "EVALSHA", s.Digest
}

// A Request is one run of a script, on at least one key.
type Request struct {
	Script Script
	Keys   []string
	Args   [][]byte

	Reply string // set by Run
	Err   error  // set by Run
}

// A Link reaches one Redis, which may be a Cluster. Its methods are safe for concurrent use.
type Link struct {
	client  redis.UniversalClient
	timeout time.Duration
	// options returns the settings for the server at an address. It is nil for a kind of client that
	// does not show its settings, through which the calls then go.
	options func(addr string) *redis.Options
	usesTLS bool

	home      atomic.Pointer[server] // the client's one server; nil on a Cluster
	cluster   cluster
	whole     atomic.Bool // one script may have keys of several slots
	hasWorked atomic.Bool // a handshake has succeeded, so the settings are right

	ctx     context.Context // ends at Close
	cancel  context.CancelFunc
	running sync.WaitGroup
}

// New begins to connect, for calls whose deadlines are at most timeout away.
func New(client redis.UniversalClient, timeout time.Duration) *Link {
	l := &Link{client: client, timeout: timeout}
	l.ctx, l.cancel = context.WithCancel(context.Background())
	switch c := client.(type) {
	case interface{ Options() *redis.Options }:
		// A client that has been closed must reach nothing. With a context that has ended, none sends.
		ended, end := context.WithCancel(l.ctx)
		if end(); errors.Is(client.Ping(ended).Err(), redis.ErrClosed) {
			break
		}
		own := *c.Options()
		l.usesTLS = own.TLSConfig != nil
		l.options = func(addr string) *redis.Options {
			o := own
			o.Addr = addr
			return &o
		}
		l.cluster.init(l, []string{own.Addr}, nil)
		l.home.Store(l.cluster.server(own.Addr))
	case interface{ Options() *redis.ClusterOptions }:
		own := c.Options()
		l.usesTLS = own.TLSConfig != nil
		l.options = func(addr string) *redis.Options { return memberOptions(own, addr) }
		l.cluster.init(l, own.Addrs, own.ClusterSlots)
		l.cluster.doubt()
	}
	return l
}

// Close closes the connections, once the calls on them have ended. Later calls go through the client.
func (l *Link) Close() {
	l.cluster.mu.Lock() // so that no server starts after this
	l.cancel()
	l.cluster.mu.Unlock()
	l.running.Wait()
}

// Slot returns a number that the keys of one Request must have in common.
func (l *Link) Slot(key string) int {
	switch {
	case l.whole.Load():
		return 0
	case l.options == nil: // it may spread its keys by any function of their tags
		return int(xxhash.Sum64String(hashTag(key)))
	}
	return slotOf(key)
}

// Server returns the address of the key's primary on a Cluster, and otherwise "".
func (l *Link) Server(key string) string {
	if l.home.Load() == nil {
		if s := l.cluster.owner(key); s != nil {
			return s.addr
		}
	}
	return ""
}

// Doubt says that the key's server is of no use as it is. Its address may now lead to another
// primary, or its slots have moved, and the Link will find out.
func (l *Link) Doubt(key string) {
	if s := l.route(key); s != nil {
		s.doubted.Store(true)
	}
}

func (l *Link) route(key string) *server {
	if s := l.home.Load(); s != nil {
		return s
	}
	return l.cluster.owner(key)
}

// Run makes the requests together, sets the Reply or the Err of each, and returns by the deadline.
// It keeps nothing of them.
func (l *Link) Run(deadline time.Time, requests ...*Request) {
	switch home := l.home.Load(); {
	case len(requests) == 0:
	case l.options == nil || l.ctx.Err() != nil:
		runThrough(l.client, deadline, requests)
	case home != nil:
		l.runOn(stop{server: home}, deadline, requests, 0)
	default:
		l.cluster.awaitMap(deadline)
		stops := map[stop][]*Request{}
		for _, r := range requests {
			if s := l.cluster.owner(r.Keys[0]); s != nil {
				stops[stop{server: s}] = append(stops[stop{server: s}], r)
			} else {
				r.Err = l.cluster.whyNoOwner()
			}
		}
		l.runAll(stops, deadline, 0)
	}
}

// A stop is where a request goes next.
type stop struct {
	server *server
	asking bool // the slot is on its way to this server
	later  bool // the request's keys are on both sides of a migration
}

// runAll visits the stops at once, so that one which is silent holds up no other.
func (l *Link) runAll(stops map[stop][]*Request, deadline time.Time, hops int) {
	var others sync.WaitGroup
	left := len(stops)
	for at, requests := range stops {
		if left--; left > 0 {
			others.Go(func() { l.runOn(at, deadline, requests, hops) })
		} else {
			l.runOn(at, deadline, requests, hops)
		}
	}
	others.Wait()
}

const (
	// maxHops ends a request that servers who disagree are passing to and fro.
	maxHops = 8
	// migrationPause is about how long a migration takes to move the next few keys.
	migrationPause = 10 * time.Millisecond
)

// runOn sends the requests, and sends on those that the server has refused to run there or then.
func (l *Link) runOn(at stop, deadline time.Time, requests []*Request, hops int) {
	if at.later {
		time.Sleep(min(migrationPause, time.Until(deadline)))
	}
	at.server.run(deadline, requests, at.asking)
	var stops map[stop][]*Request
	for _, r := range requests {
		if r.Err == nil || hops == maxHops {
			continue
		}
		if next := l.nextStop(at, r); next.server != nil {
			if stops == nil {
				stops = map[stop][]*Request{}
			}
			stops[next] = append(stops[next], r)
		}
	}
	if stops != nil {
		l.runAll(stops, deadline, hops+1)
	}
}

// nextStop returns where to repeat a request that has certainly not run, or no server.
func (l *Link) nextStop(at stop, r *Request) stop {
	var refusal Refusal
	if !errors.As(r.Err, &refusal) {
		return stop{}
	}
	switch refusal.code() {
	case "NOSCRIPT":
		return stop{server: at.server, asking: at.asking}
	case "TRYAGAIN":
		return stop{server: l.route(r.Keys[0]), later: true}
	case "ASK":
		return stop{server: l.cluster.server(reachable(refusal.lastWord(), at.server.addr)), asking: true}
	case "MOVED":
		if l.cluster.owners.Load() == nil && l.cluster.failure.Load() != nil {
			// Without the map every call would take two round trips, and no failover would be found.
			r.Err = l.cluster.whyNoOwner()
			return stop{}
		}
		return stop{server: l.cluster.move(r.Keys[0], reachable(refusal.lastWord(), at.server.addr))}
	}
	return stop{}
}
