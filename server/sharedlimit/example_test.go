package sharedlimit_test

import (
	"fmt"
	"log"
	"time"

	"github.com/weir/weir/clock"
	"github.com/weir/weir/server/rules"
	"github.com/weir/weir/server/sharedlimit"
)

func ExampleInMemory() {
	config, err := rules.Parse("rules.yaml", []byte("nodes: 2\nlimits: {api: {rate: 2/min, shared: true}}"))
	if err != nil {
		log.Panic(err)
	}
	clk := clock.NewManual(time.Now())
	redis := sharedlimit.InMemory(clk)
	var nodes [2]*rules.Limiter
	for i := range nodes {
		set, err := rules.New(config, redis, rules.WithClock(clk))
		if err != nil {
			log.Panic(err)
		}
		defer set.Close()
		nodes[i] = set.Limiter("api")
	}

	alice := rules.PlainKey([]byte("alice"))
	fmt.Println(nodes[0].Take(alice, 2).Allowed, nodes[1].Take(alice, 1).RetryAfter)
	clk.Advance(30 * time.Second)
	fmt.Println(nodes[1].Take(alice, 1).Allowed)
	// Output:
	// true 30s
	// true
}
