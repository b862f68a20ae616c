// Package adminapi is the front end for operators: the admin routes and the metrics.
package adminapi

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/common/expfmt"
	"github.com/valyala/fasthttp"

	"github.com/weir/weir/internal/units"
	"github.com/weir/weir/server/admin"
	"github.com/weir/weir/server/internal/front/httpd"
	"github.com/weir/weir/server/internal/limits"
	"github.com/weir/weir/server/internal/service"
)

// Routes returns the admin routes. reload reads the rules file again.
func Routes(svc *service.Service, reload func() error, metrics prometheus.Gatherer) []httpd.Route {
	// A report can take megabytes to make, so only a few are made at once.
	reporting := make(chan struct{}, 2)
	read := func(path string, h httpd.Handler) httpd.Route {
		return httpd.NewRoute(path, httpd.Get, httpd.Readers, func(ctx *fasthttp.RequestCtx) error {
			reporting <- struct{}{}
			defer func() { <-reporting }()
			return h(ctx)
		})
	}
	write := func(path string, h httpd.Handler) httpd.Route {
		return httpd.NewRoute(path, httpd.Post, httpd.Writers, h)
	}
	as := func(q query) service.Operator { return service.Operator{Service: svc, Salt: q.salt} }
	type statuses = []admin.KeyStatus
	return []httpd.Route{
		read("/metrics", func(ctx *fasthttp.RequestCtx) error { return writeMetrics(ctx, metrics) }),
		read("/v1/limits", rows(func(q query) ([]admin.Limit, error) { return svc.Limits(q.limit) }, "limit")),
		read("/v1/inspect", rows(func(q query) (statuses, error) { return as(q).Inspect(q.limit, q.key) }, "limit", "key", "salt")),
		read("/v1/top", top(as)),
		read("/v1/tail", tail(as)),
		read("/v1/bans", rows(func(q query) (statuses, error) { return as(q).Bans(q.limit, q.n) }, "limit", "n", "salt")),
		write("/v1/reset", rows(func(q query) (statuses, error) { return as(q).Reset(q.limit, q.key) }, "limit", "key", "salt")),
		write("/v1/ban", rows(func(q query) (statuses, error) { return as(q).Ban(q.limit, q.key, q.length, q.args["reason"]) }, "limit", "key", "for", "reason", "salt")),
		write("/v1/unban", rows(func(q query) (statuses, error) { return as(q).Unban(q.limit, q.key) }, "limit", "key", "salt")),
		write("/v1/reload", rows(func(query) ([]admin.Limit, error) {
			if err := reload(); err != nil {
				return nil, service.Errorf(service.Impossible, "the old rules stay: %w", err)
			}
			return svc.Limits("")
		})),
	}
}

// rows makes a handler of a function that takes the named parameters.
func rows[Row any](run func(query) ([]Row, error), params ...string) httpd.Handler {
	return func(ctx *fasthttp.RequestCtx) error {
		q, err := readQuery(ctx, params)
		if err != nil {
			return err
		}
		rows, err := run(q)
		if err != nil {
			return err
		}
		return httpd.WriteJSON(&ctx.Response, map[string][]Row{"results": append([]Row{}, rows...)})
	}
}

const maxSalt = 64

// query is an admin request's parameters, with their defaults.
type query struct {
	limit, key, salt string
	n                int
	shadow           bool
	length           time.Duration
	args             map[string]string // all of them, as given
}

func readQuery(ctx *fasthttp.RequestCtx, params []string) (q query, err error) {
	if len(ctx.PostBody()) > 0 {
		return q, errors.New("admin routes take their parameters in the query, not in a body")
	}
	args := map[string]string{}
	for name, value := range ctx.QueryArgs().All() {
		if _, twice := args[string(name)]; twice || !slices.Contains(params, string(name)) {
			return q, fmt.Errorf("unknown or repeated parameter %.40q: this takes %s", name, cmp.Or(strings.Join(params, ", "), "none"))
		}
		args[string(name)] = string(value)
	}
	q.limit, q.key, q.salt, q.args = args["limit"], args["key"], args["salt"], args
	if len(q.salt) > maxSalt {
		return q, fmt.Errorf("salt must have at most %d bytes", maxSalt)
	}
	if q.n, err = strconv.Atoi(cmp.Or(args["n"], "20")); err != nil || q.n < 1 {
		return q, errors.New("n must be a whole number from 1 up")
	}
	if q.shadow, err = strconv.ParseBool(cmp.Or(args["shadow"], "false")); err != nil {
		return q, errors.New("shadow must be true or false")
	}
	var bad *units.Error
	if q.length, bad = units.Duration(cmp.Or(args["for"], "1h")); strings.EqualFold(args["for"], "forever") {
		q.length = limits.Forever
	} else if bad != nil {
		return q, fmt.Errorf("for must be a duration such as 15min or 2days, or forever, not %.40q", args["for"])
	}
	return q, nil
}

func writeMetrics(ctx *fasthttp.RequestCtx, metrics prometheus.Gatherer) error {
	families, err := metrics.Gather()
	ctx.SetContentType(string(expfmt.NewFormat(expfmt.TypeTextPlain)))
	for i := 0; i < len(families) && err == nil; i++ {
		_, err = expfmt.MetricFamilyToText(ctx, families[i])
	}
	if err != nil {
		return &service.Error{Kind: service.Internal, Err: err}
	}
	return nil
}
