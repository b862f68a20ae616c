package ledger

import (
	"encoding/binary"
	"errors"
	"math"
	"time"

	"github.com/weir/weir/engine"
	"github.com/weir/weir/engine/fleet/internal/link"
)

// A Call is one run of a script, which does its Ops in order.
type Call struct {
	Ops []*Op
	At  int64 // if not 0, the time that the script goes by in place of Redis's, in Unix microseconds
	Err error // set by Ledger.Run, in place of the replies
}

// maxOps bounds a Call, and so how long it keeps Redis from other clients: about half a millisecond.
const maxOps = 128

// Pack sorts ops into as few Calls as it can, by algorithm and by [Ledger.Slot]. Those on one key
// stay in order.
func Pack(ops []*Op, slot func(key string) int) []*Call {
	if len(ops) == 1 {
		return []*Call{{Ops: ops}}
	}
	type group struct {
		algorithm engine.Algorithm
		slot      int
	}
	var calls []*Call
	var last group
	var c *Call
	filling := map[group]*Call{}
	for i, op := range ops {
		if g := (group{op.algorithm(), slot(op.Key)}); g != last {
			last, c = g, filling[g]
		}
		if c == nil || len(c.Ops) == maxOps {
			c = new(Call)
			if last.slot == 0 {
				c.Ops = make([]*Op, 0, min(len(ops)-i, maxOps))
			}
			calls, filling[last] = append(calls, c), c
		}
		c.Ops = append(c.Ops, op)
	}
	return calls
}

func (op *Op) algorithm() engine.Algorithm {
	if op.Params == nil {
		return op.Ticket.Algorithm
	}
	return op.Params.algorithm
}

// FirstKey returns one of the call's keys, which tells its server.
func (c *Call) FirstKey() string { return c.Ops[0].Key }

const (
	wordSize       = 8
	plainOpSize    = 2 + 4*wordSize
	plainReplySize = 1 + 5*wordSize
	fullReplySize  = plainReplySize + 6*wordSize
)

// request returns the call's script, with its KEYS and its ARGV.
func (c *Call) request() (s link.Script, keys []string, args [][]byte) {
	keys = make([]string, 0, len(c.Ops))
	input := pack(make([]byte, 0, wordSize+plainOpSize*len(c.Ops)), c.At)
	for _, op := range c.Ops {
		input, keys = op.encode(input, keys)
	}
	return scripts[c.Ops[0].algorithm()], keys, [][]byte{input}
}

func pack(dst []byte, numbers ...int64) []byte {
	for _, n := range numbers {
		dst = binary.LittleEndian.AppendUint64(dst, math.Float64bits(float64(n)))
	}
	return dst
}

func flag(set bool) byte {
	if set {
		return 1
	}
	return 0
}

// encode appends what ops.lua reads.
func (op *Op) encode(dst []byte, keys []string) ([]byte, []string) {
	p, m := op.Params, op.More
	if p == nil {
		p = new(Params)
	}
	dst = pack(append(dst, byte(op.Verb), flag(m != nil)), p.capacity, p.tickRate, p.unit, op.Cost)
	if keys = append(keys, op.Key); m == nil {
		return dst, keys
	}

	dst = pack(dst, m.Ahead, m.Patience.Microseconds(), m.Charge, m.Lease.Units, max(m.Lease.Divisor, 1), m.Lease.Floor, m.Lease.Keep)
	for _, n := range [...]int{len(m.Refunds), len(m.Closes), len(m.Opens)} {
		dst = binary.LittleEndian.AppendUint32(dst, uint32(n))
	}
	tracks, calendar := m.Tracks && op.algorithm() != engine.Concurrent, m.Periods != [4]int64{}
	if dst = append(dst, flag(m.Reserves)|flag(tracks)<<1|flag(calendar)<<2|flag(m.Late)<<3|flag(m.OnceFor > 0)<<4); tracks {
		keys = append(keys, op.Key+":open")
	}
	if m.OnceFor > 0 {
		dst, keys = pack(dst, Microseconds(m.OnceFor)), append(keys, m.Once.key(op)+":once")
	}
	if calendar {
		dst = pack(dst, m.Periods[:]...)
	}
	for _, g := range m.Refunds {
		r := g.Receipt
		dst = append(pack(dst, g.Units, r.Generation, r.at, r.used, r.returned, r.serial), flag(g.Booked))
	}
	for _, member := range m.Closes {
		dst = pack(append(dst, member.ID[:]...), member.Units)
	}
	for _, o := range m.Opens {
		ttl := Microseconds(o.TicketTTL)
		if dst = append(pack(append(dst, o.ID[:]...), o.Units, Microseconds(o.Lasts), ttl), byte(o.Kind)); ttl > 0 {
			keys = append(keys, o.ID.key(op))
		}
	}
	if t := m.Ticket; t != nil {
		dst, keys = pack(append(dst, t.ID[:]...), t.due), append(keys, t.ID.key(op))
	}
	return dst, keys
}

// Microseconds rounds a duration up to the scripts' unit.
func Microseconds(d time.Duration) int64 { return int64((d + time.Microsecond - 1) / time.Microsecond) }

var errReplySize = errors.New("a script's reply has the wrong size")

// statusErrors are the statuses of ticket.lua.
var statusErrors = [...]error{nil, nil, ErrUnknownTicket, ErrSettled, ErrMistimed, ErrUnfiled}

func (c *Call) decode(reply string) error {
	size := wordSize
	for _, op := range c.Ops {
		size += op.replySize()
	}
	if len(reply) != size {
		return errReplySize
	}
	at, rest := word(reply, 0), reply[wordSize:]
	for _, op := range c.Ops {
		op.decode(rest, at)
		rest = rest[op.replySize():]
	}
	return nil
}

func (op *Op) replySize() int {
	if op.More == nil {
		return plainReplySize
	}
	return fullReplySize
}

func word(s string, i int) int64 {
	return int64(math.Float64frombits(binary.LittleEndian.Uint64([]byte(s[i*wordSize : (i+1)*wordSize]))))
}

func (op *Op) decode(reply string, at int64) {
	const recorded = 128
	status, s := reply[0]&^recorded, reply[1:]
	duration := func(i int) time.Duration { return time.Duration(word(s, i)) * time.Microsecond }
	op.Err = statusErrors[min(int(status), len(statusErrors)-1)]
	r := &op.Reply
	*r = Reply{At: at, Admitted: status == 1, Recorded: reply[0] >= recorded, Used: word(s, 0), Leased: word(s, 1), Wait: duration(2), Reset: duration(3)}
	if op.algorithm().IsBucket() {
		r.Delay = duration(4)
	} else {
		r.Left = duration(4)
	}
	if op.More != nil {
		r.Open, r.Receipt = word(s, 5), Receipt{word(s, 6), word(s, 7), word(s, 8), word(s, 9), word(s, 10)}
	}
}
