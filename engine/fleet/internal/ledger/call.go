package ledger

import (
	"encoding/binary"
	"fmt"
	"math"
	"time"
)

// A Call is one run of a script on one key. It refunds, then charges, then takes the costs that
// fit, and then, if all of them did, a lease.
type Call struct {
	Key     string
	Params  *Params
	Refunds []Grant
	Charge  int64 // counted even beyond the capacity
	Costs   []int64
	Peek    bool // judge the costs but take nothing
	Lease   LeaseRequest

	Reply Reply // set by Ledger.Run
	Err   error // set by Ledger.Run, in place of Reply
}

// FirstKey returns one of the call's keys, which tells its server.
func (c *Call) FirstKey() string { return c.Key }

// request returns the call's script, with its KEYS and its ARGV.
func (c *Call) request() (s *script, keys []string, args [][]byte) {
	header, refunds, costs := c.encode()
	return c.Params.script, []string{c.Key}, [][]byte{header, refunds, costs}
}

// A LeaseRequest asks for units beyond a call's costs. Of the units still free after the costs, it
// is granted min(Units, free, max(free/Divisor, Floor)).
type LeaseRequest struct {
	Units, Divisor, Floor int64
	Taper                 time.Duration // in this last part of a window, Units shrinks with the time left
}

// A Grant is units that a call took, with the receipt that is needed to refund them.
type Grant struct {
	Units   int64
	Receipt Receipt
}

// A Receipt is the key's state just after a grant. From it a script tells how much of the grant
// still counts against the key, so that a refund never returns units that time has returned already.
type Receipt struct {
	Generation         int64 // differs once the key has expired, been lost or begun a new window
	at, used, returned int64
}

// A Reply is the outcome of a Call.
type Reply struct {
	Free    int64         // units that were free before the costs
	Leased  int64         // units granted beyond the costs
	Wait    time.Duration // until the least refused cost fits; if none was refused, until 1 does
	Reset   time.Duration // until the key is fully rested
	Receipt Receipt
}

// Admit works out which costs the script took, since the reply does not list them: in order, each
// that fits. It returns their sum, and the cost that Wait refers to.
func (r *Reply) Admit(costs []int64) (taken, waitsFor int64) {
	for _, cost := range costs {
		if cost <= r.Free-taken {
			taken += cost
		} else if waitsFor == 0 || cost < waitsFor {
			waitsFor = cost
		}
	}
	return taken, max(waitsFor, 1)
}

const (
	wordSize    = 8
	headerWords = 9
	grantWords  = 5
	replyWords  = 8
)

func pack(dst []byte, numbers ...int64) []byte {
	for _, n := range numbers {
		dst = binary.LittleEndian.AppendUint64(dst, math.Float64bits(float64(n)))
	}
	return dst
}

// encode returns the three arguments that call.lua reads.
func (c *Call) encode() (header, refunds, costs []byte) {
	taking := int64(1)
	if c.Peek {
		taking = 0
	}
	header = pack(make([]byte, 0, wordSize*(headerWords+grantWords*len(c.Refunds)+len(c.Costs))),
		c.Params.capacity, c.Params.tickRate, c.Params.unit, taking, c.Charge,
		c.Lease.Units, max(c.Lease.Divisor, 1), c.Lease.Floor, c.Lease.Taper.Microseconds())
	refunds = header[len(header):]
	for _, g := range c.Refunds {
		refunds = pack(refunds, g.Units, g.Receipt.Generation, g.Receipt.at, g.Receipt.used, g.Receipt.returned)
	}
	return header, refunds, pack(refunds[len(refunds):], c.Costs...)
}

func (c *Call) decode(reply string) error {
	if len(reply) != replyWords*wordSize {
		return fmt.Errorf("a script's reply has %d bytes, not %d", len(reply), replyWords*wordSize)
	}
	var n [replyWords]int64
	for i := range n {
		n[i] = int64(math.Float64frombits(binary.LittleEndian.Uint64([]byte(reply[i*wordSize : (i+1)*wordSize]))))
	}
	c.Reply = Reply{
		Free:    n[0],
		Leased:  n[1],
		Wait:    time.Duration(n[2]) * time.Microsecond,
		Reset:   time.Duration(n[3]) * time.Microsecond,
		Receipt: Receipt{n[4], n[5], n[6], n[7]},
	}
	return nil
}
