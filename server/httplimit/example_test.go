package httplimit_test

import (
	"errors"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"time"

	"github.com/weir/weir/server/httplimit"
	"github.com/weir/weir/server/rules"
)

func ExamplePerIP() {
	mux := http.NewServeMux()
	mux.HandleFunc("/", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "hello") })

	handler := httplimit.PerIP(2, time.Minute)(mux)

	for range 3 {
		w := httptest.NewRecorder()
		handler.ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/", nil))
		fmt.Println(w.Code, w.Header().Get("X-RateLimit-Remaining"))
	}
	// Output:
	// 200 1
	// 200 0
	// 429 0
}

// Only failed logins count: the handler refunds the ones that succeed.
func ExampleSettle() {
	config, err := rules.Parse("rules.yaml", []byte(`
limits:
  login: {rate: 2/15min, algorithm: sliding-log}
rules:
  - {path: /login, method: POST, limit: login, key: ip}
`))
	if err != nil {
		log.Fatal(err)
	}
	set, err := rules.New(config)
	if err != nil {
		log.Fatal(err)
	}
	defer set.Close()

	login := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, password, _ := r.BasicAuth(); password != "right" {
			w.WriteHeader(http.StatusUnauthorized)
		} else if err := httplimit.Settle(r, "login", 0); err != nil {
			log.Print(err)
		}
	})
	handler := httplimit.New(set, httplimit.WithSettle("login"))(login)

	for _, password := range []string{"right", "right", "wrong", "wrong", "right"} {
		w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodPost, "/login", nil)
		r.SetBasicAuth("ann", password)
		handler.ServeHTTP(w, r)
		fmt.Println(password, w.Code)
	}
	// Output:
	// right 200
	// right 200
	// wrong 401
	// wrong 401
	// right 429
}

func ExamplePerKey() {
	user := func(r *http.Request) string { return r.Header.Get("X-Verified-User") }
	handler := httplimit.PerKey(1, time.Minute, user)(http.NotFoundHandler())

	for _, name := range []string{"alice", "alice", "bob", "", ""} {
		w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "/", nil)
		r.Header.Set("X-Verified-User", name)
		handler.ServeHTTP(w, r)
		fmt.Print(w.Code, " ")
	}
	// Output: 404 429 404 404 429
}

func ExamplePerHost() {
	upstream := httptest.NewServer(http.NotFoundHandler())
	defer upstream.Close()

	client := &http.Client{Transport: httplimit.PerHost(1, time.Minute, nil), Timeout: 10 * time.Second}
	for range 2 {
		resp, err := client.Get(upstream.URL)
		if notSent, ok := errors.AsType[*httplimit.NotSentError](err); ok {
			fmt.Println("try again in", notSent.RetryAfter.Round(time.Minute))
		} else if err == nil {
			fmt.Println(resp.Status)
			resp.Body.Close()
		}
	}
	// Output:
	// 404 Not Found
	// try again in 1m0s
}
