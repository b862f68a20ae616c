package main

import (
	"net/netip"

	"github.com/weir/weir/server/rules"
)

// checkJSON is what check prints for scripts. No list in it is null.
type checkJSON struct {
	Valid    bool         `json:"valid"`
	Errors   []errorJSON  `json:"errors"`
	Limits   []limitJSON  `json:"limits"`
	Rules    []string     `json:"rules"`
	APIKeys  int          `json:"apiKeys"`
	Warnings []string     `json:"warnings"`
	Envoy    []domainJSON `json:"envoy,omitempty"`
}

type domainJSON struct {
	Name      string `json:"domain"`
	Limits    int    `json:"limits"`
	Shadow    int    `json:"shadow"`
	Unlimited int    `json:"unlimited"`
}

type errorJSON struct {
	File  string `json:"file"`
	Line  int    `json:"line"`
	Field string `json:"field"`
	Cause string `json:"cause"`
	Fix   string `json:"fix"`
}

// limitJSON has the figures, or else the reference to the environment that hides them.
type limitJSON struct {
	Limit     string `json:"limit"`
	Reference string `json:"reference,omitempty"`
	Unlimited bool   `json:"unlimited,omitempty"`
	*figuresJSON
	Tiers   map[string]limitJSON `json:"tiers,omitempty"`
	Clients map[string]limitJSON `json:"clients,omitempty"`
}

type figuresJSON struct {
	Algorithm string `json:"algorithm"`
	Rate      int64  `json:"rate"`
	PeriodMs  int64  `json:"periodMs"`
	Capacity  int64  `json:"capacity"`
	Peak      int64  `json:"mostInOnePeriod"`
	BanMs     int64  `json:"banMs"`
	Shared    bool   `json:"shared"`
	Terms     string `json:"terms"`
	Zone      string `json:"zone,omitempty"`
	Anchor    int    `json:"anchor,omitempty"`
}

func refused(mistakes rules.ErrorList) checkJSON {
	out := checkJSON{Limits: []limitJSON{}, Rules: []string{}, Warnings: []string{}}
	for _, e := range mistakes {
		out.Errors = append(out.Errors, errorJSON{e.File, e.Line, e.Field, e.Cause, e.Fix})
	}
	return out
}

func checked(r *rules.Report) checkJSON {
	out := checkJSON{Valid: true, Errors: []errorJSON{}, Limits: []limitJSON{}, Rules: append([]string{}, r.Rules...), APIKeys: r.APIKeys, Warnings: []string{}}
	for _, l := range r.Limits {
		out.Limits = append(out.Limits, described(l.Name, l))
	}
	for _, domain := range r.Envoy {
		out.Envoy = append(out.Envoy, domainJSON(domain))
	}
	for _, warning := range r.Warnings {
		out.Warnings = append(out.Warnings, warning.Error())
	}
	return out
}

func described(name string, l rules.LimitReport) limitJSON {
	rates := func(reports []rules.LimitReport) map[string]limitJSON {
		rows := map[string]limitJSON{}
		for _, rate := range reports {
			rows[rate.Name] = described(name, rate)
		}
		return rows
	}
	row := limitJSON{name, l.Reference, l.Unlimited, nil, rates(l.Tiers), rates(l.Clients)}
	if l.Reference == "" && !l.Unlimited {
		row.figuresJSON = &figuresJSON{
			l.Limit.Algorithm.String(), l.Limit.Rate, l.Limit.Per.Milliseconds(), l.Limit.Capacity(), l.Peak, l.Ban.Milliseconds(), l.Shared,
			l.Rate, l.Limit.Zone, l.Limit.Anchor,
		}
	}
	return row
}

// explainJSON is what explain prints for scripts.
type explainJSON struct {
	Address    netip.Addr  `json:"address"`
	Client     string      `json:"client"`
	Tier       string      `json:"tier"`
	Rules      []matchJSON `json:"rules"`
	Unreadable bool        `json:"unreadable,omitempty"`
}

type matchJSON struct {
	Rule   string `json:"rule"`
	Line   int    `json:"line"`
	Limit  string `json:"limit"`
	Key    string `json:"key"`
	Cost   int64  `json:"cost"`
	Exempt bool   `json:"exempt"`
	Shadow bool   `json:"shadow"`
	Rate   string `json:"rate,omitempty"`
	Block  bool   `json:"block,omitempty"`
}

func explained(e *rules.Explanation) explainJSON {
	out := explainJSON{e.Address, e.Client, e.Tier, []matchJSON{}, e.Unreadable}
	for _, m := range e.Rules {
		row := matchJSON{m.Rule, m.Line, m.Limit, "", m.Cost, m.Exempt, m.Shadow, m.Rate, m.Block}
		if !m.Exempt && !m.Block {
			row.Key = m.Key.String()
		}
		out.Rules = append(out.Rules, row)
	}
	return out
}
