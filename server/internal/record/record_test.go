package record

import (
	"fmt"
	"math"
	"net/netip"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/weir/weir/clock"
	"github.com/weir/weir/internal/view"
)

var epoch = time.Date(2027, 1, 1, 14, 5, 0, 0, time.UTC)

func noTally(Event, int64) {}

func all(r *Record) []*Entry { return r.Find(math.MaxInt, func(*Entry) bool { return true }) }

func count(r *Record, key string) (n int64) {
	for _, e := range r.Find(math.MaxInt, func(e *Entry) bool { return e.Key == key }) {
		n += e.Count
	}
	return n
}

func TestRepeatsFoldUntilAMinutesPause(t *testing.T) {
	clk := clock.NewManual(epoch)
	var copied []int64
	r := New(clk, noTally)
	r.CopyTo(func(e *Entry) { copied = append(copied, e.Count) })
	for i, pause := range []time.Duration{0, time.Second, time.Minute, 0, time.Minute + time.Second} {
		clk.Advance(pause)
		r.Add(&Event{Limit: "api", Key: "alice", Path: fmt.Sprint("/", i)})
		if i%2 == 1 {
			r.Collect()
		}
	}
	var got []string
	for _, e := range all(r) {
		got = append(got, fmt.Sprint(e.Path, " ", e.Count, " ", time.Duration(e.First-epoch.UnixNano()), " ", time.Duration(e.Last-epoch.UnixNano())))
	}
	if want := "[/0 4 0s 1m1s /4 1 2m2s 2m2s] [2 2 1]"; fmt.Sprint(got, copied) != want {
		t.Errorf("got %v %v, want %s", got, copied, want)
	}
}

func TestWhatDiffersDoesNotFold(t *testing.T) {
	r := New(clock.NewManual(epoch), noTally)
	events := []Event{
		{}, {Outcome: Shadowed}, {Limit: "a"}, {Rule: "b", Limit: "a"}, {Key: "a"}, {Client: "a"},
		{Addr: netip.MustParseAddr("192.0.2.1")}, {Addr: netip.MustParseAddr("192.0.2.2")},
		{Addr: netip.MustParseAddr("2001:db8:0:1::1")}, {Addr: netip.MustParseAddr("2001:db8:0:2::1")},
	}
	for i := range events {
		r.Add(&events[i])
	}
	r.Add(&Event{Addr: netip.MustParseAddr("2001:db8:0:2::2")}) // the same /64
	if got := len(all(r)); got != len(events) {
		t.Errorf("%d entries, want %d", got, len(events))
	}
}

func TestTextIsCopiedAndBoundedAndHasNoQuery(t *testing.T) {
	long := "/" + strings.Repeat("x", 60_000)
	for target, want := range map[string]string{"/a?token=s": "/a", "/a#s": "/a", "/a;jsessionid=s?b": "/a", long: long[:maxPath]} {
		r, buf := New(clock.NewManual(epoch), noTally), []byte(target)
		r.Add(&Event{Path: view.String(buf), Method: long, Client: long})
		clear(buf)
		if e := all(r)[0]; e.Path != want || len(e.Method) != maxMethod || len(e.Client) != maxClient {
			t.Errorf("%.30s is kept as %.30q, with %d and %d bytes of method and client", target, e.Path, len(e.Method), len(e.Client))
		}
	}
}

func TestAFloodDisplacesNoQuietCustomer(t *testing.T) {
	abuser := netip.MustParseAddr("198.51.100.1")
	for name, c := range map[string]struct {
		flood func(i int) Event
		// during is a customer whom the flood must not displace even if it is denied meanwhile.
		during Event
	}{
		"paths":       {func(i int) Event { return Event{Key: "k", Addr: abuser, Path: fmt.Sprint("/", i)} }, Event{}},
		"one address": {func(i int) Event { return Event{Key: fmt.Sprint(i), Addr: abuser} }, Event{}},
		"one client":  {func(i int) Event { return Event{Key: fmt.Sprint(i), Client: "evil"} }, Event{Client: "acme"}},
		"one IPv6 network": {func(i int) Event {
			return Event{Addr: netip.AddrFrom16([16]byte{0x20, 1, 6: byte(i >> 8), 7: byte(i)})}
		}, Event{}},
		"a botnet": {func(i int) Event {
			return Event{Addr: netip.AddrFrom4([4]byte{10, byte(i >> 16), byte(i >> 8), byte(i)})}
		}, Event{Client: "acme"}},
		"keys of the API": {func(i int) Event { return Event{Key: fmt.Sprint(i)} }, Event{Limit: "other"}},
	} {
		t.Run(name, func(t *testing.T) {
			clk := clock.NewManual(epoch)
			r := New(clk, noTally)
			r.Add(&Event{Key: "before"})
			r.Collect()
			const minutes, perMinute = 90, 500 // more than all the rings hold
			for i := range minutes * perMinute {
				if i%perMinute == 0 {
					r.Collect()
					clk.Advance(time.Minute + time.Second)
				}
				if r.Add(new(c.flood(i))); i == 2*perMinute-1 {
					r.Collect()
					c.during.Key = "during"
					r.Add(&c.during)
				}
			}
			if before, during := count(r, "before"), count(r, "during"); before != 1 || during != 1 {
				t.Errorf("%d denials are left from before the flood, and %d from during it", before, during)
			}
			if kept := len(all(r)); kept >= minutes*perMinute || len(r.history.latest) > kept {
				t.Errorf("%d entries are kept, and %d indexed", kept, len(r.history.latest))
			}
		})
	}
}

func TestOneSourceCannotFillTheInbox(t *testing.T) {
	var tallied int64
	r := New(clock.NewManual(epoch), func(_ Event, n int64) { tallied += n })
	const flood, customers = 30_000, 100
	for i := range flood {
		r.Add(&Event{Key: fmt.Sprint(i), Client: "evil"})
	}
	for i := range customers {
		r.Add(&Event{Key: "customer", Client: fmt.Sprint(i)})
	}
	// One in 1,024 shares the abuser's set.
	if n := count(r, "customer"); n < customers-5 {
		t.Errorf("%d of %d customers were recorded", n, customers)
	}
	if dropped := r.Find(1, func(e *Entry) bool { return e.Outcome == Dropped }); len(dropped) != 1 || dropped[0].Count != r.Dropped() || r.Dropped() < flood-(sets+1)*ways {
		t.Errorf("%d were dropped, and the record says %v", r.Dropped(), dropped)
	}
	if tallied != flood+customers {
		t.Errorf("%d of %d events were tallied", tallied, flood+customers)
	}
}

func TestEveryEventIsCountedOnceWhileCollectionsRace(t *testing.T) {
	const callers, each, keys = 4, 20_000, 50
	counts := map[string]int64{}
	r := New(clock.NewCoarse(), noTally)
	r.CopyTo(func(e *Entry) { counts[e.Key+e.Path] += e.Count })
	var adding, collecting sync.WaitGroup
	for range callers {
		adding.Go(func() {
			for i := range each {
				r.Add(&Event{Key: fmt.Sprint(i % keys), Path: fmt.Sprint("/", i%keys)})
			}
		})
	}
	done := make(chan struct{})
	collecting.Go(func() {
		for r.Collect(); ; r.Collect() {
			select {
			case <-done:
				return
			default:
			}
		}
	})
	adding.Wait()
	close(done)
	collecting.Wait()
	r.Collect()
	for key := range keys {
		if got := counts[fmt.Sprint(key, "/", key)]; got != callers*each/keys {
			t.Errorf("key %d was counted %d times, want %d", key, got, callers*each/keys)
		}
	}
}
