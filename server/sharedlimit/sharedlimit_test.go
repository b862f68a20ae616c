package sharedlimit

import (
	"fmt"
	"log/slog"
	"net"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"
	"go.uber.org/goleak"

	"github.com/weir/weir/engine/fleet"
	"github.com/weir/weir/server/rules"
)

func TestURLPicksTheClient(t *testing.T) {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer l.Close()
	host, socket := l.Addr().String(), "unix://"+t.TempDir()+"/redis.sock"
	for address, want := range map[string]string{
		socket:                                  "*redis.Client",
		"rediss://user:hunter2@" + host + "/2":  "*redis.Client",
		"redis://" + host + "?addr=" + host:     "*redis.ClusterClient",
		"redis://" + host + "?master_name=main": "*redis.Client",
	} {
		client, release, err := dial(address)
		if err != nil {
			t.Fatalf("%s: %v", address, err)
		}
		if got := fmt.Sprintf("%T", client); got != want {
			t.Errorf("%s gives a %s, want a %s", address, got, want)
		}
		_ = release()
	}
}

func TestBadURLIsNamedWithoutItsPassword(t *testing.T) {
	for address, cause := range map[string]string{
		"":                                            "needs a server",
		"redis://u:hunter2@host:port":                 "not a Redis URL",
		"redis://u:hunter2@host/zero":                 "DATABASE-NUMBER",
		"redis://u:hunter2@host?poolsize=1":           "poolsize",
		"redis://u:hunter2@host?addr=noport":          "option addr",
		"redis://u:/hunter2@host":                     "percent-encode",
		"redis://u:1?hunter2@host":                    "percent-encode",
		"redis://u:hunter2@host?pool_size=9999999999": "out of range",
		"redis://u:hunter2@host?master_name=m&route_randomly=true": "replicas",
		"redis://host?master_name=":                                "master_name",
		"redis://host?tls_ca_file=hunter2":                         "rediss://",
		"rediss://host?tls_ca_file=":                               "option tls_ca_file",
		"rediss://host?tls_ca_file=hunter2":                        "tls_ca_file cannot be read",
		"rediss://host?tls_ca_file=.":                              "not a regular file",
		"rediss://host?tls_ca_file=tls.go":                         "no PEM certificate",
		"rediss://host?tls_key_file=hunter2":                       "go together",
		"rediss://host?tls_key_file=tls.go&tls_cert_file=tls.go":   "not a certificate and its key",
	} {
		if _, _, err := dial(address); err == nil || !strings.Contains(err.Error(), cause) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q: got %v, want an error about %q", address, err, cause)
		}
	}
}

func TestReloadsLeaveNothingRunning(t *testing.T) {
	defer goleak.VerifyNone(t, goleak.IgnoreCurrent())
	quiet := slog.New(slog.DiscardHandler)
	config := func(nodes int) *rules.Config {
		return &rules.Config{Redis: "unix://" + t.TempDir() + "/absent", Nodes: nodes, Limits: map[string]rules.Limit{
			"a": {Rate: "12/365days", Shared: true}, "b": {Rate: "1/s", Shared: true}, "local": {Rate: "1/s"},
		}}
	}
	set, err := rules.New(config(1), Dial(fleet.WithLogger(quiet)), rules.WithLogger(quiet))
	if err != nil {
		t.Fatal(err)
	}
	defer set.Close()
	for _, nodes := range []int{2, 3, 4} {
		if err := set.Reload(config(nodes)); err != nil {
			t.Fatal(err)
		}
		if got := set.Limiter("a").Take(rules.Key("key"), 1); got.Remaining != int64(12/nodes-1) {
			t.Errorf("one of %d nodes without Redis: %+v", nodes, got.Decision)
		}
	}
	if stats, ok := Stats(set.Limiter("b")); !ok || !stats.Degraded {
		t.Errorf("the limits do not have one node between them: %+v", stats)
	}
	if _, ok := Stats(set.Limiter("local")); ok {
		t.Error("a local limit has a shared one's figures")
	}
}

func TestLimitOutOfRangeIsRefused(t *testing.T) {
	client := redis.NewClient(&redis.Options{Addr: t.TempDir() + "/absent"})
	defer client.Close()
	const huge = "999999999989/h"
	for field, limit := range map[string]rules.Limit{
		"limits.a.shared":       {Rate: huge, Algorithm: "token-bucket", Shared: true},
		"limits.a.clients.acme": {Rate: "1/s", Clients: map[string]rules.Rate{"acme": {Rate: huge}}, Shared: true},
	} {
		_, err := rules.New(&rules.Config{Nodes: 3, Limits: map[string]rules.Limit{"a": limit}}, WithClient(client))
		if err == nil || !strings.Contains(err.Error(), "10^9") || !strings.Contains(err.Error(), field) {
			t.Errorf("got %v, want the bound at %s", err, field)
		}
	}
}
