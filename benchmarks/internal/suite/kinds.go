package suite

import (
	"fmt"
	"strings"

	"github.com/weir/weir/benchmarks/internal/contestant"
	"github.com/weir/weir/benchmarks/internal/result"
	"github.com/weir/weir/internal/keygen"
	"github.com/weir/weir/server/rules"
)

// kindsOfLimit times each kind of limit through the middlewares.
func (c Config) kindsOfLimit() (*result.Table, error) {
	table := &result.Table{ID: "kinds", Title: "Each kind of limit in a middleware", Unit: "nanoseconds a request", Better: result.Lower,
		Note: "One rule, keyed by a header, with the default headers, no network and the collector on. Banned keys are denied, and all others admitted."}
	var races []race
	for _, kind := range []struct {
		name, limit string // with COUNT for a count that suits the load
		load        load
	}{
		{"token bucket", "{rate: COUNT/30day, algorithm: token-bucket}", inUse},
		{"a tier's rate", "{rate: 1/30day, algorithm: token-bucket, tiers: {anonymous: COUNT/30day}}", inUse},
		{"calendar month", "{rate: COUNT/month, zone: Europe/Berlin}", inUse},
		{"sliding log", "{rate: COUNT/5ms, algorithm: sliding-log}", logged},
		{"places", "{concurrent: 4}", rested},
		{"banned", "{rate: COUNT/365day, algorithm: token-bucket, ban: 1h}", longWait},
	} {
		var contestants []contestant.Contestant
		for _, way := range contestant.Ways() {
			if way.Name != "Decide" { // which frees no place
				contestants = append(contestants, underOneRule(way, kind.limit))
			}
		}
		for _, keys := range []int{100, cached} {
			races = append(races, race{table: table, label: kind.name, contestants: contestants, load: kind.load, keys: keys, form: keygen.Sized(36), collect: true})
		}
	}
	for _, keys := range []int{100, cached} {
		races = append(races, race{table: table, label: "settled, by address", contestants: []contestant.Contestant{contestant.Settling("net/http")},
			load: inUse, keys: keys, form: keygen.RemoteAddr, collect: true})
	}
	return table, c.race(races...)
}

func underOneRule(way contestant.Way, limit string) contestant.Contestant {
	return contestant.Contestant{Column: way.Column, Open: func(s contestant.Setup) (contestant.Limiter, error) {
		text := "limits:\n  api: " + strings.ReplaceAll(limit, "COUNT", fmt.Sprint(s.Rate)) + "\nrules:\n  - {path: /api/*, limit: api, key: [client, \"header:X-Api-Key\"]}\n"
		config, err := rules.Parse("rules.yaml", []byte(text))
		if err != nil {
			return contestant.Limiter{}, err
		}
		set, err := rules.New(config)
		if err != nil {
			return contestant.Limiter{}, err
		}
		return contestant.Limiter{Loop: way.Loop(set, contestant.Visitor{Paths: []string{"/api/items/42"}}), Close: func() { set.Close() }}, nil
	}}
}
