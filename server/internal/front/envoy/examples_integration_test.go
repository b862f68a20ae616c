//go:build integration && unix

package envoy_test

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	bootstrap "github.com/envoyproxy/go-control-plane/envoy/config/bootstrap/v3"
	route "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	authz "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/ext_authz/v3"
	ratelimit "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/ratelimit/v3"
	_ "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/router/v3"
	manager "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	_ "github.com/envoyproxy/go-control-plane/envoy/extensions/upstreams/http/v3"
	matcher "github.com/envoyproxy/go-control-plane/envoy/type/matcher/v3"
	"go.yaml.in/yaml/v3"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/reflect/protopath"
	"google.golang.org/protobuf/reflect/protorange"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/weir/weir/server"
)

const deploy = "../../../../docs/deploy/"

// example reads a shipped Envoy file into the generated types, which refuse an unknown field. It validates
// every message, also inside typed_config, and returns the one of type T with the connection manager.
func example[T any](t *testing.T, name string) (filter T, connections *manager.HttpConnectionManager) {
	var tree map[string]any
	check(t, yaml.Unmarshal(must(os.ReadFile(deploy+name)), &tree))
	var config bootstrap.Bootstrap
	check(t, protojson.Unmarshal(must(json.Marshal(tree)), &config))
	check(t, protorange.Range(config.ProtoReflect(), func(at protopath.Values) error {
		m, ok := at.Index(-1).Value.Interface().(protoreflect.Message)
		if !ok {
			return nil
		}
		switch found := any(m.Interface()).(type) {
		case *manager.HttpConnectionManager:
			connections = found
		case T:
			filter = found
		}
		if v, ok := m.Interface().(interface{ ValidateAll() error }); ok {
			return v.ValidateAll()
		}
		return nil
	}))
	if !connections.GetUseRemoteAddress().GetValue() {
		t.Fatal("clients could choose their address")
	}
	return filter, connections
}

func TestIntegrationTheExampleForTheRateLimitService(t *testing.T) {
	filter, connections := example[*ratelimit.RateLimit](t, "envoy-ratelimit.yaml")
	rules := write(t, filepath.Join(t.TempDir(), "weir.yaml"), "envoy: "+must(filepath.Abs(deploy+"envoy-limits.yaml")))
	c := dial(t, start(t, server.Config{RulesFile: rules}).EnvoyAddr())
	// request is what Envoy makes of the actions of the first route that matches.
	request := func(peer, path string) (text string) {
		routes := connections.GetRouteConfig().VirtualHosts[0].Routes
		at := slices.IndexFunc(routes, func(r *route.Route) bool { return strings.HasPrefix(path, r.Match.GetPrefix()) })
		for _, limit := range routes[at].GetRoute().RateLimits {
			for _, action := range limit.Actions {
				if action.GetRemoteAddress() != nil {
					text += " remote_address=" + peer
				} else {
					text += " generic_key=" + action.GetGenericKey().DescriptorValue
				}
			}
			text += " @" + filter.Domain + ";"
		}
		return text
	}
	for range 5 {
		c.want(request("192.0.2.1", "/login"), "OK")
	}
	c.want(request("192.0.2.1", "/login"), "OVER: ok 95 of 100/minute 41s by-address; over 0 of 5/minute 41s login")
	c.want(request("192.0.2.1", "/"), "OK: ok 94 of 100/minute")
	c.want(request("192.0.2.2", "/login"), "OK")
}

func lists(list *matcher.ListStringMatcher, header string) bool {
	return slices.ContainsFunc(list.Patterns, func(m *matcher.StringMatcher) bool {
		return m.GetExact() == header || m.GetPrefix() != "" && strings.HasPrefix(header, m.GetPrefix())
	})
}

func exchange(t *testing.T, addr, request string) (resp *http.Response, body string) {
	conn := must(net.Dial("tcp", addr))
	defer conn.Close()
	must(io.WriteString(conn, request))
	method, _, _ := strings.Cut(request, " ")
	resp, err := http.ReadResponse(bufio.NewReader(conn), &http.Request{Method: method})
	check(t, err)
	defer resp.Body.Close()
	return resp, string(must(io.ReadAll(resp.Body)))
}

func TestIntegrationTheExampleForExtAuthz(t *testing.T) {
	filter, _ := example[*authz.ExtAuthz](t, "envoy-authz.yaml")
	service, d := filter.GetHttpService(), start(t, server.Config{RulesFile: deploy + "weir.yaml"})
	// ask sends what Envoy would for a client's request, and returns the status and what the client learns.
	ask := func(peer, method, target string, headers ...string) string {
		request := fmt.Sprintf("%s %s%s HTTP/1.1\r\nhost: app.example\r\ncontent-length: 0\r\n", method, service.PathPrefix, target)
		chain := peer
		for _, line := range headers {
			if name, value, _ := strings.Cut(line, ": "); lists(filter.AllowedHeaders, name) {
				request += line + "\r\n"
			} else if name == "x-forwarded-for" {
				chain = value + "," + peer
			}
		}
		format := strings.NewReplacer("%REQ(X-FORWARDED-FOR)%", chain, "%DOWNSTREAM_DIRECT_REMOTE_ADDRESS_WITHOUT_PORT%", peer)
		for _, added := range service.AuthorizationRequest.HeadersToAdd {
			request += added.Key + ": " + format.Replace(added.Value) + "\r\n"
		}
		resp, body := exchange(t, d.Addr(), request+"x-forwarded-for: 10.0.0.1\r\n\r\n") //nolint:bodyclose // some versions add that line
		for name := range resp.Header {
			if name = strings.ToLower(name); strings.Contains(name, "ratelimit") && !lists(service.AuthorizationResponse.AllowedClientHeadersOnSuccess, name) {
				t.Errorf("%s would not reach the client", name)
			}
		}
		return fmt.Sprintf("%d left=%s %.20s", resp.StatusCode, resp.Header.Get("X-RateLimit-Remaining"), body)
	}
	const ann, balancer = "203.0.113.1", "192.0.2.9"
	for i, step := range [][2]string{
		{ask(ann, "GET", "/api/x?key=1&url=http://a/b"), "200 left=19 "},
		{ask(ann, "HEAD", "/api/x", "x-forwarded-for: 198.51.100.1", "x-weir-forwarded-for: 198.51.100.2"), "200 left=18 "},
		{ask(balancer, "PURGE", "//API/./x", "x-forwarded-for: 198.51.100.1, "+ann), "200 left=17 "},
		{ask(ann, "GET", "/api/x", "x-api-key: example-free-key"), "200 left=99 "},
		{ask(ann, "POST", "/../../take?key=a&limit=api"), "200 left= "},
		{ask(ann, "GET", "/%2e%2e/%2e%2e/%2e%2e/healthz/../api/x"), "200 left=16 "},
		{ask(ann, "GET", "/login"), "200 left= "},
		{ask(ann, "POST", "/login"), "200 left=4 "},
	} {
		if step[0] != step[1] {
			t.Errorf("request %d: got %q, want %q", i, step[0], step[1])
		}
	}
	for range 4 {
		ask(ann, "POST", "/login")
	}
	wantText(t, ask(ann, "POST", "/login"), `429 left=0 {`)
	for request, want := range map[string]int{
		"GET /v1/auth/envoy/api/x HTTP/1.1\r\nX-Forwarded-For: 203.0.113.1":      http.StatusBadRequest,
		"GET /v1/auth/envoy?x HTTP/1.1\r\nX-Weir-Forwarded-For: 203.0.113.1":     http.StatusBadRequest,
		"GET /v1/auth/envoyx/api HTTP/1.1\r\nX-Weir-Forwarded-For: 203.0.113.1":  http.StatusNotFound,
		"GET /x/../v1/auth/envoy/ HTTP/1.1\r\nX-Weir-Forwarded-For: 203.0.113.1": http.StatusNotFound,
	} {
		if resp, body := exchange(t, d.Addr(), request+"\r\nHost: app.example\r\n\r\n"); resp.StatusCode != want { //nolint:bodyclose // exchange has
			t.Errorf("%q: %d %s", request, resp.StatusCode, body)
		}
	}
}
