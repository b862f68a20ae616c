// Package httpapi is the front end for programs that ask for decisions over HTTP.
package httpapi

import (
	"bytes"
	"strconv"

	"github.com/valyala/fasthttp"

	"github.com/weir/weir/server/internal/front/httpapi/wire"
	"github.com/weir/weir/server/internal/front/httpd"
	"github.com/weir/weir/server/internal/limits"
	"github.com/weir/weir/server/internal/respond"
	"github.com/weir/weir/server/internal/service"
)

// Routes returns the decision routes, the busiest first.
func Routes(svc *service.Service) []httpd.Route {
	const fields = wire.BudgetFields | wire.CostField
	a := api{svc}
	return []httpd.Route{
		httpd.NewRoute("/v1/take", httpd.GetOrPost, httpd.Writers, a.decide(service.Take, fields)),
		httpd.NewRoute("/v1/batch", httpd.Post, httpd.Writers, a.batch),
		httpd.NewRoute("/v1/peek", httpd.GetOrPost, httpd.Readers, a.decide(service.Peek, fields)),
		httpd.NewRoute("/v1/reserve", httpd.Post, httpd.Writers, a.decide(service.Reserve, fields|wire.TTLField)),
		httpd.NewRoute("/v1/settle", httpd.Post, httpd.Writers, a.settle),
		httpd.NewRoute("/v1/charge", httpd.Post, httpd.Writers, a.decide(service.Charge, fields)),
		httpd.NewRoute("/v1/renew", httpd.Post, httpd.Writers, a.renew),
		httpd.NewRoute("/v1/usage", httpd.GetOrPost, httpd.Readers, a.usage),
	}
}

type api struct{ svc *service.Service }

func (a api) decide(verb service.Verb, allowed wire.Field) httpd.Handler {
	return func(ctx *fasthttp.RequestCtx) error {
		var p wire.Params
		if err := readParams(ctx, &p, allowed, wire.KeyField); err != nil {
			return err
		}
		var answer service.Answer
		err := a.svc.Decide(&answer, verb, &p.Call)
		if err == nil {
			describe(ctx, &answer.Result)
			httpd.SendJSON(ctx, appendAnswer(httpd.BodyBuffer(ctx), &answer.Result, answer.ID))
		}
		return err
	}
}

func (a api) settle(ctx *fasthttp.RequestCtx) error {
	var p wire.Params
	if err := readParams(ctx, &p, wire.IDField|wire.CostField, wire.IDField); err != nil {
		return err
	}
	if !p.Has(wire.CostField) {
		p.Cost = service.NoCost
	}
	settled, err := a.svc.Settle(p.ID, p.Cost)
	if err == nil {
		httpd.SendJSON(ctx, append(strconv.AppendBool(append(httpd.BodyBuffer(ctx), `{"settled":`...), settled), '}'))
	}
	return err
}

func (a api) renew(ctx *fasthttp.RequestCtx) error {
	var p wire.Params
	err := readParams(ctx, &p, wire.IDField|wire.TTLField, wire.IDField)
	if err == nil {
		err = a.svc.Renew(p.ID, p.TTL)
	}
	if err == nil {
		httpd.SendJSON(ctx, append(httpd.BodyBuffer(ctx), `{"renewed":true}`...))
	}
	return err
}

func (a api) usage(ctx *fasthttp.RequestCtx) error {
	var p wire.Params
	if err := readParams(ctx, &p, wire.BudgetFields, wire.KeyField); err != nil {
		return err
	}
	l, usage, err := a.svc.Usage(&p.Call)
	if err == nil {
		httpd.SendJSON(ctx, respond.AppendUsage(httpd.BodyBuffer(ctx), l, usage))
	}
	return err
}

// describe sets the status and the headers for a result.
func describe(ctx *fasthttp.RequestCtx, r *limits.Result) {
	if !r.Allowed {
		ctx.SetStatusCode(fasthttp.StatusTooManyRequests)
	}
	httpd.Describe(ctx, r)
}

func appendAnswer(dst []byte, r *limits.Result, id service.ID) []byte {
	dst = respond.AppendMembers(append(dst, '{'), r)
	if id != (service.ID{}) {
		dst = append(id.Append(append(dst, `,"id":"`...)), '"')
	}
	return append(dst, '}')
}

// readParams takes parameters from the query and from a form or JSON body. Any
// other body is refused, since ignoring it could charge the wrong cost.
func readParams(ctx *fasthttp.RequestCtx, p *wire.Params, allowed, required wire.Field) error {
	p.Reset()
	if err := p.ParseQuery(ctx.URI().QueryString(), allowed); err != nil {
		return err
	}
	if body := ctx.PostBody(); len(body) > 0 {
		if err := readBody(p, ctx.Request.Header.ContentType(), body, allowed); err != nil {
			return err
		}
	}
	return p.Require(required)
}

func readBody(p *wire.Params, contentType, body []byte, allowed wire.Field) error {
	mediaType, _, _ := bytes.Cut(contentType, []byte{';'})
	switch mediaType = bytes.TrimSpace(mediaType); {
	case wire.IsObject(body) || bytes.EqualFold(mediaType, []byte(httpd.JSON)): // curl -d calls JSON a form
		return p.ParseJSON(body, allowed)
	case bytes.EqualFold(mediaType, []byte("application/x-www-form-urlencoded")):
		return p.ParseQuery(body, allowed)
	}
	return httpd.ErrMediaType
}
