package fuzz_test

import (
	"log/slog"
	"net/netip"
	"net/url"
	"path"
	"strings"
	"testing"

	"github.com/valyala/fasthttp"

	"github.com/weir/weir/server/rules"
)

func ruleSet(f *testing.F, text string) *rules.Set {
	config, err := rules.Parse("rules.yaml", []byte(text))
	if err != nil {
		f.Fatal(err)
	}
	set, err := rules.New(config, rules.WithLogger(slog.New(slog.DiscardHandler)))
	if err != nil {
		f.Fatal(err)
	}
	f.Cleanup(func() { set.Close() })
	return set
}

// An address reads as the standard library reads it, and nothing that a client
// writes ahead of the proxy's entry changes whose budget it spends.
func FuzzAddress(f *testing.F) {
	for _, seed := range []string{
		"203.0.113.7", "203.0.113.7:50001", "[2001:db8::1]:443", "::ffff:203.0.113.7", "[fe80::1%eth0]:5000", "1.2.3.04", "1.2.3.4:", "[", "192.0.2.9,,", "",
		"[fe80::1%eth0]:5%eth0]:50",
	} {
		f.Add(seed)
	}
	set := ruleSet(f, "trusted_proxies: 192.0.2.0/24\nlimits: {a: {rate: 1/365d, burst: 1}}\nrules: [{limit: a, key: ip}]")
	allowed := func(lines ...string) bool {
		var v rules.Verdict
		set.Decide(&rules.Request{Peer: netip.MustParseAddr("192.0.2.1"), Header: rules.HeaderMap{"X-Forwarded-For": lines}}, &v)
		return v.Allowed
	}
	allowed("203.0.113.7")
	f.Fuzz(func(t *testing.T, text string) {
		got, ok := rules.ParseAddr(text)
		want, err := netip.ParseAddr(text)
		if withPort, portErr := netip.ParseAddrPort(text); err != nil {
			want, err = withPort.Addr(), portErr
		}
		// netip takes any text for a zone, even one that closes the brackets early.
		if err == nil && !strings.Contains(want.Zone(), "]") && (!ok || got != want.Unmap().WithZone("")) {
			t.Errorf("%q: got %v, want %v", text, got, want)
		}
		if ok != got.IsValid() || got.Is4In6() || got.Zone() != "" {
			t.Errorf("%q: got %v, %v", text, got, ok)
		}
		if allowed(text+", 203.0.113.7") || allowed(text, "203.0.113.7") {
			t.Errorf("%q earned a new budget", text)
		}
	})
}

// routes returns the paths that net/http, fasthttp and a URL resolver take a target for.
func routes(target string) (paths []string) {
	if u, err := url.ParseRequestURI(target); err == nil && u.Path != "" {
		paths = append(paths, u.Path, path.Clean(u.Path), u.ResolveReference(u).Path)
		if p, err := url.PathUnescape(path.Clean(u.EscapedPath())); err == nil {
			paths = append(paths, p)
		}
	}
	var uri fasthttp.URI
	if uri.Parse([]byte("example.com"), []byte(target)) == nil && target != "*" {
		paths = append(paths, string(uri.Path()))
	}
	return paths
}

// Whatever a real router would send to a limited path is limited, and what is
// exempt goes nowhere else under any of them.
func FuzzPath(f *testing.F) {
	for _, seed := range []string{
		"/a/b", "/A//b/", "/a/%62?x", "/s/../a/b", "/a/../s/x", "/s/x", "/s/%2e%2e/w/1", "/a/x%2Fy/../b", "/x#/../a/b", "//h/a/b?://", "http://h/a/b", "x:/a/b", "/s/..;/w", "%",
	} {
		f.Add(seed)
	}
	set := ruleSet(f, "limits: {a: 1/s}\nrules: [{path: /s/*, exempt: true}, {path: [/a/b, /w/*], limit: a, key: path}]")
	var v rules.Verdict
	f.Fuzz(func(t *testing.T, target string) {
		set.Decide(&rules.Request{Target: target}, &v)
		for _, p := range routes(target) {
			if v.Exempt && !strings.HasPrefix(p+"/", "/s/") {
				t.Errorf("%q is exempt, but routes to %q", target, p)
			}
			p = strings.ToLower(strings.TrimSuffix(p, "/"))
			if (p == "/a/b" || strings.HasPrefix(p+"/", "/w/")) && v.Limiter == nil {
				t.Errorf("%q routes to %q, but is not limited", target, p)
			}
		}
	})
}

// Any key shows as printable ASCII, and any text resolves or is refused.
func FuzzKeyText(f *testing.F) {
	for _, seed := range []string{"203.0.113.7", "global", "ip=::/64 path=/a", `header:X="a b"`, "key=\x1b[2J", "\xff\x04\x01", "\xff\x06\x11"} {
		f.Add(seed)
	}
	set := ruleSet(f, "limits: {a: 1/s}\nrules: [{limit: a}, {limit: a, key: path}, {limit: a, key: 'header:X'}]")
	f.Fuzz(func(t *testing.T, text string) {
		found, err := set.Resolve(set.Limiter("a"), text)
		if (err == nil) == (len(found) == 0) {
			t.Errorf("%q: got %v, %v", text, found, err)
		}
		for _, key := range append(found, rules.Key(text)) {
			if shown := key.String(); strings.ContainsFunc(shown, func(r rune) bool { return r < ' ' || r > '~' }) {
				t.Errorf("%q is shown as %q", text, shown)
			}
		}
	})
}
