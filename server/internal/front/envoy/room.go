package envoy

import (
	"maps"
	"slices"
	"sync"
	"sync/atomic"
)

const (
	roomPerConn = 16 << 10
	minRoom     = 32 << 20
	connBytes   = 48 << 10 // about what gRPC keeps for an idle connection
)

// room bounds the memory that the open calls of all clients tie up. gRPC bounds only each message,
// and the calls on each connection, and their product with the connections is terabytes.
type room struct {
	size int64
	used atomic.Int64

	mu    sync.Mutex
	conns map[*conn]struct{}
}

func (r *room) enter(c *conn) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.conns == nil {
		r.conns = map[*conn]struct{}{}
	}
	r.conns[c] = struct{}{}
}

// gone is what a connection holds once it has left: so far below 0 that no later change brings it back.
const gone = -1 << 62

func (r *room) leave(c *conn) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.conns, c)
	r.used.Add(-c.held.Swap(gone))
}

// add changes what c holds. If that overfills the room, those who hold most lose their connections.
func (r *room) add(c *conn, bytes int64) {
	if bytes == 0 || c.held.Add(bytes) < gone/2 {
		return
	}
	for r.used.Add(bytes); bytes > 0 && r.used.Load() > r.size; {
		greediest := r.greediest()
		if greediest == nil {
			return
		}
		_ = greediest.Close()
	}
}

// greediest picks no admitted client while a stranger holds anything. It is nil if nobody does.
func (r *room) greediest() (found *conn) {
	r.mu.Lock()
	defer r.mu.Unlock()
	var most int64
	for c := range r.conns {
		claim := c.held.Load()
		if claim > 0 && !c.admitted.Load() {
			claim += r.size
		}
		if claim > most {
			found, most = c, claim
		}
	}
	return found
}

// hangUp closes every connection.
func (r *room) hangUp() {
	r.mu.Lock()
	conns := slices.Collect(maps.Keys(r.conns))
	r.mu.Unlock()
	for _, c := range conns {
		_ = c.Close()
	}
}
