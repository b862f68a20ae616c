package server

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/valyala/fasthttp"

	"github.com/weir/weir/server/admin"
	"github.com/weir/weir/server/internal/wire"
	"github.com/weir/weir/server/rules"
)

func (s *Server) adminRoutes() routes {
	return routes{
		{"/metrics", get, readers, s.serveMetrics},
		{"/v1/limits", get, readers, adminRoute(s, s.listLimits, "limit")},
		{"/v1/inspect", get, readers, adminRoute(s, s.inspect, "limit", "key")},
		{"/v1/top", get, readers, adminRoute(s, s.top, "limit", "n", "shadow")},
		{"/v1/bans", get, readers, adminRoute(s, s.listBans, "limit", "n")},
		{"/v1/reset", post, writers, adminRoute(s, s.reset, "limit", "key")},
		{"/v1/ban", post, writers, adminRoute(s, s.ban, "limit", "key", "for")},
		{"/v1/unban", post, writers, adminRoute(s, s.unban, "limit", "key")},
		{"/v1/reload", post, writers, adminRoute(s, s.reloadAndList)},
		health,
	}
}

// adminQuery is an admin request's parameters.
type adminQuery struct {
	args     map[string]string
	limiters []*rules.Limiter // the one named, or all
	rows     int
}

// adminRoute makes a route of a function that takes the named parameters.
func adminRoute[Row any](s *Server, run func(adminQuery) ([]Row, error), params ...string) func(*fasthttp.RequestCtx) error {
	return func(ctx *fasthttp.RequestCtx) error {
		q, err := s.readAdminQuery(ctx, params)
		if err != nil {
			return err
		}
		rows, err := run(q)
		if err != nil {
			return err
		}
		return writeJSON(&ctx.Response, map[string][]Row{"results": append([]Row{}, rows...)})
	}
}

func (s *Server) readAdminQuery(ctx *fasthttp.RequestCtx, params []string) (q adminQuery, err error) {
	if len(ctx.PostBody()) > 0 {
		return q, errors.New("admin routes take their parameters in the query, not in a body")
	}
	q.args = map[string]string{}
	for name, value := range ctx.QueryArgs().All() {
		if _, twice := q.args[string(name)]; twice || !slices.Contains(params, string(name)) {
			return q, fmt.Errorf("unknown or repeated parameter %.40q: this takes %s", name, cmp.Or(strings.Join(params, ", "), "none"))
		}
		q.args[string(name)] = string(value)
	}
	if n := len(q.args["key"]); slices.Contains(params, "key") && (n == 0 || n > 2*wire.MaxKey) {
		return q, fmt.Errorf("key must be given, in at most %d bytes", 2*wire.MaxKey)
	}
	if q.rows, err = strconv.Atoi(cmp.Or(q.args["n"], "20")); err != nil || q.rows < 1 {
		return q, errors.New("n must be a whole number from 1 up")
	}
	q.limiters = s.set.Limiters()
	if name := q.args["limit"]; name != "" {
		lim, err := s.limiter(name)
		if err != nil {
			return q, err
		}
		q.limiters = []*rules.Limiter{lim}
	}
	return q, nil
}

func (s *Server) listLimits(q adminQuery) (rows []admin.Limit, _ error) {
	for _, lim := range q.limiters {
		limit, counts := lim.Limit(), lim.Counts()
		row := admin.Limit{
			Limit: lim.Name(), Algorithm: limit.Algorithm.String(),
			Rate: limit.Rate, PeriodMs: limit.Per.Milliseconds(), Capacity: limit.Capacity(),
			Shared: lim.Engine() == nil, Banned: lim.NumBans(),
			Allowed: counts.Allowed, Denied: counts.Denied, Shadowed: counts.Shadowed,
		}
		if !row.Shared {
			row.Keys = lim.Engine().Stats().Keys
		}
		rows = append(rows, row)
	}
	return rows, nil
}

func (s *Server) reloadAndList(adminQuery) ([]admin.Limit, error) {
	if err := s.Reload(); err != nil {
		return nil, withStatus(fasthttp.StatusUnprocessableEntity, fmt.Errorf("the old rules stay: %w", err))
	}
	return s.listLimits(adminQuery{limiters: s.set.Limiters()})
}

func (s *Server) top(q adminQuery) (rows []admin.Denials, _ error) {
	shadow, err := strconv.ParseBool(cmp.Or(q.args["shadow"], "false"))
	if err != nil {
		return nil, errors.New("shadow must be true or false")
	}
	for _, e := range s.summary(shadow).Top(q.args["limit"], q.rows) {
		rows = append(rows, admin.Denials{Limit: e.Group, Key: s.show(rules.Key(e.Key)), Denied: e.Count})
	}
	return rows, nil
}
