package wire

import (
	"bufio"
	"fmt"
	"net"
	"time"

	"github.com/valyala/fasthttp"
)

const pipelineTimeout = 30 * time.Second

// Pipeline is one HTTP connection that sends many requests before it reads their
// answers, so that little of a request's time is the kernel's.
type Pipeline struct {
	conn     net.Conn
	answers  *bufio.Reader
	response fasthttp.Response
	sending  []byte
}

// Pipeline connects to a server on TCP.
func (l *Lab) Pipeline(s *Server) (*Pipeline, error) {
	conn, err := net.Dial("tcp", s.Addr)
	if err != nil {
		return nil, err
	}
	l.stops = append(l.stops, func() { conn.Close() })
	return &Pipeline{conn: conn, answers: bufio.NewReaderSize(conn, 1<<16)}, nil
}

// Exchange sends raw requests, which must fit the socket's buffers together, and
// fails unless each is answered with the status. It gives each body to read, if
// that is not nil.
func (p *Pipeline) Exchange(requests []string, status int, read func(body []byte)) error {
	p.sending = p.sending[:0]
	for _, request := range requests {
		p.sending = append(p.sending, request...)
	}
	if err := p.conn.SetDeadline(time.Now().Add(pipelineTimeout)); err != nil {
		return err
	}
	if _, err := p.conn.Write(p.sending); err != nil {
		return err
	}
	for range requests {
		if err := p.response.Read(p.answers); err != nil {
			return err
		}
		if got := p.response.StatusCode(); status != AnyStatus && got != status {
			return fmt.Errorf("answered %d, not %d: %s", got, status, p.response.Body())
		}
		if read != nil {
			read(p.response.Body())
		}
	}
	return nil
}

// AnyStatus has Exchange accept every answer.
const AnyStatus = 0
