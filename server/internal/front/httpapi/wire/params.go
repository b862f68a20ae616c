// Package wire parses the daemon's query strings and batch bodies. Parsing
// allocates nothing: text is decoded in place, so results point into the input
// and are valid until it is reused.
package wire

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/weir/weir/internal/units"
	"github.com/weir/weir/internal/view"
	"github.com/weir/weir/server/internal/limits"
	"github.com/weir/weir/server/internal/service"
)

// Field is a set of parameters.
type Field uint16

// The parameters of the decision routes.
const (
	LimitField Field = 1 << iota
	KeyField
	CostField
	TTLField
	IDField
	reserveField
	clientField
	tierField
	rateField
	burstField
	concurrentField
	zoneField
	anchorField

	// BudgetFields say whose budget is meant, and under what rate.
	BudgetFields = LimitField | KeyField | clientField | tierField | rateField | burstField | concurrentField | zoneField | anchorField
	numberFields = CostField | burstField | concurrentField | anchorField
)

var fieldNames = [...]string{"limit", "key", "cost", "ttl", "id", "reserve", "client", "tier", "rate", "burst", "concurrent", "zone", "anchor"}

// field has a switch for the usual names, because searching fieldNames makes a batch 4% slower.
func field(name string) Field {
	switch name {
	case "limit":
		return LimitField
	case "key":
		return KeyField
	case "cost":
		return CostField
	}
	if i := slices.Index(fieldNames[:], name); i >= 0 {
		return 1 << i
	}
	return 0
}

func (f Field) String() string {
	var names []string
	for i, name := range fieldNames {
		if f&(1<<i) != 0 {
			names = append(names, name)
		}
	}
	return strings.Join(names, ", ")
}

// Params is one call as a query string or a batch entry asks for it.
type Params struct {
	service.Call
	ID    string
	given Field
}

// Reset gives every parameter its default.
func (p *Params) Reset() { *p = Params{Call: service.DefaultCall} }

// ParseQuery adds the parameters in a URL-encoded string to p, refusing any
// outside allowed. It decodes in place, so it overwrites query.
func (p *Params) ParseQuery(query []byte, allowed Field) error {
	for len(query) > 0 {
		var pair []byte
		pair, query, _ = bytes.Cut(query, []byte{'&'})
		if len(pair) == 0 {
			continue
		}
		name, value, _ := bytes.Cut(pair, []byte{'='})
		f, err := p.mark(view.String(name), allowed)
		if err != nil {
			return err
		}
		value, ok := unescape(value)
		if !ok {
			return fmt.Errorf("%v has a bad percent escape: write %% as %%25", f)
		}
		if err := p.set(f, view.String(value)); err != nil {
			return err
		}
	}
	return nil
}

// Require reports which of the parameters in f were not given. A client stands in for a key.
func (p *Params) Require(f Field) error {
	if p.given&clientField != 0 {
		if f &^= KeyField; p.given&KeyField != 0 {
			return errors.New("key and client are both given, and each names a budget: leave one out")
		}
	}
	if missing := f &^ p.given; missing != 0 {
		return fmt.Errorf("missing %v", missing)
	}
	return nil
}

// Has reports whether a parameter was given.
func (p *Params) Has(f Field) bool { return p.given&f != 0 }

// mark notes a parameter as given. A repeat is refused, so that text spliced
// into a query unescaped cannot override the caller's own values.
func (p *Params) mark(name string, allowed Field) (Field, error) {
	f := field(name) & allowed
	switch {
	case f == 0:
		return 0, fmt.Errorf("unknown parameter %.40q: this takes %v", name, allowed)
	case p.given&f != 0:
		return 0, fmt.Errorf("%v is given twice", f)
	}
	p.given |= f
	return f, nil
}

func (p *Params) set(f Field, value string) error {
	switch f {
	case LimitField:
		if value != "" {
			p.Limit = value
		}
	case KeyField:
		p.Key = value
		return service.CheckKey("key", value)
	case clientField:
		p.Client = value
		return service.CheckKey("client", value)
	case tierField:
		p.Tier = value
	case rateField:
		p.Rate.Rate = cmp.Or(value, p.Rate.Rate)
	case zoneField:
		p.Rate.Zone = value
	case burstField, concurrentField, anchorField:
		return p.setCount(f, value)
	case IDField:
		p.ID = value
	case CostField:
		var ok bool
		if p.Cost, ok = parseCost(value); !ok {
			return fmt.Errorf("cost must be a whole number from 0 up, not %.40q", value)
		}
	case TTLField:
		var err *units.Error
		if p.TTL, err = units.Duration(value); err != nil || p.TTL > service.MaxTTL {
			return fmt.Errorf("ttl must be a duration such as 30s or 15min, at most 24h, not %.40q", value)
		}
	}
	return nil
}

func (p *Params) setCount(f Field, value string) error {
	n, ok := parseCost(value)
	switch {
	case value == "":
	case f == concurrentField && value == limits.Unlimited && p.Rate.Rate == "":
		p.Rate.Rate = limits.Unlimited
	case !ok || n == 0:
		return fmt.Errorf("%v must be a whole number from 1 up, not %.40q", f, value)
	case f == burstField:
		p.Rate.Burst = n
	case f == concurrentField:
		p.Rate.Concurrent = n
	default:
		p.Rate.Anchor = int(min(n, math.MaxInt32))
	}
	return nil
}

// parseCost saturates, since a cost beyond int64 is still just too large.
func parseCost(s string) (int64, bool) {
	n, err := strconv.ParseUint(s, 10, 63)
	return int64(n), err == nil || n > 0 && strings.Trim(s, "0123456789") == ""
}

func unescape(b []byte) ([]byte, bool) {
	n := 0
	for i := 0; i < len(b); i++ {
		c := b[i]
		switch c {
		case '+':
			c = ' '
		case '%':
			v, ok := parseHex(b[i+1:], 2)
			if !ok {
				return nil, false
			}
			c = byte(v)
			i += 2
		}
		b[n] = c
		n++
	}
	return b[:n], true
}

// parseHex reads the first n bytes of b as hexadecimal digits.
func parseHex(b []byte, n int) (rune, bool) {
	v, err := strconv.ParseUint(view.String(b[:min(n, len(b))]), 16, 16)
	return rune(v), err == nil && len(b) >= n
}
