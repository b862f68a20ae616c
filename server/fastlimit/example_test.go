package fastlimit_test

import (
	"fmt"
	"log"
	"time"

	"github.com/valyala/fasthttp"

	"github.com/weir/weir/server/fastlimit"
	"github.com/weir/weir/server/rules"
)

func ExamplePerIP() {
	hello := func(ctx *fasthttp.RequestCtx) { ctx.SetBodyString("hello") }

	handler := fastlimit.PerIP(2, time.Minute)(hello)

	for range 3 {
		var ctx fasthttp.RequestCtx
		handler(&ctx)
		fmt.Printf("%d %s\n", ctx.Response.StatusCode(), ctx.Response.Header.Peek("X-RateLimit-Remaining"))
	}
	// Output:
	// 200 1
	// 200 0
	// 429 0
}

// The program's own authentication picks the client and its tier.
func ExampleWithIdentity() {
	set, err := rules.New(&rules.Config{
		Limits:  map[string]rules.Limit{"guest": {Rate: "20/min"}, "member": {Rate: "1000/min"}},
		Clients: rules.Clients{Tiers: []string{"member"}},
		Rules: []rules.Rule{
			{Tier: []string{rules.Anonymous}, Limit: "guest", Key: []string{"ip"}},
			{Tier: []string{"member"}, Limit: "member", Key: []string{"client"}},
		},
	})
	if err != nil {
		log.Fatal(err)
	}
	defer set.Close()

	handler := fastlimit.New(set, fastlimit.WithIdentity(func(ctx *fasthttp.RequestCtx) rules.Identity {
		user, _ := ctx.UserValue("user").(string)
		return rules.Identity{Client: user, Tier: "member"}
	}))(func(*fasthttp.RequestCtx) {})

	for _, user := range []string{"ann", ""} {
		var ctx fasthttp.RequestCtx
		ctx.SetUserValue("user", user)
		handler(&ctx)
		fmt.Printf("%s\n", ctx.Response.Header.Peek("RateLimit-Policy"))
	}
	// Output:
	// "member";q=1000;w=60
	// "guest";q=20;w=60
}
