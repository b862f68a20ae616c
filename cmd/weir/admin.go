package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/alecthomas/kong"

	"github.com/weir/weir/server/admin"
)

const adminTimeout = 30 * time.Second

type adminFlags struct {
	Admin string `default:"${admin}" env:"WEIR_ADMIN" help:"The daemon's admin address: HOST:PORT or unix:PATH."`
	tokenFlag
	JSON bool `help:"Print JSON instead of a table."`
}

type limitFlags struct {
	Limit string `short:"l" placeholder:"NAME" help:"Only this limit, instead of all."`
	adminFlags
}

type keyArgs struct {
	Key string `arg:"" help:"A key given to /v1/take, an address, a client id, or a key as top shows it."`
	limitFlags
}

// ask makes one call to the daemon and prints its rows.
func ask[Row any](k *kong.Context, f adminFlags, t table[Row], call func(context.Context, admin.Client) ([]Row, error)) error {
	token, err := f.token()
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(context.Background(), adminTimeout)
	defer cancel()
	rows, err := call(ctx, admin.Client{Addr: f.Admin, Token: token})
	if errors.Is(err, admin.ErrToken) {
		return fmt.Errorf("%w: set WEIR_TOKEN or --token-file", err)
	}
	if err != nil {
		return err
	}
	return t.print(k.Stdout, rows, f.JSON)
}

type inspectCmd struct {
	Key string `arg:"" optional:"" help:"A key given to /v1/take, an address, a client id, or a key as top shows it."`
	limitFlags
}

func (c *inspectCmd) Run(k *kong.Context) error {
	if c.Key == "" {
		return ask(k, c.adminFlags, limitTable, func(ctx context.Context, d admin.Client) ([]admin.Limit, error) {
			return d.Limits(ctx, c.Limit)
		})
	}
	return ask(k, c.adminFlags, keyTable("No such key."), func(ctx context.Context, d admin.Client) ([]admin.KeyStatus, error) {
		rows, err := d.Inspect(ctx, c.Limit, c.Key)
		// A person wants to see where the key is in use, if it is anywhere.
		used := slices.DeleteFunc(slices.Clone(rows), func(k admin.KeyStatus) bool { return k.ResetAfterMs == 0 && k.Used == 0 })
		if len(used) > 0 && !c.JSON {
			rows = used
		}
		return rows, err
	})
}

type resetCmd struct{ keyArgs }

func (c *resetCmd) Run(k *kong.Context) error {
	return ask(k, c.adminFlags, keyTable("No such key."), func(ctx context.Context, d admin.Client) ([]admin.KeyStatus, error) {
		return d.Reset(ctx, c.Limit, c.Key)
	})
}

type banCmd struct {
	For duration `default:"1h" help:"How long, such as 15min or 2days."`
	keyArgs
}

func (c *banCmd) Run(k *kong.Context) error {
	return ask(k, c.adminFlags, keyTable("No such key."), func(ctx context.Context, d admin.Client) ([]admin.KeyStatus, error) {
		return d.Ban(ctx, c.Limit, c.Key, time.Duration(c.For))
	})
}

type unbanCmd struct{ keyArgs }

func (c *unbanCmd) Run(k *kong.Context) error {
	return ask(k, c.adminFlags, keyTable("That key was not banned."), func(ctx context.Context, d admin.Client) ([]admin.KeyStatus, error) {
		return d.Unban(ctx, c.Limit, c.Key)
	})
}

type bansCmd struct {
	Rows int `short:"n" default:"100" help:"How many keys to show."`
	limitFlags
}

func (c *bansCmd) Run(k *kong.Context) error {
	return ask(k, c.adminFlags, keyTable("No key is banned."), func(ctx context.Context, d admin.Client) ([]admin.KeyStatus, error) {
		return d.Bans(ctx, c.Limit, c.Rows)
	})
}

type topCmd struct {
	Rows   int  `short:"n" default:"20" help:"How many keys to show."`
	Shadow bool `help:"Show whom shadow rules would have denied."`
	limitFlags
}

func (c *topCmd) Run(k *kong.Context) error {
	return ask(k, c.adminFlags, denialTable, func(ctx context.Context, d admin.Client) ([]admin.Denials, error) {
		return d.Top(ctx, c.Limit, c.Rows, c.Shadow)
	})
}

type reloadCmd struct{ adminFlags }

func (c *reloadCmd) Run(k *kong.Context) error {
	return ask(k, c.adminFlags, limitTable, func(ctx context.Context, d admin.Client) ([]admin.Limit, error) {
		return d.Reload(ctx)
	})
}
