package routers

import (
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/gin-gonic/gin"
	"github.com/go-chi/chi/v5"
	"github.com/go-chi/chi/v5/middleware"

	"github.com/weir/weir/server/httplimit"
	"github.com/weir/weir/server/rules"
)

const file = `
limits:
  anonymous: {rate: 2/day, algorithm: sliding-log}
  paid:      {rate: 3/day, algorithm: sliding-log}
  login:     {rate: 1/day, algorithm: sliding-log}
clients:
  header: X-API-Key
  keys: {k-paid: paid}
rules:
  - {path: /healthz, exempt: true}
  - {path: /login, method: POST, limit: login, key: ip}
  - {path: /api/*, tier: anonymous, limit: anonymous, key: ip}
  - {path: /api/*, tier: paid, limit: paid, key: client}
`

type limiter = func(http.Handler) http.Handler

// login refunds an attempt that has the right password.
func login(w http.ResponseWriter, r *http.Request) {
	if r.URL.Query().Get("password") != "right" {
		w.WriteHeader(http.StatusUnauthorized)
	} else if err := httplimit.Settle(r, "login", 0); err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
	}
}

// chiApp tidies paths before it routes them, and mounts a subrouter.
func chiApp(use ...limiter) http.Handler {
	app, api := chi.NewRouter(), chi.NewRouter()
	app.Use(middleware.CleanPath)
	app.Use(use...)
	app.Get("/healthz", func(http.ResponseWriter, *http.Request) {})
	app.Post("/login", login)
	api.Get("/items/{id}", func(w http.ResponseWriter, r *http.Request) { _, _ = io.WriteString(w, chi.URLParam(r, "id")) })
	app.Mount("/api", api)
	return app
}

func ginApp(use ...gin.HandlerFunc) http.Handler {
	gin.SetMode(gin.ReleaseMode)
	app := gin.New()
	app.RemoveExtraSlash = true
	app.Use(use...)
	app.GET("/healthz", func(*gin.Context) {})
	app.POST("/login", gin.WrapF(login))
	app.Group("/api").GET("/items/:id", func(c *gin.Context) { c.String(http.StatusOK, "%s", c.Param("id")) })
	return app
}

// forGin puts net/http middleware into a gin chain, as for one group of routes.
func forGin(limit limiter) gin.HandlerFunc {
	return func(c *gin.Context) {
		limit(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
			c.Request = r
			c.Next()
		})).ServeHTTP(c.Writer, c.Request)
		c.Abort() // after a denial, the rest of the chain must not run
	}
}

var apps = map[string]func(limiter) http.Handler{
	"chi, with Use": func(l limiter) http.Handler { return chiApp(l) },
	"chi, wrapped":  func(l limiter) http.Handler { return l(chiApp()) },
	"gin, with Use": func(l limiter) http.Handler { return ginApp(forGin(l)) },
	"gin, wrapped":  func(l limiter) http.Handler { return l(ginApp()) },
}

type step struct {
	method, target string
	header         http.Header
	status         int
	remaining      string // "" where no limit applies
	body           string // of an admitted request
}

func play(t *testing.T, app http.Handler, steps []step) {
	server := httptest.NewServer(app)
	defer server.Close()
	for i, s := range steps {
		req, err := http.NewRequest(s.method, server.URL+s.target, nil)
		if err != nil {
			t.Fatal(err)
		}
		req.Header = s.header
		resp, err := server.Client().Do(req)
		if err != nil {
			t.Fatal(err)
		}
		body, err := io.ReadAll(resp.Body)
		resp.Body.Close()
		if err != nil {
			t.Fatal(err)
		}
		ok := string(body) == s.body
		if s.status == http.StatusTooManyRequests {
			var denial struct{ Error string } // a handler's output after it would not parse
			ok = json.Unmarshal(body, &denial) == nil && denial.Error == "Too Many Requests" && resp.Header.Get("Retry-After") != ""
		}
		if !ok || resp.StatusCode != s.status || resp.Header.Get("X-RateLimit-Remaining") != s.remaining {
			t.Errorf("step %d, %+v: got %s, %v, %q", i, s, resp.Status, resp.Header, body)
		}
	}
}

func TestRules(t *testing.T) {
	paid := http.Header{"X-Api-Key": {"k-paid"}}
	for name, app := range apps {
		t.Run(name, func(t *testing.T) {
			config, err := rules.Parse("rules.yaml", []byte(file))
			if err != nil {
				t.Fatal(err)
			}
			set, err := rules.New(config)
			if err != nil {
				t.Fatal(err)
			}
			defer set.Close()
			play(t, app(httplimit.New(set, httplimit.WithSettle("login"))), []step{
				{"GET", "/api/items/7", nil, 200, "1", "7"},
				{"GET", "//api//items/8", nil, 200, "0", "8"},
				{"GET", "/api/items/9", nil, 429, "0", ""},
				{"GET", "/healthz/../api/items/9", nil, 429, "0", ""},
				{"GET", "/%61pi/items/9", nil, 429, "0", ""},
				{"GET", "/api/items/9", http.Header{"X-Forwarded-For": {"203.0.113.7"}}, 429, "0", ""},
				{"GET", "/api/items/9", http.Header{"X-Api-Key": {"invented"}}, 429, "0", ""},
				{"GET", "/api/items/9", paid, 200, "2", "9"},
				{"GET", "/healthz", nil, 200, "", ""},
				{"POST", "/login?password=right", nil, 200, "0", ""},
				{"POST", "/login?password=wrong", nil, 401, "0", ""},
				{"POST", "/login?password=right", nil, 429, "0", ""},
			})
		})
	}
}

func TestOneLimitByAddress(t *testing.T) {
	for name, app := range apps {
		t.Run(name, func(t *testing.T) {
			play(t, app(httplimit.PerIP(2, 24*time.Hour)), []step{
				{"GET", "/api/items/7", nil, 200, "1", "7"},
				{"GET", "/healthz", nil, 200, "0", ""},
				{"GET", "/api/items/7", nil, 429, "0", ""},
			})
		})
	}
}
