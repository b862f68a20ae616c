package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/signal"
	"slices"
	"syscall"
	"time"

	"github.com/alecthomas/kong"

	"github.com/weir/weir/server/admin"
)

const (
	tailInterval = time.Second
	tailRows     = 20 // without --since or --until
)

type tailCmd struct {
	Key      string `arg:"" optional:"" help:"Only this key, client, API key, address or range."`
	Since    moment `placeholder:"WHEN" help:"Start here: so long ago (2h), a time of day (14:05), or a date and time (2027-01-04T14:05)."`
	Until    moment `placeholder:"WHEN" help:"End here, and do not follow."`
	NoFollow bool   `help:"Print what the record has, and end."`
	Rows     int    `short:"n" placeholder:"20" help:"How many past entries to show at most. With --since or --until, 10,000."`
	limitFlags
}

func (c *tailCmd) Run(k *kong.Context) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	query := admin.TailQuery{Limit: c.Limit, Since: c.Since.start, Until: c.Until.end}
	// At 14:07, "--since 14:00 --until 14:10" does not mean yesterday's 14:10.
	if c.Until.dateless && query.Until.Before(query.Since) {
		query.Until = query.Until.AddDate(0, 0, 1)
	}
	n := c.Rows
	switch {
	case !query.Until.IsZero() && query.Until.Before(query.Since):
		return errors.New("--until is before --since")
	case n == 0 && query.Since.IsZero() && query.Until.IsZero():
		n = tailRows
	case n == 0:
		n = admin.MaxEntries
	}
	d, err := c.daemons()
	if err != nil {
		return err
	}
	query.Key = d.commonKey(c.Limit, c.Key)
	f := follower{daemons: d, k: k, query: query, cursors: map[string]*cursor{}}
	for _, client := range d.clients {
		f.cursors[client.Addr] = &cursor{shown: map[int64]admin.RecordEntry{}}
	}
	out := tailPrinter{w: k.Stdout, asJSON: c.JSON}
	rows, failures := f.poll(n)
	if len(failures) == len(d.clients) {
		return errors.Join(failures...)
	}
	if err := out.print(rows[max(len(rows)-n, 0):]); err != nil {
		return err
	}
	if c.NoFollow || !query.Until.IsZero() {
		if len(rows) == 0 && !c.JSON {
			fmt.Fprintln(k.Stdout, "The record has no such denial.")
		}
		return leftOut(failures, len(d.clients))
	}
	// A daemon that is away, as in a restart, is reported once and asked again.
	for reported := 0; ; {
		if len(failures) > reported {
			fmt.Fprintln(k.Stderr, errors.Join(failures...))
		}
		reported = len(failures)
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(tailInterval):
		}
		rows, failures = f.poll(admin.MaxEntries)
		if err := out.print(rows); err != nil {
			return err
		}
	}
}

// A follower asks the daemons for what is new in their records.
type follower struct {
	daemons daemons
	k       *kong.Context
	query   admin.TailQuery
	cursors map[string]*cursor // by address
}

// poll returns what has happened since the last poll, in order of time.
func (f *follower) poll(n int) (rows []tailRow, failures []error) {
	for _, a := range askAll(f.daemons, func(ctx context.Context, c admin.Client) ([]admin.RecordEntry, error) {
		query := f.query
		query.After = f.cursors[c.Addr].after
		return c.Tail(ctx, query, n)
	}) {
		if a.err != nil {
			failures = append(failures, a.err)
		} else if len(a.rows) == admin.MaxEntries {
			fmt.Fprintf(f.k.Stderr, "%s has more than the %d entries shown: give a key, a limit or a shorter time.\n", a.addr, admin.MaxEntries)
		}
		for _, e := range f.cursors[a.addr].advance(a.rows) {
			if rows = append(rows, tailRow{RecordEntry: e}); len(f.cursors) > 1 {
				rows[len(rows)-1].Daemon = a.addr
			}
		}
	}
	slices.SortStableFunc(rows, func(a, b tailRow) int { return a.Time.Compare(b.Time) })
	return rows, failures
}

// A cursor is how far one daemon's record has been shown.
type cursor struct {
	after int64
	shown map[int64]admin.RecordEntry // by serial; those that may yet gain repeats
}

// advance returns the entries less what has been shown of them, so that their counts add up.
func (c *cursor) advance(entries []admin.RecordEntry) (fresh []admin.RecordEntry) {
	var latest time.Time
	for _, e := range entries {
		old, seen := c.shown[e.Serial]
		if c.shown[e.Serial], c.after = e, max(c.after, e.Updated); e.Last.After(latest) {
			latest = e.Last
		}
		if seen {
			e.Count, e.Time = e.Count-old.Count, e.Last
		}
		e.Serial, e.Updated = 0, 0
		fresh = append(fresh, e)
	}
	// An entry takes no repeat after a minute's pause.
	maps.DeleteFunc(c.shown, func(_ int64, e admin.RecordEntry) bool { return latest.Sub(e.Last) > 2*time.Minute })
	return fresh
}
