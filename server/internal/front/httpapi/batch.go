package httpapi

import (
	"errors"
	"strconv"
	"sync"

	"github.com/valyala/fasthttp"

	"github.com/weir/weir/server/internal/fastwire"
	"github.com/weir/weir/server/internal/front/httpapi/wire"
	"github.com/weir/weir/server/internal/front/httpd"
	"github.com/weir/weir/server/internal/respond"
	"github.com/weir/weir/server/internal/service"
)

// scratch is the memory of one batch.
type scratch struct {
	body    wire.Batch
	answers service.Batch
}

var scratches = sync.Pool{New: func() any { return new(scratch) }}

func (a api) batch(ctx *fasthttp.RequestCtx) error {
	if len(ctx.URI().QueryString()) > 0 {
		return errors.New("a batch takes no query parameters: all goes in its JSON body")
	}
	s := scratches.Get().(*scratch)
	defer scratches.Put(s)
	b := &s.answers
	if err := s.body.Parse(ctx.PostBody()); err != nil {
		return err
	}
	if err := a.svc.Batch(b, s.body.Requests, s.body.All); err != nil {
		return err
	}
	out := append(httpd.BodyBuffer(ctx), '{')
	switch {
	case b.Binding < 0 && s.body.All:
		out = append(out, `"allowed":true,`...)
	case s.body.All:
		describe(ctx, &b.Results[b.Binding])
		out = append(respond.AppendMembers(out, &b.Results[b.Binding]), `,"binding":`...)
		out = append(strconv.AppendInt(out, int64(b.Binding), 10), ',')
	case b.Binding >= 0:
		fastwire.SetHeaders(&ctx.Response.Header, &b.Results[b.Binding])
		ctx.Response.Header.Del("Retry-After") // the batch itself was not refused
	}
	out = append(out, `"results":[`...)
	for i := range b.Results {
		if i > 0 {
			out = append(out, ',')
		}
		out = appendAnswer(out, &b.Results[i], b.IDs[i])
	}
	httpd.SendJSON(ctx, append(out, "]}"...))
	return nil
}
