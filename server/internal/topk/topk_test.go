package topk

import (
	"fmt"
	"strings"
	"sync"
	"testing"
)

func add(s *Summary, group, key string) {
	s.Add(group, []byte(key), 1)
}

func show(entries []Entry) string {
	var b strings.Builder
	for _, e := range entries {
		fmt.Fprintf(&b, "%s/%s=%d ", e.Group, e.Key, e.Count)
	}
	return b.String()
}

func TestHeavyKeysSurviveAFlood(t *testing.T) {
	s := New()
	for i := range 200_000 {
		add(s, "api", fmt.Sprint("once-", i))
		if i%100 == 0 {
			add(s, "api", "heavy")
		}
	}
	top := s.Top("", 1<<20)
	if len(top) > sets*ways {
		t.Errorf("%d entries", len(top))
	}
	if top[0].Key != "heavy" || top[0].Count < 1900 || top[0].Count > 2000 || top[1].Count != 1 {
		t.Errorf("top = %s", show(top[:3]))
	}
}

func TestGroupsAndGenerations(t *testing.T) {
	s := New()
	add(s, "a", "k")
	add(s, "b", "k")
	s.Rotate()
	add(s, "b", "k")
	for _, c := range []struct{ got, want string }{
		{show(s.Top("", 9)), "b/k=2 a/k=1 "},
		{show(s.Top("", 1)), "b/k=2 "},
		{show(s.Top("a", 9)), "a/k=1 "},
	} {
		if c.got != c.want {
			t.Errorf("got %q, want %q", c.got, c.want)
		}
	}
	s.Rotate()
	if got := show(s.Top("", 9)); got != "b/k=1 " {
		t.Errorf("after two rotations: %q", got)
	}
}

func TestATrackedKeyIsCountedExactlyUnderRaces(t *testing.T) {
	s := New()
	add(s, "g", "k")
	var wg sync.WaitGroup
	for range 4 {
		wg.Go(func() {
			for range 10_000 {
				add(s, "g", "k")
			}
			s.Top("", 1)
		})
	}
	wg.Wait()
	if got := show(s.Top("", 9)); got != "g/k=40001 " {
		t.Error(got)
	}
}
