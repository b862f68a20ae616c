package rules_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir/server/rules"
)

// A growth makes rules and a request whose sizes both grow with n.
type growth struct {
	rule    func(i int) rules.Rule
	request func(n int) *rules.Request
}

func growths(random *rand.Rand) map[string]growth {
	ownPath := func(i int) []string { return []string{fmt.Sprintf("/p%d/*", i)} }
	odd := func(n int) *rules.Request {
		return request(`POST /x/..;/%2e%2e//a%2fb\c/` + strings.Repeat("a", 600+8*n))
	}
	noise := func(n int) *rules.Request {
		pieces := []string{"/", "//", ".", "..", "%2e", "%2f", ";", `\`, "#", "a", "p1", "%", "é"}
		var target strings.Builder
		for target.WriteString("POST /p1/"); target.Len() < 300+8*n; {
			target.WriteString(pieces[random.IntN(len(pieces))])
		}
		return request(target.String(), "X-Org: "+strings.Repeat("o", 8*n))
	}
	return map[string]growth{
		"an odd path meets every rule":  {func(i int) rules.Rule { return rules.Rule{Path: ownPath(i), Key: []string{"path"}} }, odd},
		"rules out of the tree's order": {func(i int) rules.Rule { return rules.Rule{Path: ownPath(i % 2), Cost: int64(1 + i%3)} }, odd},
		"random spellings":              {func(i int) rules.Rule { return rules.Rule{Path: ownPath(i), Key: []string{"path", "header:X-Org"}} }, noise},
		"a long path in every key": {func(int) rules.Rule { return rules.Rule{Key: []string{"path"}} }, func(n int) *rules.Request {
			return request("POST /" + strings.Repeat("A.", 4*n))
		}},
		"a long header in every key": {func(int) rules.Rule { return rules.Rule{Key: []string{"header:X-Org"}} }, func(n int) *rules.Request {
			return request("/", "X-Org: "+strings.Repeat("o", 8*n))
		}},
		"a host of many labels": {func(i int) rules.Rule { return rules.Rule{Host: []string{fmt.Sprintf("*.h%d.example", i)}} }, func(n int) *rules.Request {
			return request("/", "Host: "+strings.Repeat("a.", 4*n)+"h0.example")
		}},
		"a segment of many dots": {func(i int) rules.Rule { return rules.Rule{Path: []string{fmt.Sprint("/p", i)}} }, func(n int) *rules.Request {
			return request("POST /p0" + strings.Repeat(".a", 4*n))
		}},
		"wildcards that all meet a long segment": {func(i int) rules.Rule {
			return rules.Rule{Path: []string{strings.NewReplacer("0", "/a", "1", "/*").Replace(fmt.Sprintf("%013b", i)) + "/*/z"}}
		}, func(n int) *rules.Request {
			return request(strings.Repeat("/a", 13) + "/" + strings.Repeat("b", 8*n) + "/z")
		}},
	}
}

// The test compares a request with one 32 times its size, under 32 times the
// rules. That may cost 32 times as much, and more for missed caches; a product of
// the two, or a square of either, would cost 1,024 times.
func TestNoRequestCostsMoreThanLinearTime(t *testing.T) {
	const small, factor, allowed = 128, 32, 250
	for name, g := range growths(rand.New(rand.NewPCG(1, 2))) {
		cost := func(n int) time.Duration {
			config := &rules.Config{Limits: map[string]rules.Limit{"a": {Rate: "1000000000/s"}}}
			for i := range n {
				r := g.rule(i)
				r.Limit = "a"
				config.Rules = append(config.Rules, r)
			}
			set, err := rules.New(config)
			if err != nil {
				t.Fatal(err)
			}
			defer set.Close()
			req, v, least := g.request(n), new(rules.Verdict), time.Hour
			for range 15 { // the least of several leaves out whatever else the machine did
				began := time.Now()
				set.Decide(req, v)
				least = min(least, time.Since(began))
			}
			equal(t, name+": limited", v.Limiter != nil, true)
			return least
		}
		if few, many := cost(small), cost(small*factor); many > allowed*max(few, time.Microsecond) {
			t.Errorf("%s: %v, and %v at %d times the size", name, few, many, factor)
		}
	}
}
