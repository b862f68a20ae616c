package link

import (
	"cmp"
	"context"
	"errors"
	"net"
	"sync/atomic"
	"time"
)

const (
	// tick is how often a connection is looked at, and a refused one tried again.
	tick = 250 * time.Millisecond
	// redialPause keeps a server that refuses everyone, or hangs up, from being dialled in a tight loop.
	redialPause = 10 * time.Millisecond
	// quietTicks without traffic call for a heartbeat. Redis's shortest idle timeout is a second.
	quietTicks = 2
	// attemptEvery is when another attempt to connect begins beside those that have not ended. So a
	// slow handshake has all the time that it needs, and a frozen one delays nothing.
	attemptEvery = time.Second
	maxAttempts  = 16
	// followEvery is how often Sentinels are asked for the primary. One that they have replaced may
	// go on taking writes for ten seconds, which are then lost.
	followEvery = 2 * time.Second
	// sentinelAddr is the Addr of a go-redis client whose Dialer asks Sentinels.
	sentinelAddr = "FailoverClient"
)

// A server is one primary's address, and the connection to it.
type server struct {
	link    *Link
	addr    string
	state   atomic.Pointer[state] // stored only by keep
	doubted atomic.Bool           // a new connection may do better
	wanted  chan struct{}         // a caller is waiting for an attempt to connect
	stop    context.CancelFunc
}

// A state has a connection, or the reason why the last attempt failed, or neither while the first is under way.
type state struct {
	conn    *conn
	err     error
	changed chan struct{} // closed when another state has taken its place; nil in the last
}

func startServer(l *Link, addr string) *server {
	ctx, stop := context.WithCancel(l.ctx)
	s := &server{link: l, addr: addr, wanted: make(chan struct{}, 1), stop: stop}
	s.state.Store(&state{changed: make(chan struct{})})
	l.running.Go(func() { s.keep(ctx) })
	return s
}

// run sends the requests and waits for their answers.
func (s *server) run(deadline time.Time, requests []*Request, asking bool) {
	left := time.Until(deadline)
	if left <= 0 {
		fail(requests, ErrUnsent)
		return
	}
	timer := time.NewTimer(left)
	defer timer.Stop()
	f, err := s.send(timer.C, requests, asking)
	if err != nil {
		fail(requests, err)
		return
	}
	select {
	case <-f.landed:
	case <-timer.C:
		f.abandoned.Store(true)
	}
	for i, r := range requests {
		if a := &f.answers[i]; a.ready.Load() {
			r.Reply, r.Err = a.text, a.err
		} else {
			r.Err = ErrUnanswered
		}
	}
}

func fail(requests []*Request, err error) {
	for _, r := range requests {
		r.Err = err
	}
}

// send waits for a connection, until an attempt to make one fails. A failure from before the call
// does not count, since the server may be back.
func (s *server) send(late <-chan time.Time, requests []*Request, asking bool) (*flight, error) {
	for first := true; ; first = false {
		now := s.state.Load()
		if now.err != nil {
			if !first || now.changed == nil {
				return nil, now.err
			}
			select {
			case s.wanted <- struct{}{}:
			default:
			}
		}
		if now.conn != nil {
			if f, err := now.conn.send(requests, asking); !errors.Is(err, errClosed) {
				return f, err
			}
		}
		select {
		case <-now.changed:
		case <-late:
			return nil, cmp.Or(now.err, s.link.stillConnecting())
		}
	}
}

// set changes the state. Calls on the connection that it had still get their answers.
func (s *server) set(next *state) {
	old := s.state.Swap(next)
	close(old.changed)
	if old.conn != nil {
		s.link.running.Go(func() { old.conn.drain(s.link.timeout) })
	}
}

// keep is the server's goroutine. It replaces a connection that has died, fallen silent or been
// doubted; one that is still open stays in use until the next is ready.
func (s *server) keep(ctx context.Context) {
	defer s.set(&state{err: ErrUnsent})
	for ctx.Err() == nil {
		socket := s.connect(ctx)
		if socket == nil {
			return
		}
		c := newConn(socket, &s.link.running)
		s.doubted.Store(false)
		s.set(&state{conn: c, changed: make(chan struct{})})
		s.watch(ctx, c)
	}
}

// connect makes attempts until one succeeds, or returns nil when ctx ends.
func (s *server) connect(ctx context.Context) net.Conn {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	type outcome struct {
		socket net.Conn
		err    error
	}
	outcomes, attempts := make(chan outcome), 0
	var failed time.Time
	next := time.NewTimer(0)
	defer next.Stop()
	for first := true; ; {
		select {
		case <-ctx.Done():
			return nil
		case <-next.C:
			if next.Reset(attemptEvery); !first {
				s.link.cluster.doubtServer()
			}
			if first = false; attempts == maxAttempts {
				continue
			}
			attempts++
			// Not among the goroutines that Close waits for, since a client's Dialer may ignore ctx.
			go func() {
				socket, err := s.link.open(ctx, s.addr)
				select {
				case outcomes <- outcome{socket, err}:
				case <-ctx.Done():
					if err == nil {
						_ = socket.Close()
					}
				}
			}()
		case <-s.wanted:
			if attempts == 0 && !first {
				next.Reset(time.Until(failed.Add(redialPause)))
			}
		case o := <-outcomes:
			if attempts--; o.err == nil {
				return o.socket
			}
			if c := s.state.Load().conn; c == nil || !c.alive() {
				s.set(&state{err: o.err, changed: make(chan struct{})})
			}
			if failed = time.Now(); attempts == 0 {
				next.Reset(tick)
			}
		}
	}
}

// watch returns when the connection should be replaced, or ctx ends.
func (s *server) watch(ctx context.Context, c *conn) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	if s.addr == sentinelAddr {
		go s.follow(ctx, c)
	}
	ticker := time.NewTicker(tick)
	defer ticker.Stop()
	lifetime := s.link.options(s.addr).ConnMaxLifetime
	var seen, still, silent int64 // the replies so far; ticks without one; those of them when one was due
	for {
		select {
		case <-ctx.Done():
			return
		case <-c.dead:
			time.Sleep(time.Until(c.made.Add(redialPause)))
			return
		case <-ticker.C:
		}
		replies, due := c.progress()
		switch {
		case replies != seen:
			seen, still, silent = replies, 0, 0
		case due:
			silent++
		default:
			if still++; still == quietTicks {
				c.heartbeat()
			}
		}
		age := time.Since(c.made)
		if time.Duration(silent)*tick >= attemptEvery || s.doubted.Load() && age >= attemptEvery {
			s.link.cluster.doubtServer()
			return
		}
		if lifetime > 0 && age >= lifetime {
			return
		}
	}
}

// follow doubts the connection once Sentinels name another primary. The client keeps their addresses
// to itself, so the way to ask them is to dial.
func (s *server) follow(ctx context.Context, c *conn) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(followEvery):
		}
		if socket, err := dial(ctx, s.link.options(s.addr)); err == nil {
			if socket.RemoteAddr().String() != c.socket.RemoteAddr().String() && ctx.Err() == nil {
				s.doubted.Store(true)
			}
			_ = socket.Close()
		}
	}
}
