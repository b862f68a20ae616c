package fleet_test

import (
	"fmt"
	"log"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/weir/weir/engine"
	"github.com/weir/weir/engine/fleet"
)

// Run this in three processes, and together they allow five logins in fifteen minutes.
func Example() {
	client := redis.NewClient(&redis.Options{Addr: "127.0.0.1:6379"})
	defer client.Close()

	node, err := fleet.NewNode(client, 3)
	if err != nil {
		log.Panic(err)
	}
	defer node.Close()

	logins, err := node.NewLimiter("login", engine.Limit{Algorithm: engine.SlidingLog, Rate: 5, Per: 15 * time.Minute})
	if err != nil {
		log.Panic(err)
	}
	if d := logins.Take("alice", 1); !d.Allowed {
		fmt.Println("try again in", d.RetryAfter)
	}
}

// Without Redis, each of three nodes allows a third of the limit, rounded up.
func Example_outage() {
	client := redis.NewClient(&redis.Options{})
	_ = client.Close() // every command now fails

	node, err := fleet.NewNode(client, 3)
	if err != nil {
		log.Panic(err)
	}
	defer node.Close()

	logins, err := node.NewLimiter("login", engine.Limit{Rate: 5, Per: 15 * time.Minute})
	if err != nil {
		log.Panic(err)
	}
	fmt.Println(logins.Allow("alice"), logins.Allow("alice"), logins.Allow("alice"))
	fmt.Println("degraded:", logins.Stats().Degraded)
	// Output:
	// true true false
	// degraded: true
}
