//go:build integration && unix

package redistest

import "testing"

// StartCluster is [Setup.StartCluster] for plain Redis.
func StartCluster(t testing.TB) []*Server {
	t.Helper()
	return Setup{}.StartCluster(t)
}

// StartCluster runs a Cluster of three primaries and waits until it serves every slot.
func (setup Setup) StartCluster(t testing.TB) []*Server {
	t.Helper()
	const size, slots = 3, 16384
	var servers []*Server
	for i := range size {
		s := setup.startMember(t)
		s.Await("OK", "cluster", "addslotsrange", i*slots/size, (i+1)*slots/size-1)
		for _, other := range servers {
			other.meet(s)
		}
		servers = append(servers, s)
	}
	for _, s := range servers {
		s.Await("cluster_state:ok", "cluster", "info")
	}
	return servers
}

// StartReplica adds a replica of one primary to the Cluster, and waits until all know of it.
func StartReplica(t testing.TB, cluster []*Server, primary *Server) *Server {
	t.Helper()
	s := primary.setup.startMember(t)
	for _, other := range cluster {
		s.meet(other)
	}
	id := primary.ID()
	s.Await("OK", "cluster", "replicate", id)
	s.Await("cluster_state:ok", "cluster", "info")
	for _, other := range cluster {
		other.Await("slave "+id, "cluster", "nodes")
	}
	return s
}

// ID returns the name by which a Cluster knows the server.
func (s *Server) ID() string { return s.Client().ClusterMyID(s.t.Context()).Val() }

func (setup Setup) startMember(t testing.TB) *Server {
	t.Helper()
	bus := freePort(t)
	s := setup.Start(t, "--cluster-enabled", "yes", "--cluster-port", bus, "--cluster-require-full-coverage", "no", "--repl-diskless-sync-delay", "0")
	s.bus = bus
	return s
}

func (s *Server) meet(other *Server) {
	s.t.Helper()
	host, port := other.hostAndPort()
	s.Await("OK", "cluster", "meet", host, port, other.bus)
}
