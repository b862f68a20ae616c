// Package fleet enforces one limit across many processes, through Redis, at close to the speed
// of a local limiter.
//
// Each process makes one [Node] and, from it, a [Limiter] for each limit. Limiters of the same
// name share their budgets, which Redis holds and times.
//
// A Limiter has the verbs of an engine.Limiter, under every algorithm. [DecideEach] and [DecideAll]
// decide several claims in one round trip, and give reservations that any node can settle.
//
// A token bucket, fixed window or sliding counter with a capacity of 100 or more is leased: a node
// takes about half a second of a busy key's demand ahead of time, spends it without locks or
// allocation, renews it in the background, and gives back what is unused after a second. Other
// limits ask Redis for every admission, and are exact. Denials are remembered for up to a second,
// and calls that arrive together share a round trip.
//
// No call waits for Redis beyond the node's timeout, and none fails. While Redis is away a node
// decides by itself, as [OnOutage] says, and it rejoins by itself.
//
// Over any stretch of time a shared bucket admits at most
//
//	burst + rate × elapsed + the leases outstanding at its start (at most half a burst)
//
// and one more burst for each loss of Redis's data, and for each outage (two, until the nodes
// have reported it to Redis). It needs Redis 6.2 or later.
package fleet
