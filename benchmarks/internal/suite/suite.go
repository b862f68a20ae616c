// Package suite defines what is measured: the shapes, who runs them, and the
// targets that Weir is held to.
package suite

import (
	"fmt"
	"regexp"
	"slices"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"github.com/weir/weir/benchmarks/internal/contestant"
	"github.com/weir/weir/benchmarks/internal/result"
)

// Config is how much to measure, and for how long.
type Config struct {
	Rounds  int
	Slice   time.Duration  // one contestant's turn in a round; slower suites take a multiple
	Shape   *regexp.Regexp // matched against "TABLE: SHAPE"; nil matches all
	Only    *regexp.Regexp // matched against a contestant's name; nil matches all
	MaxKeys int            // shrinks every shape to at most this many keys; 0 leaves them
	Root    string         // the Weir checkout, whose daemon the wire suite builds
}

// Suite is a named group of tables.
type Suite struct {
	Name, Title string
	External    bool // whether it starts other programs
	measure     func(Config) ([]*result.Table, error)
}

// All returns the suites in the order of the page of results.
func All() []Suite {
	return []Suite{
		{Name: "core", Title: "One decision", measure: core},
		{Name: "paced", Title: "At a service's pace", measure: paced},
		{Name: "returning", Title: "Keys that have rested", measure: returning},
		{Name: "matrix", Title: "Other shapes", measure: matrix},
		{Name: "new-keys", Title: "New keys", measure: newKeys},
		{Name: "tail", Title: "Tail latency", measure: tail},
		{Name: "algorithms", Title: "Algorithms and batches", measure: algorithms},
		{Name: "verbs", Title: "Verbs", measure: verbs},
		{Name: "plans", Title: "Plans, quotas and calls in flight", measure: plans},
		{Name: "middleware", Title: "Middlewares", measure: middleware},
		{Name: "grpc", Title: "gRPC interceptors and outgoing requests", measure: grpcAndOutgoing},
		{Name: "rules", Title: "Rule sets", External: true, measure: ruleSets},
		{Name: "wire", Title: "Over the wire", External: true, measure: overTheWire},
		{Name: "routes", Title: "Routes", External: true, measure: routes},
		{Name: "resp", Title: "The Redis protocol", External: true, measure: redisProtocol},
		{Name: "envoy", Title: "Envoy's rate limit service", External: true, measure: envoyService},
		{Name: "fleet", Title: "Several nodes", External: true, measure: sharedLimits},
		{Name: "replay", Title: "Replaying logs", External: true, measure: replayLogs},
		{Name: "memory", Title: "Memory", measure: memory},
		{Name: "limits", Title: "Many limits", External: true, measure: smallAndIdleLimits},
		{Name: "snapshot", Title: "Snapshots", measure: snapshot},
		{Name: "clock", Title: "The coarse clock", measure: coarseClock},
	}
}

// Run measures the suite. Tables in which no shape was selected are left out.
func (s Suite) Run(c Config) (result.Suite, error) {
	tables, err := s.measure(c)
	if err != nil {
		return result.Suite{}, fmt.Errorf("suite %s: %w", s.Name, err)
	}
	return result.Suite{
		Name: s.Name, Title: s.Title, Date: time.Now().UTC(), Rounds: c.Rounds, Slice: c.Slice,
		Tables: slices.DeleteFunc(tables, func(t *result.Table) bool { return len(t.Rows) == 0 }),
	}, nil
}

func (c Config) size(keys int) int {
	if c.MaxKeys > 0 {
		return min(keys, c.MaxKeys)
	}
	return keys
}

// longRounds is the number of rounds for shapes whose turn takes a second or so.
func (c Config) longRounds() int { return (c.Rounds + 1) / 2 }

func (c Config) wants(t *result.Table, shape string) bool {
	return c.Shape == nil || c.Shape.MatchString(t.ID+": "+shape)
}

func (c Config) runs(name string) bool { return c.Only == nil || c.Only.MatchString(name) }

func (c Config) chosen(all []contestant.Contestant) []contestant.Contestant {
	return slices.DeleteFunc(slices.Clone(all), func(x contestant.Contestant) bool { return !c.runs(x.Name) })
}

func columns(contestants []contestant.Contestant) (list []result.Column) {
	for _, c := range contestants {
		list = append(list, c.Column)
	}
	return list
}

// cells reduces every contestant's samples to one figure a round.
func cells[T any](samples map[string][]T, figure func(T) float64) map[string]result.Cell {
	all := map[string]result.Cell{}
	for name, rounds := range samples {
		for _, sample := range rounds {
			all[name] = append(all[name], figure(sample))
		}
	}
	return all
}

// counted writes "1 key" or "10,000 keys".
func counted(n int, noun string) string {
	return humanize.Comma(int64(n)) + " " + english.PluralWord(n, noun, "")
}

func speedTable(id, title, note string) *result.Table {
	return &result.Table{ID: id, Title: title, Note: note, Unit: "millions of decisions a second", Better: result.Higher}
}

func atLeast(x float64) result.Target { return result.Target{AtLeast: x} }
func atMost(x float64) result.Target  { return result.Target{AtMost: x} }

var noTarget result.Target
