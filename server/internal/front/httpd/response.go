package httpd

import (
	"encoding/json"
	"errors"

	"github.com/valyala/fasthttp"

	"github.com/weir/weir/server/internal/fastwire"
	"github.com/weir/weir/server/internal/limits"
	"github.com/weir/weir/server/internal/respond"
	"github.com/weir/weir/server/internal/service"
)

// JSON is the media type of every answer but the metrics.
const JSON = "application/json"

// ErrMediaType refuses a body that a route cannot read.
var ErrMediaType = errors.New("send the parameters in the query, as a form or as a JSON object")

func statusOf(err error) int {
	if errors.Is(err, ErrMediaType) {
		return fasthttp.StatusUnsupportedMediaType
	}
	return [...]int{
		service.Invalid:    fasthttp.StatusBadRequest,
		service.TooLarge:   fasthttp.StatusRequestEntityTooLarge,
		service.NotFound:   fasthttp.StatusNotFound,
		service.Impossible: fasthttp.StatusUnprocessableEntity,
		service.Conflict:   fasthttp.StatusConflict,
		service.Busy:       fasthttp.StatusTooManyRequests,
		service.Internal:   fasthttp.StatusInternalServerError,
	}[service.KindOf(err)]
}

// problem is the body of a refusal.
type problem struct {
	Error      string `json:"error"`
	Message    string `json:"message"`
	RetryAfter int    `json:"retryAfter,omitempty"`
	Listener   string `json:"listener,omitempty"` // tells a client that it has the wrong one
}

func (p problem) write(resp *fasthttp.Response, status int) {
	resp.Reset()
	if p.Error = fasthttp.StatusMessage(status); status == fasthttp.StatusTooManyRequests {
		p.RetryAfter = 1
		resp.Header.Set("Retry-After", "1")
	}
	resp.SetStatusCode(status)
	_ = WriteJSON(resp, p) // strings and numbers always encode
}

func refuse(ctx *fasthttp.RequestCtx, status int, cause error) {
	if x, ok := ctx.Conn().(*exchange); ok {
		x.lines = x.lines[:0]
	}
	problem{Message: cause.Error()}.write(&ctx.Response, status)
}

// Describe gives the answer the result's headers, which cannot then be read or changed. They
// need none of fasthttp's checks and copies, which take longer than the decision.
func Describe(ctx *fasthttp.RequestCtx, r *limits.Result) {
	x, ok := ctx.Conn().(*exchange)
	if !ok { // the request came through Server.Handler
		fastwire.SetHeaders(&ctx.Response.Header, r)
		return
	}
	x.lines = respond.AppendLines(x.lines, r)
}

// WriteJSON is for the routes where speed does not matter.
func WriteJSON[T any](resp *fasthttp.Response, body T) error {
	resp.Header.SetContentType(JSON)
	return json.NewEncoder(resp.BodyWriter()).Encode(body)
}

// BodyBuffer lends out the response's buffer, emptied, to append an answer to.
func BodyBuffer(ctx *fasthttp.RequestCtx) []byte { return ctx.Response.SwapBody(nil)[:0] }

// SendJSON hands back the buffer from BodyBuffer, now holding JSON.
func SendJSON(ctx *fasthttp.RequestCtx, body []byte) {
	ctx.SetContentType(JSON)
	ctx.Response.SwapBody(append(body, '\n'))
}
