package server

import (
	"bytes"
	"errors"
	"fmt"
	"strings"

	"github.com/valyala/fasthttp"

	"github.com/weir/weir/engine"
	"github.com/weir/weir/server/internal/fastwire"
	"github.com/weir/weir/server/internal/reservation"
	"github.com/weir/weir/server/internal/wire"
	"github.com/weir/weir/server/rules"
)

const decisionFields = wire.Limit | wire.Key | wire.Cost

func (s *Server) take(ctx *fasthttp.RequestCtx) error {
	return s.decide(ctx, (*rules.Limiter).Take)
}

func (s *Server) peek(ctx *fasthttp.RequestCtx) error {
	return s.decide(ctx, (*rules.Limiter).Peek)
}

func (s *Server) decide(ctx *fasthttp.RequestCtx, verb func(*rules.Limiter, rules.Key, int64) rules.Result) error {
	var p wire.Params
	lim, err := s.readDecision(ctx, &p, decisionFields)
	if err != nil {
		return err
	}
	res := verb(lim, p.EngineKey(), p.Cost)
	if res.RetryAfter == engine.Never {
		return neverFits(lim)
	}
	answer(ctx, &res, res.AppendJSON(takeBody(ctx)))
	return nil
}

func (s *Server) charge(ctx *fasthttp.RequestCtx) error {
	var p wire.Params
	lim, err := s.readDecision(ctx, &p, decisionFields)
	if err != nil {
		return err
	}
	res, err := lim.Charge(p.EngineKey(), p.Cost)
	if err != nil {
		return withStatus(fasthttp.StatusUnprocessableEntity, err)
	}
	fastwire.SetHeaders(&ctx.Response.Header, &res)
	sendBody(ctx, res.AppendJSON(takeBody(ctx)))
	return nil
}

func (s *Server) reserve(ctx *fasthttp.RequestCtx) error {
	var p wire.Params
	lim, err := s.readDecision(ctx, &p, decisionFields|wire.TTL)
	if err != nil {
		return err
	}
	if err := s.claimPlaces(1); err != nil {
		return err
	}
	hold, res, err := lim.Reserve(p.EngineKey(), p.Cost)
	if err == nil && res.RetryAfter == engine.Never {
		err = neverFits(lim)
	}
	if err != nil {
		s.reservations.Release(1)
		return withStatus(fasthttp.StatusUnprocessableEntity, err)
	}
	answer(ctx, &res, s.appendReserved(takeBody(ctx), &res, hold, &p))
	return nil
}

func (s *Server) claimPlaces(n int) error {
	if n == 0 || s.reservations.Claim(n) {
		return nil
	}
	return withStatus(fasthttp.StatusTooManyRequests,
		fmt.Errorf("the daemon is at its limit of %d outstanding reservations: settle them, or shorten their ttl", s.cfg.MaxReservations))
}

// appendReserved appends a reservation's result, and fills or frees its place.
func (s *Server) appendReserved(dst []byte, res *rules.Result, hold engine.Hold, p *wire.Params) []byte {
	dst = res.AppendJSON(dst)
	if !res.Allowed {
		s.reservations.Release(1)
		return dst
	}
	dst = append(dst[:len(dst)-1], `,"id":"`...)
	dst = s.reservations.Add(dst, res.Limiter.Engine(), hold, p.Cost, p.TTL)
	return append(dst, `"}`...)
}

func (s *Server) settle(ctx *fasthttp.RequestCtx) error {
	var p wire.Params
	if err := readParams(ctx, &p, wire.ID|wire.Cost, wire.ID|wire.Cost); err != nil {
		return err
	}
	switch s.reservations.Settle(p.ID, p.Cost) {
	case reservation.Settled:
		sendBody(ctx, append(takeBody(ctx), `{"settled":true}`...))
	case reservation.Repeated:
		sendBody(ctx, append(takeBody(ctx), `{"settled":false}`...))
	case reservation.Unknown:
		return withStatus(fasthttp.StatusNotFound, errors.New("the reservation is unknown or has expired"))
	}
	return nil
}

func answer(ctx *fasthttp.RequestCtx, res *rules.Result, body []byte) {
	if !res.Allowed {
		ctx.SetStatusCode(fasthttp.StatusTooManyRequests)
	}
	fastwire.SetHeaders(&ctx.Response.Header, res)
	sendBody(ctx, body)
}

func (s *Server) readDecision(ctx *fasthttp.RequestCtx, p *wire.Params, allowed wire.Field) (*rules.Limiter, error) {
	if err := readParams(ctx, p, allowed, wire.Key); err != nil {
		return nil, err
	}
	return s.limiter(p.Limit)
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
	switch {
	case body[0] == '{' || bytes.HasPrefix(contentType, []byte(jsonType)): // curl -d calls JSON a form
		return p.ParseJSON(body, allowed)
	case bytes.HasPrefix(contentType, []byte("application/x-www-form-urlencoded")):
		return p.ParseQuery(body, allowed)
	}
	return withStatus(fasthttp.StatusUnsupportedMediaType, errors.New("send the parameters in the query, as a form or as a JSON object"))
}

func (s *Server) limiter(name string) (*rules.Limiter, error) {
	if lim := s.set.Limiter(name); lim != nil {
		return lim, nil
	}
	var names []string
	for _, lim := range s.set.Limiters() {
		names = append(names, lim.Name())
	}
	return nil, withStatus(fasthttp.StatusNotFound, fmt.Errorf("unknown limit %.64q: the limits are %.500s", name, strings.Join(names, ", ")))
}

func neverFits(lim *rules.Limiter) error {
	return withStatus(fasthttp.StatusUnprocessableEntity,
		fmt.Errorf("the cost can never fit: limit %q has a capacity of %d", lim.Name(), lim.Limit().Capacity()))
}
