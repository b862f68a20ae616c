// Command benchmarks measures Weir beside other limiters, and writes RESULTS.md
// and docs/performance.md from the results. Run it in its own folder;
// docs/bench.md describes it.
package main

import (
	"errors"
	"fmt"
	"os"
	"regexp"
	"runtime/pprof"
	"slices"
	"strings"
	"time"

	"github.com/alecthomas/kong"

	"github.com/weir/weir/benchmarks/internal/report"
	"github.com/weir/weir/benchmarks/internal/result"
	"github.com/weir/weir/benchmarks/internal/suite"
)

type options struct {
	Suites     []string       `arg:"" optional:"" help:"Suites to run, by default all: ${suites}."`
	Shape      *regexp.Regexp `placeholder:"REGEXP" help:"Run only the shapes whose 'TABLE: SHAPE' matches, such as '^admit: 10,000 keys, 1 g'."`
	Only       *regexp.Regexp `placeholder:"REGEXP" help:"Run only the contestants whose name matches, such as 'Weir|floor'."`
	Time       time.Duration  `default:"20ms" help:"One contestant's turn in a round. Turns over a network are a multiple of it."`
	Rounds     int            `default:"5" help:"Turns for each contestant. Slow shapes get half as many."`
	MaxKeys    int            `placeholder:"N" help:"Shrink every shape to at most this many keys."`
	CPUProfile string         `name:"cpuprofile" placeholder:"FILE" help:"Write a CPU profile."`
	Results    string         `default:"results.json" help:"Where the latest result of each whole suite is kept."`
	Docs       bool           `help:"Then write RESULTS.md, docs/performance.md, its chart and the README's headline from the kept results."`
	NoRun      bool           `help:"Measure nothing; for use with --docs."`
	Root       string         `default:".." type:"existingdir" help:"The Weir checkout."`
}

func main() {
	var o options
	cli := kong.Parse(&o, kong.Description("Measure Weir beside other limiters."), kong.Vars{"suites": strings.Join(suiteNames(), ", ")})
	cli.FatalIfErrorf(o.run())
}

func suiteNames() (names []string) {
	for _, s := range suite.All() {
		names = append(names, s.Name)
	}
	return names
}

// Validate is called by kong.
func (o *options) Validate() error {
	for _, name := range o.Suites {
		if !slices.Contains(suiteNames(), name) {
			return fmt.Errorf("no suite is named %q: there are %s", name, strings.Join(suiteNames(), ", "))
		}
	}
	switch {
	case o.Time <= 0 || o.Rounds < 1 || o.MaxKeys < 0:
		return errors.New("--time, --rounds and --max-keys must be positive")
	case o.Docs && o.partial():
		return errors.New("--docs needs whole suites: leave out --shape, --only and --max-keys")
	}
	return nil
}

// partial reports whether suites are cut down. Such results are printed but not kept.
func (o *options) partial() bool { return o.Shape != nil || o.Only != nil || o.MaxKeys != 0 }

func (o *options) run() error {
	kept, err := result.Load(o.Results)
	if err != nil {
		return err
	}
	if !o.NoRun {
		err = o.measure(kept)
	}
	if err != nil || !o.Docs {
		return err
	}
	if err := kept.Arrange(suiteNames()); err != nil {
		return err
	}
	return report.WriteDocs(o.Root, kept)
}

// measure runs the chosen suites. One that fails does not stop the others.
func (o *options) measure(kept *result.Run) error {
	machine, err := result.ThisMachine()
	if err != nil {
		return err
	}
	if o.CPUProfile != "" {
		file, err := os.Create(o.CPUProfile)
		if err != nil {
			return err
		}
		defer file.Close()
		if err := pprof.StartCPUProfile(file); err != nil {
			return err
		}
		defer pprof.StopCPUProfile()
	}
	config := suite.Config{Rounds: o.Rounds, Slice: o.Time, Shape: o.Shape, Only: o.Only, MaxKeys: o.MaxKeys, Root: o.Root}
	var failures []error
	tables := 0
	for _, s := range suite.All() {
		if len(o.Suites) > 0 && !slices.Contains(o.Suites, s.Name) {
			continue
		}
		start := time.Now()
		measured, err := s.Run(config)
		if err != nil {
			failures = append(failures, err)
			continue
		}
		if len(measured.Tables) == 0 {
			continue
		}
		tables += len(measured.Tables)
		fmt.Printf("== %s, in %.0f s\n\n", s.Name, time.Since(start).Seconds())
		if err := report.Print(os.Stdout, measured); err != nil {
			return err
		}
		if !o.partial() {
			kept.Put(machine, measured)
			if err := kept.Save(o.Results); err != nil {
				return err
			}
		}
	}
	if tables == 0 && len(failures) == 0 {
		return errors.New("--shape and --only match nothing in these suites")
	}
	return errors.Join(failures...)
}
