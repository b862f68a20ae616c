package engine_test

import (
	"testing"

	"github.com/weir/weir/engine"
)

func newLimiter(t testing.TB, limit engine.Limit, opts ...engine.Option) *engine.Limiter {
	t.Helper()
	lim, err := engine.New(limit, opts...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { lim.Close() })
	return lim
}
