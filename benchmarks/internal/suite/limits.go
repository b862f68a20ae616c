package suite

import (
	"fmt"
	"net/http"
	"os"
	"runtime/debug"
	"strings"
	"time"

	"github.com/shirou/gopsutil/v4/process"

	"github.com/weir/weir/benchmarks/internal/contestant"
	"github.com/weir/weir/benchmarks/internal/result"
	"github.com/weir/weir/benchmarks/internal/wire"
	"github.com/weir/weir/engine"
	"github.com/weir/weir/internal/keygen"
)

// fewKeys is how many keys a small limit has.
const fewKeys = 3

func smallAndIdleLimits(c Config) ([]*result.Table, error) {
	small, err := c.smallLimiters()
	if err != nil {
		return nil, err
	}
	idle, err := c.idleLimits()
	return []*result.Table{small, idle}, err
}

func (c Config) smallLimiters() (*result.Table, error) {
	const limiters = 500
	table := &result.Table{ID: "empty", Title: "A small limiter", Unit: "KiB", Better: result.Lower, Note: "Live heap with default options; the mean of 500."}
	five := everyAlgorithm(func(name string, a engine.Algorithm) contestant.Contestant {
		return contestant.Weir(name, a, contestant.Allow)
	})
	for _, shape := range []struct {
		keys   int
		target result.Target
	}{{0, atMost(2)}, {fewKeys, noTarget}, {100, noTarget}} {
		row, err := c.weigh(table, counted(shape.keys, "key"), five, func(x contestant.Contestant) (float64, error) {
			bytes, err := heapFor(x, limiters, shape.keys, keygen.IPv4)
			return bytes / limiters / 1024, err
		})
		if err != nil {
			return nil, err
		}
		row.Bound("largest", table.Worst(row, result.Weir), shape.target)
	}
	return table, nil
}

// idlers is many limits in one process, each of which is called on a few keys.
type idlers struct {
	name string
	open func(lab *wire.Lab, limits int) (p *process.Process, done func(), err error)
}

func (c Config) idleLimits() (*result.Table, error) {
	table := &result.Table{ID: "idle", Title: "Idle limits", Unit: "percent of a core", Better: result.Lower,
		Note: "Each limit is called on three keys and then left alone. The figure is the whole process's processor time from then on, " +
			"for long enough that every limit is swept: by default 11 s. Limits with longer periods are swept less often."}
	lab, err := wire.NewLab(c.Root)
	if err != nil {
		return nil, err
	}
	defer lab.Close()
	n := c.size(5000)
	name := counted(n, "limit") + " of 100 a second"
	if !c.wants(table, name) {
		return table, nil
	}
	names, shares, err := c.leaveAlone(lab, n)
	if len(names) > 0 {
		row := table.Add(name, names, shares)
		row.Bound("largest", table.Worst(row, result.Weir), atMost(1))
	}
	return table, err
}

// leaveAlone returns the percentage of a core that the daemon and this process
// each take, side by side, for n idle limits. The daemon goes first, since
// calling it is work for this process.
func (c Config) leaveAlone(lab *wire.Lab, n int) (names []result.Column, shares map[string]result.Cell, err error) {
	meters := map[string]func() (float64, error){}
	for _, x := range []idlers{{"daemon", idleDaemon}, {"library", idleLibrary}} {
		if !c.runs(x.name) {
			continue
		}
		p, done, err := x.open(lab, n)
		if err != nil {
			return nil, nil, err
		}
		defer done()
		if meters[x.name], err = meter(p); err != nil {
			return nil, nil, err
		}
		names = append(names, result.Column{Name: x.name, Role: result.Weir})
	}
	time.Sleep(c.whole(sweepTurns * 11 / 10))
	shares = map[string]result.Cell{}
	for name, read := range meters {
		share, err := read()
		if err != nil {
			return nil, nil, err
		}
		shares[name] = result.Cell{share}
	}
	return names, shares, nil
}

// meter returns a function that gives the percentage of a core that p has used since now.
func meter(p *process.Process) (func() (float64, error), error) {
	_, err := p.Percent(0) // the first call only starts the count
	return func() (float64, error) { return p.Percent(0) }, err
}

func idleLibrary(_ *wire.Lab, limits int) (*process.Process, func(), error) {
	debug.FreeOSMemory() // or the runtime would give back earlier suites' memory meanwhile
	all := make([]contestant.Contestant, limits)
	for i := range all {
		all[i] = contestant.Weir(bucket, engine.TokenBucket, contestant.Allow)
	}
	_, closeAll, err := openFilled(all, contestant.Setup{Rate: pacedRate, Per: time.Second, Keys: fewKeys}, keygen.IPv4)
	return &process.Process{Pid: int32(os.Getpid())}, closeAll, err
}

func idleDaemon(lab *wire.Lab, limits int) (*process.Process, func(), error) {
	var file strings.Builder
	file.WriteString("limits:\n")
	for i := range limits {
		fmt.Fprintf(&file, "  l%d: %d/s\n", i, pacedRate)
	}
	server, err := lab.Weir(file.String(), false)
	if err != nil {
		return nil, nil, err
	}
	pipeline, err := lab.Pipeline(server)
	for i := 0; i < limits && err == nil; i++ {
		var requests []string
		for _, key := range keygen.Range(keygen.IPv4, 0, fewKeys) {
			requests = append(requests, post(fmt.Sprintf("/v1/take?limit=l%d&", i))(key))
		}
		err = pipeline.Exchange(requests, http.StatusOK, nil)
	}
	return server.Process(), func() {}, err
}
