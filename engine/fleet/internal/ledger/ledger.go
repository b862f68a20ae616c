package ledger

import (
	"context"
	"time"

	"github.com/redis/go-redis/v9"
)

// A Ledger runs calls on a Redis client, whatever that client's own timeouts and retries.
type Ledger struct {
	client   redis.UniversalClient
	punctual bool // the client gives up at a context's deadline
}

// New returns a Ledger for calls whose deadlines are at most timeout away.
func New(client redis.UniversalClient, timeout time.Duration) *Ledger {
	// By default go-redis ignores deadlines once it has a connection. A plain or Sentinel client
	// can be copied, sharing its pool, with options of our own; the other kinds cannot.
	plain, ok := client.(*redis.Client)
	if !ok {
		return &Ledger{client: client}
	}
	plain = plain.WithTimeout(timeout)
	plain.Options().ContextTimeoutEnabled = true
	return &Ledger{client: plain, punctual: true}
}

// Run makes the calls in one round trip, or two if Redis has forgotten the scripts. After an
// error any of them may have run, or may yet, but none twice.
func (l *Ledger) Run(deadline time.Time, calls ...*Call) error {
	cmds := make([]once, len(calls))
	for i, c := range calls {
		cmds[i] = c.command("evalsha", c.Terms.script.digest)
	}
	err := l.within(deadline, func(ctx context.Context) {
		l.send(ctx, cmds)
		var again []once
		for i, c := range calls {
			if redis.HasErrorPrefix(cmds[i].Err(), "NOSCRIPT") {
				cmds[i] = c.command("eval", c.Terms.script.source)
				again = append(again, cmds[i])
			}
		}
		l.send(ctx, again)
	})
	if err != nil {
		return err
	}
	for i, c := range calls {
		reply, err := cmds[i].Text()
		if err != nil {
			return err
		}
		if err := c.decode(reply); err != nil {
			return err
		}
	}
	return nil
}

// Delete forgets a key.
func (l *Ledger) Delete(deadline time.Time, key string) error {
	return l.do(deadline, []once{{redis.NewCmd(context.Background(), "del", key)}})
}

// Probe reports whether a script can write to the servers that hold the keys. A PING would also
// be answered by a replica, by a server that is out of memory, or by another shard.
func (l *Ledger) Probe(deadline time.Time, keys ...string) error {
	cmds := make([]once, len(keys))
	for i, key := range keys {
		cmds[i] = eval("eval", "return redis.call('SET', KEYS[1], '', 'PX', 1)", 1, key+":probe")
	}
	err := l.do(deadline, cmds)
	if cluster, ok := l.client.(*redis.ClusterClient); ok && err != nil {
		// The slot may have failed over. go-redis finds that out by retrying, which no command
		// here allows, or else only once a minute. This does not wait.
		cluster.ReloadState(context.Background())
	}
	return err
}

func (l *Ledger) do(deadline time.Time, cmds []once) error {
	if err := l.within(deadline, func(ctx context.Context) { l.send(ctx, cmds) }); err != nil {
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
func (l *Ledger) within(deadline time.Time, f func(context.Context)) error {
	ctx, cancel := context.WithDeadline(context.Background(), deadline)
	defer cancel()
	if l.punctual {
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
func (l *Ledger) send(ctx context.Context, cmds []once) {
	switch len(cmds) {
	case 0:
	case 1:
		_ = l.client.Process(ctx, cmds[0])
	default:
		pipe := l.client.Pipeline()
		for _, cmd := range cmds {
			_ = pipe.Process(ctx, cmd)
		}
		_, _ = pipe.Exec(ctx)
	}
}

// once is a command that go-redis will not send again when its reply is lost: it may have run,
// and a second run would charge, or refund, twice.
type once struct{ *redis.Cmd }

func (once) NoRetry() bool { return true }

func eval(args ...any) once {
	cmd := redis.NewCmd(context.Background(), args...)
	cmd.SetFirstKeyPos(3)
	return once{cmd}
}

func (c *Call) command(verb, script string) once {
	header, refunds, costs := c.encode()
	return eval(verb, script, 1, c.Key, header, refunds, costs)
}
