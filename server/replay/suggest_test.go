package replay_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir/server/replay"
)

// Each suggestion is replayed, and so is one unit less: the engine must agree that it is the least.
func TestSuggestedRatesAreTheLeastThatSpare(t *testing.T) {
	const rulesText = "trusted_proxies: [192.0.2.1]\nlimits: {a: {%s}}\nrules: [{limit: a, key: ip}, {path: /login, limit: a, key: ip, cost: 2}]"
	for i, c := range []struct {
		limit   string // with %d for the count
		burst   int64
		grain   time.Duration
		resized bool // the burst is too small for any rate
	}{
		{limit: "rate: %d/min", grain: time.Microsecond},
		{limit: "rate: %d/7s", grain: time.Second},
		{limit: "rate: %d/h", burst: 8, grain: time.Microsecond},
		{limit: "rate: %d/min", burst: 3, grain: time.Second, resized: true},
		{limit: "rate: %d/min, algorithm: leaky-bucket", grain: time.Millisecond},
		{limit: "rate: %d/min, algorithm: fixed-window", grain: time.Second},
		{limit: "rate: %d/10s, algorithm: sliding-log", grain: time.Second},
		{limit: "rate: %d/10s, algorithm: sliding-counter", grain: time.Microsecond},
		{limit: "rate: %d/month, zone: Europe/Berlin", grain: time.Second},
		{limit: "concurrent: %d", grain: time.Second},
	} {
		t.Run(c.limit, func(t *testing.T) {
			t.Parallel()
			log := written(traffic(uint64(i), 1500, 400, c.grain), caddy)
			under := func(count, burst int64) replay.Limit {
				limit := fmt.Sprintf(c.limit, count)
				if burst > 0 {
					limit += fmt.Sprint(", burst: ", burst)
				}
				return run(t, fmt.Sprintf(rulesText, limit), log).Limits[0]
			}
			first := under(2, c.burst)
			for _, s := range []replay.Suggestion{first.Suggested[0], first.Suggested[2]} {
				mayDeny := int(float64(first.Keys) * (100 - s.Spares) / 100)
				if got := under(s.Count, s.Burst); got.KeysDenied != s.KeysOver || got.KeysDenied > mayDeny || got.Rate != s.Rate {
					t.Errorf("%+v, replayed as %s, denies %d of %d keys", s, got.Rate, got.KeysDenied, got.Keys)
				}
				less := s.Burst
				if (s.Burst != c.burst) != c.resized {
					t.Errorf("%+v in place of a burst of %d", s, c.burst)
				} else if c.resized {
					less--
				}
				if got := under(s.Count-1, less); got.KeysDenied <= mayDeny {
					t.Errorf("%+v is not the least: %s denies %d of %d keys", s, got.Rate, got.KeysDenied, got.Keys)
				}
			}
			over := 0
			for _, p := range first.Peaks {
				if p.From > first.Count || p.To == 0 {
					over += p.Keys
				}
			}
			if over != first.KeysDenied {
				t.Errorf("%d keys were denied, but %d peaks are over the limit: %v", first.KeysDenied, over, first.Peaks)
			}
		})
	}
}

func TestSharesOfKeys(t *testing.T) {
	var calls []call
	for who := range 2000 {
		for range max(1, 40-who) {
			calls = append(calls, call{at: start, peer: fmt.Sprintf("198.18.%d.%d", who/256, who%256), method: "GET", target: "/"})
		}
	}
	var got []string
	for _, s := range run(t, "limits: {a: 5/min}\nrules: [{limit: a}]", written(calls, nginx)).Limits[0].Suggested {
		got = append(got, fmt.Sprint(s.Spares, " ", s.Rate, " ", s.KeysOver))
	}
	if strings.Join(got, ", ") != "100 40/min 0, 99.9 38/min 2, 99 20/min 20" {
		t.Error(got)
	}
}
