package match

import (
	"bytes"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/weir/weir/server/internal/address"
	"github.com/weir/weir/server/internal/keys"
	"github.com/weir/weir/server/internal/limits"
	"github.com/weir/weir/server/internal/route"
	"github.com/weir/weir/server/internal/rulefile"
)

// Resolve returns the keys that an operator may mean by text under a limit.
//
// Text in the form of [keys.Key.String] is that one key. Any other is a plain
// key, and also whichever of an address, a listed client id or API key, a path,
// a header's value or a named value the limit's rules could make of it alone.
// An id that is not listed needs "client=": ids are shown whole, so text that
// may be a secret is never taken for one.
func (p *Matcher) Resolve(limit, text string) ([]keys.Key, error) {
	if terms := keys.ParseTerms(text); terms != nil {
		if masked := slices.IndexFunc(terms, keys.Term.Masked); masked >= 0 {
			return nil, fmt.Errorf("the value of %v is masked; give it whole, or copy it afresh from weir bans or top", terms[masked].Part)
		}
		key, err := p.keyOf(terms...)
		if err != nil {
			return nil, err
		}
		return []keys.Key{key}, nil
	}
	found := []keys.Key{keys.FromText([]byte(text))}
	add := func(part keys.Part) {
		key, err := p.keyOf(keys.Term{Part: part, Value: text})
		if err == nil && !slices.ContainsFunc(found, func(k keys.Key) bool { return bytes.Equal(k, key) }) {
			found = append(found, key)
		}
	}
	_, isAddr := p.operatorAddr(text)
	if p.Preflight != nil && p.Limits[p.Preflight.Limit].Name == limit && isAddr {
		add(keys.Part{Kind: keys.IP})
	}
	at := slices.IndexFunc(p.Limits, func(l limits.Spec) bool { return l.Name == limit })
	if at >= 0 && (p.Limits[at].Clients[text] != rulefile.Rate{} || len(p.byLimit[at]) == 0 && !p.Limits[at].BuiltIn && p.Clients.Lists(text)) {
		add(keys.Part{Kind: keys.Client})
	}
	for _, r := range p.Rules {
		switch {
		case !r.Limits() || p.Limits[r.Limit].Name != limit || r.KeyedBy(keys.Global):
		case !r.KeyedBy(keys.Path) && isAddr: // the address stands in for what a request lacks
			add(keys.Part{Kind: keys.IP})
			if len(r.Parts) == 1 && slices.Contains([]keys.Kind{keys.Header, keys.Value, keys.Network}, r.Parts[0].Kind) {
				add(r.Parts[0])
			}
		case len(r.Parts) == 1 && (!r.KeyedBy(keys.Client) || p.Clients.Lists(text)):
			add(r.Parts[0])
		}
	}
	return found, nil
}

// keyOf builds the key that a rule would from the same values.
func (p *Matcher) keyOf(terms ...keys.Term) (keys.Key, error) {
	if terms[0].Kind == keys.Plain {
		if len(terms) > 1 {
			return nil, errors.New("key= combines with nothing")
		}
		return keys.FromText([]byte(terms[0].Value)), nil
	}
	slices.SortFunc(terms, func(a, b keys.Term) int { return a.Compare(b.Part) })
	key := keys.Key{keys.Marker}
	for _, t := range terms {
		switch t.Kind {
		case keys.IP:
			addr, ok := p.operatorAddr(t.Value)
			if !ok {
				return nil, fmt.Errorf("%.60q is not one address, or one IPv6 /%d", t.Value, p.IPv6Bits)
			}
			key = keys.AppendAddr(key, addr, p.IPv6Bits)
			continue
		case keys.Network:
			prefix, ok := address.ParseRange(t.Value)
			if !ok || !prefix.IsSingleIP() && prefix != address.Network(prefix.Addr()) {
				return nil, fmt.Errorf("%.60q is not an address, an IPv4 /24 or an IPv6 /48", t.Value)
			}
			key = keys.AppendNetwork(key, prefix.Addr())
			continue
		case keys.Param, keys.Query, keys.Cookie, keys.Host:
			t.Value = string(keys.AppendCanonical(nil, t.Value, keys.Param)) // as keys are shown, and so decoded already
		case keys.Client:
			if listed := p.Clients.Verify(t.Value); listed.ID != "" {
				t.Value = listed.ID
			}
		case keys.Path:
			if !strings.HasPrefix(t.Value, "/") {
				return nil, fmt.Errorf("the path %.60q does not start with a slash", t.Value)
			}
			var path route.Path
			path.Set(t.Value)
			t.Value = path.Canonical()
		case keys.Header:
			t.Value = credential(t.Name, t.Value)
		}
		key = t.Append(key, t.Value)
	}
	return key, nil
}

// operatorAddr reads an address, or what Key.String makes of one.
func (p *Matcher) operatorAddr(text string) (netip.Addr, bool) {
	if prefix, err := netip.ParsePrefix(text); err == nil {
		return prefix.Addr(), prefix.IsSingleIP() || (prefix.Addr().Is6() && prefix.Bits() == p.IPv6Bits)
	}
	addr, ok := address.Parse(text)
	return addr, ok || text == "unix"
}
