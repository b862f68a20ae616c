//go:build unix && soak

package integration

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/netip"
	"sync/atomic"
	"testing"
	"time"
)

// The load asks these limits for far more than soakRate a second on one key.
// Each is named after its algorithm, but for the one that a rule uses.
var boundedLimits = [...]string{"token-bucket", "leaky-bucket", "fixed-window", "sliding-log", "sliding-counter", "ruled"}

const (
	soakRate = 50
	ruled    = len(boundedLimits) - 1
)

// soakRules returns the nth edition: rules swap places, rates change, and one
// limit keeps changing its algorithm, so that its engine is replaced.
func soakRules(n int) string {
	text := "limits:\n"
	for _, name := range boundedLimits[:ruled] {
		text += fmt.Sprintf("  %s: {rate: %d/s, algorithm: %[1]s}\n", name, soakRate-n%2)
	}
	rules := []string{"{path: /bounded, limit: ruled, key: global}", "{path: /login, limit: banning, key: ip}"}
	return text + fmt.Sprintf(`  ruled: {rate: %d/s}
  churn: {rate: %d/day, burst: 100}
  banning: {rate: 1/s, ban: 1s}
  fickle: {rate: 100/s, algorithm: %s}
rules: [%s, %s, {limit: churn, key: ip, shadow: true}]
`, soakRate-n%2, 100+n%2, boundedLimits[n%ruled], rules[n%2], rules[1-n%2])
}

// mix calls every decision route, and counts the units that each bounded limit grants.
type mix struct {
	api
	rngs    [8]*rand.Rand
	granted [len(boundedLimits)]atomic.Int64
	keys    atomic.Int64 // made up so far
}

func newMix(c api) *mix {
	m := &mix{api: c}
	for w := range m.rngs {
		m.rngs[w] = rand.New(rand.NewPCG(7, uint64(w)))
	}
	return m
}

func (m *mix) step(worker int) error {
	rng := m.rngs[worker]
	i, other, cost := rng.IntN(ruled), rng.IntN(ruled), 1+rng.Int64N(3)
	hot := fmt.Sprintf("?limit=%s&key=hot&cost=%d", boundedLimits[i], cost)
	var a answer
	var err error
	switch rng.IntN(10) {
	case 0, 1:
		if a, err = m.decide("take"+hot, ""); a.Allowed {
			m.granted[i].Add(cost)
		}
	case 2:
		_, err = m.decide("peek"+hot, "")
	case 3:
		if a, err = m.decide("reserve"+hot, ""); a.Allowed {
			actual := rng.Int64N(cost + 1)
			m.granted[i].Add(actual)
			_, err = m.decide(fmt.Sprintf("settle?id=%s&cost=%d", a.ID, actual), "")
		}
	case 4:
		body := fmt.Sprintf(`{"all":true,"requests":[{"limit":%q,"key":"hot"},{"limit":%q,"key":"hot"}]}`, boundedLimits[i], boundedLimits[other])
		if a, err = m.decide("batch", body); a.Allowed {
			m.granted[i].Add(1)
			m.granted[other].Add(1)
		}
	case 5:
		_, err = m.decide("batch", batchOf("churn", int(m.keys.Add(50)), 50))
	case 6:
		_, err = m.decide(fmt.Sprintf("charge?limit=fickle&key=k%d&cost=%d", rng.IntN(1000), cost), "")
	case 7: // never settled
		if rng.IntN(10) == 0 {
			_, err = m.decide(fmt.Sprintf("reserve?limit=fickle&key=k%d&ttl=1s", rng.IntN(1000)), "")
		}
	case 8:
		if a.Allowed, err = m.proxied("/bounded", rng); a.Allowed {
			m.granted[ruled].Add(1)
		}
	case 9:
		_, err = m.proxied("/login", rng)
	}
	return err
}

func (m *mix) proxied(target string, rng *rand.Rand) (allowed bool, err error) {
	client := netip.AddrFrom4([4]byte{198, 18, byte(rng.IntN(8)), byte(rng.IntN(256))})
	resp, err := m.auth(target, client.String())
	if err == nil && resp.status != http.StatusOK && resp.status != http.StatusTooManyRequests {
		err = fmt.Errorf("/v1/auth: status %d: %s", resp.status, resp.body)
	}
	return resp.status == http.StatusOK, err
}

func (m *mix) wantWithinBounds(t *testing.T, elapsed time.Duration) {
	for i, name := range boundedLimits {
		// A bucket starts with a second's worth. A span can touch a window at either end.
		spare := 1.0
		if name == "fixed-window" || name == "sliding-counter" {
			spare = 2
		}
		got, most := m.granted[i].Load(), int64(soakRate*(elapsed.Seconds()+spare))
		t.Logf("%s granted %d of at most %d", name, got, most)
		if got > most || got < most/2 {
			t.Errorf("%s is outside its bounds", name)
		}
	}
}
