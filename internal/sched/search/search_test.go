package search

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/weir/weir/internal/sched"
)

// testOf runs main, which calls sched.Race.
func testOf(main func()) Test {
	return func(s sched.Strategy) sched.Result {
		return sched.Run(sched.Options{Strategy: s, MaxSteps: 1000}, main)
	}
}

// outcomes returns all that three random programs can read and leave behind. If
// opaque is set, every step is a barrier, so no schedule is skipped.
func outcomes(seed uint64, opaque bool) (seen map[string]bool, schedules int) {
	seen = map[string]bool{}
	schedules, _ = Exhaustive(2, testOf(func() {
		var memory [5]int64
		var read [3][]int64
		program := func(g int) func() {
			random := rand.New(rand.NewPCG(seed, uint64(g)))
			operation := func() {
				word, last := &memory[random.IntN(len(memory))], int64(len(read[g]))
				switch random.IntN(4) {
				case 0:
					sched.Add(word, int64(g+1))
				case 1:
					if sched.CompareAndSwap(word, 0, last) {
						read[g] = append(read[g], -1)
					}
				default:
					read[g] = append(read[g], sched.Load(word))
				}
			}
			return func() {
				for range 5 {
					if opaque {
						sched.Atomically(operation)
					} else {
						operation()
					}
				}
			}
		}
		sched.Race(false, program(0), program(1), program(2))
		seen[fmt.Sprint(memory, read)] = true
	}))
	return seen, schedules
}

func TestSkippedSchedulesHideNoOutcome(t *testing.T) {
	var skipped int
	for seed := range uint64(15) {
		want, all := outcomes(seed, true)
		got, some := outcomes(seed, false)
		if skipped += all - some; !maps.Equal(got, want) {
			t.Fatalf("seed %d has %d outcomes, and the search found %d", seed, len(want), len(got))
		}
	}
	if skipped == 0 {
		t.Error("no schedule was skipped")
	}
}

func TestEveryInterleavingIsFound(t *testing.T) {
	// Two goroutines of three steps have 20 interleavings, by their preemptions:
	for preemptions, want := range []int{2, 6, 14, 18, 20} {
		seen := map[string]bool{}
		Exhaustive(preemptions, testOf(func() {
			var order []byte
			write := func(name byte) func() {
				return func() {
					for range 3 {
						sched.Step()
						order = append(order, name)
					}
				}
			}
			sched.Race(false, write('a'), write('b'))
			seen[string(order)] = true
		}))
		if len(seen) != want {
			t.Errorf("with %d preemptions, got %v", preemptions, slices.Sorted(maps.Keys(seen)))
		}
	}
}

func TestFailuresAreFoundAndReplay(t *testing.T) {
	for want, main := range map[string]func(){
		"lost update": func() {
			var n sched.Int64
			increment := func() { n.Store(n.Load() + 1) }
			if sched.Race(false, increment, increment); n.Load() != 2 {
				sched.Fail("lost update")
			}
		},
		"deadlock": func() {
			var x, y sched.Mutex
			lock := func(first, second *sched.Mutex) func() {
				return func() {
					first.Lock()
					defer first.Unlock()
					second.Lock()
					defer second.Unlock()
				}
			}
			sched.Race(false, lock(&x, &y), lock(&y, &x))
		},
		"livelock": func() {
			var busy sched.Bool
			spin := func() {
				for !busy.CompareAndSwap(false, true) {
					sched.Step()
				}
				busy.Store(false)
			}
			sched.Race(false, spin, spin)
		},
		"nil pointer": func() {
			var p sched.Pointer[*int]
			sched.Race(false, func() {
				late := new(*int)
				p.Store(late)
				*late = new(int)
			}, func() {
				if late := p.Load(); late != nil {
					**late++
				}
			})
		},
	} {
		_, random := Random(0, 1000, testOf(main))
		if random.Err == nil {
			t.Errorf("no random schedule found the %s", want)
		}
		_, found := Exhaustive(1, testOf(main))
		schedule, err := sched.ParseSchedule(found.Schedule.String())
		if err != nil {
			t.Fatal(err)
		}
		for _, err := range []error{found.Err, testOf(main)(Replay(schedule)).Err} {
			if err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("under %v, got %v, want %s", schedule, err, want)
			}
		}
	}
}
