//go:build integration && unix

package redistest

import (
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
)

// Other tests would pass, and show nothing, behind a relay that did not delay or freeze.
func TestIntegrationRelay(t *testing.T) {
	server := Setup{TLS: NewAuthority(t)}.Start(t)
	relay, o := StartRelay(t, server.Addr, 20*time.Millisecond), server.Options()
	o.Addr, o.MaxRetries = relay.Addr, -1
	client := redis.NewClient(o)
	defer client.Close()
	for range 2 {
		start := time.Now()
		if err := client.Ping(t.Context()).Err(); err != nil || time.Since(start) < 20*time.Millisecond {
			t.Fatalf("a ping took %v: %v", time.Since(start), err)
		}
	}
	relay.Freeze()
	if client.WithTimeout(200*time.Millisecond).Ping(t.Context()).Err() == nil {
		t.Error("a frozen relay passed a ping")
	}
	relay.Thaw()
	if err := client.Ping(t.Context()).Err(); err != nil {
		t.Error(err)
	}
}
