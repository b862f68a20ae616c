package ledger

import (
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/weir/weir/engine/fleet/internal/link"
)

// Redis is a [Ledger] in the Redis that a client names.
type Redis struct{ link *link.Link }

// NewRedis returns a ledger for calls whose deadlines are at most timeout away.
func NewRedis(client redis.UniversalClient, timeout time.Duration) *Redis {
	return &Redis{link.New(client, timeout)}
}

// Run implements [Ledger], in one round trip, or two if Redis has forgotten the scripts.
func (r *Redis) Run(deadline time.Time, calls ...*Call) {
	requests := make([]*link.Request, len(calls))
	for i, c := range calls {
		s, keys, args := c.request()
		requests[i] = &link.Request{Script: s, Keys: keys, Args: args}
	}
	r.link.Run(deadline, requests...)
	for i, c := range calls {
		if c.Err = requests[i].Err; c.Err == nil {
			c.Err = c.decode(requests[i].Reply)
		}
	}
}

var (
	deleteScript = link.NewScript("redis.call('DEL', KEYS[1]) return ''")
	probeScript  = link.NewScript("redis.call('SET', KEYS[1], '', 'PX', 1) return ''")
)

// Delete implements [Ledger].
func (r *Redis) Delete(deadline time.Time, key string) error {
	return r.runOn(deadline, deleteScript, key)
}

// Probe implements [Ledger] by having a script write to the server that holds the key. A PING would
// also be answered by a replica, by a server that is out of memory, or by another shard.
func (r *Redis) Probe(deadline time.Time, key string) error {
	err := r.runOn(deadline, probeScript, key+":probe")
	if err != nil {
		r.link.Doubt(key)
	}
	return err
}

func (r *Redis) runOn(deadline time.Time, script link.Script, key string) error {
	request := &link.Request{Script: script, Keys: []string{key}}
	r.link.Run(deadline, request)
	return request.Err
}

// Slot implements [Ledger].
func (r *Redis) Slot(key string) int { return r.link.Slot(key) }

// Server implements [Ledger].
func (r *Redis) Server(key string) string { return r.link.Server(key) }

// Close closes the ledger's connections. Later calls go through the client's.
func (r *Redis) Close() error {
	r.link.Close()
	return nil
}
