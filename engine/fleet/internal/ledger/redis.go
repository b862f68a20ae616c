package ledger

import (
	"context"
	"hash/crc32"
	"time"

	"github.com/redis/go-redis/v9"
)

// Redis is a [Ledger] on a Redis client. It overrides the client's own timeouts and retries.
type Redis struct {
	client         redis.UniversalClient
	honorsDeadline bool // the client gives up at a context's deadline
}

// NewRedis returns a ledger for calls whose deadlines are at most timeout away.
func NewRedis(client redis.UniversalClient, timeout time.Duration) *Redis {
	// By default go-redis ignores deadlines once it has a connection. A plain or Sentinel client
	// can be copied, sharing its pool, with options of our own; the other kinds cannot.
	plain, ok := client.(*redis.Client)
	if !ok {
		return &Redis{client: client}
	}
	plain = plain.WithTimeout(timeout)
	plain.Options().ContextTimeoutEnabled = true
	return &Redis{client: plain, honorsDeadline: true}
}

// Run implements [Ledger], in one round trip, or two if Redis has forgotten the scripts.
func (r *Redis) Run(deadline time.Time, calls ...*Call) {
	cmds := make([]noRetryCmd, len(calls))
	for i, c := range calls {
		cmds[i] = c.command(false)
	}
	err := r.within(deadline, func(ctx context.Context) {
		r.send(ctx, cmds)
		var again []noRetryCmd
		for i, c := range calls {
			if redis.HasErrorPrefix(cmds[i].Err(), "NOSCRIPT") {
				cmds[i] = c.command(true)
				again = append(again, cmds[i])
			}
		}
		r.send(ctx, again)
	})
	for i, c := range calls {
		if c.Err = err; err == nil {
			var reply string
			if reply, c.Err = cmds[i].Text(); c.Err == nil {
				c.Err = c.decode(reply)
			}
		}
	}
}

// Slot implements [Ledger].
func (r *Redis) Slot(key string) int {
	if _, ok := r.client.(*redis.Client); ok {
		return 0
	}
	return int(crc32.ChecksumIEEE([]byte(key)) >> 1)
}

// Server implements [Ledger].
func (r *Redis) Server(string) string { return "" }

// Delete implements [Ledger].
func (r *Redis) Delete(deadline time.Time, key string) error {
	return r.do(deadline, []noRetryCmd{{redis.NewCmd(context.Background(), "del", key)}})
}

// Probe implements [Ledger] by having a script write to the servers that hold the keys. A PING would
// also be answered by a replica, by a server that is out of memory, or by another shard.
func (r *Redis) Probe(deadline time.Time, key string) error {
	err := r.do(deadline, []noRetryCmd{eval("eval", "return redis.call('SET', KEYS[1], '', 'PX', 1)", 1, key+":probe")})
	if cluster, ok := r.client.(*redis.ClusterClient); ok && err != nil {
		// The slot may have failed over. go-redis finds that out by retrying, which no command
		// here allows, or else only once a minute. This does not wait.
		cluster.ReloadState(context.Background())
	}
	return err
}

func (r *Redis) do(deadline time.Time, cmds []noRetryCmd) error {
	if err := r.within(deadline, func(ctx context.Context) { r.send(ctx, cmds) }); err != nil {
		return err
	}
	for _, cmd := range cmds {
		if err := cmd.Err(); err != nil {
			return err
		}
	}
	return nil
}

// within runs f, but returns by the deadline. After an error f may still be running, so what it
// writes must not be read.
func (r *Redis) within(deadline time.Time, f func(context.Context)) error {
	ctx, cancel := context.WithDeadline(context.Background(), deadline)
	defer cancel()
	if r.honorsDeadline {
		f(ctx)
		return nil
	}
	done := make(chan struct{})
	go func() {
		defer close(done)
		f(ctx)
	}()
	select {
	case <-done:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// send leaves each command's outcome in the command.
func (r *Redis) send(ctx context.Context, cmds []noRetryCmd) {
	switch len(cmds) {
	case 0:
	case 1:
		_ = r.client.Process(ctx, cmds[0])
	default:
		pipe := r.client.Pipeline()
		for _, cmd := range cmds {
			_ = pipe.Process(ctx, cmd)
		}
		_, _ = pipe.Exec(ctx)
	}
}

// noRetryCmd is a command that go-redis will not send again when its reply is lost: it may have run,
// and a second run would charge, or refund, twice.
type noRetryCmd struct{ *redis.Cmd }

func (noRetryCmd) NoRetry() bool { return true }

func eval(args ...any) noRetryCmd {
	cmd := redis.NewCmd(context.Background(), args...)
	cmd.SetFirstKeyPos(3)
	return noRetryCmd{cmd}
}

func (c *Call) command(withSource bool) noRetryCmd {
	s, keys, args := c.request()
	words := []any{"evalsha", s.digest, len(keys)}
	if withSource {
		words[0], words[1] = "eval", s.source
	}
	for _, key := range keys {
		words = append(words, key)
	}
	for _, arg := range args {
		words = append(words, arg)
	}
	return eval(words...)
}
