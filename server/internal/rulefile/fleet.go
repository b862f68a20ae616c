package rulefile

import (
	"fmt"
	"maps"
	"net/url"
	"slices"
	"time"

	"github.com/weir/weir/server/internal/limits"
)

const (
	maxNodes        = 1_000_000
	maxRedisTimeout = time.Minute
	// slowRedisTimeout is half of what the shipped proxy files wait for a verdict.
	slowRedisTimeout = time.Second
)

// compileFleet checks the settings for Redis.
func (c *compiler) compileFleet() {
	if c.Nodes < 0 {
		c.fail("nodes", "the number of nodes is negative", "write 1 or more")
	} else if c.Nodes > maxNodes {
		c.fail("nodes", "the number of nodes is too large", fmt.Sprintf("write at most %d", maxNodes))
	}
	if c.RedisTimeout != 0 && (c.RedisTimeout < time.Millisecond || c.RedisTimeout > maxRedisTimeout) {
		c.fail("redis_timeout", "the timeout is out of range", "write 1ms to 1min, and more than a round trip to Redis")
	} else if c.RedisTimeout >= slowRedisTimeout && c.program.BehindProxy {
		c.warn("redis_timeout", "while Redis is slow, a proxy that waits 2 s for a verdict may give up first and let the request pass",
			"write less than 1s, or have the proxy wait longer")
	}
	// The URL may hold a password, so the message leaves it out.
	if u, err := url.Parse(c.Redis); c.Redis != "" && (err != nil || !slices.Contains([]string{"redis", "rediss", "unix"}, u.Scheme)) {
		c.report(c.source.errorAt("redis", "this is not a Redis URL",
			"write one such as redis://127.0.0.1:6379, and percent-encode any of / ? # % in a password"))
	}

	shares := slices.ContainsFunc(slices.Collect(maps.Values(c.Limits)), func(l Limit) bool { return l.Shared }) || len(c.Envoy) > 0 && c.Redis != ""
	if shares || c.Redis != "" {
		c.fleet = limits.Fleet{Redis: c.Redis, Nodes: min(max(c.Nodes, 1), maxNodes), Timeout: c.RedisTimeout}
	}
	const fix = "add shared: true to the limits that the nodes should share, or remove this"
	switch {
	case shares:
	case c.Redis != "":
		c.warn("redis", "no limit is shared, so each node counts alone, and Redis carries only an operator's bans", fix)
		if c.program.CheckShared != nil {
			c.checkShared(limits.Spec{Fleet: c.fleet}, nil)
		}
	case c.Nodes != 0:
		c.warn("nodes", "no limit is shared, so each node admits the whole of every limit", fix)
	case c.RedisTimeout != 0:
		c.warn("redis_timeout", "nothing uses Redis", fix)
	}
}

// joinFleet gives the fleet to every limit, since an operator's bans reach it under any.
func (c *compiler) joinFleet() {
	for i := range c.plan.Limits {
		c.plan.Limits[i].Fleet = c.fleet
	}
}
