package wire

import (
	"cmp"
	"encoding/json"
	"net/url"
	"strconv"
	"strings"
	"testing"

	"github.com/weir/weir/server/internal/service"
)

var badBodies = map[string]string{
	``:                                       "expected {",
	`{}`:                                     "missing requests",
	`{"requests":[]}x`:                       "nothing more",
	`{"requests":[],}`:                       "a string",
	`{"requests":[],"al":true}`:              `"al"`,
	`{"requests":[],"requests":[]}`:          "repeated",
	`{"requests":[],"all":1}`:                "true or false",
	`{"requests":[[[[[[`:                     "requests[0]: expected {",
	`{"requests":[{"key":"a"},{}]}`:          "requests[1]: missing key",
	`{"requests":[{"key":null}]}`:            "missing key",
	`{"requests":[{"key":"a","key":"b"}]}`:   "twice",
	`{"requests":[{"Key":"a"}]}`:             `unknown parameter "Key"`,
	`{"requests":[{"key":7.5}]}`:             "a string or a whole number",
	`{"requests":[{"key":-0}]}`:              "a string or a whole number",
	`{"requests":[{"key":[]}]}`:              "a string",
	`{"requests":[{"key":"\ud800"}]}`:        "valid escape",
	"{\"requests\":[{\"key\":\"\xff\"}]}":    "UTF-8",
	"{\"requests\":[{\"key\":\"\n\"}]}":      "UTF-8",
	`{"requests":[{"key":"a`:                 "closing quote",
	`{"requests":[{"key":"a","cost":1.5}]}`:  "whole number",
	`{"requests":[{"key":"a","cost":-1}]}`:   "whole number",
	`{"requests":[{"key":"a","cost":01}]}`:   "a number",
	`{"requests":[{"key":"a","cost":"x"}]}`:  "whole number",
	`{"requests":[{"key":"a","ttl":"1s"}]}`:  "reserve",
	`{"requests":[{"key":"a","ttl":"25h"}]}`: "at most 24h",
}

func TestBadBodiesNameTheCause(t *testing.T) {
	for body, want := range badBodies {
		if err := new(Batch).Parse([]byte(body)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: %v, want %q", body, err, want)
		}
	}
}

// scalar is a JSON string, or the whole part of a number.
type scalar string

func (s *scalar) UnmarshalJSON(text []byte) error {
	if text[0] == '"' || text[0] == 'n' {
		return json.Unmarshal(text, (*string)(s))
	}
	digits, _, _ := strings.Cut(string(text), ".")
	*s = scalar(digits)
	return nil
}

type stdEntry struct {
	Limit   scalar `json:"limit"`
	Key     scalar `json:"key"`
	Cost    scalar `json:"cost,omitempty"`
	Reserve bool   `json:"reserve"`
}

type stdBatch struct {
	Requests []stdEntry `json:"requests"`
	All      bool       `json:"all"`
}

// FuzzBatch holds the parser to encoding/json both ways: what it accepts means
// the same there, and what encoding/json writes is accepted.
func FuzzBatch(f *testing.F) {
	for body := range badBodies {
		f.Add(body)
	}
	f.Add(` { "all" : true , "requests" : [ {"limit":"","key":"\u00e9\ud83d\ude00\n\/é","cost":0} ,
		{"k\u0065y":"b","cost":null,"reserve":true,"ttl":"5min"} ] } `)
	f.Add("\uFEFF" + `{"requests":[{"key":-42,"limit":7.0,"cost":"2"},{"key":0,"cost":3.00}]}`)
	f.Fuzz(func(t *testing.T, body string) {
		var got Batch
		if body != "" && len(body) < service.MaxKey/3 {
			written, _ := json.Marshal(stdBatch{Requests: []stdEntry{{Key: scalar(body)}}})
			if err := got.Parse(written); err != nil || got.Requests[0].Key != string([]rune(body)) {
				t.Fatalf("key %q: %+v, %v", body, got, err)
			}
		}
		if got.Parse([]byte(body)) != nil {
			return
		}
		var want stdBatch
		if err := json.Unmarshal([]byte(strings.TrimPrefix(body, "\uFEFF")), &want); err != nil {
			t.Fatal("accepted invalid JSON:", err)
		}
		if got.All != want.All || len(got.Requests) != len(want.Requests) {
			t.Fatalf("got %+v, want %+v", got, want)
		}
		for i, w := range want.Requests {
			g := got.Requests[i]
			cost, _ := strconv.ParseInt(cmp.Or(string(w.Cost), "1"), 10, 64) // saturates
			if g.Limit != cmp.Or(string(w.Limit), service.DefaultCall.Limit) || g.Key != string(w.Key) || g.Reserve != w.Reserve || g.Cost != cost {
				t.Fatalf("entry %d: got %+v, want %+v", i, g, w)
			}
		}
	})
}

// FuzzQuery holds the parser to net/url.
func FuzzQuery(f *testing.F) {
	for _, q := range []string{"key=a", "limit=x&key=a+b%2F%ff&cost=007&", "key=%", "key=a&key=b", "cost=99999999999999999999&key=="} {
		f.Add(q)
	}
	f.Fuzz(func(t *testing.T, query string) {
		var p Params
		p.Reset()
		if query != "" && len(query) <= service.MaxKey {
			if err := p.ParseQuery([]byte("key="+url.QueryEscape(query)), KeyField); err != nil || p.Key != query {
				t.Fatalf("key %q: %q, %v", query, p.Key, err)
			}
		}
		p.Reset()
		if p.ParseQuery([]byte(query), LimitField|KeyField|CostField) != nil {
			return
		}
		want, err := url.ParseQuery(strings.ReplaceAll(query, ";", "%3B"))
		cost, _ := strconv.ParseInt(cmp.Or(want.Get("cost"), "1"), 10, 64)
		if err != nil || p.Key != want.Get("key") || p.Limit != cmp.Or(want.Get("limit"), service.DefaultCall.Limit) || min(p.Cost, 1<<62) != min(cost, 1<<62) {
			t.Fatalf("got %+v, want %v, %v", p, want, err)
		}
	})
}
