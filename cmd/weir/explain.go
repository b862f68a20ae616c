package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"strconv"
	"strings"

	"github.com/alecthomas/kong"

	"github.com/weir/weir/server/rules"
)

type explainCmd struct {
	Request []string          `arg:"" name:"[FILE] [METHOD] URL" help:"The rules file, unless --config names it; the method, unless it is GET; and a path or a URL."`
	Config  string            `short:"c" placeholder:"FILE" help:"The rules file. Without one, the daemon's built-in rules."`
	IP      string            `name:"ip" default:"203.0.113.7" placeholder:"ADDRESS" help:"The peer's address, or unix (default: ${default})."`
	Header  []string          `short:"H" sep:"none" placeholder:"'NAME: VALUE'" help:"A request header; repeat for more."`
	Client  string            `placeholder:"ID" help:"The client that a middleware's callback vouches for."`
	Tier    string            `placeholder:"NAME" help:"That client's tier."`
	Value   map[string]string `mapsep:"none" placeholder:"NAME=VALUE" help:"A value that the callback supplies; repeat for more."`
	Daemon  bool              `help:"Trust a loopback or Unix peer, as the daemon's /v1/auth routes do."`
	JSON    bool              `help:"Print JSON instead of a table."`
}

// methodName tells a method from a file's name.
var methodName = regexp.MustCompile(`^[A-Za-z_-]+$`)

var explainTable = table[rules.RuleMatch]{
	"LINE\tRULE\tLIMIT\tKEY\tEFFECT\tRATE", "No rule matches, so the request is not limited.",
	func(m rules.RuleMatch) string {
		line, key, effect := "-", m.Key.String(), fmt.Sprint("costs ", m.Cost)
		if m.Line > 0 {
			line = strconv.Itoa(m.Line)
		}
		switch {
		case m.Exempt:
			key, effect = "-", "exempt from every limit"
		case m.Block && m.Shadow:
			key, effect = "-", "would block, but is a shadow"
		case m.Block:
			key, effect = "-", "blocked with a 403"
		case m.Spared:
			effect = "passes over a CORS preflight"
		case m.Cost == 0:
			effect = "charged once, by another rule"
		case m.Shadow:
			effect += " in shadow, never refused"
		}
		return strings.Join([]string{line, m.Rule, cmp.Or(m.Limit, "-"), key, effect, cmp.Or(m.Rate, "-")}, "\t")
	},
}

func (c *explainCmd) Run(k *kong.Context) error {
	if first := c.Request[0]; len(c.Request) > 1 && c.Config == "" && !methodName.MatchString(first) {
		c.Config, c.Request = first, c.Request[1:]
	}
	req, err := c.request()
	if err != nil {
		return err
	}
	config := rules.Default()
	if c.Config != "" {
		if config, err = rules.Load(c.Config); err != nil {
			return err
		}
	}
	var opts []rules.Option
	if c.Daemon {
		opts = append(opts, rules.BehindProxy())
	}
	e, err := config.Explain(req, opts...)
	if err != nil {
		return err
	}
	if c.JSON {
		return json.NewEncoder(k.Stdout).Encode(explained(e))
	}
	if c.Config == "" {
		fmt.Fprintln(k.Stdout, "Under the built-in rules; --config names a file.")
	}
	from, who := "a Unix socket", "not verified"
	if e.Address.IsValid() {
		from = e.Address.String()
	}
	if e.Client != "" {
		who = strconv.QuoteToASCII(e.Client)
	}
	if c.Tier != "" && !strings.EqualFold(c.Tier, e.Tier) {
		e.Tier += fmt.Sprintf(" (%q is not defined under clients)", c.Tier)
	}
	fmt.Fprintf(k.Stdout, "From %s, client %s, tier %s.\n\n", from, who, e.Tier)
	if e.Unreadable {
		_, err := fmt.Fprintln(k.Stdout, "The request can be read in too many ways, so it is refused.")
		return err
	}
	return explainTable.print(k.Stdout, e.Rules, false)
}

func (c *explainCmd) request() (*rules.Request, error) {
	words := strings.Fields(strings.Join(c.Request, " "))
	if len(words) == 1 {
		words = []string{http.MethodGet, words[0]}
	}
	if len(words) != 2 || !methodName.MatchString(words[0]) || !strings.Contains(words[1], "/") {
		return nil, errors.New("give one request, as in: weir explain --config rules.yaml POST /login")
	}
	if c.Tier != "" && c.Client == "" {
		return nil, errors.New("a tier counts only for a verified client: add --client ID")
	}
	header := http.Header{}
	for _, line := range c.Header {
		name, value, ok := strings.Cut(line, ":")
		if !ok {
			return nil, errors.New("write each header as -H 'NAME: VALUE'")
		}
		header.Add(strings.TrimSpace(name), strings.TrimSpace(value))
	}
	req := &rules.Request{
		Method: words[0], Target: words[1], Host: header.Get("Host"), Header: rules.HeaderMap(header),
		Identity: rules.Identity{Client: c.Client, Tier: c.Tier, Values: c.Value},
	}
	if !strings.HasPrefix(req.Target, "/") {
		u, err := url.Parse(req.Target)
		if err != nil || u.Host == "" {
			return nil, fmt.Errorf("%q is neither a path nor a URL: write /login or https://api.example.com/login", req.Target)
		}
		req.Host = u.Host
	}
	var ok bool
	req.Unix = c.IP == "unix"
	if req.Peer, ok = rules.ParseAddr(c.IP); !ok && c.IP != "unix" {
		return nil, fmt.Errorf("--ip %q is not an address", c.IP)
	}
	return req, nil
}
