package server

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync"

	"github.com/valyala/fasthttp"

	"github.com/weir/weir/engine"
	"github.com/weir/weir/server/internal/fastwire"
	"github.com/weir/weir/server/internal/wire"
	"github.com/weir/weir/server/rules"
)

// batchWork is one batch's scratch memory. Its slices run parallel to Requests.
type batchWork struct {
	wire.Batch
	claims    []rules.Claim
	keys      []rules.Key
	results   []rules.Result
	holds     []engine.Hold
	reserving int
}

var batchPool = sync.Pool{New: func() any { return new(batchWork) }}

func (s *Server) batch(ctx *fasthttp.RequestCtx) error {
	if len(ctx.URI().QueryString()) > 0 {
		return errors.New("a batch takes no query parameters: all goes in its JSON body")
	}
	b := batchPool.Get().(*batchWork)
	defer batchPool.Put(b)
	if err := b.Parse(ctx.PostBody()); errors.Is(err, wire.ErrBatchTooLong) {
		return withStatus(fasthttp.StatusRequestEntityTooLarge, err)
	} else if err != nil {
		return err
	}
	if len(b.Requests) == 0 {
		body := append(takeBody(ctx), '{')
		if b.All {
			body = append(body, `"allowed":true,`...)
		}
		sendBody(ctx, append(body, `"results":[]}`...))
		return nil
	}
	if err := s.resolveBatch(b); err != nil {
		return err
	}
	if err := s.claimPlaces(b.reserving); err != nil {
		return err
	}
	if b.All {
		return s.decideTogether(ctx, b)
	}
	b.decideEach()
	fastwire.SetHeaders(&ctx.Response.Header, b.tightest())
	ctx.Response.Header.Del("Retry-After") // the batch itself was not refused
	sendBody(ctx, s.appendResults(append(takeBody(ctx), '{'), b))
	return nil
}

// resolveBatch finds every fault that refuses the batch, before any charge.
func (s *Server) resolveBatch(b *batchWork) error {
	n := len(b.Requests)
	b.claims, b.keys, b.results, b.holds = resize(b.claims, n), resize(b.keys, n), resize(b.results, n), resize(b.holds, n)
	b.reserving = 0
	var (
		lim      *rules.Limiter
		capacity int64
		err      error
	)
	for i := range b.Requests {
		p := &b.Requests[i]
		if lim == nil || p.Limit != lim.Name() {
			if lim, err = s.limiter(p.Limit); err == nil {
				capacity = lim.Limit().Capacity()
			}
		}
		switch {
		case err != nil:
		case p.Cost > capacity:
			err = neverFits(lim)
		case p.Reserve && lim.Engine() == nil:
			err = withStatus(fasthttp.StatusUnprocessableEntity, fmt.Errorf("limit %q cannot reserve: %w", lim.Name(), rules.ErrShared))
		case p.Reserve:
			b.reserving++
		}
		if err != nil {
			return fmt.Errorf("requests[%d]: %w", i, err)
		}
		b.keys[i] = p.EngineKey()
		b.claims[i] = rules.Claim{Limiter: lim, Key: b.keys[i], Cost: p.Cost, Reserve: p.Reserve}
	}
	return nil
}

func resize[T any](s []T, n int) []T { return slices.Grow(s[:0], n)[:n] }

// decideEach goes in order, giving each run of like takes to TakeBatch.
func (b *batchWork) decideEach() {
	for i, end := 0, 0; i < len(b.claims); i = end {
		c := &b.claims[i]
		end = i + 1
		if c.Reserve {
			b.holds[i], b.results[i], _ = c.Limiter.Reserve(c.Key, c.Cost) // resolveBatch ruled out ErrShared
			continue
		}
		for end < len(b.claims) && b.claims[end].Limiter == c.Limiter && b.claims[end].Cost == c.Cost && !b.claims[end].Reserve {
			end++
		}
		c.Limiter.TakeBatch(b.keys[i:end], c.Cost, b.results[i:end])
	}
}

// tightest returns the result with the longest wait, else the least remaining.
func (b *batchWork) tightest() *rules.Result {
	best := &b.results[0]
	for i := range b.results {
		if r := &b.results[i]; r.RetryAfter > best.RetryAfter || r.RetryAfter == best.RetryAfter && r.Remaining < best.Remaining {
			best = r
		}
	}
	return best
}

func (s *Server) decideTogether(ctx *fasthttp.RequestCtx, b *batchWork) error {
	binding, err := rules.TakeAll(b.claims, b.results, b.holds)
	if err == nil && b.results[binding].RetryAfter == engine.Never {
		err = fmt.Errorf("requests[%d], with the others on its key: %w", binding, neverFits(b.claims[binding].Limiter))
	}
	if err != nil {
		s.reservations.Release(b.reserving)
		return withStatus(fasthttp.StatusUnprocessableEntity, err)
	}
	verdict := &b.results[binding]
	if !verdict.Allowed {
		// Nothing was charged, so no entry may get an id.
		s.reservations.Release(b.reserving)
		b.reserving = 0
	}
	body := verdict.AppendJSON(takeBody(ctx))
	body = strconv.AppendInt(append(body[:len(body)-1], `,"binding":`...), int64(binding), 10)
	answer(ctx, verdict, s.appendResults(append(body, ','), b))
	return nil
}

// appendResults ends an open JSON object with its "results".
func (s *Server) appendResults(dst []byte, b *batchWork) []byte {
	dst = append(dst, `"results":[`...)
	for i := range b.results {
		if b.reserving > 0 && b.claims[i].Reserve {
			dst = s.appendReserved(dst, &b.results[i], b.holds[i], &b.Requests[i])
		} else {
			dst = b.results[i].AppendJSON(dst)
		}
		dst = append(dst, ',')
	}
	return append(dst[:len(dst)-1], "]}"...)
}
