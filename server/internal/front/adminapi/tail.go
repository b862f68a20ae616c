package adminapi

import (
	"cmp"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/valyala/fasthttp"

	"github.com/weir/weir/server/admin"
	"github.com/weir/weir/server/internal/front/httpd"
	"github.com/weir/weir/server/internal/service"
)

func tail(as func(query) service.Operator) httpd.Handler {
	return rows(func(q query) (_ []admin.RecordEntry, err error) {
		wanted := admin.TailQuery{Limit: q.limit, Key: q.key}
		for name, t := range map[string]*time.Time{"since": &wanted.Since, "until": &wanted.Until} {
			if text := q.args[name]; text != "" && t.UnmarshalText([]byte(text)) != nil {
				return nil, fmt.Errorf("%s must be a time such as 2027-01-04T14:05:00Z, not %.40q", name, text)
			}
		}
		if wanted.After, err = strconv.ParseInt(cmp.Or(q.args["after"], "0"), 10, 64); err != nil {
			return nil, errors.New("after must be the updated of an earlier row")
		}
		return as(q).Tail(wanted, q.n)
	}, "limit", "key", "since", "until", "after", "n", "salt")
}

func top(as func(query) service.Operator) httpd.Handler {
	byDenials := rows(func(q query) ([]admin.Denials, error) { return as(q).Top(q.limit, q.n, q.shadow) }, "limit", "n", "by", "shadow", "salt")
	byUsage := rows(func(q query) ([]admin.Spending, error) { return as(q).TopByUsage(q.limit, q.n) }, "limit", "n", "by", "salt")
	return func(ctx *fasthttp.RequestCtx) error {
		switch string(ctx.QueryArgs().Peek("by")) {
		case "", "denials":
			return byDenials(ctx)
		case "usage":
			return byUsage(ctx)
		}
		return errors.New("by must be denials or usage")
	}
}
