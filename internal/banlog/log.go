package banlog

import (
	"log/slog"
	"slices"
	"sync"
	"time"
)

const (
	// pollEvery leaves time for a post and a poll, each at a distance, within a second.
	pollEvery = 250 * time.Millisecond
	// postPause lets the bans of a flood travel together.
	postPause = 10 * time.Millisecond
	// fullLogEvery spaces out the lines about a full log.
	fullLogEvery = time.Minute
)

// A Log is one node's end of the log. Its methods are safe for concurrent use.
type Log struct {
	store  Store
	now    func() time.Duration
	secret string
	logger *slog.Logger

	wake, stop, stopped chan struct{}

	mu     sync.Mutex
	topics map[TopicID][]*Topic // a limit has two while a restore replaces it
	outbox []post               // oldest first
	replay bool                 // somebody needs the log from its start
	unsent int                  // posts for which there was no room, since that was last logged

	// Only the goroutine uses these.
	cursor     Cursor
	fullLogged time.Time
}

// A post is an entry whose times count from when it was made.
type post struct {
	Entry
	made time.Duration
}

// Start runs a log until Close. now is the node's time, and secret goes into every hash.
func Start(store Store, now func() time.Duration, secret string, logger *slog.Logger) *Log {
	g := &Log{
		store: store, now: now, secret: secret, logger: logger, topics: map[TopicID][]*Topic{},
		wake: make(chan struct{}, 1), stop: make(chan struct{}), stopped: make(chan struct{}),
	}
	go g.run()
	return g
}

// Direct returns a log with no store and no goroutine, for tests. Its topics hear each other's posts at
// once, and a new one hears what the others know. It needs no Close.
func Direct() *Log { return &Log{topics: map[TopicID][]*Topic{}} }

// Close sends what it can of the posts that wait, and ends the goroutine. It returns the forced ones
// that are left. The others are offered again by a listener that still knows them.
func (g *Log) Close() (unsent []Entry) {
	close(g.stop)
	<-g.stopped
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, p := range g.outbox {
		if p.Forced {
			unsent = append(unsent, p.After(g.now()-p.made))
		}
	}
	return unsent
}

func (g *Log) run() {
	defer close(g.stopped)
	poll := time.NewTicker(pollEvery)
	defer poll.Stop()
	for {
		select {
		case <-g.stop:
			for err := error(nil); err == nil && g.waiting() > 0; {
				err = g.exchange()
			}
			return
		case <-poll.C:
		case <-g.wake:
		}
		if err := g.exchange(); err != nil {
			g.dropExpired()
		}
		g.reportFull()
		time.Sleep(postPause)
	}
}

func (g *Log) hurry() {
	select {
	case g.wake <- struct{}{}:
	default:
	}
}

func (g *Log) waiting() int {
	g.mu.Lock()
	defer g.mu.Unlock()
	return len(g.outbox)
}

// exchange sends a page of posts, and hands out a page of news.
func (g *Log) exchange() error {
	g.mu.Lock()
	if g.replay {
		g.cursor.Serial, g.replay = 0, false
	}
	now, posts := g.now(), make([]Entry, min(len(g.outbox), PageSize))
	for i, p := range g.outbox[:len(posts)] {
		posts[i] = p.After(now - p.made)
	}
	g.mu.Unlock()

	page, err := g.store(g.cursor, posts)
	if err != nil {
		return err
	}
	g.cursor = page.Next

	g.mu.Lock()
	defer g.mu.Unlock()
	if g.outbox = g.outbox[len(posts):]; len(g.outbox) == 0 {
		g.outbox = nil
	}
	g.unsent += page.Refused
	g.deliver(page.Entries)
	if page.Lost {
		for _, topics := range g.topics {
			for _, t := range topics {
				t.offerLocked()
			}
		}
	}
	if len(g.outbox) > 0 || len(page.Entries) == PageSize {
		g.hurry()
	}
	return nil
}

// deliver leaves out a topic's own entries, and those that a post is about to replace.
// g.mu is held, so that no post comes between that check and the listener.
func (g *Log) deliver(entries []Entry) {
	if len(entries) == 0 {
		return
	}
	overruled := map[KeyID]bool{}
	for i := range g.outbox {
		if p := &g.outbox[i]; p.Forced {
			overruled[p.Key] = true
		}
	}
	news := map[*Topic][]Entry{}
	for _, e := range entries {
		for _, t := range g.topics[e.Topic] {
			if e.Origin != t.origin && !overruled[e.Key] {
				news[t] = append(news[t], e)
			}
		}
	}
	for t, entries := range news {
		t.listener.Hear(entries)
	}
}

// dropExpired makes room during a long outage.
func (g *Log) dropExpired() {
	g.mu.Lock()
	defer g.mu.Unlock()
	if now := g.now(); len(g.outbox) >= MaxEarned {
		g.outbox = slices.DeleteFunc(g.outbox, func(p post) bool { return !p.Forced && p.made+p.Left <= now })
	}
}

func (g *Log) reportFull() {
	if time.Since(g.fullLogged) < fullLogEvery {
		return
	}
	g.mu.Lock()
	unsent := g.unsent
	g.unsent = 0
	g.mu.Unlock()
	if unsent > 0 {
		g.fullLogged = time.Now()
		g.logger.Warn("the fleet has too many bans, so some stay on this node", "bans", unsent, "most", MaxEarned)
	}
}
