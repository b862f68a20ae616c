//go:build integration && unix

package redistest

import (
	"bytes"
	"context"
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

// A Relay passes connections on to a server, as a network would: late, or not at all.
type Relay struct {
	// Addr is what clients connect to.
	Addr string

	target    atomic.Pointer[string]
	roundTrip atomic.Int64
	frozen    atomic.Bool
	running   sync.WaitGroup
}

// StartRelay puts the address at the distance of one round trip.
func StartRelay(t testing.TB, target string, roundTrip time.Duration) *Relay {
	t.Helper()
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	r := &Relay{Addr: l.Addr().String()}
	r.PointAt(target)
	r.SetRoundTrip(roundTrip)
	// Not the test's context, which ends before the cleanups of the relay's clients have run.
	ctx, cancel := context.WithCancel(context.Background())
	r.running.Go(func() {
		for client, err := l.Accept(); err == nil; client, err = l.Accept() {
			r.running.Go(func() { r.serve(ctx, client) })
		}
	})
	t.Cleanup(func() {
		cancel()
		_ = l.Close()
		r.running.Wait()
	})
	return r
}

// SetRoundTrip changes the delay of what is sent from now on.
func (r *Relay) SetRoundTrip(d time.Duration) { r.roundTrip.Store(int64(d)) }

// PointAt sends new connections to another address, as a changed DNS record would. Those that are
// open stay where they are.
func (r *Relay) PointAt(target string) { r.target.Store(&target) }

// Freeze holds back all traffic, and keeps the connections open.
func (r *Relay) Freeze() { r.frozen.Store(true) }

// Thaw ends a Freeze, and delivers what was held back.
func (r *Relay) Thaw() { r.frozen.Store(false) }

func (r *Relay) serve(ctx context.Context, client net.Conn) {
	defer client.Close()
	server, err := net.Dial("tcp", *r.target.Load())
	if err != nil {
		return
	}
	defer server.Close()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	r.running.Go(func() { r.pass(ctx, client, server); cancel() })
	r.running.Go(func() { r.pass(ctx, server, client); cancel() })
	<-ctx.Done()
}

// pass delivers each read half a round trip after it was made, without holding up the next.
func (r *Relay) pass(ctx context.Context, from, to net.Conn) {
	type packet struct {
		data []byte
		due  time.Time
	}
	packets := make(chan packet, 4096)
	r.running.Go(func() {
		defer close(packets)
		buf := make([]byte, 64<<10)
		for n, err := from.Read(buf); err == nil; n, err = from.Read(buf) {
			select {
			case packets <- packet{bytes.Clone(buf[:n]), time.Now().Add(time.Duration(r.roundTrip.Load()) / 2)}:
			case <-ctx.Done():
			}
		}
	})
	for p := range packets {
		time.Sleep(time.Until(p.due))
		for r.frozen.Load() && ctx.Err() == nil {
			time.Sleep(5 * time.Millisecond)
		}
		if _, err := to.Write(p.data); err != nil {
			return
		}
	}
}
