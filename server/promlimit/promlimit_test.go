package promlimit_test

import (
	"testing"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/weir/weir/server/promlimit"
	"github.com/weir/weir/server/rules"
)

func TestTheCollectorFollowsReloads(t *testing.T) {
	set, err := rules.New(rules.Default(), rules.WithCounting())
	if err != nil {
		t.Fatal(err)
	}
	defer set.Close()
	registry := prometheus.NewRegistry()
	registry.MustRegister(promlimit.New(set))
	if err := set.Reload(&rules.Config{Limits: map[string]rules.Limit{"streams": {Concurrent: 2}}, Rules: []rules.Rule{{Limit: "streams"}}}); err != nil {
		t.Fatal(err)
	}
	for range 3 {
		set.Decide(&rules.Request{Target: "/"}, new(rules.Verdict))
	}
	families, err := registry.Gather()
	if err != nil {
		t.Fatal(err)
	}
	sums := map[string]float64{}
	for _, family := range families {
		for _, m := range family.GetMetric() {
			sums[family.GetName()] += m.GetCounter().GetValue() + m.GetGauge().GetValue()
		}
	}
	if sums["weir_places_held"] != 2 || sums["weir_decisions_total"] != 3 || sums["weir_rule_decisions_total"] != 3 {
		t.Errorf("got %v", sums)
	}
}

func TestASetThatCountsNothingIsRefused(t *testing.T) {
	set, err := rules.New(rules.Default())
	if err != nil {
		t.Fatal(err)
	}
	defer set.Close()
	defer func() {
		if recover() == nil {
			t.Error("New did not panic")
		}
	}()
	promlimit.New(set)
}
