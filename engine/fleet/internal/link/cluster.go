package link

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
)

const (
	// remapEvery spaces out the readings of the slot map while something is amiss.
	remapEvery = 500 * time.Millisecond
	// askedAtOnce is how many members are asked for the map, so that a frozen one delays nothing.
	askedAtOnce = 3
	// keptUnowning is how long a server with no slots stays after it was last named, as one that is
	// being given its first slot is.
	keptUnowning = 5 * time.Second
)

// A cluster knows the servers, and which of them has each slot. A Link with one address has one
// too, which stays idle unless that server turns out to be a member.
type cluster struct {
	link    *Link
	seeds   []string
	userMap func(context.Context) ([]redis.ClusterSlot, error) // the client's ClusterSlots; may be nil

	owners  atomic.Pointer[[numSlots]atomic.Pointer[server]] // nil until a map has been read
	failure atomic.Pointer[error]                            // of the last reading
	tried   chan struct{}                                    // closed once the first has ended
	doubted chan struct{}

	mu      sync.Mutex
	servers map[string]*server
	named   map[*server]time.Time
	members []string // replicas too
}

func (c *cluster) init(l *Link, seeds []string, userMap func(context.Context) ([]redis.ClusterSlot, error)) {
	c.link, c.seeds, c.userMap = l, seeds, userMap
	c.tried, c.doubted = make(chan struct{}), make(chan struct{}, 1)
	c.servers, c.named = map[string]*server{}, map[*server]time.Time{}
	l.running.Go(c.keep)
}

// server returns the server at an address, and connects to it if it is new. After Close it is nil.
func (c *cluster) server(addr string) *server {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.link.ctx.Err() != nil {
		return nil
	}
	if c.servers[addr] == nil {
		c.servers[addr] = startServer(c.link, addr)
	}
	c.named[c.servers[addr]] = time.Now()
	return c.servers[addr]
}

func (c *cluster) owner(key string) *server {
	if owners := c.owners.Load(); owners != nil {
		return owners[slotOf(key)].Load()
	}
	return nil
}

// move notes that the key's slot is now at addr. Others have probably moved with it.
func (c *cluster) move(key, addr string) *server {
	s := c.server(addr)
	if owners := c.owners.Load(); owners != nil {
		owners[slotOf(key)].Store(s)
	}
	c.doubt()
	return s
}

// doubt has the map read again.
func (c *cluster) doubt() {
	select {
	case c.doubted <- struct{}{}:
	default:
	}
}

// doubtServer does so for a member in trouble, whose slots may have failed over.
func (c *cluster) doubtServer() {
	if c.owners.Load() != nil {
		c.doubt()
	}
}

func (c *cluster) awaitMap(deadline time.Time) {
	if c.owners.Load() == nil {
		select {
		case <-c.tried:
		case <-time.After(time.Until(deadline)):
		}
	}
}

func (c *cluster) whyNoOwner() error {
	if c.doubt(); c.owners.Load() != nil {
		return errors.New("no member of the Cluster has the key's slot")
	}
	if err := c.failure.Load(); err != nil {
		return *err
	}
	return c.link.stillConnecting()
}

// keep is the cluster's goroutine. It reads the map whenever that is in doubt.
func (c *cluster) keep() {
	ctx, endFirst := c.link.ctx, sync.OnceFunc(func() { close(c.tried) })
	for {
		select {
		case <-ctx.Done():
			return
		case <-c.doubted:
		}
		if slots, err := c.read(ctx); err == nil {
			c.adopt(slots)
		} else if c.failure.Store(&err); c.link.home.Load() == nil {
			c.doubt() // with a home it may be a proxy that spreads the keys by itself, and needs no map
		}
		endFirst()
		select {
		case <-ctx.Done():
		case <-time.After(remapEvery):
		}
	}
}

// read returns the first map that it gets from the seeds and a few members.
func (c *cluster) read(ctx context.Context) (slots []redis.ClusterSlot, err error) {
	ctx, cancel := context.WithTimeout(ctx, replyPatience)
	defer cancel()
	if c.userMap != nil {
		return c.userMap(ctx)
	}
	c.mu.Lock()
	asked := slices.Concat(sample(c.seeds), sample(c.members))
	c.mu.Unlock()
	slices.Sort(asked)
	asked = slices.Compact(asked)
	type outcome struct {
		slots []redis.ClusterSlot
		err   error
	}
	outcomes := make(chan outcome, len(asked))
	for _, addr := range asked {
		go func() {
			slots, err := c.ask(ctx, addr)
			outcomes <- outcome{slots, err}
		}()
	}
	err = errors.New("the Cluster's client has no address")
	for range asked {
		select {
		case <-ctx.Done():
			return nil, c.link.stillConnecting()
		case o := <-outcomes:
			if err = o.err; err == nil {
				return o.slots, nil
			}
		}
	}
	return nil, err
}

func sample(addrs []string) (some []string) {
	for _, i := range rand.Perm(len(addrs))[:min(askedAtOnce, len(addrs))] {
		some = append(some, addrs[i])
	}
	return some
}

func (c *cluster) ask(ctx context.Context, addr string) (slots []redis.ClusterSlot, err error) {
	socket, err := c.link.handshake(ctx, addr, func(client *redis.Client) error {
		slots, err = client.ClusterSlots(ctx).Result() //nolint:staticcheck // Redis 6.2 has no CLUSTER SHARDS
		if refusal, _ := asRefusal(err); strings.HasPrefix(string(refusal), "ERR ") {
			return fmt.Errorf("the server is not a member of a Cluster; give its address alone, without addr (%s)", refusal.Error())
		}
		if err == nil && len(slots) == 0 {
			return errors.New("the Cluster has no slots yet")
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	_ = socket.Close()
	for _, slot := range slots {
		for i, member := range slot.Nodes {
			slot.Nodes[i].Addr = reachable(member.Addr, addr)
		}
	}
	return slots, nil
}

// adopt puts a map in force, and lets go of the servers that are no longer in it.
func (c *cluster) adopt(slots []redis.ClusterSlot) {
	owners, owning := new([numSlots]atomic.Pointer[server]), map[*server]bool{}
	var members []string
	for _, slot := range slots {
		if len(slot.Nodes) == 0 {
			continue
		}
		s := c.server(slot.Nodes[0].Addr)
		owning[s] = true
		for i := max(slot.Start, 0); i <= min(slot.End, numSlots-1); i++ {
			owners[i].Store(s)
		}
		for _, member := range slot.Nodes {
			members = append(members, member.Addr)
		}
	}
	c.owners.Store(owners)
	c.link.whole.Store(false)
	c.link.home.Store(nil)

	c.mu.Lock()
	defer c.mu.Unlock()
	slices.Sort(members)
	c.members = slices.Compact(members)
	for s, named := range c.named {
		if !owning[s] && time.Since(named) > keptUnowning {
			s.stop()
			delete(c.servers, s.addr)
			delete(c.named, s)
		}
	}
}

// reachable returns the address that a member named. One with no host, or on loopback, is on the
// host of the member that named it.
func reachable(addr, namedBy string) string {
	i := strings.LastIndexByte(addr, ':') // a redirection has no brackets around an IPv6 address
	host, port := strings.Trim(addr[:max(i, 0)], "[]"), addr[i+1:]
	if ip, _ := netip.ParseAddr(host); host == "" || host == "?" || ip.IsLoopback() {
		if own, _, err := net.SplitHostPort(namedBy); err == nil {
			host = own
		}
	}
	return net.JoinHostPort(host, port)
}
