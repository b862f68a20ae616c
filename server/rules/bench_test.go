package rules_test

import (
	"crypto/sha256"
	"fmt"
	"net/netip"
	"runtime"
	"testing"
	"time"

	"github.com/weir/weir/server/internal/bans"
	"github.com/weir/weir/server/rules"
)

const ample = "1000000000/s"

func benchmark(b *testing.B, config *rules.Config, requests ...*rules.Request) {
	for name := range config.Limits {
		config.Limits[name] = rules.Limit{Rate: ample}
	}
	set, err := rules.New(config)
	if err != nil {
		b.Fatal(err)
	}
	defer set.Close()
	v, i := new(rules.Verdict), 0
	b.ReportAllocs()
	for b.Loop() {
		if set.Decide(requests[i], v); !v.Allowed || v.Limiter == nil {
			b.Fatal("the request was denied, or met no limit")
		}
		if i++; i == len(requests) {
			i = 0
		}
	}
}

func BenchmarkDecide(b *testing.B) {
	api := read(b, "testdata/api.yaml")
	b.Run("default", func(b *testing.B) { benchmark(b, rules.Default(), request("/api/users/42")) })
	b.Run("anonymous", func(b *testing.B) { benchmark(b, parse(b, api), request("/api/users/42")) })
	b.Run("proxied", func(b *testing.B) {
		benchmark(b, parse(b, api), request("/api/users/42?page=2 192.0.2.1", "X-API-Key: k-paid-1", "X-Forwarded-For: 203.0.113.7"))
	})
	b.Run("respelt", func(b *testing.B) { benchmark(b, parse(b, api), request("/API/x/../users%2F42")) })
}

// BenchmarkScale spreads 1,024 requests over rules that differ in one matcher, and over the API keys.
func BenchmarkScale(b *testing.B) {
	for _, by := range []string{"path", "host", "ip", "path-hashed"} {
		for _, size := range [][2]int{{10, 10}, {1000, 20_000}} {
			b.Run(fmt.Sprintf("%s/rules=%d/keys=%d", by, size[0], size[1]), func(b *testing.B) {
				config := &rules.Config{Limits: map[string]rules.Limit{"a": {}}, Clients: rules.Clients{Keys: map[string]string{}}}
				for i := range size[0] {
					r := rules.Rule{Tier: []string{"paid"}, Limit: "a", Path: []string{"/api/*"}}
					switch by {
					case "host":
						r.Host = []string{fmt.Sprintf("h%d.example.com", i)}
					case "ip":
						r.IP = []string{fmt.Sprintf("11.%d.%d.0/24", i/256, i%256)}
					default:
						r.Path = []string{fmt.Sprintf("/api/service%d/*", i)}
					}
					config.Rules = append(config.Rules, r)
				}
				for i := range size[1] {
					key := fmt.Sprintf("sk_live_%024d", i)
					if by == "path-hashed" {
						key = fmt.Sprintf("sha256:%x", sha256.Sum256([]byte(key)))
					}
					config.Clients.Keys[key] = "paid"
				}
				var requests []*rules.Request
				for n := range 1024 {
					i := n * 7919 % size[0]
					requests = append(requests, request(fmt.Sprintf("/api/service%d/items 11.%d.%d.1", i, i/256, i%256),
						fmt.Sprintf("Host: h%d.example.com", i), fmt.Sprintf("X-API-Key: sk_live_%024d", n*7919%size[1])))
				}
				benchmark(b, config, requests...)
			})
		}
	}
}

// BenchmarkRangesAndBans decides requests from 1,000 addresses that are neither blocked nor banned.
func BenchmarkRangesAndBans(b *testing.B) {
	for _, kind := range []string{"ranges", "bans"} {
		for _, n := range []int{10, 999_000} {
			b.Run(fmt.Sprint(kind, "/", n), func(b *testing.B) {
				ranges, _ := randomRanges(n)
				set := blocking(b, ranges[:map[string]int{"ranges": n, "bans": 1}[kind]])
				for i := 0; i < n && kind == "bans"; i++ {
					set.Registry().Senders.Ban(bans.OfRange(netip.MustParsePrefix(ranges[i])), time.Hour, bans.Note{})
				}
				var peers []netip.Addr
				req, v := &rules.Request{Target: "/"}, new(rules.Verdict)
				for i := uint32(0); len(peers) < 1000; i += 0x9e3779b9 {
					req.Peer = netip.AddrFrom4([4]byte{11 + byte(i>>24)%100, byte(i >> 16), byte(i >> 8), byte(i)})
					if set.Decide(req, v); v.Allowed {
						peers = append(peers, req.Peer)
					}
				}
				for i := 0; b.Loop(); i++ {
					req.Peer = peers[i%len(peers)]
					set.Decide(req, v)
				}
			})
		}
	}
}

// BenchmarkPlans decides for customers in turn, by where their rates come from. It reports the heap that the Set then takes.
func BenchmarkPlans(b *testing.B) {
	for _, from := range []string{"limit", "tier", "callback"} {
		for _, n := range []int{5000, 100_000} {
			b.Run(fmt.Sprint(from, "/", n), func(b *testing.B) {
				limit, customers := rules.Limit{Rate: "1000000/h", Burst: 1e9}, make([]rules.Identity, n)
				for i := range customers {
					if customers[i] = (rules.Identity{Client: fmt.Sprint("c", i), Tier: "paid"}); from == "callback" {
						customers[i].Rates = map[string]rules.Rate{"a": {Rate: fmt.Sprint(1+i, "/day"), Burst: 20_000}}
					}
				}
				if from == "tier" {
					limit.Tiers = map[string]rules.Rate{"paid": {Rate: "2000000/h", Burst: 1e9}}
				}
				before := heap()
				set, err := rules.New(&rules.Config{Limits: map[string]rules.Limit{"a": limit}, Rules: []rules.Rule{{Limit: "a"}}})
				if err != nil {
					b.Fatal(err)
				}
				req, v := request("/"), new(rules.Verdict)
				for i := -n; i < b.N; i++ {
					if req.Identity = customers[(i+n)%n]; i == 0 {
						b.ResetTimer()
					}
					set.Decide(req, v)
				}
				b.StopTimer()
				b.ReportMetric(float64(heap()-before)/1e6, "MB")
				runtime.KeepAlive(customers)
				set.Close()
			})
		}
	}
}
