package endpoint

import (
	"strings"
	"testing"
)

func TestParse(t *testing.T) {
	for text, want := range map[string]Endpoint{
		"127.0.0.1:8080": {"tcp", "127.0.0.1:8080"}, ":0": {"tcp", ":0"}, "[::1]:80": {"tcp", "[::1]:80"},
		"http://localhost:8080/": {"tcp", "localhost:8080"}, "unix:/run/w.sock": {"unix", "/run/w.sock"},
	} {
		if got, err := Parse(text); got != want || err != nil {
			t.Errorf("%s: %v, %v", text, got, err)
		}
	}
	for text, want := range map[string]string{
		"8080": "HOST:PORT", "host:99999": "HOST:PORT", "unix:": "needs a path", "unix:@s": "needs a path",
		"https://host:443": "not a URL", "http://host:80/v1/take": "not a URL",
	} {
		if _, err := Parse(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: %v, want %q", text, err, want)
		}
	}
}
