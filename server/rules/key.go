package rules

import (
	"bytes"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/weir/weir/server/rules/internal/address"
	"github.com/weir/weir/server/rules/internal/keys"
	"github.com/weir/weir/server/rules/internal/route"
)

// Key says whose budget is meant, in the form that the engine is given. It is
// the same after a reload or a restart. Get one from [PlainKey] or
// [Limiter.Resolve]; no text of one kind, such as a header's value, spells the
// key of another, such as an address.
type Key []byte

// PlainKey returns the key for text that a caller chose, as in /v1/take. It
// nearly always returns text itself.
func PlainKey(text []byte) Key { return keys.FromText(text) }

// String returns the key as printable ASCII, such as "ip=203.0.113.7" or
// "client=acme path=/export". Whatever may be a credential is masked: header
// values, named values, and plain keys other than addresses.
func (k Key) String() string { return keys.Display(k) }

// Resolve returns the keys that an operator may mean by text.
//
// Text in the form of [Key.String] is that one key: "ip=203.0.113.7",
// "client=acme", "global", "key=user:42", "header:X-Org=7 path=/export". The
// masked form will do for a key that is banned.
//
// Any other text is a plain key, and also whichever of an address, a listed
// client id or API key, a path, a header's value or a named value the limit's
// rules could make of it alone. An id that is not listed needs "client=": ids
// are shown whole, so text that may be a secret is never taken for one.
func (l *Limiter) Resolve(text string) ([]Key, error) {
	p := l.set.current.Load().plan
	if strings.Contains(text, "...") {
		for key := range l.bans.All(l.set.clock.NowNano()) {
			if Key(key).String() == text {
				return []Key{Key(key)}, nil
			}
		}
	}
	if terms := keys.ParseTerms(text); terms != nil {
		if masked := slices.IndexFunc(terms, keys.Term.Masked); masked >= 0 {
			return nil, fmt.Errorf("the value of %v is masked; give it whole", terms[masked].Part)
		}
		key, err := p.keyOf(terms...)
		if err != nil {
			return nil, err
		}
		return []Key{key}, nil
	}
	found := []Key{PlainKey([]byte(text))}
	add := func(part keys.Part) {
		key, err := p.keyOf(keys.Term{Part: part, Value: text})
		if err == nil && !slices.ContainsFunc(found, func(k Key) bool { return bytes.Equal(k, key) }) {
			found = append(found, key)
		}
	}
	_, isAddr := p.operatorAddr(text)
	for _, r := range p.rules {
		switch {
		case r.exempt || p.limits[r.limit].Name != l.Name() || r.keyedBy(keys.Global):
		case !r.keyedBy(keys.Path) && isAddr: // the address stands in for what a request lacks
			add(keys.Part{Kind: keys.IP})
			if len(r.parts) == 1 && r.parts[0].Kind != keys.Client {
				add(r.parts[0])
			}
		case len(r.parts) == 1 && (!r.keyedBy(keys.Client) || p.clients.lists(text)):
			add(r.parts[0])
		}
	}
	return found, nil
}

// keyOf builds the key that a rule would from the same values.
func (p *plan) keyOf(terms ...keys.Term) (Key, error) {
	if terms[0].Kind == keys.Plain {
		if len(terms) > 1 {
			return nil, errors.New("key= combines with nothing")
		}
		return PlainKey([]byte(terms[0].Value)), nil
	}
	slices.SortFunc(terms, func(a, b keys.Term) int { return a.Compare(b.Part) })
	key := Key{keys.Marker}
	for _, t := range terms {
		switch t.Kind {
		case keys.IP:
			addr, ok := p.operatorAddr(t.Value)
			if !ok {
				return nil, fmt.Errorf("%.60q is not one address, or one IPv6 /%d", t.Value, p.ipv6Bits)
			}
			key = keys.AppendAddr(key, addr, p.ipv6Bits)
			continue
		case keys.Client:
			if listed := p.clients.verify(t.Value); listed.id != "" {
				t.Value = listed.id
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
func (p *plan) operatorAddr(text string) (netip.Addr, bool) {
	if prefix, err := netip.ParsePrefix(text); err == nil {
		return prefix.Addr(), prefix.IsSingleIP() || (prefix.Addr().Is6() && prefix.Bits() == p.ipv6Bits)
	}
	addr, ok := address.Parse(text)
	return addr, ok || text == "unix"
}
