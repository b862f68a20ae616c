package server

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"log/slog"
	"net"
	"os"
	"time"

	"github.com/valyala/fasthttp"

	"github.com/weir/weir/server/internal/listen"
)

const (
	maxHeaderBytes = 64 << 10 // twice what nginx accepts by default
	maxBodyBytes   = 1 << 20
	ioTimeout      = 10 * time.Second
	idleTimeout    = 5 * time.Minute // above the proxies' own, so that they close first
)

// NewHTTPServer returns a fasthttp server with the daemon's settings. With an
// empty handler it is the baseline for the daemon's speed. It has no timeouts,
// which the daemon keeps in its listener.
func NewHTTPServer(handler fasthttp.RequestHandler) *fasthttp.Server {
	return &fasthttp.Server{
		Handler:      handler,
		ErrorHandler: refuseUnreadable,
		// What fasthttp logs is per request and can quote the request.
		Logger:                       log.New(io.Discard, "", 0),
		ReadBufferSize:               maxHeaderBytes,
		WriteBufferSize:              16 << 10, // the answer to a batch of 100 in one write
		MaxRequestBodySize:           maxBodyBytes,
		DisablePreParseMultipartForm: true,
		NoDefaultServerHeader:        true,
		NoDefaultContentType:         true,
		LazyRequestTime:              true,
		CloseOnShutdown:              true,
	}
}

func refuseUnreadable(ctx *fasthttp.RequestCtx, err error) {
	var small *fasthttp.ErrSmallBuffer
	var network net.Error
	switch {
	case errors.As(err, &small):
		refuse(ctx, fasthttp.StatusRequestHeaderFieldsTooLarge, fmt.Errorf("the request line and headers exceed %d bytes", maxHeaderBytes))
	case errors.Is(err, fasthttp.ErrBodyTooLarge):
		refuse(ctx, fasthttp.StatusRequestEntityTooLarge, fmt.Errorf("the body exceeds %d bytes", maxBodyBytes))
	case errors.Is(err, os.ErrDeadlineExceeded), errors.As(err, &network) && network.Timeout():
		refuse(ctx, fasthttp.StatusRequestTimeout, fmt.Errorf("the request did not arrive within %v", ioTimeout))
	default:
		refuse(ctx, fasthttp.StatusBadRequest, errors.New("the request is not valid HTTP/1.1"))
	}
	if c, ok := ctx.Conn().(*listen.Conn); ok {
		c.Linger()
	}
}

// endpoint is one listener and the HTTP server on it.
type endpoint struct {
	name, addr string
	listener   *listen.Bounded
	http       *fasthttp.Server
}

func (s *Server) listen(name, addr string, table routes) error {
	if network, address := listen.Split(addr); network == "tcp" && s.cfg.Token == "" {
		// What was checked is what gets bound, whatever a second lookup would say.
		if at, err := net.ResolveTCPAddr(network, address); err == nil {
			if !at.IP.IsLoopback() {
				return fmt.Errorf("%s is not a loopback address, so it needs a token: set WEIR_TOKEN or --token-file", addr)
			}
			addr = at.String()
		}
	}
	ln, err := listen.Open(addr, s.cfg.SocketMode)
	if err != nil {
		return fmt.Errorf("%s listener: %w", name, err)
	}
	var full fasthttp.Response
	writeError(&full, fasthttp.StatusTooManyRequests, fmt.Errorf("the daemon is at its limit of %d connections", s.cfg.MaxConns))
	full.SetConnectionClose()
	var logged time.Time
	e := &endpoint{name: name, addr: listen.Format(ln.Addr()), http: NewHTTPServer(s.handler(table))}
	e.listener = &listen.Bounded{
		Listener: ln, Max: s.cfg.MaxConns, Refusal: []byte(full.String()),
		Timeouts: listen.Timeouts{IO: ioTimeout, Idle: idleTimeout},
		OnError: func(err error) {
			if time.Since(logged) > time.Minute {
				logged = time.Now()
				s.log.Error("cannot accept connections", "listener", name, "err", err)
			}
		},
	}
	e.http.Concurrency = max(fasthttp.DefaultConcurrency, 2*s.cfg.MaxConns) // so that ours is the limit met
	s.endpoints = append(s.endpoints, e)
	return nil
}

// serve accepts connections until ctx is done, then waits for requests in flight.
func (e *endpoint) serve(ctx context.Context, log *slog.Logger) error {
	defer context.AfterFunc(ctx, func() { _ = e.listener.Close() })()
	err := e.http.Serve(e.listener)
	grace, cancel := context.WithTimeout(context.Background(), shutdownGrace)
	defer cancel()
	if errors.Is(e.http.ShutdownWithContext(grace), context.DeadlineExceeded) {
		log.Warn("gave up waiting for slow clients", "listener", e.name, "connections", e.listener.Open())
	}
	return err
}
