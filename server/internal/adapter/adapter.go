// Package adapter holds what the net/http and fasthttp middlewares have in common.
package adapter

import (
	"errors"
	"fmt"
	"net/textproto"
	"time"

	"github.com/weir/weir/server/rules"
)

// defaultLimit names the one limit of a PerIP middleware.
const defaultLimit = "default"

// PerIP returns rules that hold each address to a token bucket. It panics if
// the limit is out of range, which is a mistake in the program.
func PerIP(rate int64, per time.Duration) *rules.Set {
	set, err := rules.New(&rules.Config{
		Limits: map[string]rules.Limit{defaultLimit: {Rate: fmt.Sprintf("%d/%dns", rate, per), Algorithm: "token-bucket"}},
		Rules:  []rules.Rule{{Name: defaultLimit, Limit: defaultLimit, Key: []string{"ip"}}},
	})
	if err != nil {
		panic(fmt.Sprintf("PerIP(%d, %v): %v", rate, per, err))
	}
	return set
}

// HeaderNames are the headers' names in the canonical form under which net/http
// and fasthttp look them up. Setting them so saves converting them each time.
var HeaderNames = func() (names [rules.HeaderRetryAfter + 1]string) {
	for h := range names {
		names[h] = textproto.CanonicalMIMEHeaderKey(rules.Header(h).String())
	}
	return names
}()

// Omitted is a set of headers to leave out. The zero value omits none.
type Omitted uint8

// AllBut omits every header but those given and Retry-After.
func AllBut(headers []rules.Header) Omitted {
	omitted := ^Omitted(1 << rules.HeaderRetryAfter)
	for _, h := range headers {
		omitted &^= 1 << h
	}
	return omitted
}

// Has reports whether h is left out.
func (o Omitted) Has(h rules.Header) bool { return o&(1<<h) != 0 }

// Settled returns the value of rules.Request.Hold for WithSettle's arguments.
func Settled(limits []string) []string {
	if len(limits) == 0 {
		return []string{"*"}
	}
	return limits
}

// ErrNotHeld is Settle's error when there is no charge to settle.
var ErrNotHeld = errors.New("the request has no open charge to this limit: the middleware lacks the option WithSettle for it, no rule charged it, or it is settled already")

// Holds are a request's open charges in one middleware, and in those around it.
type Holds struct {
	Own   []rules.Hold
	Outer *Holds
}

// Settle gives the true cost of every charge to the limit. h may be nil.
func (h *Holds) Settle(limit string, cost int64) error {
	if cost < 0 {
		return fmt.Errorf("the cost %d is negative; 0 refunds the whole charge", cost)
	}
	err := ErrNotHeld
	for ; h != nil; h = h.Outer {
		for _, hold := range h.Own {
			switch {
			case hold.Limiter.Name() != limit:
			case hold.Limiter.Shared() != nil:
				return rules.ErrShared
			case hold.Settle(cost):
				err = nil
			}
		}
	}
	return err
}
