package accesslog

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"unicode/utf8"
)

func addSamples(f *testing.F) {
	for _, c := range lineCases {
		f.Add(c.line)
	}
	files, _ := filepath.Glob("testdata/*.*")
	for _, file := range files {
		text, err := os.ReadFile(file)
		if err != nil {
			f.Fatal(err)
		}
		f.Add(string(text))
	}
}

// Any text gives entries in order, and mistakes that are safe to print.
func FuzzLog(f *testing.F) {
	addSamples(f)
	f.Fuzz(func(t *testing.T, text string) {
		l := &Log{Reader: strings.NewReader(text)}
		var last, visited int64
		err := Merge([]*Log{l}, func(_ int, e *Entry) {
			if e.Start < max(last, 1) || e.Duration < 0 || e.Method == "" || e.Target == "" {
				t.Errorf("after %d: %s", last, e)
			}
			last, visited = e.Start, visited+1
		})
		shown := fmt.Sprint(err)
		if err == nil {
			if shown = fmt.Sprint(l.Mistakes); visited != l.Requests {
				t.Errorf("visited %d of %d", visited, l.Requests)
			}
		}
		if strings.ContainsFunc(shown, func(r rune) bool { return r < ' ' || r > '~' }) {
			t.Errorf("%q is not printable", shown)
		}
	})
}

// The scanner reads all that encoding/json does, and the same strings.
func FuzzScanner(f *testing.F) {
	addSamples(f)
	f.Fuzz(func(t *testing.T, line string) {
		s, got := scanner{rest: line}, map[string]string{}
		s.object(func(name string) { got[name] = s.text() })
		var members map[string]json.RawMessage
		if json.Unmarshal([]byte(line), &members) != nil || !utf8.ValidString(line) || strings.ContainsAny(line, "\r\n") {
			return
		}
		if s.broken || s.peek() != 0 || len(got) != len(members) {
			t.Fatalf("read %q, with %q left", got, s.rest)
		}
		for name, raw := range members {
			var want string
			if json.Unmarshal(raw, &want) == nil && got[name] != want {
				t.Errorf("%q is %q, want %q", name, got[name], want)
			}
		}
	})
}

// Whatever a client sends, as nginx escapes it, is read back and moves no other field.
func FuzzCommon(f *testing.F) {
	f.Add(`x [01/Jan/2020:00:00:00 +0000] "GET`, `a" 200 1 "\`, "\x16\xff\\x22")
	f.Fuzz(func(t *testing.T, user, path, agent string) {
		escape := func(text string) string {
			var escaped []byte
			for _, c := range []byte(text) {
				if c < ' ' || c > '~' || c == '"' || c == '\\' {
					escaped = fmt.Appendf(escaped, `\x%02X`, c)
				} else {
					escaped = append(escaped, c)
				}
			}
			return string(escaped)
		}
		path, agent = "/"+strings.TrimRight(path, " "), "a"+agent
		line := `192.0.2.1 - ` + escape(user) + when + `"GET ` + escape(path) + ` HTTP/1.1" 200 1 "-" "` + escape(agent) + `"`
		var e Entry
		if err := new(parser).parse(line, &e); err != nil || e.String() != "09:00:07 192.0.2.1 GET  "+path+"|User-Agent: "+agent {
			t.Errorf("%s gives %s, %v", line, &e, err)
		}
	})
}
