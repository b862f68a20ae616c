package resp

import (
	"strings"
	"testing"
)

func TestWhatClientsSendOnConnecting(t *testing.T) {
	c := serve(t, setup{}).dial()
	c.script(`
		HELLO                          => [server weir version 7.0.0 proto 2 id 1 mode standalone role master modules []]
		CLIENT GETNAME                 => $-1
		CONFIG GET appendonly          => [appendonly no]
		HELLO 4                        => -NOPROTO unsupported protocol version
		HELLO 3 SETNAME                => -ERR syntax error ...
		HELLO 3 AUTH default any SETNAME app => {server weir version 7.0.0 proto 3 id 1 ...
		CLIENT GETNAME                 => app
		CLIENT SETINFO LIB-NAME x      => OK
		CLIENT MAINT_NOTIFICATIONS ON  => -ERR unknown subcommand ...
		CLIENT ID                      => 1
		CONFIG GET maxmemory           => {}
		CONFIG SET save x              => -ERR unknown subcommand ...
		COMMAND DOCS                   => {}
		COMMAND                        => [[cl.throttle -1 [] 1 1 1] [weir.take -3 [] 2 2 1] ...
		ECHO hi                        => hi
		SET k v                        => -ERR unknown command 'SET'...
		HELLO 2                        => [server ...`)
	if info := c.do("INFO"); !strings.Contains(info, "\r\nloading:0\r\n") || !strings.Contains(info, "weir_version:1.2.3") {
		t.Errorf("INFO gave %q", info)
	}
	c.send(encode("no\r\n+OK") + "QUIT\r\nPING\r\n")
	c.expect("a name with a line end", "-ERR unknown command 'no  +OK'...")
	c.expect("QUIT", "OK")
	c.expectEnd()
}

func TestTheTokenIsThePassword(t *testing.T) {
	r := serve(t, setup{token: "secret"})
	for _, login := range []string{"AUTH secret => OK", "AUTH anyone secret => OK", "HELLO 3 AUTH default secret => {..."} {
		r.dial().script(`
			CL.THROTTLE k 9 1 1         => -NOAUTH Authentication required.
			WEIR.PEEK api k             => -NOAUTH ...
			MULTI                       => -NOAUTH ...
			INFO                        => -NOAUTH ...
			HELLO 3                     => -NOAUTH ...
			AUTH secre                  => -WRONGPASS ...
			AUTH secret wrong           => -WRONGPASS ...
			HELLO 3 AUTH secret secrets => -WRONGPASS ...
			PING                        => -NOAUTH ...
			` + login + `
			CL.THROTTLE k 9 1 1         => [0 ...`)
	}
	if r.spent() != 3 {
		t.Errorf("%d calls were admitted, want 3", r.spent())
	}
}

func TestTransactions(t *testing.T) {
	r := serve(t, setup{})
	c := r.dial()
	c.script(`
		EXEC                  => -ERR EXEC without MULTI
		DISCARD               => -ERR DISCARD without MULTI
		MULTI                 => OK
		CL.THROTTLE k 4 1 1   => QUEUED
		DISCARD               => OK
		MULTI                 => OK
		CL.THROTTLE k 4 1 1   => QUEUED
		INCR k                => -ERR unknown command ...
		CL.THROTTLE k 4 1 1   => QUEUED
		EXEC                  => -EXECABORT ...
		MULTI                 => OK
		EXEC                  => []
		MULTI                 => OK
		CL.THROTTLE k 4 1 1   => QUEUED
		MULTI                 => -ERR MULTI calls can not be nested
		CL.THROTTLE k 4 0 1   => QUEUED
		PING                  => QUEUED
		WEIR.TAKE api k       => QUEUED`)
	if r.spent() != 0 {
		t.Errorf("%d calls were admitted before EXEC", r.spent())
	}
	c.script(`EXEC => [[0 5 4 -1 1] -Cell error: Zero rates are not supported PONG [0 3 2 -1 20000 0]]`)
}

func TestATransactionIsBounded(t *testing.T) {
	r := serve(t, setup{})
	c, command := r.dial(), encode("CL.THROTTLE", strings.Repeat("k", 900), "9999", "1", "1")
	fit := maxQueued / len(command)
	queue := func() {
		c.send("MULTI\r\n" + strings.Repeat(command, fit))
		for range 1 + fit {
			c.read()
		}
	}
	queue()
	c.send(command)
	c.expect("one more", "-ERR a transaction holds at most 1 MiB...")
	c.script("EXEC => -EXECABORT ...")
	queue()
	if answers := strings.Count(c.do("EXEC"), "[0 10000 "); answers != fit || r.spent() != int64(fit) {
		t.Errorf("%d answers and %d admitted, want %d", answers, r.spent(), fit)
	}
	if c.script("PING => PONG"); r.Held() != bufferSize {
		t.Errorf("%d bytes are held, want one buffer", r.Held())
	}
}

func TestTheOldestLargeTransactionMakesWay(t *testing.T) {
	r := serve(t, setup{})
	var clients []*client
	for range 33 {
		c, echo := r.dial(), "ECHO "+strings.Repeat("x", bufferSize/2)+" => QUEUED\n"
		c.script("MULTI => OK\n" + echo + echo)
		clients = append(clients, c)
	}
	clients[0].expect("waiting", "-ERR max number of clients reached")
	clients[1].script("DISCARD => OK")
}
