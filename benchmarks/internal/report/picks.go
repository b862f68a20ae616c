package report

// paces heads the columns of regimes.
var paces = []string{"Back to back", "100,000 a second", "10,000 a second"}

// regimes has Allow on three sets of keys, at each of the paces.
var regimes = [][]pick{
	atEachPace("1,000", "matrix", "uniform, 8 B, 1,000 keys, 1 g", "1,000 keys"),
	atEachPace("Zipf over 1,000,000", "matrix", "Zipf, 36 B, 1,000,000 keys, 1 g", "Zipf"),
	atEachPace("Uniform over 1,000,000", "admit", "1,000,000 keys, 1 g", "uniform"),
}

func atEachPace(label, table, backToBack, paced string) []pick {
	return []pick{
		{label, table, backToBack, ""},
		{label, "paced", paces[1] + ", " + paced, ""},
		{label, "paced", paces[2] + ", " + paced, ""},
	}
}

func (p pick) as(label string) pick {
	p.label = label
	return p
}

var (
	netHTTP   = pick{"net/http middleware", "net-http", "admitting, 10,000 keys", "Weir, 5 headers"}
	take      = pick{"HTTP API, `/v1/take`", "wire", "/v1/take", ""}
	pipelined = pick{"Redis protocol, pipelined 100 deep", "resp", "pipelined", ""}
	perKey    = pick{"A key", "memory", "1,000,000 keys", ""}
)

var inProcess = []pick{
	{"`Allow`", "admit", "10,000 keys, 1 g", ""},
	{"`Allow`, denying with a long wait", "deny-long", "10,000 keys, 1 g", ""},
	{"`Allow`, on keys never seen before", "new-keys", "growing to 1,000,000 keys, 1 g", ""},
	{"`Allow`, on keys that have rested and been swept", "returning", "swept, 10,000 keys", ""},
	{"`Take`", "take", "10,000 keys", "bucket Take"},
	netHTTP,
	{"fasthttp middleware", "fasthttp", "admitting", ""},
	{"net/http middleware, with an API key under ten rules", "requests", "10 rules", "net/http"},
	{"gRPC interceptor", "interceptor", "admitting", "Weir, 5 headers"},
	{"Outgoing request", "outgoing", "sending, 10,000 keys", ""},
	{"A shared limit, on busy keys", "fleet", "100 busy keys, 1 g", ""},
	{"A shared limit, on keys seen once", "fleet", "5,000 keys seen once, 1 g", ""},
}

var overTheWire = []pick{
	take,
	{"HTTP API, `/v1/batch` of 100", "wire", "/v1/batch", ""},
	{"Forward auth", "wire", "/v1/auth/nginx, admitting", ""},
	{"Redis protocol, `CL.THROTTLE`", "resp", "one at a time", ""},
	pipelined,
	{"Envoy's `ShouldRateLimit`, in processor time", "envoy-cpu", "one descriptor, 64", ""},
}

var sizes = []pick{
	perKey,
	{"A key of a sliding log, with one entry", "memory", "1,000,000 keys", "Weir log"},
	{"An empty limiter", "empty", "0 keys", ""},
}

var headlines = []pick{
	regimes[0][0].as("`Allow` back to back, 1,000 keys"),
	regimes[2][0].as("`Allow` back to back, 1,000,000 keys"),
	regimes[0][1].as("`Allow` 100,000 times a second amid other work, 1,000 keys"),
	regimes[2][1].as("`Allow` 100,000 times a second amid other work, 1,000,000 keys"),
	netHTTP,
	take.as("Daemon on one core, `/v1/take`"),
	pipelined.as("Daemon on one core, `CL.THROTTLE` pipelined"),
	perKey.as("Memory for a key"),
}
