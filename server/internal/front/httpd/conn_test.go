package httpd

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httputil"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/valyala/fasthttp"
)

// pipes is a listener in memory, so that tests can run on synctest's clock.
type pipes chan net.Conn

func (p pipes) Accept() (net.Conn, error) {
	if c, ok := <-p; ok {
		return c, nil
	}
	return nil, net.ErrClosed
}
func (p pipes) Close() error   { close(p); return nil }
func (p pipes) Addr() net.Addr { return nil }

type rig struct {
	*Server
	t     *testing.T
	pipes pipes
}

const (
	testToken = "Authorization: Bearer t\r\n"
	ping      = "GET /echo HTTP/1.1\r\nHost: h\r\n" + testToken + "\r\n"
)

func post(headers string, length int) string {
	return fmt.Sprintf("POST /echo HTTP/1.1\r\nHost: h\r\n%sContent-Length: %d\r\n\r\n", headers, length)
}

// serve runs a test against a server whose one route echoes the body.
func serve(t *testing.T, conns int, test func(r rig)) {
	_ = new(fasthttp.Response).String() // starts fasthttp's clock for Date outside the bubble
	synctest.Test(t, func(t *testing.T) {
		echo := NewRoute("/echo", AnyMethod, Writers, func(ctx *fasthttp.RequestCtx) error {
			ctx.SetBody(ctx.PostBody())
			return nil
		})
		r := rig{New(Options{Token: "t", Trusts: func(netip.Addr) bool { return true }}, []Route{echo}), t, make(pipes)}
		ln := r.Bound(r.pipes, conns)
		go r.Serve()
		test(r)
		_ = ln.Close()
		time.Sleep(time.Minute)
		if r.Held() != 0 || ln.Open() != 0 {
			t.Errorf("%d bytes and %d connections are held at the end", r.Held(), ln.Open())
		}
	})
}

type client struct {
	net.Conn
	in *bufio.Reader
}

// dial sends the pieces, one write each, and returns once the server can do no more.
func (r rig) dial(pieces ...string) client {
	near, far := net.Pipe()
	r.pipes <- far
	go func() {
		for _, piece := range pieces {
			_, _ = io.WriteString(near, piece)
		}
	}()
	synctest.Wait()
	return client{near, bufio.NewReader(near)}
}

// answer returns the next answer's status and body, or 0 once the connection has ended.
func (c client) answer() (int, string) {
	resp, err := http.ReadResponse(c.in, nil)
	if err != nil {
		return 0, ""
	}
	defer resp.Body.Close()
	body, _ := io.ReadAll(resp.Body)
	return resp.StatusCode, string(body)
}

func (r rig) want(c client, what string, statuses ...int) {
	r.t.Helper()
	for _, want := range statuses {
		if got, body := c.answer(); got != want {
			r.t.Errorf("%s: got %d %.100q, want %d", what, got, body, want)
		}
	}
}

func TestEveryFramingGivesTheBodiesThatWereSent(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	size := func() int { return random.IntN(1 << random.IntN(18)) }
	serve(t, 1000, func(r rig) {
		for range 100 {
			var stream bytes.Buffer
			var bodies []string
			for range 8 {
				body := make([]byte, size())
				for i := range body {
					body[i] = "ab0\r\n"[random.IntN(5)]
				}
				headers, want := testToken, string(body)
				if random.IntN(4) == 0 {
					headers, want = "", errToken.Error()[:20]
				}
				headers += "Pad: " + strings.Repeat("p", size()%60_000) + "\r\n"
				if bodies = append(bodies, want); random.IntN(2) == 0 {
					stream.WriteString(post(headers, len(body)) + string(body))
					continue
				}
				stream.WriteString("\r\nPOST /echo HTTP/1.1\r\nHost: h\r\nTransfer-Encoding: chunked\r\n" + headers + "\r\n")
				chunks := httputil.NewChunkedWriter(&stream)
				for chunk := range slices.Chunk(body, 1+size()) {
					_, _ = chunks.Write(chunk)
				}
				stream.WriteString("0;last\r\nTrailing: x\r\n\r\n")
			}
			var pieces []string
			for stream.Len() > 0 {
				pieces = append(pieces, string(stream.Next(1+size())))
			}
			c := r.dial(pieces...)
			for i, want := range bodies {
				if status, got := c.answer(); got != want && (status != 401 || want != errToken.Error()[:20]) {
					r.t.Fatalf("request %d: got %d and %d bytes, want %d bytes", i, status, len(got), len(want))
				}
			}
			c.Close()
		}
	})
}

func TestUnreadableRequestsAreRefusedAtOnce(t *testing.T) {
	const chunks = "POST /echo HTTP/1.1\r\nHost: h\r\nTransfer-Encoding: chunked\r\n" + testToken + "\r\n"
	serve(t, 100, func(r rig) {
		for request, want := range map[string]int{
			"PING\r\n":                   400,
			"GET /echo HTTP/1.1\r\n\r\n": 400,
			"GET /echo HTTP/1.1\r\nHost: h\n\nGET /echo HTTP/1.1\r\nHost: h\r\n\r\n": 400,
			post("Content-Length: 1\r\n", 2):                                         400,
			chunks + "0\r\n" + ping:                                                  400,
			chunks + "-1\r\n":                                                        400,
			chunks + "1\nx\r\n":                                                      400,
			chunks + "1\r\nxy\r\n":                                                   400,
			chunks + "1;" + strings.Repeat("x", maxChunkLine):                        400,
			chunks + "100001\r\n":                                                    413,
			chunks + "1\r\nx\r\n100000\r\n":                                          413,
			post(testToken+"Expect: 100-continue\r\n", maxBodyBytes+1):               413,
			post(strings.Repeat("a: b\r\n", maxHeaderLines), 0):                      431,
			"GET /" + strings.Repeat("x", maxHeaderBytes):                            431,
		} {
			began, c := time.Now(), r.dial(request)
			if r.want(c, fmt.Sprintf("%.90q", request), want); time.Since(began) > 0 {
				r.t.Errorf("%.90q took %v", request, time.Since(began))
			}
			r.want(c, "after it", 0)
		}
	})
}

func TestASilentClientIsClosed(t *testing.T) {
	for name, c := range map[string]struct {
		sent     string
		statuses []int
		after    time.Duration
	}{
		"new":                      {"", nil, ioTimeout},
		"half a head":              {ping[:20], []int{408}, ioTimeout},
		"half a body":              {post(testToken, 2) + "x", []int{408}, ioTimeout},
		"Expect":                   {post(testToken+"Expect: 100-continue\r\n", 2), []int{100, 408}, ioTimeout},
		"half a pipelined head":    {ping + ping[:20], []int{200, 408}, ioTimeout},
		"half a pipelined body":    {ping + post(testToken, 2), []int{200, 408}, ioTimeout},
		"between its requests":     {ping + ping, []int{200, 200}, idleTimeout},
		"HTTP/1.0":                 {"GET /healthz HTTP/1.0\r\n\r\n", []int{200}, 0},
		"HTTP/1.0 with keep-alive": {"GET /healthz HTTP/1.0\r\nConnection: keep-alive\r\n\r\n", []int{200}, idleTimeout},
	} {
		serve(t, 1, func(r rig) {
			began := time.Now()
			r.want(r.dial(c.sent), name, c.statuses...)
			for r.listener.Open() > 0 {
				time.Sleep(100 * time.Millisecond)
			}
			if took := time.Since(began); took < c.after || took > c.after+ioTimeout/10+100*time.Millisecond {
				r.t.Errorf("%s: closed after %v, want %v", name, took, c.after)
			}
		})
	}
}

func TestClientsWithoutTheTokenKeepNobodyOut(t *testing.T) {
	large := strings.Repeat("x", maxBodyBytes)
	for name, sent := range map[string]string{
		"silent":      "",
		"idle":        "GET /healthz HTTP/1.1\r\nHost: h\r\n\r\n",
		"long heads":  "GET /" + large[:60_000],
		"long bodies": post("", len(large)) + large[1:],
	} {
		serve(t, 100, func(r rig) {
			known := r.dial(ping)
			r.want(known, name, 200)
			for range 300 {
				go func(c client) { _, _ = io.Copy(io.Discard, c) }(r.dial(sent))
			}
			if used := r.room.used.Load(); used != 0 || r.listener.Open() > 100 || name == "long heads" && r.listener.Open() > 33 {
				r.t.Errorf("%s: %d connections hold %d bytes of the room", name, r.listener.Open(), used)
			}
			r.want(r.dial(post(testToken+"Pad: "+large[:60_000]+"\r\n", len(large)), large), name, 200)
			_, _ = io.WriteString(known, ping)
			r.want(known, name, 200)
		})
	}
}

func TestLargeBodiesLeaveRoomForOrdinaryOnes(t *testing.T) {
	large := strings.Repeat("x", maxBodyBytes)
	serve(t, 1000, func(r rig) {
		for range 100 {
			r.dial(post(testToken, len(large)))
		}
		if used := r.room.used.Load(); used != 0 {
			r.t.Errorf("lengths alone hold %d bytes", used)
		}
		for range 100 {
			r.dial(post(testToken, len(large)), large[1:])
		}
		if used := r.room.used.Load(); used > r.room.size {
			r.t.Errorf("%d bytes are used of %d", used, r.room.size)
		}
		r.want(r.dial(post(testToken, len(large)), large), "one more", 429)
		r.want(r.dial(post(testToken, 5000)+large[:5000]), "an ordinary one", 200)
		time.Sleep(3 * ioTimeout) // to send the body, and then to read the 408
		r.want(r.dial(post(testToken, len(large)), large), "later", 200)
	})
}

func TestEveryConnectionPastTheCapIsAnswered(t *testing.T) {
	serve(t, 1, func(r rig) {
		r.want(r.dial(ping), "the first", 200)
		var refused []client
		for range 4500 { // more than may linger
			refused = append(refused, r.dial(ping))
		}
		for _, c := range refused {
			r.want(c, "a further one", 429)
		}
	})
}

// FuzzConn sends any bytes. The server must end the connection, and hold nothing afterwards.
func FuzzConn(f *testing.F) {
	f.Add(ping+post(testToken, 2)+"ab", uint8(7))
	f.Add("POST /echo HTTP/1.1\r\nHost: h\r\nTransfer-Encoding: chunked\r\n"+testToken+"\r\n2\r\nab\r\n0\r\n\r\n", uint8(0))
	f.Fuzz(func(t *testing.T, sent string, piece uint8) {
		serve(t, 1, func(r rig) {
			var pieces []string
			for p := range slices.Chunk([]byte(sent), int(piece)+1) {
				pieces = append(pieces, string(p))
			}
			c := r.dial(pieces...)
			_ = c.SetDeadline(time.Now().Add(time.Hour))
			if _, err := io.Copy(io.Discard, c); err != nil && !errors.Is(err, io.ErrClosedPipe) {
				r.t.Error(err)
			}
		})
	})
}

func TestALineEndAfterABodyBeginsNoRequest(t *testing.T) {
	serve(t, 10, func(r rig) {
		c := r.dial(post(testToken, 1) + "a\r\n")
		r.want(c, "the first", 200)
		time.Sleep(time.Minute)
		go func() { _, _ = io.WriteString(c, ping) }()
		r.want(c, "after a rest", 200)
		c.Close()
	})
}

func TestNoRefusalFollowsALastAnswer(t *testing.T) {
	serve(t, 1, func(r rig) {
		// Without the token the first stays a stranger, and loses its place while its answer waits to be read.
		first := r.dial("GET /echo HTTP/1.1\r\nHost: h\r\nConnection: close\r\n\r\n")
		second := r.dial(ping)
		r.want(first, "the first", 401, 0)
		r.want(second, "the second", 200)
		second.Close()
	})
}
