package match

import (
	"bytes"
	"fmt"
	"net/netip"
	"slices"

	"github.com/weir/weir/server/internal/keys"
	"github.com/weir/weir/server/internal/rulefile"
)

// Sender names a budget by the values that rules make their keys of. Give only
// those that the limit's rules need.
type Sender struct {
	Identity
	Addr       netip.Addr // the client's own, not a proxy's
	Host, Path string     // the path may have a query
	Header     HeaderMap
}

// Key returns the one key that the rules on a limit make of the sender's values.
// Under a limit that no rule names, that is the client's or the address's.
func (p *Matcher) Key(limit int, who *Sender) (keys.Key, error) {
	req := Request{Target: who.Path, Header: who.Header, Identity: who.Identity}
	m := Match{Addr: who.Addr.Unmap().WithZone(""), Client: rulefile.Client{ID: who.Client}}
	m.path.Set(who.Path)
	m.setHost(who.Host)
	var found []keys.Key
	var global keys.Key
	var lacking []keys.Part
	rules := slices.DeleteFunc(slices.Clone(p.byLimit[limit]), func(r *rulefile.PlanRule) bool { return r.KeyedBy(keys.Path) && who.Path == "" })
	if len(p.byLimit[limit]) == 0 {
		rules = []*rulefile.PlanRule{{Parts: []keys.Part{{Kind: keys.Client}}}}
	}
	for _, r := range rules {
		count := m.countKeys(p, r, &req)
		switch key := keys.Key(m.appendKey(nil, p, r, &req, 0)); {
		case r.KeyedBy(keys.Global):
			global = key
		case count > 1:
			return nil, fmt.Errorf("the sender has several values for %v: give one of each", r.Parts)
		case !m.Addr.IsValid() && bytes.HasSuffix(key, keys.AppendAddr(nil, m.Addr, 0)):
			lacking = r.Parts
		case !slices.ContainsFunc(found, func(k keys.Key) bool { return bytes.Equal(k, key) }):
			found = append(found, key)
		}
	}
	switch name := p.Limits[limit].Name; {
	case len(found) == 1:
		return found[0], nil
	case len(found) > 1:
		return nil, fmt.Errorf("under the limit %q the sender has several budgets, such as %v and %v: give only the values of one", name, found[0], found[1])
	case global != nil:
		return global, nil
	case lacking == nil:
		lacking = p.byLimit[limit][0].Parts
	}
	return nil, fmt.Errorf("the limit %q is kept by %v, and the sender lacks that", p.Limits[limit].Name, lacking)
}
