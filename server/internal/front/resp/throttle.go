package resp

import (
	"fmt"
	"strconv"
	"time"

	"github.com/weir/weir/engine"
	"github.com/weir/weir/internal/view"
	"github.com/weir/weir/server/internal/limits"
)

// cellError starts as redis-cell's errors do, since callers may look for that.
func cellError(message string) error { return &refusal{"Cell", "error: " + message, statusInvalid} }

// throttle is CL.THROTTLE key max_burst count period [quantity].
func (c *conn) throttle(args [][]byte) error {
	if len(args) != 4 && len(args) != 5 {
		return cellError("Usage: cl.throttle <key> <max_burst> <count per period> <period> [<quantity>]")
	}
	numbers := [4]int64{3: 1}
	for i, arg := range args[1:] {
		var ok bool
		if numbers[i], ok = parseInt(arg); !ok {
			return cellError(fmt.Sprintf("Couldn't parse as integer: %.64s", arg))
		}
	}
	bucket := limits.Throttle{MaxBurst: numbers[0], Count: numbers[1], Seconds: numbers[2]}
	if err := c.server.svc.QueueThrottle(&c.pipeline, c.database, args[0], bucket, numbers[3]); err != nil {
		return cellError(err.Error())
	}
	return nil
}

// parseInt leaves to strconv only what has a sign or could overflow.
func parseInt(text []byte) (n int64, ok bool) {
	i := 0
	for ; i < len(text) && text[i]-'0' <= 9; i++ {
		n = 10*n + int64(text[i]-'0')
	}
	if i == len(text) && i > 0 && i <= 18 {
		return n, true
	}
	n, err := strconv.ParseInt(view.String(text), 10, 64)
	return n, err == nil
}

func (c *conn) appendThrottled(dst []byte, i int) []byte {
	r := &c.pipeline.Results[i]
	if r.Allowed {
		dst = append(dst, "*5\r\n:0\r\n:"...)
	} else {
		dst = append(dst, "*5\r\n:1\r\n:"...)
	}
	dst = appendInt(append(append(dst, r.Limiter.Labels().Capacity...), '\r', '\n'), r.Remaining)
	if r.Allowed || r.RetryAfter == engine.Never {
		dst = append(dst, ":-1\r\n"...)
	} else {
		dst = appendInt(dst, cellSeconds(r.RetryAfter))
	}
	return appendInt(dst, cellSeconds(r.ResetAfter))
}

// cellSeconds rounds as redis-cell does: up, but not for less than a millisecond.
func cellSeconds(d time.Duration) int64 {
	return int64((uint64(d) + uint64(time.Second-time.Millisecond)) / uint64(time.Second))
}
