package resp

import (
	"fmt"
	"strings"
	"testing"
	"time"
)

const spend = "CL.THROTTLE k 9 1 1\r\n"

func TestInlineCommands(t *testing.T) {
	c := serve(t, setup{}).dial()
	for line, want := range map[string]string{
		"\r\n \n*0\r\nPING\n":            "PONG",
		" cl.throttle\tk  4 1 1 \r\n":    "[0 5 4 -1 1]",
		`ECHO "a b\x41\n\"\q"` + "\r\n":  "a bA\n\"q",
		`ECHO pre'it\'s \n "x'` + "\r\n": `preit's \n "x`,
		`ECHO ""` + "\n":                 "",
		"ECHO né\n":                      "né",
	} {
		c.send(line)
		c.expect(line, want)
	}
}

func TestInputThatEndsTheConnection(t *testing.T) {
	r := serve(t, setup{})
	post := " HTTP/1.1\r\nHost: localhost\r\nOrigin: https://example.com\r\nContent-Length: 21\r\n\r\n"
	for opening, want := range map[string]protocolError{
		"POST /" + post:                                   errForeign,
		"GET /it's" + post:                                errForeign,
		"ECHO /" + post:                                   errForeign,
		"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n":                errForeign,
		"host: localhost\r\n":                             errForeign,
		"\x16\x03\x01\x02\x00\r\n":                        errForeign,
		"POST /" + strings.Repeat("a", bufferSize) + post: errLongLine,
		"*1 /" + post:                                     errLength,
		strings.Repeat("a ", maxArgs+1) + "\n":            errLongLine,
		"ECHO \"open\r\n":                                 errQuotes,
		"ECHO 'a'b\r\n":                                   errQuotes,
		strings.Repeat("*1\r\n", 100_000):                 errNotBulk,
		"*-1\r\n":                                         errLength,
		"*1\r\n$-1\r\n":                                   errLength,
		"*1\n":                                            errLength,
		"*1\r\n$1\r\nab\r\n":                              errBulkEnd,
		"*99999999999999999999\r\n":                       errOversized,
		"*1\r\n$536870912\r\n":                            errOversized,
		"*1\r\n$0000000000000000":                         errOversized,
		"*999999\r\n" + strings.Repeat("$1\r\na\r\n", 2e5): errOversized,
	} {
		c := r.dial()
		c.send("PING\r\n" + opening + spend)
		c.expect(opening, "PONG")
		c.expect(opening, "-ERR "+want.Error())
		c.expectEnd()
	}
	if r.spent() != 0 {
		t.Errorf("%d calls were admitted", r.spent())
	}
}

func TestALargeCommandIsPassedOver(t *testing.T) {
	r := serve(t, setup{})
	c := r.dial()
	for _, words := range [][]string{
		{"SET", "k", strings.Repeat(spend, 20_000)},
		strings.Fields("MGET" + strings.Repeat(" key", maxArgs)),
		strings.Fields("MGET" + strings.Repeat(" key", 5000)),
	} {
		c.send("PING\r\n" + encode(words...) + "PING\r\n")
		c.expect("PING", "PONG")
		c.expect(words[0], "-ERR the command has more than 16 KiB or 32 words")
		c.expect("PING", "PONG")
	}
	longest := strings.Repeat("x", bufferSize-len(encode("ECHO", ""))-4)
	c.script("PING => PONG\nECHO " + longest + " => " + longest)
	if r.spent() != 0 {
		t.Errorf("%d calls were admitted", r.spent())
	}
}

func TestALongPipelineKeepsItsOrder(t *testing.T) {
	const n = 2000
	c := serve(t, setup{}).dial()
	c.send(strings.Repeat("CL.THROTTLE k 999 1 1\n"+encode("cl.throttle", "j", "999", "1", "1"), n/2))
	for i := range n {
		c.expect("a call", fmt.Sprintf("[0 1000 %d -1 %d]", 999-i/2, 1+i/2))
	}
}

func TestOnlyAnUnfinishedCommandTimesOut(t *testing.T) {
	r := serve(t, setup{ioTimeout: 100 * time.Millisecond})
	silent, pooled, slow := r.dial(), r.dial(), r.dial()
	pooled.script("PING => PONG")
	slow.send("*2\r\n$4\r\nECHO")
	slow.expect("half a command", "-ERR the rest of the command did not come in time")
	slow.expectEnd()
	time.Sleep(100 * time.Millisecond)
	silent.script("PING => PONG")
	pooled.script("PING => PONG")
}

func TestAtTheCapAStrangerMakesWay(t *testing.T) {
	r := serve(t, setup{conns: 2, token: "t"})
	first, stranger := r.dial(), r.dial()
	first.script("AUTH t => OK")
	stranger.script("AUTH x => -WRONGPASS ...")
	r.dial().script("AUTH t => OK")
	stranger.script("PING => -ERR max number of clients reached")
	r.dial().script("AUTH t => -ERR max number of clients reached")
	first.script("PING => PONG")
}

func TestAShutdownAnswersWhatHasBegun(t *testing.T) {
	r := serve(t, setup{})
	idle, midway := r.dial(), r.dial()
	idle.script("PING => PONG")
	midway.send("PING\r\n" + spend[:5])
	midway.expect("PING", "PONG")
	_ = r.listener.Close()
	idle.expectEnd()
	midway.send(spend[5:])
	midway.expect(spend, "[0 10 9 -1 1]")
	midway.expectEnd()
}

func TestAPanicCostsOneConnection(t *testing.T) {
	r := newRig(t, setup{})
	r.find([]byte("echo")).run = func(*conn, [][]byte) error { panic("boom") }
	go r.Serve()
	c := r.dial()
	c.script("CL.THROTTLE k 4 1 1 => [0 5 4 -1 1]\nECHO x => -ERR the daemon failed ...")
	c.expectEnd()
	r.dial().script("CL.THROTTLE k 4 1 1 => [0 5 3 -1 2]")
	if r.options.Panics.Load() != 1 || !strings.Contains(r.log.String(), "boom") {
		t.Errorf("%d panics were counted, and the log has %q", r.options.Panics.Load(), r.log.String())
	}
}
