// Package match works out what a request must be charged: which rules it meets,
// and under which keys. It is a pure function of a plan and the request.
package match

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/weir/weir/internal/view"
	"github.com/weir/weir/server/internal/keys"
	"github.com/weir/weir/server/internal/route"
	"github.com/weir/weir/server/internal/rulefile"
)

// The methods that matching treats apart.
const get, head, options = "GET", "HEAD", "OPTIONS"

// maxGuessed bounds the rules that an unknown path is charged to. Past it the
// request is refused: a crowd of such requests would make a proxy time out.
const maxGuessed = 256

// Matcher is a plan, indexed for matching. It never changes.
type Matcher struct {
	*rulefile.Plan
	index   route.Tree[group]
	byLimit map[int][]*rulefile.PlanRule // one for each kind of key that a limit has
	// These two meet a path with a suffix whatever the method. The second has exempt rules' exceptions.
	blocks     route.Tree[group]
	exceptions route.Tree[map[*rulefile.PlanMatchers]bool]
	named      map[keys.Part]keys.Part // the query parameters and cookies that keys name, each under itself
	trustLocal bool
	// What some rule looks at; a request is spared the rest.
	usesPath, usesHost, usesClient, usesTier, usesValues, usesSuffixes bool
}

// New indexes a plan. trustLocal makes peers on this machine trusted proxies.
func New(plan *rulefile.Plan, trustLocal bool) *Matcher {
	p := &Matcher{Plan: plan, trustLocal: trustLocal, byLimit: map[int][]*rulefile.PlanRule{}, named: map[keys.Part]keys.Part{}}
	kinds := map[string]bool{}
	for _, r := range plan.Rules {
		if kind := fmt.Sprint(r.Limit, r.Parts); r.Limits() && !kinds[kind] {
			kinds[kind], p.byLimit[r.Limit] = true, append(p.byLimit[r.Limit], r)
		}
		p.noteUses(r)
		p.file(r)
	}
	for _, g := range slices.Concat(p.index.All(), p.blocks.All()) {
		g.build()
	}
	return p
}

func (p *Matcher) noteUses(r *rulefile.PlanRule) {
	for _, m := range append([]rulefile.PlanMatchers{r.PlanMatchers}, r.Except...) {
		p.usesPath, p.usesHost, p.usesTier = p.usesPath || len(m.Paths) > 0, p.usesHost || len(m.Hosts) > 0, p.usesTier || len(m.Tiers) > 0
	}
	p.usesPath, p.usesHost = p.usesPath || r.KeyedBy(keys.Path), p.usesHost || r.KeyedBy(keys.Host)
	p.usesTier = p.usesTier || r.Rated && len(p.Limits[r.Limit].Tiers) > 0
	p.usesClient, p.usesValues = p.usesClient || r.ChoosesClients() || r.KeyedBy(keys.Client), p.usesValues || r.Repeats
	for _, part := range r.Parts {
		if part.Kind.Repeats() {
			p.named[part] = part
		}
	}
}

func (p *Matcher) file(r *rulefile.PlanRule) {
	tree := &p.index
	if r.Block && len(r.Paths) > 0 {
		tree, p.usesSuffixes = &p.blocks, true
	}
	for _, pattern := range r.Patterns() {
		g := tree.At(&pattern)
		g.rules = append(g.rules, r)
	}
	for i := 0; i < len(r.Except) && r.Exempt; i++ {
		for _, pattern := range r.Except[i].Paths {
			filed := p.exceptions.At(&pattern)
			if p.usesSuffixes = true; *filed == nil {
				*filed = map[*rulefile.PlanMatchers]bool{}
			}
			(*filed)[&r.Except[i]] = true
		}
	}
}

// Match is what a plan makes of a request. Reusing one reuses its memory, so
// that matching allocates nothing. It takes time in proportion to the request's
// size plus the rules met, never to their product.
type Match struct {
	Addr netip.Addr // the client's, behind any trusted proxies
	// Client is looked for only if some rule depends on it, or Identify is set.
	Client   rulefile.Client
	Identify bool
	// UndefinedTier is set if the plan has tiers, and GivenTier, which a callback
	// or proxy gave the client, is none of them. It may be empty.
	UndefinedTier bool
	GivenTier     string
	// UnreadHeader is set when Addr looks like a proxy's. It names the header that
	// may hold the client's address, but was not believed or is not understood.
	UnreadHeader string

	// Exempt is the rule that frees the request, or else Block the one that refuses it. If
	// both are nil, Rules are the limiting rules met, in file order, and the first charge
	// of Rules[i] is Charges[ChargeOf[i]]. ShadowBlock would have refused the request.
	Exempt, Block, ShadowBlock *rulefile.PlanRule
	Rules                      []*rulefile.PlanRule
	ChargeOf                   []int
	Charges                    []Charge
	// Unreadable is set in place of Rules if the request could mean too many things: its path is
	// unknown and would meet over maxGuessed rules, or this rule would make over maxKeys keys of it.
	Unreadable *rulefile.PlanRule
	// The last Spared of the Charges are those of rules that pass over a CORS preflight.
	Spared int

	method, host string
	repeated     [][]int // by rule, up to the last that has several charges; nil for one that has not
	repeatedBuf  []int
	clientKey    keys.Key   // that of Client, if the directory has it ready
	innerAddr    netip.Addr // the public IPv4 address embedded in Addr, if any
	everyTier    bool       // the limiting rules of every tier are met
	path         route.Path
	groups       []*group
	spared       []*rulefile.PlanRule
	hostBuf      []byte
	lineBuf      [8]string
	keyBuf       []byte
	exceptions   []*map[*rulefile.PlanMatchers]bool // those that the path may mean
	headers      HeaderSource                       // the request's, until Match returns
	loweredName  string                             // the header whose lines are in lowered
	lowered      []byte
	headerWork   int
	values       values
	several      [][]string // of the rule in hand, for each part that repeats
	index        *index     // nil unless many rules are being gathered
}

// Match fills m.
func (p *Matcher) Match(req *Request, m *Match) {
	m.Exempt, m.Rules, m.method, m.everyTier = nil, m.Rules[:0], req.Method, false
	m.Block, m.ShadowBlock, m.headers, m.loweredName, m.headerWork = nil, nil, req.Header, "", 0
	trusted := m.findAddr(p, req)
	if m.Client, m.clientKey, m.UndefinedTier = (rulefile.Client{}), nil, false; p.usesClient || m.Identify {
		m.identify(p, req, trusted)
	}
	if p.usesHost {
		m.setHost(req.Host)
	}
	groups := p.index.All()
	if p.usesPath {
		if m.path.Set(req.target()); p.usesSuffixes {
			m.path.Suffixed = true
			m.exceptions = p.exceptions.Match(m.exceptions[:0], &m.path)
			m.groups = p.blocks.Match(m.groups[:0], &m.path)
			m.collect(m.groups)
		}
		m.path.Suffixed = req.Method != get && req.Method != head
		m.groups = p.index.Match(m.groups[:0], &m.path)
		groups = m.groups
	}
	m.collect(groups)
	// A client of an undefined tier is anonymous. But where the rules expect no
	// anonymous client, that would leave it unlimited.
	if m.UndefinedTier && m.Exempt == nil && !slices.ContainsFunc(m.Rules, func(r *rulefile.PlanRule) bool { return len(r.Tiers) > 0 && !r.Shadow }) {
		m.everyTier = true
		m.collect(groups)
	}
	if m.headers = nil; m.Exempt != nil {
		m.Rules, m.Block, m.ShadowBlock = m.Rules[:0], nil, nil
	} else if m.Block != nil {
		m.Rules, m.ShadowBlock = m.Rules[:0], nil
	}
	if p.usesValues {
		m.values.reset()
	}
	if m.Unreadable = nil; len(m.Rules) > maxGuessed && p.usesPath && m.path.Unknown() {
		if i := slices.IndexFunc(m.Rules, func(r *rulefile.PlanRule) bool { return !r.Shadow }); i >= 0 {
			m.Unreadable = m.Rules[i]
		}
		m.Rules = m.Rules[:0]
	}
	enforced := len(m.Rules)
	if p.Preflight != nil && len(req.Method) == len(options) && m.isPreflight(p, req) {
		enforced = m.sparePreflight(p, req.HasCallback)
	}
	m.gather(p, req, enforced)
}

// collect adds the rules of the groups that the request meets, in file order and once each.
func (m *Match) collect(groups []*group) {
	for _, g := range groups {
		g.collect(m)
	}
	for i := 1; i < len(m.Rules); i++ {
		if m.Rules[i-1].Index >= m.Rules[i].Index {
			slices.SortFunc(m.Rules, func(a, b *rulefile.PlanRule) int { return a.Index - b.Index })
			m.Rules = slices.Compact(m.Rules)
			return
		}
	}
}

// isPreflight reports whether the request is one that a browser sends before a call to another origin.
func (m *Match) isPreflight(p *Matcher, req *Request) bool {
	has := func(name string) bool { return m.first(req, name) != "" }
	return req.Method == options && !req.HasBody && m.Client.ID == "" && has("Origin") && has("Access-Control-Request-Method") &&
		!has("Authorization") && !has("Cookie") && !has(p.Clients.Header)
}

// sparePreflight moves the rules that pass over a preflight to the end, puts the
// plan's own rule in their place, and returns the number of rules before them.
func (m *Match) sparePreflight(p *Matcher, hasCallback bool) (enforced int) {
	m.spared = m.spared[:0]
	enforcing, spares := false, func(r *rulefile.PlanRule) bool { return r.SparesPreflights(hasCallback) }
	for _, r := range m.Rules {
		if spares(r) {
			m.spared, enforcing = append(m.spared, r), enforcing || !r.Shadow
		}
	}
	if m.Rules = slices.DeleteFunc(m.Rules, spares); enforcing {
		m.Rules = append(m.Rules, p.Preflight)
	}
	m.Rules = append(m.Rules, m.spared...)
	return len(m.Rules) - len(m.spared)
}

// setHost drops the port and a final dot, and lowers the case.
func (m *Match) setHost(host string) {
	if m.host = host; isPlainHost(host) {
		return
	}
	end := strings.IndexByte(host, ']') + 1
	if colon := strings.IndexByte(host[end:], ':'); colon >= 0 {
		host = host[:end+colon]
	}
	m.hostBuf = keys.AppendLower(m.hostBuf[:0], strings.TrimSuffix(host, "."))
	m.host = view.String(m.hostBuf)
}

// isPlainHost reports whether setHost has nothing to change. It may err towards false.
func isPlainHost(host string) bool {
	for i := range len(host) {
		if host[i]-':' <= ']'-':' { // the colon, the capitals and the brackets are all in this range
			return false
		}
	}
	return !strings.HasSuffix(host, ".")
}
