package main

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/alecthomas/kong"

	"github.com/weir/weir/server/admin"
)

// adminTimeout is for one daemon. Of several, one that hangs should not keep the others' answers for long.
const adminTimeout, severalTimeout = 30 * time.Second, 5 * time.Second

// daemons are those that a command asks.
type daemons struct {
	clients []admin.Client
	timeout time.Duration
}

func (f adminFlags) daemons() (daemons, error) {
	token, err := f.token()
	if err != nil {
		return daemons{}, err
	}
	var addrs []string
	for _, addr := range f.Admin {
		if addr = strings.TrimSpace(addr); addr != "" && !slices.Contains(addrs, addr) {
			addrs = append(addrs, addr)
		}
	}
	if len(addrs) == 0 {
		return daemons{}, errors.New("--admin needs an address: HOST:PORT or unix:PATH")
	}
	salt, timeout := "", adminTimeout
	if len(addrs) > 1 {
		salt, timeout = rand.Text(), severalTimeout
	}
	d := daemons{timeout: cmp.Or(time.Duration(f.Timeout), timeout)}
	for _, addr := range addrs {
		d.clients = append(d.clients, admin.Client{Addr: addr, Token: token, Salt: salt})
	}
	return d, nil
}

// An answer is one daemon's.
type answer[Row any] struct {
	addr string
	rows []Row
	err  error
}

// askAll makes the call on every daemon at once.
func askAll[Row any](d daemons, call func(context.Context, admin.Client) ([]Row, error)) []answer[Row] {
	ctx, cancel := context.WithTimeout(context.Background(), d.timeout)
	defer cancel()
	answers := make([]answer[Row], len(d.clients))
	var wg sync.WaitGroup
	for i, client := range d.clients {
		wg.Go(func() {
			rows, err := call(ctx, client)
			switch {
			case errors.Is(err, admin.ErrToken):
				err = fmt.Errorf("%w: set WEIR_TOKEN or --token-file", err)
			case errors.Is(err, context.DeadlineExceeded):
				err = fmt.Errorf("%s did not answer within %v", client.Addr, d.timeout)
			}
			if err != nil && len(d.clients) > 1 && !strings.Contains(err.Error(), client.Addr) {
				err = fmt.Errorf("%s: %w", client.Addr, err)
			}
			answers[i] = answer[Row]{client.Addr, rows, err}
		})
	}
	wg.Wait()
	return answers
}

// report prints the merged rows of the daemons that answered, and returns the errors of the others.
func report[Row any](k *kong.Context, asJSON bool, t table[Row], merge func([]Row) []Row, answers []answer[Row]) error {
	var rows []Row
	var failures []error
	for _, a := range answers {
		if rows = append(rows, a.rows...); a.err != nil {
			failures = append(failures, a.err)
		}
	}
	if len(failures) == len(answers) {
		return errors.Join(failures...)
	}
	if err := t.print(k.Stdout, append([]Row{}, merge(rows)...), asJSON); err != nil {
		return err
	}
	return leftOut(failures, len(answers))
}

// leftOut returns the error of a command that some of the daemons did not answer, or nil.
func leftOut(failures []error, asked int) error {
	if len(failures) == 0 {
		return nil
	}
	return fmt.Errorf("this leaves out %d of %d daemons:\n%w", len(failures), asked, errors.Join(failures...))
}

// ask makes one call to each daemon and prints their rows.
func ask[Row any](k *kong.Context, f adminFlags, t table[Row], merge func([]Row) []Row, call func(context.Context, admin.Client) ([]Row, error)) error {
	d, err := f.daemons()
	if err != nil {
		return err
	}
	return report(k, f.JSON, t, merge, askAll(d, call))
}

// A keyCall is a method of admin.Client that acts on a key.
type keyCall func(ctx context.Context, limit, key string) ([]admin.KeyStatus, error)

// ask is ask for a command about a key.
func (a keyArgs) ask(k *kong.Context, t table[admin.KeyStatus], merge func([]admin.KeyStatus) []admin.KeyStatus, method func(admin.Client) keyCall) error {
	d, err := a.daemons()
	if err != nil {
		return err
	}
	key := d.commonKey(a.Limit, a.Key)
	answers := askAll(d, func(ctx context.Context, c admin.Client) ([]admin.KeyStatus, error) {
		return method(c)(ctx, a.Limit, key)
	})
	for _, answer := range answers {
		if key != a.Key && answer.err == nil && len(answer.rows) == 0 {
			fmt.Fprintf(k.Stderr, "%s has nothing under this masked key.\n", answer.addr)
		}
	}
	return report(k, a.JSON, t, merge, answers)
}

// commonKey returns a key in a form that all the daemons know. Only the one that masked
// a key knows it by that form, but it can tell the others the key's id.
func (d daemons) commonKey(limit, key string) string {
	if len(d.clients) > 1 && masked.MatchString(key) {
		inspect := func(ctx context.Context, c admin.Client) ([]admin.KeyStatus, error) {
			return c.Inspect(ctx, limit, key)
		}
		for _, answer := range askAll(d, inspect) {
			if i := slices.IndexFunc(answer.rows, func(row admin.KeyStatus) bool { return row.Key == key }); i >= 0 {
				return "id=" + answer.rows[i].ID
			}
		}
	}
	return key
}

var masked = regexp.MustCompile(`\.\.\..*~[0-9a-f]{8}`)
