package replay_test

import (
	"cmp"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir/server/replay"
	"github.com/weir/weir/server/rules"
)

// call is a request as a server saw it.
type call struct {
	at                         time.Time
	took                       time.Duration
	peer, method, host, target string
	header                     http.Header
}

// start is ten minutes before a month ends in Berlin.
var start = time.Date(2026, time.March, 31, 21, 50, 0, 0, time.UTC)

func pick[T any](r *rand.Rand, from ...T) T { return from[r.IntN(len(from))] }

// traffic returns calls in order of time, over about twenty minutes. They come in bursts,
// and from some senders far more than others. Their times are multiples of grain.
func traffic(seed uint64, n, senders int, grain time.Duration) (calls []call) {
	r := rand.New(rand.NewPCG(seed, 1))
	for len(calls) < n {
		who := r.IntN(1 + r.IntN(senders))
		at, gap := start.Add(time.Duration(r.Int64N(int64(20*time.Minute)))), pick(r, 20*time.Millisecond, time.Second, 9*time.Second)
		for range 1 + r.IntN(1+r.IntN(16)) {
			at = at.Add(time.Duration(r.Int64N(int64(gap))))
			c := call{
				at: at.Truncate(grain), took: time.Duration(r.Int64N(int64(3 * time.Second))).Truncate(grain),
				peer: fmt.Sprintf("198.18.%d.%d", who/256, who%256), method: "GET", host: pick(r, "a.example", "b.example"),
				target: pick(r, "/api/items?q=1", "/api/items?q=2&q=2", "/api/items/7", "/API//export", "/api/chat", "/healthz", "/healthz/../api/x", "/", "/login", "/.env", `/a"\é`),
				header: http.Header{"User-Agent": {pick(r, "curl/8", `Some "Bot" \1`, "Mozilla/5.0 (X11; Linux)")}},
			}
			if c.target == "/login" {
				c.method = "POST"
			}
			switch who % 8 {
			case 1:
				c.header.Set("X-Api-Key", pick(r, "key-of-the-free", "key-of-the-paid", "key-of-acme", "key-of-the-monitor", "invented"))
			case 2:
				c.peer = fmt.Sprintf("2001:db8:%x::%x", who, r.IntN(9))
			case 3:
				c.header.Set("X-Forwarded-For", "203.0.113.1, "+c.peer)
				c.peer = "192.0.2.1"
			}
			calls = append(calls, c)
		}
	}
	slices.SortStableFunc(calls, func(a, b call) int { return a.at.Compare(b.at) })
	return calls
}

func marshal(value any) string {
	text, _ := json.Marshal(value)
	return string(text)
}

func caddy(c call) string {
	end := c.at.Add(c.took)
	return fmt.Sprintf(`{"level":"info","ts":%v,"msg":"handled request","request":{"remote_ip":%q,"method":%q,"host":%q,"uri":%s,"headers":%s},"duration":%v,"status":200}`,
		marshal(float64(end.Unix())+float64(end.Nanosecond())/1e9), c.peer, c.method, c.host, marshal(c.target), marshal(c.header), c.took.Seconds())
}

func traefik(c call) string {
	line := fmt.Sprintf(`{"ClientAddr":"%s:4000","ClientHost":%q,"Duration":%d,"RequestHost":%q,"RequestMethod":%q,"RequestPath":%s,"StartUTC":%s`,
		bracketed(c.peer), cmp.Or(c.header.Get("X-Forwarded-For"), c.peer), c.took, c.host, c.method, marshal(c.target), marshal(c.at))
	for _, name := range []string{"User-Agent", "X-Api-Key"} {
		if value := c.header.Get(name); value != "" {
			line += fmt.Sprintf(`,"request_%s":%s`, name, marshal(value))
		}
	}
	return line + "}"
}

func bracketed(addr string) string {
	if strings.Contains(addr, ":") {
		return "[" + addr + "]"
	}
	return addr
}

var nginxEscape = strings.NewReplacer(`"`, `\x22`, `\`, `\x5C`, "é", `\xC3\xA9`).Replace

func nginx(c call) string {
	return fmt.Sprintf(`%s - - [%s] "%s %s HTTP/1.1" 200 5 "-" "%s" "%s"`, c.peer, c.at.In(time.FixedZone("", -7*3600)).Format("02/Jan/2006:15:04:05 -0700"),
		c.method, nginxEscape(c.target), nginxEscape(c.header.Get("User-Agent")), cmp.Or(c.header.Get("X-Forwarded-For"), "-"))
}

func written(calls []call, format func(call) string) string {
	var log strings.Builder
	for _, c := range calls {
		log.WriteString(format(c) + "\n")
	}
	return log.String()
}

func parse(t *testing.T, text string) *rules.Config {
	t.Helper()
	config, err := rules.Parse("rules.yaml", []byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return config
}

func run(t *testing.T, rulesText string, texts ...string) *replay.Report {
	t.Helper()
	var logs []replay.Log
	for i, text := range texts {
		logs = append(logs, replay.Log{Name: fmt.Sprint("log", i), Reader: strings.NewReader(text)})
	}
	report, err := replay.Run(parse(t, rulesText), logs, nil)
	if err != nil {
		t.Fatal(err)
	}
	return report
}
