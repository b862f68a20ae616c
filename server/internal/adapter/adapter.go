// Package adapter holds what the middlewares for net/http, fasthttp and gRPC have in common.
package adapter

import (
	"fmt"
	"iter"
	"net/textproto"
	"slices"
	"time"

	"github.com/weir/weir/engine"
	"github.com/weir/weir/server/internal/limits"
	"github.com/weir/weir/server/internal/respond"
	"github.com/weir/weir/server/rules"
)

// defaultLimit names the one limit of a PerIP or PerKey middleware.
const defaultLimit = "default"

// OneLimit returns rules that hold each value of key to a limit of that algorithm, or to a calendar's
// quota. It panics if the limit is out of range, which is a mistake in the program.
func OneLimit(name string, algorithm engine.Algorithm, rate int64, per time.Duration, key string) *rules.Set {
	limit := rules.Limit{Rate: fmt.Sprintf("%d/%dns", rate, per), Algorithm: algorithm.String()}
	if (engine.Limit{Per: per}).IsCalendar() {
		limit.Algorithm = ""
	}
	set, err := rules.New(&rules.Config{
		Limits: map[string]rules.Limit{defaultLimit: limit},
		Rules:  []rules.Rule{{Name: defaultLimit, Limit: defaultLimit, Key: []string{key}}},
	})
	if err != nil {
		panic(fmt.Sprintf("%s(%d, %v): %v", name, rate, per, err))
	}
	return set
}

// IgnoredIdentity is the panic of such a middleware that is given a callback.
const IgnoredIdentity = "PerIP and PerKey make their own keys, and would ignore WithIdentity: pass rules to New instead"

// HeaderNames are the headers' names in the canonical form under which net/http
// and fasthttp look them up. Setting them so saves converting them each time.
var HeaderNames = respond.NamesBy(textproto.CanonicalMIMEHeaderKey)

// Middleware is the settings that every adapter has.
type Middleware struct {
	Set         *rules.Set
	hasCallback bool
	nesting     *limits.Nesting
	settle      []string // as rules.Request.Hold
	omitted     respond.HeaderSet
}

// Start checks the settings against the rules. It panics on a mistake, which is the program's.
func (m *Middleware) Start(hasCallback bool, costs iter.Seq[string]) {
	var err error
	m.hasCallback = hasCallback
	if m.nesting, err = m.Set.Attach(m.settle, slices.Sorted(costs), hasCallback); err != nil {
		panic("rate-limiting middleware: " + err.Error())
	}
}

// Wrap notes that the middleware has been put around a handler.
func (m *Middleware) Wrap() { m.nesting.AddHandler() }

// AllowSettle lets handlers settle the named limits, or with no names all.
func (m *Middleware) AllowSettle(names []string) {
	if m.settle = append(m.settle, names...); len(names) == 0 {
		m.settle = append(m.settle, "*")
	}
}

// Settles names the limits that AllowSettle was given, as rules.Request.Hold does.
func (m *Middleware) Settles() []string { return m.settle }

// WriteOnly omits every header but those given and Retry-After.
func (m *Middleware) WriteOnly(headers []rules.Header) {
	m.omitted = ^respond.HeaderSet(1 << rules.HeaderRetryAfter)
	for _, h := range headers {
		m.omitted &^= 1 << h
	}
}

// Writes returns the headers that responses have.
func (m *Middleware) Writes() respond.HeaderSet { return ^m.omitted }
