package main

import (
	"cmp"
	"context"
	"errors"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/alecthomas/kong"

	"github.com/weir/weir/server/admin"
)

type adminFlags struct {
	Admin   []string `default:"${admin}" env:"WEIR_ADMIN" placeholder:"ADDR" help:"The daemon's admin address: HOST:PORT or unix:PATH. Give several, with commas, to ask them all. The default is ${admin}."`
	Timeout duration `placeholder:"TIME" help:"How long to wait for a daemon: 30s, or 5s for each of several except in a reload."`
	tokenFlag
	JSON bool `help:"Print JSON instead of a table."`
}

type limitFlags struct {
	Limit string `short:"l" placeholder:"NAME" help:"Only this limit, instead of all."`
	adminFlags
}

type keyArgs struct {
	Key string `arg:"" help:"A key given to /v1/take, an address (to ban, a range too), a client id, or a key as top shows it."`
	limitFlags
}

type inspectCmd struct {
	Key string `arg:"" optional:"" help:"A key given to /v1/take, an address, a client id, or a key as top shows it."`
	limitFlags
}

func (c *inspectCmd) Run(k *kong.Context) error {
	if c.Key == "" {
		return ask(k, c.adminFlags, limitTable, mergeLimits, func(ctx context.Context, d admin.Client) ([]admin.Limit, error) {
			return d.Limits(ctx, c.Limit)
		})
	}
	merge := func(rows []admin.KeyStatus) []admin.KeyStatus {
		rows = mergeKeys(rows)
		// A person wants to see where the key is in use, if it is anywhere.
		used := slices.DeleteFunc(slices.Clone(rows), func(k admin.KeyStatus) bool { return k.ResetAfterMs == 0 && k.Used == 0 && !k.Degraded })
		if len(used) > 0 && !c.JSON {
			return used
		}
		return rows
	}
	return keyArgs{c.Key, c.limitFlags}.ask(k, keyTable("No such key."), merge, func(d admin.Client) keyCall { return d.Inspect })
}

type resetCmd struct{ keyArgs }

func (c *resetCmd) Run(k *kong.Context) error {
	merge := func(rows []admin.KeyStatus) []admin.KeyStatus {
		return slices.DeleteFunc(mergeKeys(rows), func(k admin.KeyStatus) bool { return k.Cleared == 0 && !c.JSON })
	}
	return c.ask(k, resetTable, merge, func(d admin.Client) keyCall { return d.Reset })
}

type banCmd struct {
	For    banLength `default:"1h" placeholder:"TIME" help:"How long, such as 15min or 2days, or forever."`
	Reason string    `placeholder:"TEXT" help:"Why, for weir bans and the daemon's log to show."`
	keyArgs
}

// banLength is a duration, or forever.
type banLength struct{ duration }

func (b *banLength) UnmarshalText(text []byte) error {
	if strings.EqualFold(string(text), "forever") {
		b.duration = duration(admin.Forever)
		return nil
	}
	return b.duration.UnmarshalText(text)
}

func (c *banCmd) Run(k *kong.Context) error {
	return c.ask(k, banTable("No such key."), mergeKeys, func(d admin.Client) keyCall {
		return func(ctx context.Context, limit, key string) ([]admin.KeyStatus, error) {
			return d.BanBecause(ctx, limit, key, time.Duration(c.For.duration), c.Reason)
		}
	})
}

type unbanCmd struct{ keyArgs }

func (c *unbanCmd) Run(k *kong.Context) error {
	return c.ask(k, banTable("That key was not banned."), mergeKeys, func(d admin.Client) keyCall { return d.Unban })
}

type bansCmd struct {
	Rows int `short:"n" default:"100" help:"How many keys to show."`
	limitFlags
}

func (c *bansCmd) Run(k *kong.Context) error {
	merge := func(rows []admin.KeyStatus) []admin.KeyStatus {
		rows = mergeKeys(rows)
		slices.SortStableFunc(rows, func(a, b admin.KeyStatus) int { return cmp.Compare(b.BannedForMs, a.BannedForMs) })
		return rows[:min(c.Rows, len(rows))]
	}
	return ask(k, c.adminFlags, banTable("No key is banned."), merge, func(ctx context.Context, d admin.Client) ([]admin.KeyStatus, error) {
		return d.Bans(ctx, c.Limit, c.Rows)
	})
}

type topCmd struct {
	Rows   int    `short:"n" default:"20" help:"How many keys to show."`
	By     string `default:"denials" enum:"denials,usage" help:"denials, or usage for the keys that spend most, denied or not."`
	Shadow bool   `help:"Show whom shadow rules, or shadow mode, would have denied."`
	limitFlags
}

func (c *topCmd) Run(k *kong.Context) error {
	asked := c.Rows
	if len(c.Admin) > 1 && asked > 0 {
		asked = math.MaxInt32 // the first key of the fleet need not be near the top on any daemon
	}
	if c.By == "usage" {
		if c.Shadow {
			return errors.New("--shadow is about denials, and does not go with --by usage")
		}
		merge := func(rows []admin.Spending) []admin.Spending {
			rows = mergeSpending(rows)
			return rows[:min(c.Rows, len(rows))]
		}
		return ask(k, c.adminFlags, spendingTable, merge, func(ctx context.Context, d admin.Client) ([]admin.Spending, error) {
			return d.TopByUsage(ctx, c.Limit, asked)
		})
	}
	merge := func(rows []admin.Denials) []admin.Denials {
		rows = mergeDenials(rows)
		return rows[:min(c.Rows, len(rows))]
	}
	return ask(k, c.adminFlags, denialTable, merge, func(ctx context.Context, d admin.Client) ([]admin.Denials, error) {
		return d.Top(ctx, c.Limit, asked, c.Shadow)
	})
}

type reloadCmd struct{ adminFlags }

func (c *reloadCmd) Run(k *kong.Context) error {
	c.Timeout = cmp.Or(c.Timeout, duration(adminTimeout))
	return ask(k, c.adminFlags, limitTable, mergeLimits, func(ctx context.Context, d admin.Client) ([]admin.Limit, error) {
		return d.Reload(ctx)
	})
}
