package resp

import (
	"time"

	"github.com/weir/weir/engine"
	"github.com/weir/weir/internal/units"
	"github.com/weir/weir/internal/view"
	"github.com/weir/weir/server/internal/front/httpapi/wire"
	"github.com/weir/weir/server/internal/limits"
	"github.com/weir/weir/server/internal/service"
)

// The commands on named limits have the parameters of the HTTP API's routes, and its parser.

const rateFields = wire.BudgetFields &^ (wire.LimitField | wire.KeyField)

// readCall reads "limit key", and then options. The word CLIENT says that the key is a client's id.
func (c *conn) readCall(args [][]byte, allowed wire.Field) error {
	p := &c.params
	p.Reset()
	p.Limit, p.Key = view.String(args[0]), view.String(args[1])
	if err := service.CheckKey("key", p.Key); err != nil {
		return err
	}
	err := c.readOptions(args[2:], rateFields|allowed)
	if err != nil && is(args[1], "client") {
		return invalid("CLIENT comes after the id, as in: tokens acme CLIENT COST 5")
	}
	return err
}

func (c *conn) readOptions(args [][]byte, allowed wire.Field) error {
	for p := &c.params; len(args) > 0; args = args[1:] {
		name, value := lower(args[0]), p.Key
		if name != "client" {
			if args = args[1:]; len(args) == 0 {
				return invalid("%s needs a name before it or a value after it, as in COST 5", quote(view.Bytes(name)))
			}
			value = view.String(args[0])
		}
		if err := p.Set(name, value, allowed); err != nil {
			return err
		}
	}
	return nil
}

// lower changes word in place.
func lower(word []byte) string {
	for i, b := range word {
		if b-'A' <= 'Z'-'A' {
			word[i] |= 0x20
		}
	}
	return view.String(word)
}

// queue returns the command that adds a call with that verb to the pipeline.
func queue(verb limits.Verb, options wire.Field) func(*conn, [][]byte) error {
	return func(c *conn, args [][]byte) error {
		if err := c.readCall(args, options); err != nil {
			return err
		}
		err := c.server.svc.Queue(&c.pipeline, verb, &c.params.Call)
		if err != nil && service.KindOf(err) == service.Busy {
			c.flush() // earlier calls have room set aside for reservations, which those that are denied give back
			err = c.server.svc.Queue(&c.pipeline, verb, &c.params.Call)
		}
		return err
	}
}

func (c *conn) settle(args [][]byte) error {
	c.params.Reset()
	c.params.Cost = service.NoCost
	if err := c.readOptions(args[1:], wire.CostField); err != nil {
		return err
	}
	settled, err := c.server.svc.Settle(view.String(args[0]), c.params.Cost)
	if err == nil {
		c.out = appendBool(c.out, settled)
	}
	return err
}

func (c *conn) renew(args [][]byte) error {
	c.params.Reset()
	if err := c.readOptions(args[1:], wire.TTLField); err != nil {
		return err
	}
	return c.ok(c.server.svc.Renew(view.String(args[0]), c.params.TTL))
}

func (c *conn) appendDecided(dst []byte, i int) []byte {
	return appendResult(appendArray(dst, resultLen), &c.pipeline.Results[i])
}

func (c *conn) appendReserved(dst []byte, i int) []byte {
	dst = appendResult(appendArray(dst, resultLen+1), &c.pipeline.Results[i])
	if id := c.pipeline.IDs[i]; id != (service.ID{}) {
		var text [128]byte
		return appendBulk(dst, id.Append(text[:0]))
	}
	return c.appendNull(dst)
}

func (c *conn) appendUsage(dst []byte, i int) []byte {
	usage := c.pipeline.Usages[i]
	if c.pipeline.Claims[i].Limiter.Unlimited() {
		usage.Capacity = -1
	}
	return appendInt(appendInt(appendInt(appendArray(dst, 3), usage.Used), usage.Capacity), millis(usage.ResetAfter))
}

const resultLen = 6

// appendResult appends CL.THROTTLE's five integers, but with times in milliseconds, and then the delay.
func appendResult(dst []byte, r *limits.Result) []byte {
	capacity, remaining, retry := int64(-1), int64(-1), int64(-1)
	if !r.Limiter.Unlimited() {
		capacity, remaining = r.Limiter.Limit().Capacity(), r.Remaining
	}
	if !r.Allowed && r.RetryAfter != engine.Never {
		retry = millis(r.RetryAfter)
	}
	dst = appendInt(appendInt(appendBool(dst, !r.Allowed), capacity), remaining)
	return appendInt(appendInt(appendInt(dst, retry), millis(r.ResetAfter)), millis(r.Delay))
}

func millis(d time.Duration) int64 { return units.RoundUp(d, time.Millisecond) }
