// Package rulefile turns the text of a rules file into a [Config], and a Config
// into a checked [Plan]. The mistakes in either are an [ErrorList], with their lines.
package rulefile

import (
	"time"

	"github.com/weir/weir/server/internal/limits"
)

// Config is a rules file as Go values.
type Config struct {
	// TrustedProxies lists the addresses and CIDR ranges whose X-Forwarded-For
	// is believed. "unix" stands for peers on a Unix socket.
	TrustedProxies []string
	// AddressHeader names the header in which those proxies give the client's address
	// instead, such as "CF-Connecting-IP" or "Forwarded".
	AddressHeader string
	// IPv6Prefix is how many leading bits of an IPv6 address make one client. 0 means 64.
	IPv6Prefix int
	// Limits are the budgets, by name.
	Limits map[string]Limit
	// Clients says who counts as authenticated.
	Clients Clients
	// Rules tie requests to limits. Every rule that matches applies.
	Rules []Rule
	// Redis is the URL of the server that holds the shared limits and spreads bans.
	Redis string
	// Nodes is how many nodes share them. 0 means 1.
	Nodes int
	// RedisTimeout is the longest that a decision waits for Redis. 0 means 150 ms.
	RedisTimeout time.Duration
	// Envoy names files, or folders of them, in the format of envoyproxy/ratelimit. Only the daemon reads them.
	Envoy []string

	source source
}

// Limit is one budget for each key.
type Limit struct {
	// Rate is a count and a period, such as "100/min", "5/15min" or "1000/month"; or "unlimited".
	Rate string
	// Algorithm is "token-bucket", "leaky-bucket", "fixed-window", "sliding-log"
	// or "sliding-counter". Empty means a token bucket, or a fixed window if the
	// period is an hour or longer and there is no Burst.
	Algorithm string
	// Burst is a bucket's capacity. 0 means the rate's count.
	Burst int64
	// Concurrent, in place of Rate, is how many calls a key may have in flight.
	Concurrent int64
	// Zone is the IANA name of the time zone in which a calendar period starts. Empty means UTC.
	Zone string
	// Anchor is the day on which a month starts. 0 means 1.
	Anchor int
	// Tiers, by name, and Clients, by id, have rates of their own.
	Tiers, Clients map[string]Rate
	// Ban is how long a key is refused once this limit has denied it.
	Ban time.Duration
	// Shared makes one budget of all nodes' limits of this name.
	Shared bool
	// OnOutage is what a shared limit does without Redis: "share", "allow" or "deny". Empty means share.
	OnOutage string
	// MaxKeys bounds the keys tracked. 0 means the default.
	MaxKeys int
}

// Rate is what a tier or a client changes of a limit.
type Rate = limits.Rate

// Clients says who counts as authenticated, and in which tier. Everyone else
// is in the tier [Anonymous].
type Clients struct {
	// Header carries the API key. Empty means X-API-Key.
	Header string
	// Keys maps an API key, plain or as "sha256:HEX", to "TIER" or "TIER CLIENT-ID".
	Keys map[string]string
	// File names a file of further keys, with lines of "KEY TIER [CLIENT-ID]".
	File string
	// IDHeader and TierHeader name the headers in which a trusted proxy vouches
	// for a client. The proxy must overwrite or remove them on every request.
	IDHeader, TierHeader string
	// Tiers declares tiers that no listed key need have: those that come from
	// an Identity or from TierHeader. A tier that only rules name counts as
	// declared too, with a warning unless TierHeader is set and Tiers is empty.
	Tiers []string
}

// Anonymous is the tier of every client that has no other.
const Anonymous = "anonymous"

// Rule charges the requests that it matches to a limit, or exempts or blocks them. A
// request matches if it meets one value of each matcher that is not empty.
type Rule struct {
	// Name identifies the rule in counts and verdicts. The default describes the rule.
	Name string

	// Path matches paths. "/api/*" is /api and all below it; "*" elsewhere, or "{name}", is any one segment.
	Path []string
	// Method matches methods. GET includes HEAD.
	Method []string
	// Host matches hosts, whatever the port. "*.example.com" is every subdomain.
	Host []string
	// Tier matches the client's tier.
	Tier []string
	// IP matches the client's address against addresses and CIDR ranges.
	IP []string
	// Client matches the client's id.
	Client []string
	// Header matches each header that it names against patterns, in which "*" is any text.
	Header map[string][]string
	// Except leaves out the requests that match one of these.
	Except []Matchers

	// Block refuses the request with a 403, unless it is exempt.
	Block bool
	// Exempt frees the request from every other rule.
	Exempt bool
	// Limit names the limit to charge.
	Limit string
	// Key says whose budget is charged: "ip", "client", "global", "path", "host", "network",
	// "header:NAME", "value:NAME", "param:NAME", "query:NAME", "cookie:NAME", or several combined. Empty means "client".
	Key []string
	// Cost is what a request is charged. 0 means 1.
	Cost int64
	// Shadow counts what the rule would refuse, in budgets of its own, and refuses nothing.
	Shadow bool
}

// Matchers are those of a Rule, for its exceptions.
type Matchers struct {
	Path, Method, Host, Tier, IP, Client []string
	Header                               map[string][]string
}

// Files returns the files that the configuration comes from: the rules file, if
// it was loaded from one, the clients file, and the files and folders of Envoy as they stand.
func (c *Config) Files() []string {
	var files []string
	for _, file := range []string{c.source.file, c.Clients.File} {
		if file != "" {
			files = append(files, file)
		}
	}
	return append(files, c.envoyPaths()...)
}
