package resp

import (
	"fmt"
	"strings"

	"github.com/weir/weir/internal/view"
	"github.com/weir/weir/server/internal/front/httpapi/wire"
	"github.com/weir/weir/server/internal/limits"
	"github.com/weir/weir/server/internal/traffic"
)

// command is one that the server knows.
type command struct {
	name        string
	least, most int // arguments, not counting the name
	keyAt       int // which of them is the key, from 1; or 0
	// run gets those arguments. It appends its answer, unless it returns an error.
	run func(c *conn, args [][]byte) error
	// If answer is set, run only adds a call to the pipeline, and this appends the answer to call i.
	answer func(c *conn, dst []byte, i int) []byte

	beforeAuth bool
	immediate  bool // it is not queued after MULTI

	// New sets these.
	upper string // the name in upper case
	route *traffic.Route
}

// commands returns them all, the busiest first.
func commands() []command {
	return []command{
		{name: "cl.throttle", most: maxArgs, keyAt: 1, run: (*conn).throttle, answer: (*conn).appendThrottled},
		{name: "weir.take", least: 2, most: maxArgs, keyAt: 2, run: queue(limits.Take, wire.CostField), answer: (*conn).appendDecided},
		{name: "weir.reserve", least: 2, most: maxArgs, keyAt: 2, run: queue(limits.Reserve, wire.CostField|wire.TTLField), answer: (*conn).appendReserved},
		{name: "weir.settle", least: 1, most: 3, run: (*conn).settle},
		{name: "weir.peek", least: 2, most: maxArgs, keyAt: 2, run: queue(limits.Peek, wire.CostField), answer: (*conn).appendDecided},
		{name: "weir.charge", least: 2, most: maxArgs, keyAt: 2, run: queue(limits.Charge, wire.CostField), answer: (*conn).appendDecided},
		{name: "weir.renew", least: 1, most: 3, run: (*conn).renew},
		{name: "weir.usage", least: 2, most: maxArgs, keyAt: 2, run: queue(limits.Usage, 0), answer: (*conn).appendUsage},
		{name: "multi", run: (*conn).multi, immediate: true},
		{name: "exec", run: (*conn).exec, immediate: true},
		{name: "discard", run: (*conn).discard, immediate: true},
		{name: "ping", most: 1, run: (*conn).ping},
		{name: "echo", least: 1, most: 1, run: (*conn).ping},
		{name: "hello", most: maxArgs, run: (*conn).hello, beforeAuth: true},
		{name: "auth", least: 1, most: 2, run: (*conn).auth, beforeAuth: true},
		{name: "quit", most: maxArgs, run: (*conn).quit, beforeAuth: true, immediate: true},
		{name: "select", least: 1, most: 1, run: (*conn).selectDatabase},
		{name: "client", least: 1, most: maxArgs, run: (*conn).client},
		{name: "info", most: maxArgs, run: (*conn).info},
		{name: "config", least: 1, most: maxArgs, run: (*conn).config},
		{name: "command", most: maxArgs, run: (*conn).describeCommands},
	}
}

func (c *command) onLimits() bool { return strings.Contains(c.name, ".") }

// is reports whether word is name, which is in lower case, in any ASCII letter case.
func is(word []byte, name string) bool {
	if len(word) != len(name) {
		return false
	}
	for i, b := range word {
		if b != name[i] && (b-'A' > 'Z'-'A' || b|0x20 != name[i]) {
			return false
		}
	}
	return true
}

func (s *Server) find(name []byte) *command {
	for i := range s.commands {
		// Comparing whole strings is much quicker than is, and clients seldom mix their cases.
		if c := &s.commands[i]; len(name) == len(c.name) && (string(name) == c.upper || string(name) == c.name || is(name, c.name)) {
			return c
		}
	}
	return nil
}

var errNoAuth = &refusal{"NOAUTH", "Authentication required.", statusUnauthorized}

// dispatch carries out a command, or queues it for EXEC.
func (c *conn) dispatch(words [][]byte) {
	cmd, args := c.server.find(words[0]), words[1:]
	switch {
	case !c.authenticated && (cmd == nil || !cmd.beforeAuth):
		c.reject(cmd, errNoAuth)
	case cmd == nil:
		c.reject(nil, invalid("unknown command %s: this is Weir, which has CL.THROTTLE and the WEIR commands, and stores no data", quote(words[0])))
	case len(args) < cmd.least || len(args) > cmd.most:
		c.reject(cmd, invalid("wrong number of arguments for '%s' command", cmd.name))
	case c.transaction.open && !cmd.immediate:
		c.enqueue(cmd, words)
	case cmd.answer != nil:
		c.pipe(cmd, args)
	default:
		c.flush()
		timing := cmd.route.Begin()
		if err := cmd.run(c, args); err != nil {
			c.refuse(cmd, err)
		} else {
			cmd.route.End(timing, statusOK)
		}
	}
	if c.authenticated {
		c.Admit()
	}
}

// quote returns the start of a client's word, for a message.
func quote(word []byte) string { return fmt.Sprintf("'%.64s'", view.String(word)) }
