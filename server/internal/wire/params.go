// Package wire parses the daemon's query strings and batch bodies. Parsing
// allocates nothing: text is decoded in place, so results point into the input
// and are valid until it is reused.
package wire

import (
	"bytes"
	"fmt"
	"math"
	"strings"
	"time"
	"unsafe"

	"github.com/weir/weir/server/rules"
)

// Limits on what a request may carry.
const (
	MaxKey     = 1024
	MaxBatch   = 1000
	MaxTTL     = 24 * time.Hour
	DefaultTTL = 15 * time.Minute
)

// DefaultLimit names the limit of a request that names none.
const DefaultLimit = "default"

// Field is a set of parameters.
type Field uint8

// The parameters of the decision routes.
const (
	Limit Field = 1 << iota
	Key
	Cost
	TTL
	ID
	reserve
)

var fieldNames = [...]string{"limit", "key", "cost", "ttl", "id", "reserve"}

func field(name string) Field {
	switch name {
	case "limit":
		return Limit
	case "key":
		return Key
	case "cost":
		return Cost
	case "ttl":
		return TTL
	case "id":
		return ID
	case "reserve":
		return reserve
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

// Params is one decision as a query string or a batch entry asks for it.
type Params struct {
	Limit, Key, ID string
	Cost           int64
	TTL            time.Duration
	Reserve        bool
	given          Field
}

// Reset gives every parameter its default.
func (p *Params) Reset() {
	*p = Params{Limit: DefaultLimit, Cost: 1, TTL: DefaultTTL}
}

// EngineKey returns the key under which p is counted.
func (p *Params) EngineKey() rules.Key {
	return rules.PlainKey(unsafe.Slice(unsafe.StringData(p.Key), len(p.Key)))
}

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
		f, err := p.claim(view(name), allowed)
		if err != nil {
			return err
		}
		value, ok := unescape(value)
		if !ok {
			return fmt.Errorf("%v has a bad percent escape: write %% as %%25", f)
		}
		if err := p.set(f, view(value)); err != nil {
			return err
		}
	}
	return nil
}

// Require reports which of the parameters in f were not given.
func (p *Params) Require(f Field) error {
	if missing := f &^ p.given; missing != 0 {
		return fmt.Errorf("missing %v", missing)
	}
	return nil
}

// claim marks a parameter as given. A repeat is refused, so that text spliced
// into a query unescaped cannot override the caller's own values.
func (p *Params) claim(name string, allowed Field) (Field, error) {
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
	case Limit:
		if value != "" {
			p.Limit = value
		}
	case Key:
		p.Key = value
		return checkKey(value)
	case ID:
		p.ID = value
	case Cost:
		var ok bool
		if p.Cost, ok = parseCost(value); !ok {
			return fmt.Errorf("cost must be a whole number from 0 up, not %.40q", value)
		}
	case TTL:
		var err error
		if p.TTL, err = rules.ParseDuration(value); err != nil || p.TTL <= 0 || p.TTL > MaxTTL {
			return fmt.Errorf("ttl must be a duration such as 30s or 15min, at most 24h, not %.40q", value)
		}
	}
	return nil
}

func checkKey(key string) error {
	switch {
	case key == "":
		return fmt.Errorf("missing %v", Key)
	case len(key) > MaxKey:
		return fmt.Errorf("key is %d bytes long; the most is %d", len(key), MaxKey)
	}
	return nil
}

// parseCost saturates, since a cost beyond int64 is still just too large.
func parseCost(s string) (n int64, ok bool) {
	for i := range len(s) {
		d := int64(s[i] - '0')
		switch {
		case d > 9:
			return 0, false
		case n > (math.MaxInt64-9)/10:
			n = math.MaxInt64
		default:
			n = n*10 + d
		}
	}
	return n, s != ""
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
func parseHex(b []byte, n int) (v rune, ok bool) {
	if len(b) < n {
		return 0, false
	}
	for _, c := range b[:n] {
		switch lower := c | 0x20; {
		case '0' <= c && c <= '9':
			v = v<<4 | rune(c-'0')
		case 'a' <= lower && lower <= 'f':
			v = v<<4 | rune(lower-'a'+10)
		default:
			return 0, false
		}
	}
	return v, true
}

func view(b []byte) string { return unsafe.String(unsafe.SliceData(b), len(b)) }
