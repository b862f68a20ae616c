// Command envoyload calls ShouldRateLimit through go-control-plane's client for a while, and prints a
// wire.Sample as JSON. Each request has an address, and then a customer's route if it has two descriptors.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"sync"
	"sync/atomic"
	"time"

	common "github.com/envoyproxy/go-control-plane/envoy/extensions/common/ratelimit/v3"
	rls "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
)

// connections is as many as an Envoy with that number of workers opens.
const connections = 4

func main() {
	duration := flag.Duration("duration", time.Second, "how long to call")
	inFlight := flag.Int("in-flight", 1, "calls at a time")
	keys := flag.Int("keys", 1, "addresses and customers")
	descriptors := flag.Int("descriptors", 1, "in a request: 1 or 2")
	flag.Parse()

	requests := make([]*rls.RateLimitRequest, *keys)
	for i := range requests {
		requests[i] = &rls.RateLimitRequest{Domain: "shop", Descriptors: []*common.RateLimitDescriptor{
			{Entries: []*common.RateLimitDescriptor_Entry{{Key: "remote_address", Value: fmt.Sprintf("10.%d.%d.%d", i>>16, i>>8&255, i&255)}}},
			{Entries: []*common.RateLimitDescriptor_Entry{{Key: "customer", Value: fmt.Sprint("customer-", i)}, {Key: "path", Value: "/api/orders"}}},
		}[:*descriptors]}
	}
	var clients [connections]rls.RateLimitServiceClient
	for i := range clients {
		conn, err := grpc.NewClient(flag.Arg(0), grpc.WithTransportCredentials(insecure.NewCredentials()))
		if err != nil {
			log.Fatal(err)
		}
		clients[i] = rls.NewRateLimitServiceClient(conn)
	}
	var calls, refused atomic.Int64
	var callers sync.WaitGroup
	began := time.Now()
	for i := range *inFlight {
		callers.Go(func() {
			for time.Since(began) < *duration {
				resp, err := clients[i%connections].ShouldRateLimit(context.Background(), requests[int(calls.Add(1))%len(requests)])
				if err != nil {
					log.Fatal(err)
				} else if resp.OverallCode != rls.RateLimitResponse_OK {
					refused.Add(1)
				}
			}
		})
	}
	callers.Wait()
	fmt.Printf(`{"decisions": %d, "refused": %d, "seconds": %f}`, calls.Load(), refused.Load(), time.Since(began).Seconds())
}
