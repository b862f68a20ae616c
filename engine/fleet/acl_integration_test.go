//go:build integration

package fleet_test

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/weir/weir/engine"
	"github.com/weir/weir/internal/redistest"
)

func TestIntegrationManualsACLIsEnough(t *testing.T) {
	t.Parallel()
	manual, err := os.ReadFile("../../docs/fleet.md")
	if err != nil {
		t.Fatal(err)
	}
	grant := func(s *redistest.Server, patterns ...string) {
		var command []any
		for _, pattern := range patterns {
			for word := range strings.FieldsSeq(string(regexp.MustCompile(pattern).FindSubmatch(manual)[1])) {
				command = append(command, word)
			}
		}
		s.Await("OK", command...)
	}
	const base, forCluster = `(ACL SETUSER .*)`, "on a Cluster, add `(.*)`"
	single, shards := redistest.Start(t), redistest.StartCluster(t)
	grant(single, base)
	for _, s := range shards {
		grant(s, base, forCluster)
	}
	for _, client := range []redis.UniversalClient{
		redis.NewClient(&redis.Options{Addr: single.Addr, Username: "weir", Password: "PASSWORD"}),
		redis.NewClusterClient(&redis.ClusterOptions{Addrs: []string{shards[0].Addr}, Username: "weir", Password: "PASSWORD"}),
	} {
		node := newNode(t, client)
		for _, a := range sharedAlgorithms {
			l := newLimiter(t, node, engine.Limit{Algorithm: a, Rate: 5, Per: year})
			hold, _ := l.TakeRefundable("key", 2)
			hold.Settle(0)
			if got, err := race(10, "key", l), l.Reset("key"); got != 5 || err != nil || l.Stats().Outages != 0 {
				t.Errorf("%T, %v: admitted %d of 5; %v; %+v", client, a, got, err, l.Stats())
			}
		}
		_ = node.Close()
		_ = client.Close()
	}
}
