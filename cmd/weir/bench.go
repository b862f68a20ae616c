package main

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"time"

	"github.com/alecthomas/kong"
	"github.com/dustin/go-humanize"
	"golang.org/x/term"

	"github.com/weir/weir/cmd/weir/internal/bench"
)

// benchConnections keeps a daemon busy while answers are on their way.
const benchConnections = 32

type benchCmd struct {
	Addr         string             `arg:"" optional:"" help:"A daemon to measure: HOST:PORT or unix:PATH, or redis://HOST:PORT for its Redis protocol. Without one, the engine in this process."`
	Limit        string             `short:"l" placeholder:"NAME|RATE" help:"The daemon's limit (default: default). In process, a rate such as 100/s (default: one that is never reached). Over the Redis protocol either; a rate, as by default, uses CL.THROTTLE."`
	Algorithm    string             `short:"a" placeholder:"NAME" help:"token-bucket (the default), leaky-bucket, fixed-window, sliding-log or sliding-counter. For a daemon it only tightens the permitted figure."`
	Keys         int                `short:"k" default:"100000" help:"How many keys."`
	Distribution bench.Distribution `default:"uniform" enum:"uniform,zipf,one,new" help:"How calls spread over keys: uniform, zipf, one (a single key) or new (no key twice)."`
	Goroutines   *int               `short:"g" placeholder:"N" help:"Callers (default: one for each core, or 32 connections to a daemon)."`
	Denied       float64            `placeholder:"SHARE" help:"The share of calls, from 0 to 1, that go to keys spent beforehand."`
	Batch        int                `short:"b" default:"1" help:"Decisions in one call, request or pipeline."`
	Duration     time.Duration      `short:"d" default:"3s" help:"How long to measure."`
	Rounds       int                `default:"5" help:"Cut the duration into this many rounds, and report their median and spread."`
	Rate         float64            `short:"r" placeholder:"N" help:"Send a daemon this many requests a second, so that latency counts queueing."`
	tokenFlag
	JSON bool `help:"Print JSON."`
}

func (c *benchCmd) Run(k *kong.Context) error {
	config := bench.Config{
		Addr: c.Addr, Limit: c.Limit, Algorithm: c.Algorithm, Keys: c.Keys, Distribution: c.Distribution,
		Goroutines: runtime.GOMAXPROCS(0), Denied: c.Denied, Batch: c.Batch, Duration: c.Duration, Rounds: c.Rounds, Rate: c.Rate,
	}
	if c.Addr != "" {
		token, err := c.token()
		if err != nil {
			return err
		}
		config.Token, config.Goroutines = token, benchConnections
	}
	if c.Goroutines != nil {
		config.Goroutines = *c.Goroutines
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	report, err := runBench(ctx, config)
	switch {
	case err != nil:
		return err
	case c.JSON:
		return json.NewEncoder(k.Stdout).Encode(report)
	}
	return report.Print(k.Stdout)
}

// runBench shows progress on one line, if there is a terminal to see it.
func runBench(ctx context.Context, config bench.Config) (*bench.Report, error) {
	if !term.IsTerminal(int(os.Stderr.Fd())) {
		return bench.Run(ctx, config, nil)
	}
	showProgress("Preparing keys")
	defer showProgress("")
	return bench.Run(ctx, config, func(elapsed time.Duration, decisions int64) {
		showProgress(fmt.Sprintf("%.1f s of %v: %s decisions a second",
			elapsed.Seconds(), config.Duration, humanize.Comma(int64(float64(decisions)/elapsed.Seconds()))))
	})
}

func showProgress(text string) { fmt.Fprintf(os.Stderr, "\r%-60s\r", text) }
