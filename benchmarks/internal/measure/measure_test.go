package measure

import (
	"slices"
	"testing"
	"time"
)

const here = "github.com/weir/weir/benchmarks/internal/measure"

// spinOnTimer has a timer's function run for d, and waits for it.
func spinOnTimer(d time.Duration) {
	done := make(chan struct{})
	time.AfterFunc(0, func() {
		for start := time.Now(); time.Since(start) < d; {
			continue
		}
		close(done)
	})
	<-done
	time.Sleep(time.Millisecond)
}

func TestWatchChargesATimerToItsPackage(t *testing.T) {
	for _, counted := range []bool{true, false} {
		ran, err := Watch(func(begin func()) error {
			spinOnTimer(2 * time.Millisecond)
			begin()
			if counted {
				spinOnTimer(2 * time.Millisecond)
			}
			return nil
		})
		if err != nil {
			t.Fatal(err)
		}
		if got := ran.In(here); (got > time.Millisecond) != counted || ran.In(here[:len(here)-1]) != 0 {
			t.Errorf("with a timer after the beginning: %t, got %v", counted, ran)
		}
	}
}

func TestAServiceAsksEveryLoopAboutEveryKey(t *testing.T) {
	var asked [2][]string
	loop := func(i int) Loop {
		return func(keys []string) int { asked[i] = append(asked[i], keys...); return i }
	}
	s := NewService([]string{"a", "b", "c"}, 10_000, []Loop{loop(0), loop(1)})
	parts := s.For(5 * time.Millisecond)
	if s.Requests > 51 || len(asked[0]) != s.Requests || !slices.Equal(asked[0], asked[1]) {
		t.Errorf("%d requests in 5 ms asked about %v", s.Requests, asked)
	}
	if len(parts) != 2 || parts[0].Admitted != 0 || parts[1].Admitted != s.Requests {
		t.Errorf("got %+v", parts)
	}
}
