//go:build integration && unix

package redistest

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"
)

// MasterName is the name under which Sentinels know their primary.
const MasterName = "main"

// A Watched is a primary and its replica under three Sentinels, any two of which fail it over
// once it has been silent for a second.
type Watched struct {
	Primary, Replica *Server
	Sentinels        []*Server
}

// StartPair runs a primary and its replica, and waits until they are in step.
func (setup Setup) StartPair(t testing.TB) (primary, replica *Server) {
	t.Helper()
	primary = setup.Start(t, "--repl-diskless-sync-delay", "0")
	host, port := primary.hostAndPort()
	replica = setup.Start(t, "--replicaof", host, port, "--repl-diskless-sync-delay", "0")
	replica.Await("master_link_status:up", "info", "replication")
	return primary, replica
}

// StartSentinels runs a [Watched], and waits until each Sentinel knows all the other servers.
func (setup Setup) StartSentinels(t testing.TB) *Watched {
	t.Helper()
	w := new(Watched)
	w.Primary, w.Replica = setup.StartPair(t)
	host, port := w.Primary.hostAndPort()
	text := fmt.Appendf(nil, "sentinel monitor %[1]s %s %s 2\nsentinel down-after-milliseconds %[1]s 1000\nsentinel failover-timeout %[1]s 2000\n",
		MasterName, host, port)
	setup.Args = nil
	for range 3 {
		config := filepath.Join(t.TempDir(), "sentinel.conf")
		if err := os.WriteFile(config, text, 0o600); err != nil {
			t.Fatal(err)
		}
		w.Sentinels = append(w.Sentinels, setup.Start(t, config, "--sentinel"))
	}
	for _, s := range w.Sentinels {
		s.Await("slaves=1,sentinels=3", "info", "sentinel")
	}
	return w
}

// Addrs returns the servers' addresses.
func Addrs(servers []*Server) (addrs []string) {
	for _, s := range servers {
		addrs = append(addrs, s.Addr)
	}
	return addrs
}
