package rules

import "github.com/weir/weir/server/internal/rulefile"

// Config is a rules file as Go values, with the fields TrustedProxies, AddressHeader,
// IPv6Prefix, Limits, Clients, Rules, Redis, RedisTimeout, Nodes and Envoy. [Load] reads one; [New]
// checks one that was built by hand just as strictly.
type Config rulefile.Config

// The parts of a Config. Their fields are those of the file, in Go's spelling.
type (
	// Limit is one budget for each key: Rate, Algorithm, Burst, Concurrent, Zone, Anchor,
	// Tiers, Clients, Ban, Shared, OnOutage and MaxKeys.
	Limit = rulefile.Limit
	// Clients says who counts as authenticated: Header, Keys, File, IDHeader, TierHeader and Tiers.
	Clients = rulefile.Clients
	// Rule charges the requests that meet its Path, Method, Host, Tier, IP, Client and Header, and no
	// Except, to a Limit, by Key and at a Cost; or it is to Exempt or Block them. It may have a Name, and be a Shadow.
	Rule = rulefile.Rule
	// Matchers are a Rule's Path, Method, Host, Tier, IP, Client and Header, for its Except.
	Matchers = rulefile.Matchers
)

// Error is a mistake in a configuration: its File, Line, Field, Cause and Fix.
type Error = rulefile.Error

// ErrorList is the mistakes in a configuration, up to 100, in order of line.
// errors.As finds the first as an [*Error].
type ErrorList = rulefile.ErrorList

// Anonymous is the tier of every client that has no other.
const Anonymous = rulefile.Anonymous

// Load reads and checks a rules file, and replaces each ${NAME} in it from the
// environment. Its mistakes are an [ErrorList]. Given the options for [New], the
// list also has what New would refuse under them.
func Load(file string, opts ...Option) (*Config, error) {
	c, err := newOptions(opts).program().Load(file)
	return (*Config)(c), err
}

// Parse is [Load] for a file's contents. Errors are reported under name, and a
// relative clients file is looked for in name's folder.
func Parse(name string, data []byte, opts ...Option) (*Config, error) {
	c, err := newOptions(opts).program().Parse(name, data)
	return (*Config)(c), err
}

// Default returns the configuration of a daemon without a rules file: a limit
// named "default" of 100 a minute, by address, on everything but health checks.
func Default() *Config {
	return &Config{
		Limits: map[string]Limit{"default": {Rate: "100/min"}},
		Rules: []Rule{
			{Name: "health-checks", Exempt: true, Path: []string{
				"/healthz", "/health", "/livez", "/readyz",
				// These are named one by one, since a wildcard would free paths that a catch-all route serves.
				"/grpc.health.v1.Health/Check", "/grpc.health.v1.Health/Watch", "/grpc.health.v1.Health/List",
			}},
			{Name: "default", Limit: "default", Key: []string{"ip"}},
		},
	}
}

// Files returns the rules file, if the configuration was loaded from one, the clients file, and
// the files and folders that Envoy leads to.
func (c *Config) Files() []string { return (*rulefile.Config)(c).Files() }

func (c *Config) compile(p rulefile.Program) (*rulefile.Plan, error) {
	return p.Compile((*rulefile.Config)(c))
}
