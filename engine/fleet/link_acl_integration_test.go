//go:build integration

package fleet_test

import (
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/weir/weir/engine"
	"github.com/weir/weir/internal/redistest"
)

// grant gives the user weir the ACL in the manual, less what is taken away.
func grant(t *testing.T, servers []*redistest.Server, less ...string) {
	t.Helper()
	manual, err := os.ReadFile("../../docs/redis.md")
	if err != nil {
		t.Fatal(err)
	}
	var command []any
	for _, word := range append(strings.Fields(regexp.MustCompile(`ACL SETUSER .*`).FindString(string(manual))), less...) {
		command = append(command, word)
	}
	for _, s := range servers {
		s.Await("OK", command...)
	}
}

func TestIntegrationManualsACLIsEnough(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	grant(t, []*redistest.Server{server})
	client := redis.NewClient(&redis.Options{Addr: server.Addr, Username: "weir", Password: "PASSWORD", DB: 1})
	defer client.Close()
	node := newNode(t, client)
	defer node.Close()
	for _, a := range sharedAlgorithms {
		l := newLimiter(t, node, engine.Limit{Algorithm: a, Rate: 5, Per: year})
		hold, _ := l.TakeRefundable("key", 2)
		hold.Settle(0)
		if got, err := race(10, "key", l), l.Reset("key"); got != 5 || err != nil || l.Stats().LocalDecisions != 0 {
			t.Errorf("%v: admitted %d of 5; %v; %+v", a, got, err, l.Stats())
		}
	}
	if denied := server.Client().ACLLog(t.Context(), 10).Val(); len(denied) > 0 {
		t.Errorf("Redis refused %+v", denied[0])
	}
}

func TestIntegrationACLErrorsNameWhatToAdd(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	start := func(db int) *linked {
		return startLinked(t, redis.NewClient(&redis.Options{Addr: server.Addr, Username: "weir", Password: "PASSWORD", DB: db}), 5*time.Second)
	}
	grant(t, []*redistest.Server{server}, "-select", "-asking", "-cluster")
	start(0).awaitSharing()
	start(1).awaitLog("add +select")

	// The server takes writes, so this is no outage, and yet it must not pass in silence.
	grant(t, []*redistest.Server{server}, "-time")
	l := start(0)
	l.awaitLog("+time")
	l.wantOutages(0)
}
