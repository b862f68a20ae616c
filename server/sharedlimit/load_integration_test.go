//go:build integration

package sharedlimit

import (
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9/logging"

	"github.com/weir/weir/clock"
	"github.com/weir/weir/engine"
	"github.com/weir/weir/internal/testproc"
)

func TestMain(m *testing.M) {
	logging.Disable()
	testproc.Main(m)
}

const rate = 400 // a second, in each of the busy limits

const rulesText = `redis: %q
nodes: 3
limits:
  bucket:       {rate: 400/s, shared: true}
  window:       {rate: 400/s, algorithm: fixed-window, shared: true}
  log:          {rate: 400/s, algorithm: sliding-log, shared: true}
  login-bucket: {rate: %d/15min, shared: true}
  login-log:    {rate: 5/15min, algorithm: sliding-log, shared: true}
  login-window: {rate: 5/365days, shared: true}
`

var busyLimits = map[string]engine.Algorithm{"bucket": engine.TokenBucket, "window": engine.FixedWindow, "log": engine.SlidingLog}

// A cast is three daemons on one rules file.
type cast struct {
	t       *testing.T
	url     string
	file    string
	daemons []*testproc.Daemon
	client  *http.Client
	keys    int
}

func startCast(t *testing.T, url string) *cast {
	c := &cast{t: t, url: url, file: filepath.Join(t.TempDir(), "rules.yaml")}
	c.client = &http.Client{Timeout: testproc.Patience, Transport: &http.Transport{MaxIdleConnsPerHost: 256}}
	t.Cleanup(c.client.CloseIdleConnections)
	c.writeRules(5)
	for range 3 {
		c.daemons = append(c.daemons, testproc.Serve(t, "--config", c.file, "--state", "off"))
	}
	return c
}

func (c *cast) writeRules(logins int) {
	if err := os.WriteFile(c.file, fmt.Appendf(nil, rulesText, c.url, logins), 0o600); err != nil {
		c.t.Fatal(err)
	}
}

func (c *cast) newKey() string {
	c.keys++
	return fmt.Sprint("key", c.keys)
}

func (c *cast) post(addr, target string) (status int, body string) {
	resp, err := c.client.Post("http://"+addr+target, "", nil)
	if err != nil {
		c.t.Error(err)
		return 0, ""
	}
	defer resp.Body.Close()
	text, _ := io.ReadAll(resp.Body)
	return resp.StatusCode, string(text)
}

// take fails the test on any answer but a verdict.
func (c *cast) take(node int, limit, key string) bool {
	status, body := c.post(c.daemons[node].Addr, "/v1/take?limit="+limit+"&key="+key)
	if status != http.StatusOK && status != http.StatusTooManyRequests {
		c.t.Errorf("a request failed: %d %s", status, body)
	}
	return status == http.StatusOK
}

func (c *cast) metric(name string) (sum int) {
	for _, d := range c.daemons {
		sum += int(d.Metric(name, `limit="bucket"`))
	}
	return sum
}

func (c *cast) awaitDegraded(nodes int) {
	c.t.Helper()
	c.daemons[0].Await(fmt.Sprint(nodes, " nodes to be degraded"), func() bool {
		time.Sleep(50 * time.Millisecond)
		return c.metric("weir_shared_degraded") == nodes
	})
}

// undisturbed repeats f until a run of it meets no outage, such as a starved machine can cause.
func (c *cast) undisturbed(f func()) {
	c.t.Helper()
	for range 5 {
		c.awaitDegraded(0)
		before := c.metric("weir_shared_outages_total")
		if f(); c.metric("weir_shared_outages_total") == before {
			return
		}
	}
	c.t.Fatal("five runs in a row met an outage")
}

// race returns how many of 90 simultaneous calls, spread over the nodes, are admitted.
func (c *cast) race(limit, key string) (admitted int) {
	allowed := make([]bool, 90)
	var wg sync.WaitGroup
	for i := range allowed {
		wg.Go(func() { allowed[i] = c.take(i%3, limit, key) })
	}
	wg.Wait()
	return len(slices.DeleteFunc(allowed, func(ok bool) bool { return !ok }))
}

// A run is the calls that one limit was offered.
type run []call

type call struct {
	sent, answered time.Time
	allowed        bool
}

// load offers each busy limit twice its rate while during runs. percent is each node's part.
func (c *cast) load(percent [3]int, during func()) map[string]run {
	const maxInFlight = 600
	runs, key, rng := map[string]run{}, c.newKey(), rand.New(rand.NewPCG(7, 8))
	stop, slots := make(chan struct{}), make(chan struct{}, maxInFlight)
	var mu sync.Mutex
	var wg sync.WaitGroup
	wg.Go(func() {
		for due := time.Now(); ; due = due.Add(time.Second / (2 * rate)) {
			select {
			case <-stop:
				return
			case <-time.After(time.Until(due)):
			}
			node := 0
			for pick := rng.IntN(100); pick >= percent[node]; node++ {
				pick -= percent[node]
			}
			for limit := range busyLimits {
				slots <- struct{}{}
				wg.Go(func() {
					sent := time.Now()
					allowed := c.take(node, limit, key)
					answered := time.Now()
					<-slots
					mu.Lock()
					defer mu.Unlock()
					runs[limit] = append(runs[limit], call{sent, answered, allowed})
				})
			}
		}
	})
	func() {
		defer wg.Wait()
		defer close(stop)
		during()
	}()
	return runs
}

func (r run) admitted() (n int) {
	for _, c := range r {
		if c.allowed {
			n++
		}
	}
	return n
}

// exact returns what one local limiter would have admitted of the same calls.
func (r run) exact(t *testing.T, algorithm engine.Algorithm) (n int) {
	var times []time.Time
	for _, c := range r {
		times = append(times, c.sent.Add(c.answered.Sub(c.sent)/2))
	}
	slices.SortFunc(times, time.Time.Compare)
	manual, last := clock.NewManual(times[0]), times[0]
	lim, err := engine.New(engine.Limit{Algorithm: algorithm, Rate: rate, Per: time.Second}, engine.WithClock(manual))
	if err != nil {
		t.Fatal(err)
	}
	defer lim.Close()
	for _, at := range times {
		manual.Advance(at.Sub(last))
		if last = at; lim.Allow("key") {
			n++
		}
	}
	return n
}

// bound returns the most that may be admitted over the run, with Redis present throughout. The
// key is new, so no lease is outstanding at the start.
func (r run) bound(algorithm engine.Algorithm) int {
	first := slices.MinFunc(r, func(a, b call) int { return a.sent.Compare(b.sent) }).sent
	last := slices.MaxFunc(r, func(a, b call) int { return a.answered.Compare(b.answered) }).answered
	switch algorithm {
	case engine.FixedWindow:
		return rate * int(last.Unix()-first.Unix()+1)
	case engine.SlidingLog:
		return rate * int(last.Sub(first)/time.Second+1)
	}
	return rate + int(rate*last.Sub(first).Seconds())
}

func (r run) slowest() (d time.Duration) {
	for _, c := range r {
		d = max(d, c.answered.Sub(c.sent))
	}
	return d
}
