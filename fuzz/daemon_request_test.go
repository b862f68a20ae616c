package fuzz_test

import (
	"encoding/json"
	"net/url"
	"strings"
	"testing"
)

// FuzzDaemonBatchBody requires that a body the daemon decides is one that
// encoding/json reads, with a result for each of its requests.
func FuzzDaemonBatchBody(f *testing.F) {
	for _, seed := range []string{
		`{"requests":[{"limit":"","key":"a","cost":1}],"all":false}`,
		`{"all":true,"requests":[{"limit":"login","key":"\ud83d\ude00\n"},{"limit":"sliding-log","key":"b","cost":4,"reserve":true,"ttl":"5min"}]}`,
		`{"requests":[{"key":"a","cost":1e99}]}`, `{"requests":[[[[[[`, `{"requests":[]}`, ``,
	} {
		f.Add([]byte(seed))
	}
	decisions, _ := startDaemon(f)
	f.Fuzz(func(t *testing.T, body []byte) {
		a := askDaemon(t, decisions, "/v1/batch", "", body)
		if a.status != 200 && a.Results == nil {
			return
		}
		var want struct {
			Requests []json.RawMessage
			All      bool
		}
		if err := json.Unmarshal(body, &want); err != nil || len(a.Results) != len(want.Requests) {
			t.Fatalf("%d results for %d requests: %v", len(a.Results), len(want.Requests), err)
		}
		if denied := want.All && len(a.Results) > 0 && !a.Allowed; denied != (a.status == 429) {
			t.Fatalf("status %d, all %t, allowed %t", a.status, want.All, a.Allowed)
		}
	})
}

// FuzzDaemonQuery sends parameters to every route that takes them, in the query
// or as a body.
func FuzzDaemonQuery(f *testing.F) {
	verbs := []string{"take", "peek", "charge", "reserve", "settle"}
	for i, seed := range []string{
		"key=alice", "limit=login&key=a+b%ff&cost=1", "key=k&cost=99999999999999999999", "key=k&ttl=2+days", "id=00112233445566778899aabbccddeeff&cost=0",
		"key=%", "key=a&key=b", "key=a#b", "key=a b\r\n", `{"key": "a", "cost": 2}`,
	} {
		f.Add(uint8(i), seed, i%2 == 1)
	}
	decisions, _ := startDaemon(f)
	f.Fuzz(func(t *testing.T, verb uint8, params string, asForm bool) {
		name := verbs[int(verb)%len(verbs)]
		query, body := params, []byte(nil)
		if asForm || strings.ContainsFunc(params, func(r rune) bool { return r <= ' ' || r == 0x7f }) {
			query, body = "", []byte(params)
		}
		a := askDaemon(t, decisions, "/v1/"+name, query, body)
		if a.Allowed != (a.status == 200) && name != "settle" {
			t.Fatalf("status %d, allowed %t", a.status, a.Allowed)
		}
		if a.status == 200 && name != "settle" && !strings.Contains(params, "key=") && !strings.HasPrefix(string(body), "{") {
			t.Fatal("decided without a key")
		}
	})
}

// FuzzDaemonAdminKey requires that whatever an operator names is shown as
// printable ASCII, and that what was banned can be unbanned.
func FuzzDaemonAdminKey(f *testing.F) {
	for _, seed := range []string{"alice", "2001:db8::1", "ip=203.0.113.7", "header:X-Org=7 path=/a", "global", "key=\x1b[2J\xff", "ip="} {
		f.Add(seed)
	}
	_, admin := startDaemon(f)
	f.Fuzz(func(t *testing.T, key string) {
		query := url.Values{"limit": {"login"}, "key": {key}}.Encode()
		banned := askDaemon(t, admin, "/v1/ban", query, nil)
		for _, row := range banned.Results {
			if strings.ContainsFunc(row.Key, func(r rune) bool { return r < ' ' || r > '~' }) {
				t.Fatalf("shown as %q", row.Key)
			}
		}
		if lifted := askDaemon(t, admin, "/v1/unban", query, nil); len(lifted.Results) != len(banned.Results) {
			t.Fatalf("banned %v, unbanned %v", banned.Results, lifted.Results)
		}
	})
}
