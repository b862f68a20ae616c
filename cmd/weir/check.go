package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/alecthomas/kong"

	"github.com/weir/weir/engine"
	"github.com/weir/weir/server/rules"
	"github.com/weir/weir/server/sharedlimit"
)

type checkCmd struct {
	File       string `arg:"" optional:"" help:"The rules file."`
	Config     string `short:"c" placeholder:"FILE" help:"The rules file, as serve and explain take it."`
	Strict     bool   `help:"Fail on a warning too."`
	Middleware bool   `help:"Check the file for a Go middleware, not for the daemon."`
	JSON       bool   `help:"Print JSON instead of a table."`
}

var checkTable = table[rules.LimitReport]{
	heading: "LIMIT\tRATE\tALGORITHM\tAT ONCE\tMOST IN ONE PERIOD\tBAN\tSCOPE",
	line: func(l rules.LimitReport) string {
		if l.Reference != "" {
			return fmt.Sprintf("%s\tfrom %s\t-\t-\t-\t-\t-", l.Name, l.Reference)
		}
		most, scope := fmt.Sprint(l.Peak), "node"
		if l.Shared {
			scope = "shared"
		}
		if l.Unlimited {
			return fmt.Sprintf("%s\t%s\t-\t-\t-\t%s\t%s", l.Name, l.Rate, shortTime(l.Ban.Milliseconds()), scope)
		}
		if l.Limit.Anchor > 1 {
			l.Rate += fmt.Sprint(" from day ", l.Limit.Anchor)
		}
		if l.Limit.IsCalendar() {
			l.Rate += " in " + cmp.Or(l.Limit.Zone, "UTC")
		}
		if l.Limit.Algorithm == engine.Concurrent {
			most = "-"
		}
		if l.Limit.Algorithm.IsAligned() {
			most = fmt.Sprintf("%d in a window, %d across two", l.Limit.Rate, l.Peak)
		}
		return fmt.Sprintf("%s\t%s\t%v\t%d\t%s\t%s\t%s",
			l.Name, l.Rate, l.Limit.Algorithm, l.Limit.Capacity(), most, shortTime(l.Ban.Milliseconds()), scope)
	},
}

var domainTable = table[rules.DomainReport]{
	heading: "ENVOY DOMAIN\tLIMITS\tIN SHADOW\tUNLIMITED",
	line: func(d rules.DomainReport) string {
		return fmt.Sprintf("%q\t%d\t%d\t%d", d.Name, d.Limits, d.Shadow, d.Unlimited)
	},
}

func (c *checkCmd) Run(k *kong.Context) error {
	if (c.File == "") == (c.Config == "") {
		return errors.New("give one rules file, as in: weir check rules.yaml")
	}
	file := cmp.Or(c.File, c.Config)
	report, err := c.check(file)
	if mistakes, ok := errors.AsType[rules.ErrorList](err); ok && c.JSON {
		return errors.Join(json.NewEncoder(k.Stdout).Encode(refused(mistakes)), fmt.Errorf("%s is not valid", file))
	} else if err != nil {
		return err
	}
	if c.JSON {
		err = json.NewEncoder(k.Stdout).Encode(checked(report))
	} else {
		err = printReport(k.Stdout, report)
	}
	switch {
	case err == nil && c.Strict && len(report.Warnings) > 0:
		return fmt.Errorf("%s has %s", file, counted(len(report.Warnings), "warning"))
	case err == nil && !c.JSON:
		var totals []string
		if len(report.Limits)+len(report.Rules)+report.APIKeys > 0 || len(report.Envoy) == 0 {
			totals = []string{counted(len(report.Limits), "limit"), counted(len(report.Rules), "rule"), counted(report.APIKeys, "API key")}
		}
		if len(report.Envoy) > 0 {
			totals = append(totals, counted(len(report.Envoy), "Envoy domain"))
		}
		_, err = fmt.Fprintf(k.Stdout, "Valid: %s.\n", strings.Join(totals, ", "))
	}
	return err
}

// check uses the options that the daemon, or a program with a middleware, gives its Set.
func (c *checkCmd) check(file string) (*rules.Report, error) {
	opts := []rules.Option{rules.BehindProxy(), sharedlimit.Dial()}
	if c.Middleware { // it may have a Redis client of its own, so the file needs no URL
		opts = []rules.Option{sharedlimit.WithClient(nil)}
	}
	config, err := rules.Load(file, opts...)
	if err != nil {
		return nil, err
	}
	if config.Redis != "" {
		opts = append(opts, sharedlimit.Dial())
	}
	return config.Check(opts...)
}

func printReport(w io.Writer, report *rules.Report) error {
	const listed = 10 // of a limit's clients
	var rows []rules.LimitReport
	var unlisted int
	add := func(kind string, rates []rules.LimitReport) {
		for _, rate := range rates {
			rate.Name = "  " + kind + " " + rate.Name
			rows = append(rows, rate)
		}
	}
	for _, l := range report.Limits {
		rows, unlisted = append(rows, l), unlisted+max(len(l.Clients)-listed, 0)
		add("tier", l.Tiers)
		add("client", l.Clients[:min(len(l.Clients), listed)])
	}
	var err error
	if len(rows) > 0 || len(report.Envoy) == 0 {
		err = checkTable.print(w, rows, false)
	}
	if unlisted > 0 {
		fmt.Fprintf(w, "And %s; --json lists them all.\n", counted(unlisted, "more client"))
	}
	if len(report.Envoy) > 0 {
		if len(rows) > 0 {
			fmt.Fprintln(w)
		}
		err = errors.Join(err, domainTable.print(w, report.Envoy, false))
	}
	fmt.Fprintln(w)
	for _, warning := range report.Warnings {
		fmt.Fprintln(w, "warning:", warning)
	}
	return err
}

func counted(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprint(n, " ", noun)
}
