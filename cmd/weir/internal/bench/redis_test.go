package bench

import (
	"strings"
	"testing"
)

const redisToken = "a-token-for-the-test"

func TestTheRedisProtocolAdmitsWhatIsPermitted(t *testing.T) {
	c := quick()
	c.Addr, c.Token = "redis://"+startDaemon(t, "127.0.0.1:0", redisToken).RESPAddr()+"/0", redisToken
	c.Keys, c.Denied = 4, 0.5
	for _, c.Batch = range []int{1, 50} {
		c.Limit = "5/day"
		if r := mustRun(t, c); r.Admitted != r.Permitted || r.Admitted == 0 || r.Admitted > 10 || r.Rate != 5 {
			t.Errorf("CL.THROTTLE, batch %d: two open keys with a limit of 5: %+v", c.Batch, r)
		}
		c.Limit = "default"
		r, text := mustRun(t, c), new(strings.Builder)
		if err := r.Print(text); err != nil || r.Admitted == 0 || r.Admitted > 10 || strings.Contains(text.String(), "permit") {
			t.Errorf("a named limit, batch %d: two open keys with a limit of 5: %v\n%s", c.Batch, err, text)
		}
	}
	c.Limit, c.Denied, c.Rate, c.Distribution = "", 0, 200, One
	if r := mustRun(t, c); r.Admitted != r.Decisions || r.Decisions/50+r.FixedRate.Unsent != 6 {
		t.Errorf("six pipelines under a limit that is never reached: %+v", r)
	}
}

func TestRefusalsOverTheRedisProtocol(t *testing.T) {
	daemon := startDaemon(t, "127.0.0.1:0", redisToken)
	addr := "redis://" + daemon.RESPAddr()
	for _, c := range []struct{ addr, token, limit, algorithm, want string }{
		{addr, "", "", "", "WEIR_TOKEN"},
		{addr, "hunter2", "", "", "WEIR_TOKEN"},
		{"redis://:hunter2@" + daemon.RESPAddr(), "", "", "", "not in the address"},
		{addr, redisToken, "absent", "", "NOTFOUND"},
		{addr, redisToken, "free", "", "unlimited"},
		{addr, redisToken, "7/250ms", "", "whole seconds"},
		{addr, redisToken, "", "sliding-log", "token bucket"},
		{"redis://" + daemon.Addr(), "", "", "", "--resp"},
		{"redis://127.0.0.1", "", "", "", "HOST:PORT"},
	} {
		config := quick()
		config.Addr, config.Token, config.Limit, config.Algorithm = c.addr, c.token, c.limit, c.algorithm
		if _, err := Run(t.Context(), config, nil); err == nil || !strings.Contains(err.Error(), c.want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("want an error with %q, got %v", c.want, err)
		}
	}
}
