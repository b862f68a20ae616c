package result

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"

	"github.com/google/renameio/v2/maybe"
)

// Load reads a saved run. A missing file is an empty run.
func Load(path string) (*Run, error) {
	run := new(Run)
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return run, nil
	}
	if err != nil {
		return nil, err
	}
	if err := json.Unmarshal(data, run); err != nil {
		return nil, fmt.Errorf("%s is not a saved run: %w", path, err)
	}
	return run, nil
}

// Save writes the run to path atomically.
func (r *Run) Save(path string) error {
	data, err := json.Marshal(r)
	if err != nil {
		return err
	}
	return maybe.WriteFile(path, data, 0o644)
}

// Put adds a suite's result in place of any earlier one. Results from other
// hardware are dropped, because a page describes one machine.
func (r *Run) Put(m Machine, s Suite) {
	if m.CPU != r.Machine.CPU || m.Cores != r.Machine.Cores {
		r.Suites = nil
	}
	r.Machine = m
	r.Suites = append(slices.DeleteFunc(r.Suites, func(old Suite) bool { return old.Name == s.Name }), s)
}
