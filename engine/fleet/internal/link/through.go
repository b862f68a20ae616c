package link

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/redis/go-redis/v9"
)

// runThrough runs the requests on the client's own connections. That is the only way with a Ring, or
// with a user's type that hides its options.
func runThrough(client redis.UniversalClient, deadline time.Time, requests []*Request) {
	sendThrough(client, deadline, requests, false)
	var missing []*Request
	for _, r := range requests {
		if refusal := Refusal(""); errors.As(r.Err, &refusal) && refusal.code() == "NOSCRIPT" {
			missing = append(missing, r)
		}
	}
	if len(missing) > 0 {
		sendThrough(client, deadline, missing, true)
	}
}

func sendThrough(client redis.UniversalClient, deadline time.Time, requests []*Request, withSource bool) {
	ctx, cancel := context.WithDeadline(context.Background(), deadline)
	defer cancel()
	pipe, cmds := client.Pipeline(), make([]noRetryCmd, len(requests))
	for i, r := range requests {
		verb, script := r.Script.command(withSource)
		words := []any{verb, script, len(r.Keys)}
		for _, key := range r.Keys {
			words = append(words, key)
		}
		for _, arg := range r.Args {
			words = append(words, string(arg))
		}
		cmds[i] = noRetryCmd{redis.NewCmd(ctx, words...)}
		cmds[i].SetFirstKeyPos(3)
		_ = pipe.Process(ctx, cmds[i])
	}
	// By default go-redis ignores a deadline once it has a connection.
	done := make(chan struct{})
	go func() {
		defer close(done)
		_, _ = pipe.Exec(ctx)
	}()
	select {
	case <-done:
	case <-ctx.Done():
		fail(requests, ErrUnanswered)
		return
	}
	for i, r := range requests {
		r.Reply, r.Err = cmds[i].Text()
		if refusal, ok := asRefusal(r.Err); ok {
			r.Err = refusal
		} else if r.Err != nil && !errors.Is(r.Err, redis.ErrClosed) {
			r.Err = fmt.Errorf("%w: %w", ErrUnanswered, r.Err)
		}
	}
}

// noRetryCmd is a command that go-redis will not send again when its reply is lost: it may have run,
// and a second run would charge, or refund, twice.
type noRetryCmd struct{ *redis.Cmd }

func (noRetryCmd) NoRetry() bool { return true }
