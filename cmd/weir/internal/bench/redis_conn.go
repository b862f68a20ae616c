package bench

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"net"
	"strconv"
	"time"

	"github.com/weir/weir/internal/endpoint"
)

// redisConn is a connection that dials on first use and reads only decisions. A
// general client would allocate for each one, and be slower than the daemon.
type redisConn struct {
	daemon      endpoint.Endpoint
	addr, token string
	conn        net.Conn
	in          *bufio.Reader
}

// redisAnswer is the first two integers of a decision.
type redisAnswer struct {
	limited  bool
	capacity int64
}

func encodeCommand(words ...string) []byte {
	dst := fmt.Appendf(nil, "*%d\r\n", len(words))
	for _, word := range words {
		dst = fmt.Appendf(dst, "$%d\r\n%s\r\n", len(word), word)
	}
	return dst
}

func (c *redisConn) connect() (err error) {
	if c.conn, err = dial(c.daemon); err != nil {
		return noAnswer(c.addr, err)
	}
	c.in = bufio.NewReaderSize(c.conn, 1<<16)
	if c.token == "" {
		return nil
	}
	if err := c.send(encodeCommand("AUTH", c.token)); err != nil {
		return err
	}
	_, err = c.line('+')
	return err
}

// send writes commands, and gives their answers requestTimeout to arrive.
func (c *redisConn) send(commands []byte) error {
	if c.conn == nil {
		if err := c.connect(); err != nil {
			return err
		}
	}
	err := c.conn.SetDeadline(time.Now().Add(requestTimeout))
	if err == nil {
		_, err = c.conn.Write(commands)
	}
	if err != nil {
		return noAnswer(c.addr, err)
	}
	return nil
}

func (c *redisConn) ask(command []byte) (redisAnswer, error) {
	if err := c.send(command); err != nil {
		return redisAnswer{}, err
	}
	return c.read()
}

// read takes one decision: CL.THROTTLE's five integers, or WEIR.TAKE's six.
func (c *redisConn) read() (answer redisAnswer, err error) {
	count, err := c.line('*')
	if err != nil {
		return answer, err
	}
	if string(count) != "5" && string(count) != "6" {
		return answer, c.unexpected(count)
	}
	for i := range int(count[0] - '0') {
		digits, err := c.line(':')
		if err != nil {
			return answer, err
		}
		switch i {
		case 0:
			answer.limited = string(digits) != "0"
		case 1:
			if answer.capacity, err = strconv.ParseInt(string(digits), 10, 64); err != nil {
				return answer, c.unexpected(digits)
			}
		}
	}
	return answer, nil
}

// line returns the rest of a line that must begin with kind. It is valid until the next read.
func (c *redisConn) line(kind byte) ([]byte, error) {
	line, err := c.in.ReadSlice('\n')
	if err != nil {
		return nil, noAnswer(c.addr, err)
	}
	text := bytes.TrimSuffix(line[1:], []byte("\r\n"))
	switch line[0] {
	case kind:
		return text, nil
	case '-':
		err = fmt.Errorf("%s answered %.200q", c.addr, text)
		if bytes.HasPrefix(text, []byte("NOAUTH")) || bytes.HasPrefix(text, []byte("WRONGPASS")) {
			err = errors.Join(err, errNeedsToken)
		}
		return nil, err
	}
	return nil, c.unexpected(line)
}

func (c *redisConn) unexpected(text []byte) error {
	return fmt.Errorf("%s answered %.200q, which is no decision: give the address of the daemon's --resp", c.addr, text)
}

func (c *redisConn) close() {
	if c.conn != nil {
		c.conn.Close()
	}
}
