package ledger

import (
	"math"
	"time"

	"github.com/weir/weir/engine"
)

// A Deferred is an Op that waits for Redis, in a form that any node can send at any later time, and
// that counts once however often it is sent. Its times count from when it was made. The names of its
// fields, and of theirs, are part of the state file's format, as are the values of Verb and OpenKind.
type Deferred struct {
	// A settlement or a renewal has only these.
	Ticket string
	Verb   Verb
	Cost   int64

	Once                     ID
	Key                      string
	Algorithm                engine.Algorithm
	Capacity, TickRate, Unit int64
	Periods                  [4]int64
	Tracks                   bool
	Debt                     Debt
	Refunds                  []deferredRefund
	Closes                   []Member
	Filings                  []Open // of kind OpenFiled
}

// A Debt is units that were admitted without Redis, and that their key rests off while they wait.
type Debt struct {
	Units    int64
	Rests    time.Duration // until none is left
	Interval float64       // the nanoseconds between one unit's going and the next's; 0 if all go at once
}

func (d Debt) after(waited time.Duration) int64 {
	if waited >= d.Rests {
		return 0
	} else if d.Interval == 0 {
		return d.Units
	}
	return int64(min(float64(d.Units), math.Ceil(float64(d.Rests-waited)/d.Interval)))
}

type deferredRefund struct {
	Units, Generation, At, Used, Returned, Serial int64
	Booked                                        bool
}

// Defer takes an Op that has a Ticket, or else the verb Tell. The debt stands for that one's Charge.
func Defer(op *Op, debt Debt) *Deferred {
	if op.Ticket != nil {
		return &Deferred{Key: op.Key, Ticket: op.Ticket.String(), Verb: op.Verb, Cost: op.Cost}
	}
	p := op.Params
	d := &Deferred{
		Once: NewID(), Key: op.Key, Algorithm: p.algorithm, Capacity: p.capacity, TickRate: p.tickRate, Unit: p.unit,
		Periods: op.Periods, Tracks: op.Tracks, Debt: debt, Closes: op.Closes,
	}
	for _, g := range op.Refunds {
		r := g.Receipt
		d.Refunds = append(d.Refunds, deferredRefund{g.Units, r.Generation, r.at, r.used, r.returned, r.serial, g.Booked})
	}
	for _, o := range op.Opens {
		if o.Kind == OpenFiled {
			d.Filings = append(d.Filings, o)
		}
	}
	return d
}

// Valid reports whether a Deferred that was read from a file can be sent.
func (d *Deferred) Valid() bool {
	if d.Ticket != "" {
		return ParseTicket(d.Ticket) != nil && (d.Verb == Settle || d.Verb == Renew)
	}
	return scripts[d.Algorithm].Source != ""
}

// Op returns what to send once it has waited so long. Nobody may send it more than left from now.
func (d *Deferred) Op(waited, left time.Duration) Op {
	if d.Ticket != "" {
		op := ParseTicket(d.Ticket).Op(d.Verb, d.Cost)
		if op.Late = true; d.Verb == Renew {
			op.Cost = max(1, d.Cost-waited.Microseconds())
		}
		return op
	}
	m := &More{Once: d.Once, OnceFor: left + TicketGrace, Periods: d.Periods, Tracks: d.Tracks, Charge: d.Debt.after(waited), Closes: d.Closes}
	for _, r := range d.Refunds {
		m.Refunds = append(m.Refunds, Grant{r.Units, Receipt{r.Generation, r.At, r.Used, r.Returned, r.Serial}, r.Booked})
	}
	if m.Tracks && m.Charge > 0 {
		m.Opens = append(m.Opens, Open{Member: Member{d.Once, m.Charge}, Kind: OpenDoubt})
	}
	for _, o := range d.Filings {
		if o = Filing(o.Member, o.TicketTTL-waited, d.Algorithm); m.Charge >= o.Units {
			o.Kind = OpenHold // this Op charges all its units, so its ticket may refund them
		}
		m.Opens = append(m.Opens, o)
	}
	return Op{Key: d.Key, Params: &Params{d.Algorithm, d.Capacity, d.TickRate, d.Unit}, Verb: Tell, More: m}
}
