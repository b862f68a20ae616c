//go:build integration

package sharedlimit

import (
	"fmt"
	"log/slog"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir/engine/fleet"
	"github.com/weir/weir/internal/logtest"
	"github.com/weir/weir/internal/redistest"
	"github.com/weir/weir/server/rules"
)

// A dialled is a Set on one of three nodes, with one shared limit.
type dialled struct {
	*rules.Set
	t    *testing.T
	log  logtest.Buffer
	keys int
}

func dialURL(t *testing.T, format string, args ...any) *dialled {
	t.Helper()
	d := &dialled{t: t}
	config := &rules.Config{Redis: fmt.Sprintf(format, args...), Nodes: 3, Limits: map[string]rules.Limit{"a": {Rate: "30/365days", Shared: true}}}
	set, err := rules.New(config, Dial(fleet.WithLogger(slog.New(slog.NewTextHandler(&d.log, nil)))))
	if err != nil {
		t.Fatal(err)
	}
	d.Set = set
	t.Cleanup(func() { _ = set.Close() })
	return d
}

// shares reports whether Redis decides 20 new keys, which on a Cluster reach every shard.
func (d *dialled) shares() bool {
	for range 20 {
		if d.keys++; d.Limiter("a").Take(rules.Key(fmt.Sprintf("%p %d", d, d.keys)), 1).Remaining != 29 {
			return false
		}
	}
	return true
}

func (d *dialled) await(what string, ok func() bool) time.Duration {
	d.t.Helper()
	return await(d.t, &d.log, what, ok)
}

// await returns how long it took until ok.
func await(t *testing.T, log *logtest.Buffer, what string, ok func() bool) time.Duration {
	t.Helper()
	start := time.Now()
	for ; !ok(); time.Sleep(10 * time.Millisecond) {
		if time.Since(start) > 20*time.Second {
			t.Fatalf("gave up waiting for %s; the log is:\n%s", what, log.String())
		}
	}
	return time.Since(start)
}

func (d *dialled) wantSharing() {
	d.t.Helper()
	d.await("sharing", d.shares)
	if log := d.log.String(); log != "" {
		d.t.Errorf("the node logged:\n%s", log)
	}
	_ = d.Close()
}

func (d *dialled) wantAdvice(text string) {
	d.t.Helper()
	d.await(text, func() bool { return !d.shares() && strings.Contains(d.log.String(), text) })
	if strings.Contains(d.log.String(), "hunter") {
		d.t.Errorf("the log shows a password:\n%s", d.log.String())
	}
	_ = d.Close()
}

func tlsOptions(a *redistest.Authority) string {
	cert, key := a.Issue("weir")
	return fmt.Sprintf("tls_ca_file=%s&tls_cert_file=%s&tls_key_file=%s", a.File, cert, key)
}

func portOf(s *redistest.Server) string {
	_, port, _ := net.SplitHostPort(s.Addr)
	return port
}

func TestIntegrationURLOfOneServer(t *testing.T) {
	t.Parallel()
	authority := redistest.NewAuthority(t)
	secure, plain := redistest.Setup{TLS: authority}.Start(t), redistest.Start(t)
	plain.Await("OK", "acl", "setuser", "weir", "on", ">hunter/2", "~*", "+@all")
	dialURL(t, "rediss://%s/1?%s", secure.Addr, tlsOptions(authority)).wantSharing()
	dialURL(t, "redis://weir:hunter%%2F2@%s", plain.Addr).wantSharing()

	dialURL(t, "rediss://%s", secure.Addr).wantAdvice("tls_ca_file")
	dialURL(t, "rediss://%s?tls_ca_file=%s", secure.Addr, authority.File).wantAdvice("tls_cert_file")
	dialURL(t, "rediss://localhost:%s?%s", portOf(secure), tlsOptions(authority)).wantAdvice("a host that the certificate names")
	dialURL(t, "redis://%s", secure.Addr).wantAdvice("rediss://")
	dialURL(t, "rediss://%s", plain.Addr).wantAdvice("redis://")
	dialURL(t, "redis://weir:hunter3@%s", plain.Addr).wantAdvice("check the user and password")
	dialURL(t, "redis://%s?addr=%[1]s", plain.Addr).wantAdvice("without addr")
}

func TestIntegrationURLOfACluster(t *testing.T) {
	t.Parallel()
	authority := redistest.NewAuthority(t)
	servers := redistest.Setup{TLS: authority}.StartCluster(t)
	options := tlsOptions(authority)
	dialURL(t, "rediss://%s?%s", servers[0].Addr, options).wantSharing()
	dialURL(t, "rediss://%s?addr=%s&%s", servers[0].Addr, servers[1].Addr, options).wantSharing()

	for _, s := range servers {
		s.Await("OK", "acl", "setuser", "narrow", "on", ">hunter2", "~*", "+@all", "-cluster")
	}
	dialURL(t, "rediss://narrow:hunter2@%s?%s", servers[0].Addr, options).wantAdvice("add +cluster|slots")

	// Now one member's certificate is for its own name, and not for the URL's host.
	cert, key := authority.Issue("localhost")
	servers[2].Await("OK", "config", "set", "cluster-announce-hostname", "localhost")
	servers[0].Await("localhost", "cluster", "nodes")
	for _, s := range servers {
		s.Await("OK", "config", "set", "cluster-preferred-endpoint-type", "hostname")
	}
	servers[2].Await("OK", "config", "set", "tls-cert-file", cert, "tls-key-file", key)
	dialURL(t, "rediss://%s?%s", servers[0].Addr, options).wantSharing()
}

func TestIntegrationURLOfSentinels(t *testing.T) {
	t.Parallel()
	w := redistest.Setup{}.StartSentinels(t)
	addUser := func(name, password string, servers ...*redistest.Server) {
		for _, s := range servers {
			s.Await("OK", "acl", "setuser", name, "on", ">"+password, "~*", "&*", "+@all")
		}
	}
	addUser("both", "hunter1", append(w.Sentinels, w.Primary)...)
	addUser("data", "hunter2", w.Primary, w.Replica)
	addUser("watch", "hunter3", w.Sentinels...)
	sentinels := fmt.Sprintf("%s?addr=%s&addr=%s&master_name=", w.Sentinels[0].Addr, w.Sentinels[1].Addr, w.Sentinels[2].Addr)
	dialURL(t, "redis://watch:hunter3@%smain&password=", sentinels).wantSharing()
	w.Primary.Await("OK", "acl", "setuser", "default", "-eval")
	dialURL(t, "redis://both:hunter1@%smain", sentinels).wantSharing()
	dialURL(t, "redis://data:hunter2@%smain", sentinels).wantSharing()
	dialURL(t, "redis://watch:hunter3@%smain&username=data&password=hunter2", sentinels).wantSharing()
	dialURL(t, "redis://data:hunter2@%smian", sentinels).wantAdvice("master_name")

	// Each node starts from one Sentinel, and learns of the others from it.
	var nodes []*dialled
	for _, s := range w.Sentinels {
		d := dialURL(t, "redis://data:hunter2@%s?master_name=main", s.Addr)
		d.await("sharing", d.shares)
		nodes = append(nodes, d)
	}
	w.Primary.Pause()
	w.Sentinels[0].Pause()
	for _, s := range w.Sentinels[1:] {
		s.Await(portOf(w.Replica), "sentinel", "get-master-addr-by-name", redistest.MasterName)
	}
	var took time.Duration
	for _, d := range nodes {
		took += d.await("sharing again", d.shares)
	}
	if t.Logf("all had rejoined %v after the failover", took); took > 5*time.Second {
		t.Error("that is too late")
	}
}
