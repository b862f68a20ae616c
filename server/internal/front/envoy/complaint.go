package envoy

import (
	"log/slog"
	"net"
	"sync/atomic"
	"time"

	"google.golang.org/grpc/status"
)

// complaint logs one kind of call that limits nothing, once a minute at most. By default Envoy lets a request
// pass if its call is refused, so a wrong token or certificate would go as unnoticed as a misspelt domain.
type complaint struct {
	logger  *slog.Logger
	message string
	last    atomic.Pointer[time.Time]
}

func (c *complaint) log(from net.Addr, cause error) {
	if last := c.last.Load(); (last == nil || time.Since(*last) >= time.Minute) && c.last.CompareAndSwap(last, new(time.Now())) {
		c.logger.Warn(c.message, "from", from.String(), "cause", status.Convert(cause).Message())
	}
}
