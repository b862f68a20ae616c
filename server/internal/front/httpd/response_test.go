package httpd

import (
	"bufio"
	"errors"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"

	"github.com/valyala/fasthttp"

	"github.com/weir/weir/server/rules"
)

func TestAResultsHeadersGoWithItsAnswerAlone(t *testing.T) {
	set, err := rules.New(rules.Default())
	if err != nil {
		t.Fatal(err)
	}
	defer set.Close()
	s, ln := New(Options{}, []Route{NewRoute("/", Get, Anyone, func(ctx *fasthttp.RequestCtx) error {
		if Describe(ctx, new(set.Limiter("default").Peek(rules.Key("k"), 1))); ctx.QueryArgs().Has("fail") {
			return errors.New("too late")
		}
		return nil
	})}), make(pipes)
	defer s.Bound(ln, 10).Close()
	go s.Serve()
	c, theirs := net.Pipe()
	ln <- theirs
	in := bufio.NewReader(c)
	defer c.Close()
	for _, step := range [][2]string{{"/", "100"}, {"/healthz", ""}, {"/?fail", ""}, {"/", "100"}} {
		if _, err := io.WriteString(c, "GET "+step[0]+" HTTP/1.1\r\nHost: h\r\n\r\n"); err != nil {
			t.Fatal(err)
		}
		resp, err := http.ReadResponse(in, nil)
		if err != nil {
			t.Fatal(err)
		}
		if got := strings.Join(resp.Header.Values("X-RateLimit-Limit"), ","); resp.Body.Close() != nil || got != step[1] {
			t.Errorf("%s has the limit %q, want %q", step[0], got, step[1])
		}
	}
}
