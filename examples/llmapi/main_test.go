package main

import (
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"
)

func TestTheExampleServesPlans(t *testing.T) {
	ln, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	addr := ln.Addr().String()
	ln.Close()
	t.Setenv("LISTEN", addr)
	go main()

	expect := func(method, path, body string, status int, text string) {
		t.Helper()
		var resp *http.Response
		for deadline := time.Now().Add(10 * time.Second); resp == nil; time.Sleep(time.Millisecond) {
			req, _ := http.NewRequest(method, "http://"+addr+path, strings.NewReader(body))
			req.Header.Set("X-User", "alice")
			if resp, err = http.DefaultClient.Do(req); err != nil && time.Now().After(deadline) {
				t.Fatal(err)
			}
		}
		defer resp.Body.Close()
		if got, _ := io.ReadAll(resp.Body); resp.StatusCode != status || !strings.Contains(string(got), text) {
			t.Errorf("%s %s: got %d %q, want %d %q", method, path, resp.StatusCode, got, status, text)
		}
	}
	long := strings.Repeat("word ", 1000)
	expect("GET", "/v1/usage", "", 401, "client")
	expect("PUT", "/plans/alice/free", "", 200, "")
	expect("POST", "/v1/chat", "one two three", 200, "one\ntwo\nthree\n")
	expect("GET", "/v1/usage", "", 200, `"Used":6,"Capacity":10000`)
	expect("POST", "/v1/chat", long, 422, "never fit")
	expect("PUT", "/plans/alice/paid?quota=3000/month", "", 200, "")
	expect("POST", "/v1/chat", long, 200, "word")
	expect("GET", "/v1/usage", "", 200, `"Used":2006,"Capacity":3000`)
	expect("POST", "/v1/chat", "hello", 429, "quota (3000/month)")
}
