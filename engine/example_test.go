package engine_test

import (
	"fmt"
	"time"

	"github.com/weir/weir/clock"
	"github.com/weir/weir/engine"
)

func Example() {
	lim, err := engine.New(engine.Limit{Rate: 2, Per: time.Hour})
	if err != nil {
		panic(err)
	}
	defer lim.Close()

	for _, user := range []string{"ada", "ada", "ada", "bob"} {
		fmt.Println(user, lim.Allow(user))
	}
	// Output:
	// ada true
	// ada true
	// ada false
	// bob true
}

// An API has a limit for each user and one overall. A call that either denies
// is charged to neither, so one user's refused calls cannot starve the rest.
func Example_perUserAndOverall() {
	now := clock.NewManual(time.Unix(0, 0)) // a real program leaves the clock out
	perUser, err := engine.New(engine.Limit{Rate: 2, Per: time.Minute}, engine.WithClock(now))
	if err != nil {
		panic(err)
	}
	defer perUser.Close()
	overall, err := engine.New(engine.Limit{Rate: 3, Per: time.Minute}, engine.WithClock(now))
	if err != nil {
		panic(err)
	}
	defer overall.Close()

	for _, user := range []string{"ada", "ada", "ada", "bob", "bob"} {
		claims := []engine.Claim{
			{Limiter: perUser, Key: user, Cost: 1},
			{Limiter: overall, Key: "all", Cost: 1},
		}
		d, binding := engine.TakeAll(claims...)
		if !d.Allowed {
			fmt.Printf("%s: over the limit for %q, retry in %v\n", user, claims[binding].Key, d.RetryAfter)
			continue
		}
		fmt.Printf("%s: served, %d left\n", user, d.Remaining)
	}
	// Output:
	// ada: served, 1 left
	// ada: served, 0 left
	// ada: over the limit for "ada", retry in 30s
	// bob: served, 0 left
	// bob: over the limit for "all", retry in 20s
}

// A login guard counts only failures, by address and by account. It reserves
// before it checks the password, so parallel guesses cannot outrun the count,
// and refunds when the password was right.
func Example_loginGuard() {
	now := clock.NewManual(time.Unix(0, 0)) // a real program leaves the clock out
	byAddress, err := engine.New(engine.Limit{Algorithm: engine.SlidingLog, Rate: 20, Per: time.Hour}, engine.WithClock(now))
	if err != nil {
		panic(err)
	}
	defer byAddress.Close()
	byAccount, err := engine.New(engine.Limit{Algorithm: engine.SlidingLog, Rate: 2, Per: 15 * time.Minute}, engine.WithClock(now))
	if err != nil {
		panic(err)
	}
	defer byAccount.Close()

	passwordIsRight := func(_, password string) bool { return password == "right" }
	login := func(address, account, password string) string {
		var holds [2]engine.Hold
		d, _ := engine.ReserveAll([]engine.Claim{
			{Limiter: byAddress, Key: address, Cost: 1},
			{Limiter: byAccount, Key: account, Cost: 1},
		}, holds[:], nil)
		if !d.Allowed {
			return fmt.Sprint("try again in ", d.RetryAfter)
		}
		if !passwordIsRight(account, password) {
			return "wrong password" // a hold that is not settled keeps its charge
		}
		for _, hold := range holds {
			hold.Settle(0)
		}
		return "welcome"
	}

	for range 3 {
		fmt.Println(login("192.0.2.1", "ada", "right"))
	}
	for _, address := range []string{"198.51.100.1", "198.51.100.2", "198.51.100.3"} {
		fmt.Println(login(address, "ada", "guess"))
		now.Advance(time.Minute)
	}
	// Output:
	// welcome
	// welcome
	// welcome
	// wrong password
	// wrong password
	// try again in 13m0s
}

// The cost of a call to a language model is known only afterwards. Reserve an
// estimate, and settle the true count: what was not used comes back, and an
// overrun is debt that the next call waits out.
func Example_tokenBudget() {
	now := clock.NewManual(time.Unix(0, 0)) // a real program leaves the clock out
	budget, err := engine.New(engine.Limit{Rate: 6000, Per: time.Minute}, engine.WithClock(now))
	if err != nil {
		panic(err)
	}
	defer budget.Close()

	const team, estimate = "search", 4000
	for _, used := range []int64{1200, 5300, 800} {
		hold, d := budget.Reserve(team, estimate)
		if !d.Allowed {
			fmt.Println("over budget, retry in", d.RetryAfter)
			continue
		}
		// The model is called here, and reports the tokens that it used.
		hold.Settle(used)
		fmt.Printf("used %d, %d left\n", used, budget.Peek(team, 0).Remaining)
	}
	// Output:
	// used 1200, 4800 left
	// used 5300, 0 left
	// over budget, retry in 45s
}
