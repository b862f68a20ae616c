package listen

import (
	"container/list"
	"errors"
	"net"
	"sync"
	"sync/atomic"
	"time"
)

// Bounded is a listener that serves at most Max connections. It yields *Conn.
//
// Two rules hold at its bounds. No connection is dropped unanswered, since a
// proxy would take that for an outage and let its client through. And whoever
// has waited longest makes way, so holding on to room keeps nobody else out.
type Bounded struct {
	net.Listener
	Max      int
	Timeouts Timeouts
	Refusal  []byte      // sent to a connection that there is no room for
	OnError  func(error) // told of a failed accept, which is then retried
	// ReadAhead is how much input the connections may take in, all together, while their writes are held up.
	ReadAhead int64

	ahead   atomic.Int64
	refused atomic.Int64
	closing atomic.Bool

	// mu guards the lists, which hold *Conn, oldest first. An open connection is
	// in one of the first three.
	mu        sync.Mutex
	strangers list.List // served, but yet to show a right to be
	admitted  list.List
	leaving   list.List // being refused or drained
	bulky     list.List // served, and holding a large buffer that nobody vouches for
}

// maxLeaving is far above what a proxy leaves unread, as it closes once it has its answer.
var maxLeaving = min(4096, MaxFiles()/8)

func (b *Bounded) maxBulky() int { return max(b.Max/32, 32) }

// Open returns the number of connections being served.
func (b *Bounded) Open() int64 {
	b.mu.Lock()
	defer b.mu.Unlock()
	return int64(b.strangers.Len() + b.admitted.Len())
}

// Refused returns the number of connections turned away so far.
func (b *Bounded) Refused() int64 { return b.refused.Load() }

// Closing reports whether Close has been called.
func (b *Bounded) Closing() bool { return b.closing.Load() }

// Accept fails only once the listener is closed: running out of descriptors
// passes, and must not end the daemon.
func (b *Bounded) Accept() (net.Conn, error) {
	for {
		raw, err := b.Listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return nil, err
		} else if err != nil {
			b.OnError(err)
			time.Sleep(10 * time.Millisecond)
			continue
		}
		c := &Conn{Conn: raw, Ends: EndsOf(raw), owner: b}
		c.arm(b.Timeouts.tick())
		if b.seat(c) {
			return c, nil
		}
		go c.Close()
	}
}

// seat adds c to the strangers, and reports whether it may stay.
func (b *Bounded) seat(c *Conn) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	c.place.move(c, &b.strangers)
	if b.strangers.Len()+b.admitted.Len() > b.Max {
		b.refuse(oldest(&b.strangers))
	}
	return !c.refused.Load()
}

// refuse takes c's place away. Its reads fail from now on, and its Close sends the refusal.
func (b *Bounded) refuse(c *Conn) {
	b.refused.Add(1)
	c.refused.Store(true)
	_ = c.SetReadDeadline(time.Now())
	b.dismiss(c)
}

func (b *Bounded) dismiss(c *Conn) {
	c.bulk.move(c, nil)
	c.place.move(c, &b.leaving)
	if b.leaving.Len() > maxLeaving {
		oldest(&b.leaving).hurry()
	}
}

// Close stops accepting. Reads then fail on connections that are between requests.
func (b *Bounded) Close() error {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.closing.Store(true)
	for _, served := range []*list.List{&b.strangers, &b.admitted} {
		for e := served.Front(); e != nil; e = e.Next() {
			_ = e.Value.(*Conn).SetReadDeadline(time.Now().Add(closingTick))
		}
	}
	for b.leaving.Len() > 0 {
		oldest(&b.leaving).hurry()
	}
	return b.Listener.Close()
}

func oldest(l *list.List) *Conn { return l.Front().Value.(*Conn) }

// place is a connection's entry in a list, or in none.
type place struct {
	in *list.List
	at *list.Element
}

func (p *place) move(c *Conn, to *list.List) {
	if p.in != nil {
		p.in.Remove(p.at)
	}
	if p.in = to; to != nil {
		p.at = to.PushBack(c)
	}
}
