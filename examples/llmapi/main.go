// Command llmapi is a language model's API, with plans. Send a user's name as X-User.
package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net/http"
	"os"
	"strings"
	"sync"

	"github.com/weir/weir/server/httplimit"
	"github.com/weir/weir/server/rules"
)

const policy = `
limits:
  requests: {rate: 5/min, tiers: {free: 20/min, paid: 600/min}}
  tokens:   {rate: 2000/min, tiers: {paid: 100_000/min}}
  quota:    {rate: 10_000/month, zone: Europe/Berlin, tiers: {paid: 5_000_000/month}}
  streams:  {concurrent: 1, tiers: {paid: {concurrent: 8}}}
rules:
  - {path: /v1/*, limit: requests}
  - {path: /v1/chat, limit: tokens}
  - {path: /v1/chat, limit: quota}
  - {path: /v1/chat, limit: streams}`

var plans sync.Map // a user's rules.Identity, by name; yours are in a database

func identify(r *http.Request) rules.Identity {
	if plan, found := plans.Load(r.Header.Get("X-User")); found {
		return plan.(rules.Identity)
	}
	return rules.Identity{} // anonymous, and so limited by address
}

func estimate(r *http.Request) int64 { return max(r.ContentLength, 0)/4 + 1000 }

func chat(w http.ResponseWriter, r *http.Request) {
	prompt, _ := io.ReadAll(io.LimitReader(r.Body, 1<<20))
	words := strings.Fields(string(prompt))
	for _, word := range words { // a model that streams back what it is told
		fmt.Fprintln(w, word)
		_ = http.NewResponseController(w).Flush()
	}
	if cost := int64(2 * len(words)); cmp.Or(httplimit.Settle(r, "tokens", cost), httplimit.Settle(r, "quota", cost)) != nil {
		log.Print("a request was not charged")
	}
}

func main() {
	config, err := rules.Parse("policy", []byte(policy))
	if err != nil {
		log.Fatal(err)
	}
	set, err := rules.New(config)
	if err != nil {
		log.Fatal(err)
	}
	http.HandleFunc("POST /v1/chat", chat)
	http.HandleFunc("GET /v1/usage", func(w http.ResponseWriter, r *http.Request) {
		if quota, key, err := set.Budget("quota", rules.Sender{Identity: identify(r)}); err != nil {
			http.Error(w, err.Error(), http.StatusUnauthorized)
		} else {
			_ = json.NewEncoder(w).Encode(quota.Usage(key))
		}
	})
	// For your staff alone, so guard it. Add ?quota=9000000/month for a negotiated quota.
	http.HandleFunc("PUT /plans/{user}/{tier}", func(_ http.ResponseWriter, r *http.Request) {
		plans.Store(r.PathValue("user"), rules.Identity{
			Client: r.PathValue("user"), Tier: r.PathValue("tier"), Rates: map[string]rules.Rate{"quota": {Rate: r.FormValue("quota")}},
		})
	})
	limit := httplimit.New(set, httplimit.WithIdentity(identify), httplimit.WithSettle("tokens", "quota"),
		httplimit.WithCost("tokens", estimate), httplimit.WithCost("quota", estimate))
	log.Fatal(http.ListenAndServe(cmp.Or(os.Getenv("LISTEN"), "127.0.0.1:8080"), limit(http.DefaultServeMux)))
}
