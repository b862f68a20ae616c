package resp

import (
	"bytes"
	"errors"
	"io"
	"net"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir/server/internal/listen"
)

var seeds = []string{
	encode("CL.THROTTLE", "k", "15", "30", "60") + encode("WEIR.TAKE", "api", "k", "COST", "2"),
	"MULTI\r\ncl.throttle \"a\\x41\" 1 1 1 0\r\nHELLO 3\nWEIR.USAGE api 'k' client\nEXEC\r\nQUIT\r\nPING\r\n",
	encode(strings.Fields(strings.Repeat("a ", maxArgs+1))...) + "PING\n",
	"SELECT 2\nCL.THROTTLE k 999999999999 1000000000 1\nWEIR.CHARGE tokens k COST 99999999999999999999\nCOMMAND\n",
	"*1\r\n*1\r\n", "*1\r\n$99999999999\r\n", "*2\r\n$0\r\n\r\n$-1\r\n", "POST / HTTP/1.1\r\n",
}

// FuzzParse checks that a command means the same once it is encoded again, that no part of
// one passes for a whole, and that the skipper finds the same end as the parser.
func FuzzParse(f *testing.F) {
	for _, seed := range seeds {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, in []byte) {
		args, n, err := parse(bytes.Clone(in), nil)
		if err != nil {
			if n != 0 {
				t.Fatalf("%v, yet %d bytes were taken", err, n)
			}
			return
		}
		again, _, err := parse(appendBulk(appendArray(nil, len(args)), args...), nil)
		if err != nil || !slices.EqualFunc(args, again, bytes.Equal) || len(args) > maxArgs {
			t.Fatalf("%q came back as %q, %v", args, again, err)
		}
		for end := max(n-100, 0); end < n; end++ {
			if _, _, err := parse(bytes.Clone(in[:end]), nil); !errors.Is(err, errIncomplete) {
				t.Fatalf("the first %d bytes of %d gave %v", end, n, err)
			}
		}
		if in[0] == '*' && n <= maxSkipped {
			if skipped, err := new(skipper).skip(in); skipped != n || err != nil {
				t.Fatalf("skipped %d bytes of %d: %v", skipped, n, err)
			}
		}
	})
}

// replay is a connection whose client sends some bytes in pieces, and then no more.
type replay struct {
	net.Conn // nil
	in       []byte
	piece    int
	out      []byte
}

func (r *replay) Read(p []byte) (int, error) {
	if len(r.in) == 0 {
		return 0, io.EOF
	}
	n := copy(p[:min(len(p), r.piece)], r.in)
	r.in = r.in[n:]
	return n, nil
}

func (r *replay) Write(p []byte) (int, error) {
	r.out = append(r.out, p...)
	return len(p), nil
}

func (*replay) Close() error                    { return nil }
func (*replay) LocalAddr() net.Addr             { return nil }
func (*replay) RemoteAddr() net.Addr            { return nil }
func (*replay) SetDeadline(time.Time) error     { return nil }
func (*replay) SetReadDeadline(time.Time) error { return nil }

type replayListener struct {
	net.Listener
	conn *replay
}

func (l replayListener) Accept() (net.Conn, error) { return l.conn, nil }

// FuzzConnection checks that no input panics, and that the answers do not depend on how it is cut up.
func FuzzConnection(f *testing.F) {
	for i, seed := range seeds {
		f.Add([]byte(seed), uint8(i))
	}
	f.Fuzz(func(t *testing.T, in []byte, piece uint8) {
		answers := func(piece int) []byte {
			r, client := newService(t, setup{}), &replay{in: in, piece: piece}
			ln := r.Bound(replayListener{conn: client}, 1)
			r.serving.Add(1)
			(&conn{Conn: must(ln.Accept()).(*listen.Conn), server: r.Server, authenticated: true}).serve()
			if r.options.Panics.Load() > 0 || r.Held() != 0 {
				t.Fatalf("%d bytes are still held, and the log has: %s", r.Held(), r.log.String())
			}
			return client.out
		}
		whole, cut := answers(bufferSize), answers(1+int(piece))
		if random := bytes.Contains(bytes.ToLower(in), []byte("weir.reserve")); !random && !bytes.Equal(whole, cut) {
			t.Fatalf("got %q at once, and %q in pieces", whole, cut)
		}
	})
}
