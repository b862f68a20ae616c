package server

import (
	"io"
	"maps"
	"net/http"
	"os"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/getkin/kin-openapi/openapi3"
	"github.com/getkin/kin-openapi/openapi3filter"
	"github.com/getkin/kin-openapi/routers"

	"github.com/weir/weir/server/admin"
)

const openAPIRules = `
limits:
  default: 100/min
  one: {rate: 1/min, tiers: {paid: 2/min}}
  places: {concurrent: 1}
  month: 5/month
rules:
  - {path: /blocked, block: true}
  - {path: /one, limit: one, key: client}
`

// contract holds a daemon's answers against the OpenAPI file.
type contract struct {
	t    *testing.T
	doc  *openapi3.T
	seen map[*openapi3.ResponseRef]bool
}

func loadContract(t *testing.T) *contract {
	doc := must(openapi3.NewLoader().LoadFromFile("../docs/openapi.yaml"))
	if err := doc.Validate(t.Context()); err != nil {
		t.Fatal(err)
	}
	return &contract{t, doc, map[*openapi3.ResponseRef]bool{}}
}

// listenersOf returns where the file says that a path is served.
func (c *contract) listenersOf(d *daemon, item *openapi3.PathItem) (addrs []string) {
	servers := item.Servers
	if servers == nil {
		servers = c.doc.Servers
	}
	for _, s := range servers {
		addrs = append(addrs, map[string]string{"http://" + DefaultListen: d.Addr(), "http://" + DefaultAdmin: d.AdminAddr()}[s.URL])
	}
	return addrs
}

// check sends a request, and validates the answer. A request that succeeds must be valid too.
func (c *contract) check(d *daemon, status int, request string, headers ...string) reply {
	c.t.Helper()
	parts := append(strings.SplitN(request, " ", 3), "")
	if strings.HasPrefix(parts[2], "{") {
		headers = append(headers, "Content-Type: application/json")
	} else if parts[2] != "" && len(headers) == 0 {
		headers = append(headers, "Content-Type: application/x-www-form-urlencoded")
	}
	req := must(http.NewRequest(parts[0], parts[1], strings.NewReader(parts[2])))
	for _, h := range headers {
		name, value, _ := strings.Cut(h, ": ")
		req.Header.Add(name, value)
	}
	path, params := req.URL.Path, map[string]string{}
	if target, ok := strings.CutPrefix(path, "/v1/auth/envoy/"); ok {
		path, params["target"] = "/v1/auth/envoy/{target}", target
	}
	item := c.doc.Paths.Value(path)
	route := &routers.Route{Spec: c.doc, Path: path, PathItem: item, Method: req.Method, Operation: item.GetOperation(req.Method)}
	r := send(c.t, c.listenersOf(d, item)[0], request, headers...).want(status)

	options := &openapi3filter.Options{IncludeResponseStatus: true, SkipSettingDefaults: true, AuthenticationFunc: openapi3filter.NoopAuthenticationFunc}
	asked := &openapi3filter.RequestValidationInput{Request: req, PathParams: params, Route: route, Options: options}
	if err := openapi3filter.ValidateRequest(c.t.Context(), asked); err != nil && status == http.StatusOK {
		c.t.Errorf("%.80s: %v", request, err)
	}
	for name := range req.URL.Query() {
		if status == http.StatusOK && route.Operation.Parameters.GetByInAndName("query", name) == nil {
			c.t.Errorf("%.80s: the parameter %s is not documented", request, name)
		}
	}
	if err := openapi3filter.ValidateResponse(c.t.Context(), &openapi3filter.ResponseValidationInput{
		RequestValidationInput: asked, Status: r.status, Header: r.header, Body: io.NopCloser(strings.NewReader(r.body)), Options: options,
	}); err != nil {
		c.t.Errorf("%.80s: %v", request, err)
	}
	documented := route.Operation.Responses.Status(r.status)
	if documented == nil {
		if documented = route.Operation.Responses.Default(); !strings.Contains(*documented.Value.Description, strconv.Itoa(r.status)) {
			c.t.Errorf("%.80s: the status %d is not documented", request, r.status)
		}
	}
	c.seen[documented] = true
	undocumented := r.header.Clone()
	for _, name := range slices.AppendSeq([]string{"Date", "Content-Type", "Content-Length", "Cache-Control", "Connection"}, maps.Keys(documented.Value.Headers)) {
		undocumented.Del(name)
	}
	if len(undocumented) > 0 {
		c.t.Errorf("%.80s: the headers %v are not documented", request, undocumented)
	}
	return r
}

func (c *contract) eachOperation(visit func(method, path string, op *openapi3.Operation)) {
	for path, item := range c.doc.Paths.Map() {
		for method, op := range item.Operations() {
			visit(method, strings.Replace(path, "{target}", "x", 1), op)
		}
	}
}

func TestTheOpenAPIFileDescribesEveryAnswer(t *testing.T) {
	c, cfg := loadContract(t), configFor(t, openAPIRules)
	cfg.MaxReservations = 3
	d, guarded := start(t, cfg), start(t, Config{Token: "secret"})
	c.checkDecisions(d)
	c.checkProxies(d)
	c.checkAdmin(d, cfg.RulesFile)
	c.eachOperation(func(method, path string, op *openapi3.Operation) {
		request := method + " " + path
		c.check(d, 431, request, "X-Large: "+strings.Repeat("x", 65<<10))
		if op.Responses.Status(400) != nil {
			c.check(d, 400, request+"?unknown=1")
		}
		if op.Security == nil {
			c.check(guarded, 401, request)
			c.check(d, 403, request, "Origin: https://app.example")
		}
	})
	c.eachOperation(func(method, path string, op *openapi3.Operation) {
		for status, response := range op.Responses.Map() {
			if !c.seen[response] {
				t.Errorf("%s %s: no request got the answer %s", method, path, status)
			}
		}
	})
}

func (c *contract) checkDecisions(d *daemon) {
	c.check(d, 200, "GET /healthz")
	c.check(d, 200, "GET /v1/take?key=spent&limit=one")
	for _, route := range []string{"GET /v1/take?", "POST /v1/take ", "GET /v1/peek?", "POST /v1/peek ", "POST /v1/charge ", "POST /v1/reserve ", "GET /v1/usage?", "POST /v1/usage "} {
		c.check(d, 404, route+"key=k&limit=none")
		if !strings.Contains(route, "reserve") {
			for _, budget := range []string{"key=k&rate=50/min&burst=60", "key=k&rate=unlimited", "key=k&limit=month&zone=Europe/Berlin&anchor=31"} {
				c.check(d, 200, route+budget)
			}
		}
		if !strings.Contains(route, "usage") {
			c.check(d, 422, route+map[bool]string{true: "key=k&limit=places", false: "key=k&cost=101"}[strings.Contains(route, "charge")])
		}
		if !strings.Contains(route, "usage") && !strings.Contains(route, "charge") {
			c.check(d, 429, route+"key=spent&limit=one")
		}
	}
	c.check(d, 200, "GET /v1/peek?client=acme&tier=paid&limit=one&cost=2")
	c.check(d, 200, "GET /v1/usage?key=k&limit=places&concurrent=2")
	c.check(d, 415, "POST /v1/take key=k", "Content-Type: text/plain")

	id := c.check(d, 200, `POST /v1/reserve {"key": "k", "cost": 5, "ttl": "1min"}`).decision().ID
	c.check(d, 200, "POST /v1/renew ttl=2min&id="+id)
	c.check(d, 200, `POST /v1/settle {"cost": 2, "id": "`+id+`"}`)
	c.check(d, 404, "POST /v1/renew id="+id)
	c.check(d, 404, "POST /v1/settle cost=1&id=none")

	const reserve = `{"key": "b", "reserve": true, "ttl": "1min"}`
	c.check(d, 200, `POST /v1/batch {"requests": [`+reserve+`, {"key": "spent", "limit": "one"}]}`)
	c.check(d, 200, `POST /v1/batch {"all": true, "requests": [`+reserve+`, `+reserve+`]}`)
	c.check(d, 429, `POST /v1/batch {"all": true, "requests": [{"key": "b"}, {"key": "spent", "limit": "one"}]}`)
	c.check(d, 429, `POST /v1/batch {"requests": [`+reserve+`]}`).want(429, "outstanding")
	c.check(d, 429, "POST /v1/reserve key=b").want(429, "outstanding")
	c.check(d, 404, `POST /v1/batch {"requests": [{"key": "b", "limit": "none"}]}`)
	c.check(d, 422, `POST /v1/batch {"requests": [{"key": "b", "cost": 101}]}`)
	c.check(d, 413, `POST /v1/batch {"requests": [`+strings.Repeat(`{"key": "b"},`, 1000)+`{"key": "b"}]}`)
}

func (c *contract) checkProxies(d *daemon) {
	for i, proxy := range []string{"nginx", "caddy", "traefik", "envoy"} {
		address := "203.0.113." + strconv.Itoa(i)
		for _, step := range []struct {
			path   string
			status int
		}{{"/free", 200}, {"/one", 200}, {"/one", 429}, {"/blocked", 403}} {
			if proxy == "envoy" {
				c.check(d, step.status, "GET /v1/auth/envoy"+step.path, "X-Weir-Forwarded-For: "+address)
				continue
			} else if proxy == "nginx" {
				step.status = min(step.status, 403)
			}
			c.check(d, step.status, "GET /v1/auth/"+proxy, "X-Forwarded-Method: GET", "X-Forwarded-Uri: "+step.path, "X-Forwarded-For: "+address)
		}
	}
}

func (c *contract) checkAdmin(d *daemon, rulesFile string) {
	c.check(d, 200, "GET /metrics")
	c.check(d, 200, "POST /v1/ban?key=198.51.100.0/24&for=forever&reason=scraping&salt=s")
	c.check(d, 409, "POST /v1/unban?key=198.51.100.7")
	for _, request := range []string{
		"GET /v1/limits?", "GET /v1/inspect?key=spent&salt=s&", "POST /v1/ban?key=spent&for=2h&", "GET /v1/bans?n=5&salt=s&", "POST /v1/unban?key=spent&salt=s&",
		"GET /v1/top?by=denials&shadow=false&n=5&salt=s&", "GET /v1/top?by=usage&", "POST /v1/reset?key=spent&salt=s&",
		"GET /v1/tail?since=2020-01-01T00:00:00Z&until=2040-01-01T00:00:00Z&after=0&n=50&key=203.0.113.1&salt=s&",
	} {
		c.check(d, 200, request+"limit=one").want(200, `"limit":"one"`)
		c.check(d, 404, request+"limit=none")
	}
	c.check(d, 200, "GET /v1/tail?n=100").want(200, "blocked", "new-ban")
	c.check(d, 200, "POST /v1/reload")
	if err := os.Remove(rulesFile); err != nil {
		c.t.Fatal(err)
	}
	c.check(d, 422, "POST /v1/reload")
}

func TestTheOpenAPIFileHasEveryRouteAndMethod(t *testing.T) {
	c, d := loadContract(t), start(t, Config{})
	documented := map[string][]string{}
	for path, item := range c.doc.Paths.Map() {
		for _, addr := range c.listenersOf(d, item) {
			documented[addr] = append(documented[addr], strings.TrimSuffix(path, "/{target}"))
			for _, method := range []string{"GET", "POST", "PUT", "PATCH", "DELETE"} {
				if !strings.HasPrefix(path, "/v1/auth/") && item.GetOperation(method) == nil {
					send(t, addr, method+" "+path).want(405)
				}
			}
		}
	}
	for _, addr := range []string{d.Addr(), d.AdminAddr()} {
		_, list, _ := strings.Cut(send(t, addr, "GET /none").want(404).body, "this listener has ")
		list, _, _ = strings.Cut(list, `"`)
		if served := slices.Sorted(strings.SplitSeq(list, ", ")); !slices.Equal(served, slices.Sorted(slices.Values(documented[addr]))) {
			t.Errorf("a listener has the routes %v, and the file has %v", served, documented[addr])
		}
	}
}

// Some fields appear only in a fleet or in an outage, so the rows' types are compared too.
func TestTheOpenAPIFileAllowsNoOtherField(t *testing.T) {
	schemas := loadContract(t).doc.Components.Schemas
	for name, schema := range schemas {
		if open := schema.Value.AdditionalProperties.Has; schema.Value.Type.Is("object") && (open == nil || *open) {
			t.Errorf("%s allows any field", name)
		}
	}
	for row, name := range map[reflect.Type]string{
		reflect.TypeFor[admin.Limit](): "Limit", reflect.TypeFor[admin.KeyStatus](): "KeyStatus", reflect.TypeFor[admin.RecordEntry](): "RecordEntry",
		reflect.TypeFor[admin.Denials](): "TopKey", reflect.TypeFor[admin.Spending](): "TopKey",
	} {
		for field := range row.Fields() {
			if member, _, _ := strings.Cut(field.Tag.Get("json"), ","); schemas[name].Value.Properties[member] == nil {
				t.Errorf("%s lacks %s", name, member)
			}
		}
	}
}
