package bench

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/valyala/fasthttp"

	"github.com/weir/weir/engine"
	"github.com/weir/weir/internal/endpoint"
	"github.com/weir/weir/internal/keygen"
)

const requestTimeout = 10 * time.Second

var errNeedsToken = errors.New("give the daemon's token in WEIR_TOKEN or with --token-file")

func dial(daemon endpoint.Endpoint) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(context.Background(), requestTimeout)
	defer cancel()
	return daemon.Dial(ctx)
}

func noAnswer(addr string, cause error) error {
	return fmt.Errorf("no answer from the daemon at %s: %.200q", addr, cause.Error())
}

func unlimited(name string) error {
	return fmt.Errorf("--limit: %q is unlimited, so there is nothing to measure", name)
}

// remote is a daemon's HTTP API. One of its limits serves both the open and the spent keys.
type remote struct {
	client      *fasthttp.HostClient
	addr, token string
	name        string
	known       limit
}

// newRemote learns the limit by peeking at the key probe.
func newRemote(c Config, probe string) (*remote, error) {
	daemon, err := endpoint.Parse(c.Addr)
	if err != nil {
		return nil, err
	}
	r := &remote{addr: c.Addr, token: c.Token, name: cmp.Or(c.Limit, "default"), client: &fasthttp.HostClient{
		Addr:                      hostHeader(daemon),
		Dial:                      func(string) (net.Conn, error) { return dial(daemon) },
		MaxConns:                  c.Goroutines,
		MaxIdemponentCallAttempts: 1, // a retry could be charged twice
		MaxResponseBodySize:       1 << 20,
		ReadTimeout:               requestTimeout,
		WriteTimeout:              requestTimeout,
		NoDefaultUserAgentHeader:  true,
	}}
	if err := r.learnLimit(probe); err != nil {
		r.close()
		return nil, err
	}
	r.known.algorithms = engine.Algorithms()
	if c.Algorithm != "" {
		a, _ := c.algorithm() // Validate has passed
		r.known.algorithms = []engine.Algorithm{a}
	}
	return r, nil
}

// hostHeader returns the Host of a request to the daemon.
func hostHeader(daemon endpoint.Endpoint) string {
	switch {
	case daemon.Network == "unix":
		return "localhost"
	case strings.HasPrefix(daemon.Address, ":"):
		return "127.0.0.1" + daemon.Address
	}
	return daemon.Address
}

// policyWindow finds the period, which the header has only if it is whole seconds.
var policyWindow = regexp.MustCompile(`;w=(\d{1,9})`)

func (r *remote) learnLimit(probe string) error {
	var (
		req  fasthttp.Request
		resp fasthttp.Response
	)
	r.prepare(&req)
	req.Header.SetMethod(fasthttp.MethodGet)
	req.Header.SetRequestURI("/v1/peek?" + url.Values{"limit": {r.name}, "key": {probe}}.Encode())
	if _, err := r.send(&req, &resp, 1); err != nil {
		return err
	}
	var answer struct {
		Capacity  int64
		Unlimited bool
	}
	if err := json.Unmarshal(resp.Body(), &answer); answer.Unlimited {
		return unlimited(r.name)
	} else if err != nil || answer.Capacity < 1 {
		return fmt.Errorf("%s does not describe its limit as a Weir daemon does", r.addr)
	}
	// In shadow mode there are no headers, which leaves the rate unknown.
	rate, _ := strconv.ParseUint(string(resp.Header.Peek("X-RateLimit-Limit")), 10, 63)
	r.known = limit{rate: int64(rate), capacity: answer.Capacity}
	if m := policyWindow.FindSubmatch(resp.Header.Peek("RateLimit-Policy")); m != nil {
		seconds, _ := strconv.Atoi(string(m[1])) // at most nine digits
		r.known.per = time.Duration(seconds) * time.Second
	}
	return nil
}

func (r *remote) prepare(req *fasthttp.Request) {
	req.Header.SetMethod(fasthttp.MethodPost)
	req.Header.SetHost(r.client.Addr)
	if r.token != "" {
		req.Header.Set("Authorization", "Bearer "+r.token)
	}
}

// send makes a request that must be answered with so many decisions.
func (r *remote) send(req *fasthttp.Request, resp *fasthttp.Response, decisions int) (admitted int, err error) {
	if err := r.client.Do(req, resp); err != nil {
		return 0, noAnswer(r.addr, err)
	}
	body, status := resp.Body(), resp.StatusCode()
	admitted = bytes.Count(body, []byte(`"allowed":true`))
	decided := admitted + bytes.Count(body, []byte(`"allowed":false`))
	if decided == decisions && (status == fasthttp.StatusOK || status == fasthttp.StatusTooManyRequests) {
		return admitted, nil
	}
	refusal := struct{ Message string }{"no decision"}
	_ = json.Unmarshal(body, &refusal) // any other body leaves the message as it is
	err = fmt.Errorf("%s answered %d: %.200q", r.addr, status, refusal.Message)
	if status == fasthttp.StatusUnauthorized {
		err = errors.Join(err, errNeedsToken)
	}
	return 0, err
}

// caller sends all its keys in one request. They need no escaping.
func (r *remote) caller(batch int) caller {
	var (
		req  fasthttp.Request
		resp fasthttp.Response
		text []byte
	)
	r.prepare(&req)
	if batch == 1 {
		route := "/v1/take?limit=" + url.QueryEscape(r.name) + "&cost="
		return func(keys keygen.Block, spent bool) (int, error) {
			text = strconv.AppendInt(append(text[:0], route...), r.known.cost(spent), 10)
			text = append(append(text, "&key="...), keys.Key(0)...)
			req.SetRequestURIBytes(text)
			return r.send(&req, &resp, 1)
		}
	}
	req.SetRequestURI("/v1/batch")
	req.Header.SetContentType("application/json")
	name, _ := json.Marshal(r.name) // a string always encodes
	return func(keys keygen.Block, spent bool) (int, error) {
		entry := fmt.Sprintf(`{"limit":%s,"cost":%d,"key":"`, name, r.known.cost(spent))
		text = append(text[:0], `{"requests":[`...)
		for i := range keys.Len() {
			text = append(append(append(text, entry...), keys.Key(i)...), `"},`...)
		}
		text = append(text[:len(text)-1], "]}"...)
		req.SetBodyRaw(text)
		return r.send(&req, &resp, keys.Len())
	}
}

func (r *remote) limit(bool) limit     { return r.known }
func (r *remote) bytesPerKey() float64 { return 0 }
func (r *remote) close()               { r.client.CloseIdleConnections() }
