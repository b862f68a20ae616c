package bench

import (
	"context"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir/engine"
	"github.com/weir/weir/internal/keygen"
)

func quick() Config {
	return Config{Keys: 1000, Distribution: Uniform, Batch: 1, Goroutines: 2, Rounds: 3, Duration: 30 * time.Millisecond}
}

func mustRun(t *testing.T, c Config) *Report {
	t.Helper()
	report, err := Run(t.Context(), c, nil)
	if err != nil {
		t.Fatal(err)
	}
	return report
}

func TestEveryShapeAdmitsWhatIsPermitted(t *testing.T) {
	for _, a := range engine.Algorithms() {
		for i, d := range []Distribution{Uniform, Zipf, One, New} {
			c := quick()
			c.Algorithm, c.Distribution, c.Batch, c.Denied = a.String(), d, 1+i%2*6, 0.25
			r := mustRun(t, c)
			if r.Admitted != r.Permitted || r.Algorithm != c.Algorithm || r.Latency.P50 <= 0 || r.Latency.Max < r.Latency.P50 {
				t.Errorf("%s, %s: %+v", a, d, r)
			}
			// Each goroutine is within one turn of its share.
			if off := r.Decisions - r.Admitted - r.Decisions/4; max(off, -off) > 2*localStride {
				t.Errorf("%s, %s: denied %d of %d", a, d, r.Decisions-r.Admitted, r.Decisions)
			}
		}
	}
}

func TestRoundsAddUpToTheRun(t *testing.T) {
	r, decisions := mustRun(t, quick()), 0.0
	for i, seconds := range []float64{0.01, 0.01, r.Seconds - 0.02} {
		decisions += r.Rounds.PerSecond[i] * seconds
	}
	var text strings.Builder
	if err := r.Print(&text); err != nil || int64(decisions+0.5) != r.Decisions || !strings.Contains(text.String(), "the median of 3 rounds") {
		t.Errorf("the rounds hold %v of %d decisions, and printing gave %v:\n%s", decisions, r.Decisions, err, &text)
	}
}

func TestRoundsOfWholeAndInterruptedRuns(t *testing.T) {
	s := &schedule{duration: 4 * time.Second, rounds: 4}
	for _, c := range []struct {
		decisions []int64
		elapsed   time.Duration
		want      Rounds
	}{
		{[]int64{10, 70, 30, 100}, 5 * time.Second, Rounds{[]float64{10, 70, 30, 50}, 40, 0.75}},
		{[]int64{10, 40, 5, 0}, 2500 * time.Millisecond, Rounds{[]float64{10, 30}, 20, 0.5}},
		{[]int64{10, 0, 0, 0}, 500 * time.Millisecond, Rounds{[]float64{20}, 20, 0}},
		{[]int64{1, 0, 0, 0}, 4 * time.Second, Rounds{[]float64{1, 0, 0, 0}, 0, 0}},
	} {
		if got := s.summarize(c.decisions, c.elapsed); !reflect.DeepEqual(got, c.want) {
			t.Errorf("%v in %v: got %+v, want %+v", c.decisions, c.elapsed, got, c.want)
		}
	}
}

func TestALimitThatIsReached(t *testing.T) {
	for _, a := range engine.Algorithms() {
		c := quick()
		c.Algorithm, c.Keys, c.Limit = a.String(), 3, "5/365day"
		if r := mustRun(t, c); r.Admitted != 15 || r.Permitted != 15 || r.BytesPerKey == 0 {
			t.Errorf("%s: three keys with a limit of 5: %+v", a, r)
		}
	}
}

func TestCallsAreCountedByKey(t *testing.T) {
	p := newPool("", 0, 50, Zipf, 1000)
	cursors, seen := []*cursor{p.cursor(0, 3, 1000), p.cursor(2, 3, 1000)}, map[string]int64{}
	for i, turns := range []int{7, 170} { // the second goes round more than twice
		for range turns {
			keys := cursors[i].next()
			for k := range keys.Len() {
				seen[keys.Key(k)]++
			}
		}
	}
	for id, calls := range p.calls(cursors) {
		if want := seen[string(keygen.AppendHex(nil, "", uint64(id)))]; calls != want {
			t.Errorf("key %d: counted %d calls of %d", id, calls, want)
		}
	}
}

func TestNewKeysNeverRepeat(t *testing.T) {
	p, seen := newPool("x", 0, 1, New, 10), map[string]bool{}
	for g := range 3 {
		c := p.cursor(g, 3, 10)
		for range 5 {
			keys := c.next()
			for k := range keys.Len() {
				seen[strings.Clone(keys.Key(k))] = true
			}
		}
	}
	if len(seen) != 150 {
		t.Errorf("%d distinct keys in 150", len(seen))
	}
}

func TestAnInterruptReportsThePartRun(t *testing.T) {
	ctx, stop := context.WithCancel(t.Context())
	c := quick()
	c.Duration = time.Hour
	r, err := Run(ctx, c, func(_ time.Duration, decisions int64) {
		if decisions > 0 {
			stop()
		}
	})
	if err != nil || r.Seconds > 600 || r.Admitted != r.Decisions {
		t.Fatalf("%+v, %v", r, err)
	}
	var text strings.Builder
	if err := r.Print(&text); err != nil {
		t.Fatal(err)
	}
	for _, want := range []string{"per 24h, token-bucket", "1,000 keys (uniform), 2 goroutines", "a second", "p99.99", "bytes a key", "permitted"} {
		if !strings.Contains(text.String(), want) {
			t.Errorf("no %q in:\n%s", want, &text)
		}
	}
}

func TestBadSettingsNameTheirFlag(t *testing.T) {
	for want, spoil := range map[string]func(*Config){
		"--keys":         func(c *Config) { c.Keys = 0 },
		"--distribution": func(c *Config) { c.Distribution = "normal" },
		"--denied":       func(c *Config) { c.Denied = 25 },
		"--batch":        func(c *Config) { c.Batch = 1001 },
		"--goroutines":   func(c *Config) { c.Goroutines = 0 },
		"--duration":     func(c *Config) { c.Duration = 0 },
		"--rounds":       func(c *Config) { c.Rounds = 0 },
		"--rate needs":   func(c *Config) { c.Rate = 10 },
		"--algorithm":    func(c *Config) { c.Algorithm = "gcra" },
		"--limit":        func(c *Config) { c.Limit = "login" },
		"HOST:PORT":      func(c *Config) { c.Addr = "8080" },
	} {
		c := quick()
		spoil(&c)
		if _, err := Run(t.Context(), c, nil); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("want an error with %q, got %v", want, err)
		}
	}
}
