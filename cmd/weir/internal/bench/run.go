package bench

import (
	"context"
	"crypto/rand"
	"errors"
	"math"
	"runtime"
	"strings"
	"sync"
	"time"

	"github.com/weir/weir/internal/histogram"
	"github.com/weir/weir/internal/keygen"
)

const (
	// localStride is about how many decisions go with one timed request in
	// process, where timing them all would cost more than making them.
	localStride   = 256
	progressEvery = 200 * time.Millisecond
)

// Progress is told, several times a second, how far a run has come.
type Progress func(elapsed time.Duration, decisions int64)

// run is a run that is ready to start.
type run struct {
	Config
	target      target
	open, spent *pool
	stride      int
	prepared    time.Time // before the first call to the target
}

// Run measures for c.Duration. If ctx ends sooner it reports on the part that
// was run. progress may be nil.
func Run(ctx context.Context, c Config, progress Progress) (*Report, error) {
	if err := c.Validate(); err != nil {
		return nil, err
	}
	r, err := newRun(c)
	if err != nil {
		return nil, err
	}
	defer r.target.close()
	if err := r.prime(ctx); err != nil {
		return nil, err
	}

	workers := make([]*worker, c.Goroutines)
	for g := range workers {
		workers[g] = &worker{
			call: r.target.caller(c.Batch), batch: c.Batch, denied: c.Denied, owed: float64(g) / float64(c.Goroutines),
			open: r.open.cursor(g, c.Goroutines, r.stride), spent: r.spent.cursor(g, c.Goroutines, r.stride),
			latency: histogram.New(), oversleep: histogram.New(),
			byRound: make([]int64, c.Rounds, c.Rounds+8), // the spare room keeps the next worker off these cache lines
		}
	}
	var cores Handover
	if c.Addr == "" && min(c.Goroutines, runtime.GOMAXPROCS(0)) > 1 {
		cores.Before = handover()
	}
	s := &schedule{start: time.Now(), duration: c.Duration, rounds: c.Rounds, rate: c.Rate}
	if err := drive(ctx, workers, s, progress); err != nil {
		return nil, err
	}
	elapsed := time.Since(s.start)
	if c.Rate > 0 && ctx.Err() == nil {
		elapsed = max(elapsed, c.Duration) // the last request's interval counts too
	}
	report := r.report(workers, s, elapsed)
	if report.Decisions == 0 {
		return nil, errors.New("stopped before the first decision")
	}
	if cores.Before > 0 {
		if cores.After = handover(); cores.After > 0 {
			report.Handover = cores
		}
	}
	return report, nil
}

func newRun(c Config) (r *run, err error) {
	r = &run{Config: c, stride: max(localStride/c.Batch, 1) * c.Batch, prepared: time.Now()}
	prefix := ""
	if c.Addr != "" {
		// No client of the daemon has a key that starts like this.
		r.stride, prefix = c.Batch, "bench-"+rand.Text()[:13]+"-"
	}
	if c.Distribution == One {
		r.Keys = 1
	}
	spent, spread := int(math.Round(float64(r.Keys)*c.Denied)), c.Distribution
	if spread == New {
		spread = Uniform // a new key is never denied
	}
	r.open = newPool(prefix, 0, max(r.Keys-spent, 1), c.Distribution, r.stride)
	r.spent = newPool(prefix, firstSpent, max(spent, 1), spread, r.stride)
	switch {
	case strings.HasPrefix(c.Addr, redisScheme):
		r.target, err = newRedisTarget(r.Config, r.open, prefix+"probe")
	case c.Addr != "":
		r.target, err = newRemote(c, prefix+"probe")
	default:
		r.target, err = newLocal(r.Config, r.open)
	}
	return r, err
}

// prime spends the keys that are to be denied. Where the limit is out of reach
// it also calls each open key once, so that the run is not one of first inserts.
func (r *run) prime(ctx context.Context) error {
	call := r.target.caller(maxBatch)
	callEach := func(p *pool, spent bool) error {
		return p.each(maxBatch, func(keys keygen.Block) error {
			_, err := call(keys, spent)
			return errors.Join(err, ctx.Err())
		})
	}
	if r.Addr == "" && r.Limit == "" && r.Denied < 1 {
		if err := callEach(r.open, false); err != nil {
			return err
		}
	}
	if r.Denied > 0 {
		return callEach(r.spent, true)
	}
	return nil
}

// drive runs the workers to their end. The first to fail stops the others.
func drive(ctx context.Context, workers []*worker, s *schedule, progress Progress) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	var wg sync.WaitGroup
	failures, done := make(chan error, len(workers)), make(chan struct{})
	for _, w := range workers {
		wg.Go(func() {
			if err := w.run(ctx, s); err != nil {
				failures <- err
				stop()
			}
		})
	}
	go func() {
		wg.Wait()
		close(failures)
		close(done)
	}()
	var ticks <-chan time.Time
	if progress != nil {
		ticks = time.Tick(progressEvery)
	}
	for {
		select {
		case <-done:
			return <-failures
		case <-ticks:
			var decisions int64
			for _, w := range workers {
				decisions += w.decisions.Load()
			}
			progress(time.Since(s.start), decisions)
		}
	}
}
