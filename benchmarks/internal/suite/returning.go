package suite

import (
	"fmt"
	"time"

	"github.com/weir/weir/benchmarks/internal/contestant"
	"github.com/weir/weir/benchmarks/internal/measure"
	"github.com/weir/weir/benchmarks/internal/result"
	"github.com/weir/weir/engine"
	"github.com/weir/weir/internal/keygen"
)

// restTurns is a pause in slices. By default it is 2.2 s, within which Weir
// sweeps every key that has rested.
const restTurns = 110

func returning(c Config) ([]*result.Table, error) {
	table := speedTable("returning", "Keys that return after a rest",
		"Every key is called once after a pause of two seconds, with no warm-up for anyone. By then Weir has swept them all and given back their memory, "+
			"so it inserts each again. The peers never forget a key.")
	contestants := c.chosen(append([]contestant.Contestant{contestant.Weir(bucket, engine.TokenBucket, contestant.Allow)}, contestant.Peers()...))
	for _, n := range []int{c.size(10_000), c.size(1_000_000)} {
		shape := counted(n, "key") + ", 1 goroutine"
		if !c.wants(table, shape) || len(contestants) == 0 {
			continue
		}
		tallies, err := c.afterRests(contestants, n)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", shape, err)
		}
		row := table.Add(shape, columns(contestants), cells(tallies, measure.Tally.Millions))
		row.Ratio("bucket / best peer", bucket, table.Best(row, result.Peer), atLeast(1.5))
	}
	return []*result.Table{table}, nil
}

// afterRests times one pass over n keys by each contestant, after a pause before each round.
func (c Config) afterRests(contestants []contestant.Contestant, n int) (map[string][]measure.Tally, error) {
	visits := keygen.Uniform(keygen.IPv4, n)
	loops, closeAll, err := openFilled(contestants, rested.setup(n, visits), keygen.IPv4)
	if err != nil {
		return nil, err
	}
	defer closeAll()
	var entrants []measure.Entrant[measure.Tally]
	turns := 0
	for i, x := range contestants {
		entrants = append(entrants, measure.Entrant[measure.Tally]{Name: x.Name, Round: func() (measure.Tally, error) {
			if turns%len(contestants) == 0 {
				// Spinning keeps the core awake, so the first to go is at no disadvantage.
				for start := time.Now(); time.Since(start) < restTurns*c.Slice; {
					continue
				}
			}
			turns++
			t := measure.Once(visits.Keys[:n], 1, loops[i])
			return t, t.Expect(1, 0)
		}})
	}
	return measure.Interleave(c.longRounds(), entrants)
}
