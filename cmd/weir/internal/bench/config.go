// Package bench is `weir bench`: it loads the engine in process, or a daemon,
// and reports speed, latency, memory and accuracy.
package bench

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/weir/weir/engine"
)

// Distribution is how calls are spread over keys.
type Distribution string

// The distributions.
const (
	Uniform Distribution = "uniform"
	Zipf    Distribution = "zipf" // with the exponent 1.01
	One     Distribution = "one"
	New     Distribution = "new" // no key comes twice
)

const (
	maxKeys       = 50_000_000
	maxGoroutines = 1000
	maxBatch      = 1000 // the daemon's own bound
	maxDuration   = 24 * time.Hour
	maxRounds     = 1000
	maxRate       = 10_000_000
)

// Config describes a run. Its errors name the flags of `weir bench`.
type Config struct {
	// Addr is a daemon's HOST:PORT or unix:PATH, after redis:// for its Redis
	// protocol; or empty for the engine in process.
	Addr, Token string
	// Limit is a daemon's limit by name, or in process a rate such as "100/s".
	// If empty it is "default", or in process a rate that is never reached. The
	// Redis protocol takes either, and by default such a rate.
	Limit string
	// Algorithm is the limit's algorithm by name. If empty it is the token
	// bucket in process, and unknown for a daemon.
	Algorithm string

	Keys         int
	Distribution Distribution
	// Denied is the share of calls that go to keys spent beforehand.
	Denied     float64
	Batch      int
	Goroutines int
	Duration   time.Duration
	// Rounds is how many equal parts of Duration have their speeds reported.
	Rounds int
	// Rate is a daemon's requests a second, or 0 for as many as it answers.
	Rate float64
}

// Validate reports the first setting that is out of range.
func (c Config) Validate() error {
	switch {
	case c.Keys < 1 || c.Keys > maxKeys:
		return fmt.Errorf("--keys must be from 1 to %d", maxKeys)
	case !slices.Contains([]Distribution{Uniform, Zipf, One, New}, c.Distribution):
		return fmt.Errorf("--distribution must be %s, %s, %s or %s", Uniform, Zipf, One, New)
	case !(c.Denied >= 0 && c.Denied <= 1):
		return errors.New("--denied is a share from 0 to 1, such as 0.25")
	case c.Batch < 1 || c.Batch > maxBatch:
		return fmt.Errorf("--batch must be from 1 to %d", maxBatch)
	case c.Goroutines < 1 || c.Goroutines > maxGoroutines:
		return fmt.Errorf("--goroutines must be from 1 to %d", maxGoroutines)
	case c.Duration <= 0 || c.Duration > maxDuration:
		return errors.New("--duration must be positive, and at most 24h")
	case c.Rounds < 1 || c.Rounds > maxRounds:
		return fmt.Errorf("--rounds must be from 1 to %d", maxRounds)
	case !(c.Rate >= 0 && c.Rate <= maxRate):
		return fmt.Errorf("--rate must be from 0 to %d requests a second", maxRate)
	case c.Rate > 0 && c.Addr == "":
		return errors.New("--rate needs a daemon's address: in process nothing queues")
	}
	_, err := c.algorithm()
	return err
}

func (c Config) algorithm() (engine.Algorithm, error) {
	if c.Algorithm == "" {
		return engine.TokenBucket, nil
	}
	if a, ok := engine.ParseAlgorithm(c.Algorithm); ok {
		return a, nil
	}
	var names []string
	for _, a := range engine.Algorithms() {
		names = append(names, a.String())
	}
	return 0, fmt.Errorf("--algorithm must be one of %s", strings.Join(names, ", "))
}
