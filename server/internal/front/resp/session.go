package resp

import (
	"fmt"
	"slices"

	"github.com/weir/weir/internal/view"
	"github.com/weir/weir/server/internal/token"
)

// These are the commands by which clients set a connection up, and check it.

const (
	// redisVersion is given to clients, which choose what to send by it.
	redisVersion = "7.0.0"
	maxName      = 256
)

var (
	errWrongPass = &refusal{"WRONGPASS", "invalid username-password pair: the password is the daemon's token", statusUnauthorized}
	errNoProto   = &refusal{"NOPROTO", "unsupported protocol version", statusInvalid}
)

// ok answers OK unless there is an error, which it returns.
func (c *conn) ok(err error) error {
	if err == nil {
		c.out = appendSimple(c.out, "OK")
	}
	return err
}

// auth is AUTH [user] password. The user is ignored.
func (c *conn) auth(args [][]byte) error { return c.ok(c.authenticate(args[len(args)-1])) }

// authenticate takes any password if there is no token, as the HTTP API takes any bearer.
func (c *conn) authenticate(password []byte) error {
	if want := c.server.options.Token; want != "" && !token.Matches(view.String(password), want) {
		return errWrongPass
	}
	c.authenticated = true
	return nil
}

// hello is HELLO [version [AUTH user password] [SETNAME name]].
func (c *conn) hello(args [][]byte) (err error) {
	resp3, name := c.resp3, view.Bytes(c.name)
	if len(args) > 0 {
		if resp3 = is(args[0], "3"); !resp3 && !is(args[0], "2") {
			return errNoProto
		}
		args = args[1:]
	}
	for len(args) > 0 && err == nil {
		switch {
		case is(args[0], "auth") && len(args) >= 3:
			err, args = c.authenticate(args[2]), args[3:]
		case is(args[0], "setname") && len(args) >= 2:
			name, args = args[1], args[2:]
		default:
			err = invalid("syntax error in HELLO: its options are AUTH user password and SETNAME name")
		}
	}
	if err == nil && !c.authenticated {
		err = errNoAuth
	}
	if err == nil {
		err = c.setName(name)
	}
	if err != nil {
		return err
	}
	version := int64(2)
	if c.resp3 = resp3; resp3 {
		version = 3
	}
	c.out = appendInt(appendBulk(c.appendMap(c.out, 7), "server", "weir", "version", redisVersion, "proto"), version)
	c.out = appendInt(appendBulk(c.out, "id"), c.id)
	c.out = appendArray(appendBulk(c.out, "mode", "standalone", "role", "master", "modules"), 0)
	return nil
}

func (c *conn) setName(name []byte) error {
	if len(name) > maxName {
		return invalid("a client's name has at most %d bytes", maxName)
	}
	c.name = string(name)
	return nil
}

// ping is ECHO too.
func (c *conn) ping(args [][]byte) error {
	if len(args) == 0 {
		c.out = appendSimple(c.out, "PONG")
	} else {
		c.out = appendBulk(c.out, args[0])
	}
	return nil
}

func (c *conn) quit([][]byte) error {
	c.last = true
	return c.ok(nil)
}

func (c *conn) selectDatabase(args [][]byte) error {
	n, ok := parseInt(args[0])
	if !ok {
		return invalid("a database is a whole number, not %s", quote(args[0]))
	}
	if err := c.server.svc.Select(n); err != nil {
		return err
	}
	c.database = int(n)
	return c.ok(nil)
}

func (c *conn) client(args [][]byte) error {
	switch sub := args[0]; {
	case is(sub, "setname") && len(args) == 2:
		return c.ok(c.setName(args[1]))
	case is(sub, "setinfo") && len(args) == 3:
		return c.ok(nil)
	case is(sub, "getname") && c.name == "":
		c.out = c.appendNull(c.out)
	case is(sub, "getname"):
		c.out = appendBulk(c.out, c.name)
	case is(sub, "id"):
		c.out = appendInt(c.out, c.id)
	default:
		return unknownSubcommand(sub, "CLIENT has ID, GETNAME, SETNAME name and SETINFO name value")
	}
	return nil
}

func unknownSubcommand(name []byte, known string) error {
	return invalid("unknown subcommand %s: %s", quote(name), known)
}

// info gives the same few sections, whichever are asked for.
func (c *conn) info([][]byte) error {
	c.out = appendBulk(c.out, fmt.Sprintf("# Server\r\nredis_version:%s\r\nweir_version:%s\r\nredis_mode:standalone\r\n\r\n"+
		"# Clients\r\nconnected_clients:%d\r\n\r\n# Persistence\r\nloading:0\r\n\r\n# Replication\r\nrole:master\r\n\r\n# Cluster\r\ncluster_enabled:0\r\n",
		redisVersion, c.server.options.Version, c.server.listener.Open()))
	return nil
}

// settings are those that redis-benchmark asks for, and warns without.
var settings = [][2]string{{"save", ""}, {"appendonly", "no"}}

func (c *conn) config(args [][]byte) error {
	if !is(args[0], "get") {
		return unknownSubcommand(args[0], "CONFIG has only GET")
	}
	var found []string
	for _, setting := range settings {
		if slices.ContainsFunc(args[1:], func(name []byte) bool { return is(name, setting[0]) }) {
			found = append(found, setting[:]...)
		}
	}
	c.out = appendBulk(c.appendMap(c.out, len(found)/2), found...)
	return nil
}

// describeCommands is COMMAND. Clients that route by key use it, so it says where each command's is.
func (c *conn) describeCommands(args [][]byte) error {
	all := c.server.commands
	switch {
	case len(args) == 0:
		c.out = appendArray(c.out, len(all))
		for _, cmd := range all {
			arity, step := int64(1+cmd.least), int64(min(cmd.keyAt, 1))
			if cmd.most > cmd.least {
				arity = -arity
			}
			c.out = appendArray(appendInt(appendBulk(appendArray(c.out, 6), cmd.name), arity), 0)
			c.out = appendInt(appendInt(appendInt(c.out, int64(cmd.keyAt)), int64(cmd.keyAt)), step)
		}
	case is(args[0], "count"):
		c.out = appendInt(c.out, int64(len(all)))
	case is(args[0], "docs"):
		c.out = c.appendMap(c.out, 0)
	default:
		return unknownSubcommand(args[0], "COMMAND has COUNT and DOCS")
	}
	return nil
}
