package main

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/alecthomas/kong"

	"github.com/weir/weir/engine"
	"github.com/weir/weir/server/rules"
)

type checkCmd struct {
	File   string `arg:"" optional:"" help:"The rules file."`
	Config string `short:"c" placeholder:"FILE" help:"The rules file, as serve and explain take it."`
	Strict bool   `help:"Fail on a warning too."`
}

var checkTable = table[rules.LimitReport]{
	heading: "LIMIT\tRATE\tALGORITHM\tAT ONCE\tMOST IN ONE PERIOD\tBAN\tSCOPE",
	line: func(l rules.LimitReport) string {
		most, scope := fmt.Sprint(l.Peak), "node"
		if a := l.Limit.Algorithm; a == engine.FixedWindow || a == engine.SlidingCounter {
			most = fmt.Sprintf("%d in a window, %d across two", l.Limit.Rate, l.Peak)
		}
		if l.Shared {
			scope = "shared"
		}
		return fmt.Sprintf("%s\t%s\t%v\t%d\t%s\t%s\t%s",
			l.Name, l.Rate, l.Limit.Algorithm, l.Limit.Capacity(), most, shortTime(l.Ban.Milliseconds()), scope)
	},
}

func (c *checkCmd) Run(k *kong.Context) error {
	if (c.File == "") == (c.Config == "") {
		return errors.New("give one rules file, as in: weir check rules.yaml")
	}
	file := cmp.Or(c.File, c.Config)
	config, err := rules.Load(file)
	if err != nil {
		return err
	}
	report, err := config.Check()
	if err != nil {
		return err
	}
	if err := checkTable.print(k.Stdout, report.Limits, false); err != nil {
		return err
	}
	fmt.Fprintln(k.Stdout)
	for _, warning := range report.Warnings {
		fmt.Fprintln(k.Stdout, "warning:", warning)
	}
	if c.Strict && len(report.Warnings) > 0 {
		return fmt.Errorf("%s has %s", file, counted(len(report.Warnings), "warning"))
	}
	_, err = fmt.Fprintf(k.Stdout, "Valid: %s, %s, %s.\n",
		counted(len(report.Limits), "limit"), counted(len(report.Rules), "rule"), counted(report.APIKeys, "API key"))
	return err
}

func counted(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprint(n, " ", noun)
}
