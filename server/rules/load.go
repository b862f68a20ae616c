package rules

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"go.yaml.in/yaml/v3"
)

// maxFileSize bounds a rules file and a clients file.
const maxFileSize = 256 << 20

// Load reads and checks a rules file. A mistake in it is an [*Error].
func Load(file string) (*Config, error) {
	data, err := readFile(file)
	if err != nil {
		return nil, &Error{File: file, Cause: err.Error(), Fix: "give the path of a readable rules file", Reads: []string{file}}
	}
	return Parse(file, data)
}

// Parse is [Load] for a file's contents. Errors are reported under name, and a
// relative clients file is looked for in name's folder.
func Parse(name string, data []byte) (*Config, error) {
	c := &Config{source: source{file: name, lines: map[string]int{}, keys: map[string]int{}}}
	r := reader{source: &c.source}
	r.config(r.document(data), c)
	if c.Clients.File != "" && !filepath.IsAbs(c.Clients.File) {
		c.Clients.File = filepath.Join(filepath.Dir(name), c.Clients.File)
	}
	if r.err != nil {
		r.err.Reads = c.Files()
		return nil, r.err
	}
	if _, err := compile(c); err != nil {
		return nil, err
	}
	return c, nil
}

// readFile's errors do not repeat the file's name.
func readFile(file string) (data []byte, err error) {
	info, err := os.Stat(file)
	switch {
	case err != nil:
	case !info.Mode().IsRegular():
		err = errors.New("not a regular file")
	case info.Size() > maxFileSize:
		err = fmt.Errorf("larger than %d MiB", maxFileSize>>20)
	default:
		data, err = os.ReadFile(file)
	}
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	return data, err
}

// The fields of each section.
var (
	topFields    = []string{"limits", "rules", "clients", "trusted_proxies", "ipv6_prefix", "redis", "nodes"}
	limitFields  = []string{"rate", "algorithm", "burst", "ban", "shared", "max_keys"}
	clientFields = []string{"header", "keys", "file", "id_header", "tier_header", "tiers"}
	ruleFields   = []string{"name", "path", "method", "host", "tier", "ip", "exempt", "limit", "key", "cost", "shadow"}
)

func (r *reader) config(root value, c *Config) {
	for name, v := range r.fields(root, topFields) {
		switch name {
		case "limits":
			c.Limits = map[string]Limit{}
			for key, v := range r.entries(v, "write a name and a rate on each line, as in free: {rate: 100/min}") {
				c.Limits[key.Value] = r.limit(r.note(v, "limits."+key.Value, key.Line))
			}
		case "rules":
			for _, v := range r.items(v, "start each rule with a dash, as in - {path: /login, limit: login, key: ip}") {
				c.Rules = append(c.Rules, r.rule(v))
			}
		case "clients":
			c.Clients = r.clients(v)
		case "trusted_proxies":
			if !v.empty() {
				c.TrustedProxies = r.texts(v)
			}
		case "ipv6_prefix":
			c.IPv6Prefix = r.size(v)
		case "redis":
			c.Redis = r.text(v)
		case "nodes":
			c.Nodes = r.size(v)
		}
	}
}

func (r *reader) limit(section value) (l Limit) {
	if section.Kind == yaml.ScalarNode && !section.empty() {
		return Limit{Rate: r.text(section)}
	}
	for name, v := range r.fields(section, limitFields) {
		switch name {
		case "rate":
			l.Rate = r.text(v)
		case "algorithm":
			l.Algorithm = r.text(v)
		case "burst":
			l.Burst = r.count(v)
		case "ban":
			l.Ban = r.duration(v)
		case "shared":
			l.Shared = r.flag(v)
		case "max_keys":
			l.MaxKeys = r.size(v)
		}
	}
	return l
}

func (r *reader) clients(section value) (c Clients) {
	for name, v := range r.fields(section, clientFields) {
		switch name {
		case "header":
			c.Header = r.text(v)
		case "keys":
			c.Keys = map[string]string{}
			for key, v := range r.entries(v, "write each key and its tier, as in {KEY: free}") {
				c.Keys[key.Value] = r.text(v)
				r.source.keys[key.Value] = key.Line
			}
		case "file":
			c.File = r.text(v)
		case "id_header":
			c.IDHeader = r.text(v)
		case "tier_header":
			c.TierHeader = r.text(v)
		case "tiers":
			c.Tiers = r.texts(v)
		}
	}
	return c
}

func (r *reader) rule(section value) (rule Rule) {
	for name, v := range r.fields(section, ruleFields) {
		switch name {
		case "name":
			rule.Name = r.text(v)
		case "path":
			rule.Path = r.texts(v)
		case "method":
			rule.Method = r.texts(v)
		case "host":
			rule.Host = r.texts(v)
		case "tier":
			rule.Tier = r.texts(v)
		case "ip":
			rule.IP = r.texts(v)
		case "exempt":
			rule.Exempt = r.flag(v)
		case "limit":
			rule.Limit = r.text(v)
		case "key":
			rule.Key = r.texts(v)
		case "cost":
			rule.Cost = r.count(v)
		case "shadow":
			rule.Shadow = r.flag(v)
		}
	}
	return rule
}

// homeOf says where a field belongs, or returns "" if it belongs nowhere.
func homeOf(field string) string {
	for _, section := range []struct {
		fields []string
		home   string
	}{
		{topFields, "at the top of the file, without indentation"},
		{limitFields, "in a limit, under limits"},
		{ruleFields, "in a rule, under rules"},
		{clientFields, "under clients"},
	} {
		for _, name := range section.fields {
			if strings.EqualFold(name, field) {
				return section.home
			}
		}
	}
	return ""
}
