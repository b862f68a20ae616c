package rulefile

import (
	"fmt"
	"maps"
	"net/netip"
	"net/textproto"
	"regexp"
	"slices"
	"strings"

	"github.com/weir/weir/server/internal/address"
	"github.com/weir/weir/server/internal/keys"
	"github.com/weir/weir/server/internal/route"
)

// PlanMatchers are checked Matchers.
type PlanMatchers struct {
	Tiers   []Tier
	Methods []string // in upper case
	Hosts   []string // in lower case; ".example.com" is every subdomain
	IPs     address.Ranges
	Paths   []route.Pattern
	Clients []string // sorted
	Header  []HeaderMatcher

	ipIndex *address.Index // if the ranges are many
}

// HeaderMatcher is a header's canonical name, and the patterns of which its value must meet one.
type HeaderMatcher struct {
	Name  string
	Globs []Glob
}

// Glob is a pattern in lower case, cut at each "*".
type Glob []string

// Meets reports whether text, which is in lower case, meets the pattern.
func (g Glob) Meets(text string) bool {
	text, ok := strings.CutPrefix(text, g[0])
	if !ok || len(g) == 1 {
		return ok && text == ""
	}
	for _, part := range g[1 : len(g)-1] {
		if _, text, ok = strings.Cut(text, part); !ok {
			return false
		}
	}
	return strings.HasSuffix(text, g[len(g)-1])
}

// MeetsHost reports whether one of the hosts is host, or a domain above it.
func (m *PlanMatchers) MeetsHost(host string) bool {
	return slices.ContainsFunc(m.Hosts, func(h string) bool { return h == host || (h[0] == '.' && strings.HasSuffix(host, h)) })
}

// MeetsTier reports whether the matchers take clients of that tier.
func (m *PlanMatchers) MeetsTier(t Tier) bool {
	return len(m.Tiers) == 0 || slices.Contains(m.Tiers, t)
}

// MeetsClient reports whether one of the clients has that id.
func (m *PlanMatchers) MeetsClient(id string) bool {
	_, found := slices.BinarySearch(m.Clients, id)
	return found
}

// MeetsAddr reports whether one of the ranges has addr.
func (m *PlanMatchers) MeetsAddr(addr netip.Addr) bool {
	if m.ipIndex != nil {
		return m.ipIndex.Contains(addr)
	}
	return addr.IsValid() && m.IPs.Contains(addr)
}

// ChoosesClients reports whether it matters who sends the request.
func (m *PlanMatchers) ChoosesClients() bool { return len(m.Tiers)+len(m.Clients) > 0 }

func (r *Rule) matchers() *Matchers {
	return &Matchers{Path: r.Path, Method: r.Method, Host: r.Host, Tier: r.Tier, IP: r.IP, Client: r.Client, Header: r.Header}
}

func (m *Matchers) size() int {
	n := len(m.Path) + len(m.Method) + len(m.Host) + len(m.Tier) + len(m.IP) + len(m.Client)
	for _, patterns := range m.Header {
		n += max(len(patterns), 1)
	}
	return n
}

var (
	validMethod = regexp.MustCompile(`^[A-Z][A-Z_-]*$`)
	validHost   = regexp.MustCompile(`^((\*\.)?[a-z0-9_-]+(\.[a-z0-9_-]+)*|\[[0-9a-f:.]+\])$`)
	// The methods of HTTP and WebDAV, and those of caches. Any other is taken for a slip if it is close to one.
	usualMethods = strings.Fields(`GET HEAD POST PUT PATCH DELETE OPTIONS CONNECT TRACE QUERY PURGE LINK UNLINK BIND
		PROPFIND PROPPATCH MKCOL COPY MOVE LOCK UNLOCK SEARCH REPORT MERGE LIST BAN TRACK`)
)

func (c *compiler) compileMatchers(field string, in *Matchers, r *PlanMatchers, frees bool) {
	for i, text := range in.Path {
		pattern, err := route.ParsePattern(text)
		if err != nil {
			c.fail(item(field+".path", i), fmt.Sprintf("%.80q is not a path pattern", text), err.Error())
		}
		r.Paths = append(r.Paths, pattern)
	}
	c.checkFinalSlashes(field, in.Path)
	for i, text := range in.Method {
		method := strings.ToUpper(text)
		if !validMethod.MatchString(method) || method == "ALL" || method == "ANY" {
			c.fail(item(field+".method", i), fmt.Sprintf("%.40q is not a method", text), "write one, or a list such as [GET, POST]; leave method out to match all")
		} else if !slices.Contains(usualMethods, method) && nearest(method, usualMethods) != "" {
			c.fail(item(field+".method", i), fmt.Sprintf("unknown method %.40q", text), suggest(method, usualMethods))
		}
		if r.Methods = append(r.Methods, method); method == "GET" {
			r.Methods = append(r.Methods, "HEAD")
		}
	}
	for i, text := range in.Host {
		host := strings.TrimSuffix(strings.ToLower(text), ".")
		if !validHost.MatchString(host) {
			c.fail(item(field+".host", i), fmt.Sprintf("%.80q is not a host", text), `write it in ASCII with no scheme or port, as in api.example.com or "*.example.com"`)
		}
		r.Hosts = append(r.Hosts, strings.TrimPrefix(host, "*"))
	}
	for i, name := range in.Tier {
		r.Tiers = append(r.Tiers, c.tierOf(item(field+".tier", i), name))
	}
	r.IPs = c.ranges(field+".ip", in.IP, nil)
	if len(r.IPs) > 8 {
		r.ipIndex = address.NewIndex(r.IPs)
	}
	for i, id := range in.Client {
		if at := item(field+".client", i); id == "" || c.plan.Clients.Verify(id).ID != "" && !c.plan.Clients.HasID(id) {
			c.report(c.source.errorAt(at, "this is not a client's id: it is empty, or an API key", "give the key an id, as in KEY: paid acme, and write that here"))
		} else if d := &c.plan.Clients; c.program.BehindProxy && d.NumKeys() > 0 && d.IDHeader == "" && !d.HasID(id) && len(c.plan.warnings) < maxMistakes {
			c.warn(at, "no listed key belongs to this client, so no request is from it", "check its spelling and letter case")
		}
	}
	r.Clients, r.Header = slices.Sorted(slices.Values(in.Client)), c.compileHeaders(field+".header", in.Header, frees)
}

// checkFinalSlashes warns of /api/, which to nginx and net/http is all below /api.
// Whoever lists /api beside it means the two spellings.
func (c *compiler) checkFinalSlashes(field string, paths []string) {
	listed := map[string]bool{"": true}
	for _, text := range paths {
		listed[text] = true
	}
	for i, text := range paths {
		if bare, cut := strings.CutSuffix(text, "/"); cut && !listed[bare] && !strings.HasSuffix(bare, "/*") {
			at := item(field+".path", i)
			c.warn(at, fmt.Sprintf("%.80q meets that one path, and nothing below it", c.source.show(at, text)),
				"end it with /* for all below, or list it without the final slash for the one path")
		}
	}
}

// compileHeaders checks the header matchers. One that frees a request draws a warning.
func (c *compiler) compileHeaders(field string, in map[string][]string, frees bool) (all []HeaderMatcher) {
	for _, name := range slices.Sorted(maps.Keys(in)) {
		at, h := field+"."+name, HeaderMatcher{Name: textproto.CanonicalMIMEHeaderKey(name)}
		switch {
		case !keys.Token.MatchString(name):
			c.failAt(Error{File: c.source.file, Line: c.source.lines[c.source.nearest(at)], Field: field},
				keys.Mask(name)+" cannot name a header", `write the name and a pattern, as in {User-Agent: "*bot*"}`)
		case h.Name == "Host":
			c.fail(at, "the host is not matched as a header", "write host: instead")
		case len(in[name]) == 0:
			c.fail(at, "the header has no pattern", `give one, or "*" for any value`)
		case frees:
			c.warn(at, "clients choose their own headers, so whoever sends this one is freed", "match by ip, tier or client, unless only your proxy can set it")
		}
		for _, pattern := range in[name] {
			if c.patterns++; c.patterns == maxHeaderPatterns+1 {
				c.fail(at, fmt.Sprintf("the rules have more than %d patterns for headers", maxHeaderPatterns), "use fewer, with * in them")
			}
			if strings.Contains(pattern, ".*") && !strings.HasSuffix(pattern, ".*") || strings.HasPrefix(pattern, ".*") || strings.HasPrefix(pattern, "^") || strings.Contains(pattern, "|") {
				c.warn(at, "a pattern looks like a regular expression, but all in it except * is taken literally", `write * for any text, and several as a list, as in ["*bot*", "curl/*"]`)
			}
			h.Globs = append(h.Globs, strings.Split(string(keys.AppendLower(nil, pattern)), "*"))
		}
		all = append(all, h)
	}
	return all
}

// compileExcept checks a rule's exceptions.
func (c *compiler) compileExcept(rule string, in *Rule, r *PlanRule) {
	r.Except = make([]PlanMatchers, len(in.Except))
	for i := range in.Except {
		field := item(rule+".except", i)
		if c.compileMatchers(field, &in.Except[i], &r.Except[i], !in.Exempt); in.Except[i].size() == 0 && !c.failed[field] {
			c.fail(field, "this would except every request", "add a matcher, as in except: {path: /hooks/*}")
		}
	}
}
