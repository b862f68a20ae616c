package httplimit

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/weir/weir/engine"
	"github.com/weir/weir/server/rules"
)

// ErrBlocked is the cause of a [NotSentError] when a rule or an operator forbids the request.
var ErrBlocked = errors.New("it is blocked")

// NotSentError is a [Transport]'s error for a request that it has not sent, and has charged nothing.
type NotSentError struct {
	// Rule and Limit name what stood in its way, if anything did.
	Rule, Limit string
	// RetryAfter is about how much longer it would have had to wait, or 0 if that is not known.
	RetryAfter time.Duration
	// Err is the context's error, or context.DeadlineExceeded if the deadline could not have been met;
	// [ErrBlocked]; [engine.ErrNever] for a cost that can never fit; or a mistake in the Identity's Rates.
	Err error
}

func notSent(v *rules.Verdict, err error) *NotSentError {
	e := &NotSentError{Rule: v.Rule, Err: err}
	if v.Limiter != nil && !v.SenderBanned {
		e.Limit = v.Limiter.Name()
	}
	switch {
	case errors.Is(err, context.DeadlineExceeded) && (v.Banned || !v.Limiter.CountsPlaces()):
		e.RetryAfter = v.RetryAfter
	case err != nil:
	case v.Err != nil:
		e.Err = v.Err
	case v.Blocked || v.SenderBanned:
		e.Err = ErrBlocked
	case v.Unreadable:
		e.Err = fmt.Errorf("%w, since it can be read in too many ways", ErrBlocked)
	default:
		e.Err = engine.ErrNever
	}
	return e
}

func (e *NotSentError) Error() string {
	text := "request not sent"
	if e.Limit != "" {
		text += " under rate limit " + e.Limit
	} else if e.Rule != "" {
		text += " under rule " + e.Rule
	}
	if e.RetryAfter > 0 {
		text += fmt.Sprintf(", whose wait is %v", e.RetryAfter.Round(time.Millisecond))
	}
	return fmt.Sprintf("%s: %v", text, e.Err)
}

func (e *NotSentError) Unwrap() error { return e.Err }

// Timeout reports whether the cause is the request's deadline, for url.Error's method of that name.
func (e *NotSentError) Timeout() bool { return errors.Is(e.Err, context.DeadlineExceeded) }
