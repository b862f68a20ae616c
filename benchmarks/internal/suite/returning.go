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

// returningSetup rests a key within a microsecond.
func returningSetup(keys int) contestant.Setup {
	return contestant.Setup{Rate: 1e8, Per: 8 * time.Second, Keys: keys}
}

// absentees is keys that every contestant has been called on, once for each round.
type absentees struct {
	visits []string
	rounds [][]measure.Loop // by round, then by contestant
}

func returning(c Config) ([]*result.Table, error) {
	table := speedTable("returning", "Keys that return after a rest",
		"Every key is called once after a pause, with no warm-up for anyone. After 22 s Weir has swept them all and given back their memory, so it inserts each again; "+
			"the peers never forget a key. \"Kept\" is the same after a further pause of 2 s. The keys left are those of another limiter, filled last with the most keys, after the first pause.")
	contestants := c.chosen(append([]contestant.Contestant{contestant.Weir(bucket, engine.TokenBucket, contestant.Allow)}, contestant.Peers()...))
	shape := func(state string, keys int) string { return state + ", " + counted(keys, "key") }
	// All shapes wait out one pause together.
	var all []absentees
	for _, size := range []struct{ keys, rounds int }{{c.size(10_000), c.Rounds}, {c.size(1_000_000), 1}} {
		if len(contestants) == 0 || !c.wants(table, shape("swept", size.keys)) && !c.wants(table, shape("kept", size.keys)) {
			continue
		}
		a := absentees{visits: keygen.Uniform(keygen.IPv4, size.keys).Keys[:size.keys]}
		for range size.rounds {
			loops, closeAll, err := openFilled(contestants, returningSetup(size.keys), keygen.IPv4)
			if err != nil {
				return nil, err
			}
			defer closeAll()
			a.rounds = append(a.rounds, loops)
		}
		all = append(all, a)
	}
	if all == nil {
		return nil, nil
	}
	witness, err := contestant.NewEngine(engine.TokenBucket, returningSetup(1))
	if err != nil {
		return nil, err
	}
	defer witness.Close()
	contestant.Allow(witness)(all[len(all)-1].visits)
	for _, pause := range []struct {
		state string
		turns int
	}{{"swept", sweepTurns * 22 / 10}, {"kept", sweepTurns / 5}} {
		time.Sleep(c.whole(pause.turns))
		left := float64(witness.Stats().Keys)
		for _, a := range all {
			tallies, err := a.comeBack(contestants)
			if err != nil {
				return nil, fmt.Errorf("%s: %w", shape(pause.state, len(a.visits)), err)
			}
			row := table.Add(shape(pause.state, len(a.visits)), columns(contestants), cells(tallies, measure.Tally.Millions))
			row.Ratio("bucket / best peer", bucket, table.Best(row, result.Peer), atLeast(1.5))
			if pause.state == "swept" {
				row.Checks = append(row.Checks, result.Check{Name: "keys left", Value: left, Target: none})
			}
		}
	}
	return []*result.Table{table}, nil
}

// comeBack times one pass over the keys by each contestant, in each round.
func (a absentees) comeBack(contestants []contestant.Contestant) (map[string][]measure.Tally, error) {
	var entrants []measure.Entrant[measure.Tally]
	for i, x := range contestants {
		round := 0
		entrants = append(entrants, measure.Entrant[measure.Tally]{Name: x.Name, Round: func() (measure.Tally, error) {
			t := measure.Once(a.visits, 1, a.rounds[round][i])
			round++
			return t, t.Expect(1, 0)
		}})
	}
	return measure.Interleave(len(a.rounds), entrants)
}
