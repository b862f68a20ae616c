package server

import "testing"

func TestTheDefaultStateFollowsTheListenAddress(t *testing.T) {
	t.Setenv("STATE_DIRECTORY", t.TempDir())
	t.Chdir(t.TempDir())
	rules := writeFile(t, "weir.yaml", testRules)
	at := func(socket string) *daemon {
		return start(t, Config{RulesFile: rules, Listen: "unix:" + socket, Admin: Off})
	}
	for _, step := range []struct{ socket, remaining string }{{"a", "2"}, {"b", "1"}, {"a", "0"}} {
		d := at(step.socket)
		d.do("GET /v1/take?key=k").want(200, `"remaining":`+step.remaining)
		if err := d.stop(); err != nil {
			t.Fatal(err)
		}
	}
	// A running daemon's state is its own.
	first := at("a")
	at("c").do("GET /v1/take?key=k").want(200, `"remaining":2`)
	first.do("GET /v1/take?key=k").want(429)
}
