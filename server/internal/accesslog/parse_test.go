package accesslog

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"
)

func (e *Entry) String() string {
	text := fmt.Sprint(time.Unix(0, e.Start).UTC().Format("15:04:05.999999999"), " ", e.Peer, " ", e.Method, " ", e.Host, " ", e.Target)
	if e.Timed {
		text += fmt.Sprint(" for ", e.Duration)
	}
	if e.HasBody {
		text += " with a body"
	}
	for _, name := range []string{"Referer", "User-Agent", "X-Api-Key", "Authorization", ForwardedFor} {
		for _, value := range e.Lines(nil, name) {
			text += "|" + name + ": " + value
		}
	}
	return text
}

// readAll returns the entries of the logs, as text.
func readAll(texts ...string) (entries []string, logs []*Log, err error) {
	for _, text := range texts {
		logs = append(logs, &Log{Name: "log", Reader: strings.NewReader(text)})
	}
	err = Merge(logs, func(_ int, e *Entry) { entries = append(entries, e.String()) })
	return entries, logs, err
}

// The files were written by nginx 1.22, Caddy 2.6 and Traefik 3, for the same requests.
func TestLogsOfRealServers(t *testing.T) {
	const headers = `|Referer: http://r/|User-Agent: bot "x" \ é <b>`
	for file, want := range map[string][]string{
		"nginx.log": {
			`15:42:09 127.0.0.1 GET  /a/%2e%2e//b?x=1&y="é` + headers + "|X-Forwarded-For: 203.0.113.9, 10.0.0.1",
			"15:42:09 127.0.0.1 OPTIONS  *",
			"15:42:09 127.0.0.1 POST ex.test http://ex.test/login|User-Agent: curl/7.88.1",
			"15:42:10 invalid IP GET  /u|User-Agent: curl/7.88.1",
		},
		"caddy.log": {
			`15:42:09.862396 127.0.0.1 GET 127.0.0.1:38452 /a/%2e%2e//b?x=1&y="é for 15.733µs` + headers + "|X-Api-Key: k1|X-Forwarded-For: 203.0.113.9, 10.0.0.1",
			"15:42:09.904302 127.0.0.1 POST ex.test http://ex.test/login for 16.845µs with a body|User-Agent: curl/7.88.1",
		},
		"traefik.json": {
			`15:42:09.954624611 127.0.0.1 GET 127.0.0.1 /b?x=1&y="é for 3.797411ms` + headers + "|X-Api-Key: k1",
			"15:42:10.009410791 127.0.0.1 POST ex.test /login for 5.307933ms with a body|User-Agent: curl/7.88.1",
		},
		"traefik.log": {`15:42:10 127.0.0.1 GET  /b?x=1&y="é for 4ms`, "15:42:10 127.0.0.1 POST  /login for 2ms"},
	} {
		text, err := os.ReadFile("testdata/" + file)
		if err != nil {
			t.Fatal(err)
		}
		if got, _, err := readAll(string(text)); err != nil || strings.Join(got, "\n") != strings.Join(want, "\n") {
			t.Errorf("%s: %v:\n%s", file, err, strings.Join(got, "\n"))
		}
	}
}

const when = " [04/Jan/2027:10:00:07 +0100] "

var lineCases = []struct{ line, want string }{
	{`::1 - -` + when + `"GET /a HTTP/1.0" 200 -`, "09:00:07 ::1 GET  /a"},
	{`192.0.2.1 - -` + when + `"GET /old" 200 1`, "09:00:07 192.0.2.1 GET  /old"},
	{`192.0.2.1 - -` + when + `"GET /a b HTTP/1.1" 400 1`, "09:00:07 192.0.2.1 GET  /a b"},
	{`192.0.2.1 - -` + when + `"GET /\"\\ HTTP/1.1" 200 1 "-" "a\"b\\"`, `09:00:07 192.0.2.1 GET  /"\|User-Agent: a"b\`},
	{`192.0.2.1 - x [01/Jan/2020:00:00:00 +0000]` + when + `"GET / HTTP/1.1" 200 1`, "09:00:07 192.0.2.1 GET  /"},
	{`192.0.2.1 - - [2027-01-04T10:00:07.5+01:00] "GET / HTTP/1.1" 200 1`, "09:00:07.5 192.0.2.1 GET  /"},
	{`192.0.2.1 - -` + when + `"GET / HTTP/1.1" 200 1 "-" "-" "a.example" 0.5`, "09:00:07 192.0.2.1 GET  /"},
	{`a.example:443 192.0.2.1 - -` + when + `"GET / HTTP/1.1" 200 1`, "09:00:07 192.0.2.1 GET a.example:443 /"},
	{`192.0.2.1, 10.0.0.1 - -` + when + `"GET / HTTP/1.1" 200 1`, "09:00:07 10.0.0.1 GET  /|X-Forwarded-For: 192.0.2.1"},
	{`{"ts":"2027-01-04T10:00:07.250+0100","duration":"250ms","request":{"remote_addr":"[::1]:80","method":"GET","uri":"/"}}`, "09:00:07 ::1 GET  / for 250ms"},
	{`{ "ts": 1799053207500, "request": {"remote_ip": "::1", "method": "GET", "uri": "\/", "headers": {"x-api-key": ["a", "b"], "Authorization": ["REDACTED"]}} }`,
		"09:00:07.5 ::1 GET  /|X-Api-Key: a|X-Api-Key: b"},
	{`{"ClientAddr":"10.0.0.1:1","ClientHost":"192.0.2.1","RequestMethod":"GET","RequestPath":"/","StartLocal":"2027-01-04T10:00:07+01:00"}`,
		"09:00:07 10.0.0.1 GET  /|X-Forwarded-For: 192.0.2.1"},

	{`192.0.2.1 - -` + when + `"-" 408 -`, errNotHTTP.Error()},
	{`192.0.2.1 - -` + when + `"t3 12.1.2\n" 400 1`, errNotHTTP.Error()},
	{`192.0.2.1 - -` + when + `"GET /cut`, errFormat.Error()},
	{`host.example - -` + when + `"GET / HTTP/1.1" 200 1`, errPeer.Error()},
	{`192.0.2.1 - - [31/Feb/2027:10:00:07 +0100] "GET / HTTP/1.1" 200 1`, errTime.Error()},
	{`192.0.2.1 - - [01/Jan/9999:10:00:07 +0100] "GET / HTTP/1.1" 200 1`, errTime.Error()},
	{`{"level":"info","ts":1799053207,"msg":"serving initial configuration"}`, errNoEntry.Error()},
	{`{"ts":1799053207,"request":{"remote_ip":"::1","method":"GET","uri":"/"}`, errJSON.Error()},
	{`{"ts":"2027/01/04 10:00:07","request":{"remote_ip":"::1","method":"GET","uri":"/"}}`, errTime.Error()},
}

func TestLines(t *testing.T) {
	for _, c := range lineCases {
		var e Entry
		err := new(parser).parse(c.line, &e)
		if err != nil && err.Error() != c.want || err == nil && e.String() != c.want {
			t.Errorf("%s\ngives %s, %v\nwant  %s", c.line, &e, err, c.want)
		}
	}
}
