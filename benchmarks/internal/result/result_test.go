package result

import (
	"path/filepath"
	"strings"
	"testing"
)

func TestMedianAndSpread(t *testing.T) {
	if c := (Cell{30, 10, 12, 8}); c.Median() != 11 || c.Spread() != 1 {
		t.Errorf("median %v, spread %v", c.Median(), c.Spread())
	}
}

func TestKeptResults(t *testing.T) {
	path, machine := filepath.Join(t.TempDir(), "results.json"), Machine{CPU: "one", Cores: 2}
	put := func(m Machine, s Suite) *Run {
		run, err := Load(path)
		if err != nil {
			t.Fatal(err)
		}
		run.Put(m, s)
		if err := run.Save(path); err != nil {
			t.Fatal(err)
		}
		return run
	}
	put(machine, Suite{Name: "a", Rounds: 1})
	put(machine, Suite{Name: "b", Rounds: 1})
	run := put(machine, Suite{Name: "a", Rounds: 9})
	if err := run.Arrange([]string{"a", "b"}); err != nil || run.Suites[0].Rounds != 9 || run.Suites[1].Rounds != 1 {
		t.Errorf("a rerun must replace only its own suite: %+v, %v", run.Suites, err)
	}
	run = put(Machine{CPU: "another", Cores: 2}, Suite{Name: "a"})
	if err := run.Arrange([]string{"a", "b"}); err == nil || !strings.HasSuffix(err.Error(), ": b") {
		t.Errorf("a suite from other hardware must be missed: %v", err)
	}
}
