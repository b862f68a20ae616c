package rules_test

import (
	"fmt"
	"log"
	"net/netip"

	"github.com/weir/weir/server/rules"
)

func ExampleSet_Decide() {
	set, err := rules.New(&rules.Config{
		Limits: map[string]rules.Limit{"login": {Rate: "2/15min", Algorithm: "sliding-log"}},
		Rules:  []rules.Rule{{Path: []string{"/login"}, Method: []string{"POST"}, Limit: "login", Key: []string{"ip"}}},
	})
	if err != nil {
		log.Fatal(err)
	}
	defer set.Close()

	var verdict rules.Verdict
	for _, target := range []string{"/login", "/LOGIN/", "/static/../login"} {
		set.Decide(&rules.Request{Method: "POST", Target: target, Peer: netip.MustParseAddr("203.0.113.7")}, &verdict)
		fmt.Println(target, verdict.Allowed)
	}
	// Output:
	// /login true
	// /LOGIN/ true
	// /static/../login false
}

func ExampleParse() {
	_, err := rules.Parse("rules.yaml", []byte("limits:\n  free: {rate: 100/2months}\n"))
	fmt.Println(err)
	// Output: rules.yaml:2: limits.free.rate: "months" has no fixed length; write it in days, such as 30d
}
