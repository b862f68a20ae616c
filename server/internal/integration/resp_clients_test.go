//go:build unix && integration

package integration

import (
	"fmt"
	"net"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/weir/weir/internal/testproc"
)

// respDaemon is a daemon that speaks the Redis protocol.
type respDaemon struct {
	*testproc.Daemon
	t           *testing.T
	addr, token string
}

const respLimits = "limits:\n  default: {rate: 100/day, algorithm: token-bucket}\n"

func serveRESP(t *testing.T, token string, args ...string) *respDaemon {
	cmd := testproc.ServeCommand(t, append([]string{"--resp", "127.0.0.1:0"}, args...)...)
	cmd.Env = append(cmd.Env, "WEIR_TOKEN="+token)
	d := testproc.StartDaemon(t, cmd)
	return &respDaemon{d, t, regexp.MustCompile(` resp=(\S+) `).FindStringSubmatch(d.Log())[1], token}
}

// client is go-redis with its default settings.
func (d *respDaemon) client() *redis.Client {
	c := redis.NewClient(&redis.Options{Addr: d.addr, Password: d.token})
	d.t.Cleanup(func() { _ = c.Close() })
	return c
}

// tool returns one of Redis's own programs, aimed at the daemon.
func (d *respDaemon) tool(program string, args ...string) *exec.Cmd {
	host, port, _ := net.SplitHostPort(d.addr)
	if d.token != "" {
		args = append([]string{"-a", d.token}, args...)
	}
	return exec.CommandContext(d.t.Context(), program, append([]string{"-h", host, "-p", port}, args...)...)
}

// output runs a client, which must have nothing to complain of.
func output(t *testing.T, cmd *exec.Cmd, input string) string {
	t.Helper()
	var complaints strings.Builder
	cmd.Stdin, cmd.Stderr = strings.NewReader(input), &complaints
	out, err := cmd.Output()
	if err != nil || complaints.Len() > 0 {
		t.Fatalf("%v: %v\n%s%s", cmd, err, out, &complaints)
	}
	return string(out)
}

func words(command string) (args []any) {
	for word := range strings.FieldsSeq(command) {
		args = append(args, word)
	}
	return args
}

// csv writes a reply's parts with commas between them.
func csv(t *testing.T, cmd *redis.Cmd) string {
	t.Helper()
	check(t, cmd.Err())
	return strings.ReplaceAll(strings.Trim(fmt.Sprint(cmd.Val()), "[]"), " ", ",")
}

// wantReply sends a command, whose reply must start with the given parts.
func wantReply(t *testing.T, c *redis.Client, command, start string) (reply string) {
	t.Helper()
	if reply = csv(t, c.Do(t.Context(), words(command)...)); !strings.HasPrefix(reply+",", start+",") {
		t.Errorf("%s: got %s, want %s", command, reply, start)
	}
	return reply
}

// vectors are redis-cell's answers, if the calls on one key take under a second in all.
var vectors = [][2]string{
	{"CL.THROTTLE a 15 30 60", "0,16,15,-1,2"},
	{"CL.THROTTLE b 4 1 1 6", "1,5,5,-1,0"},
	{"CL.THROTTLE b 4 1 1", "0,5,4,-1,1"},
	{"CL.THROTTLE b 4 1 1", "0,5,3,-1,2"},
	{"CL.THROTTLE b 4 1 1", "0,5,2,-1,3"},
	{"CL.THROTTLE b 4 1 1", "0,5,1,-1,4"},
	{"CL.THROTTLE b 4 1 1", "0,5,0,-1,5"},
	{"CL.THROTTLE b 4 1 1", "1,5,0,1,5"},
	{"WEIR.PEEK default c", "0,100,100,-1,0,0"},
	{"WEIR.TAKE default c COST 2", "0,100,98,-1,1728000,0"},
}

// script runs a client of testdata/resp, whose packages `make integration` installs.
func script(interpreter, file string) func(*respDaemon, string) string {
	return func(d *respDaemon, commands string) string {
		return output(d.t, exec.CommandContext(d.t.Context(), interpreter, filepath.Join("testdata", "resp", file), d.addr, d.token), commands)
	}
}

func redisCLI(flags ...string) func(*respDaemon, string) string {
	return func(d *respDaemon, commands string) string {
		return output(d.t, d.tool("redis-cli", append(flags, "--csv", "--no-auth-warning")...), commands)
	}
}

func goRedis(pipeline func(*redis.Client) redis.Pipeliner) func(*respDaemon, string) string {
	return func(d *respDaemon, commands string) (replies string) {
		p := pipeline(d.client())
		for command := range strings.Lines(commands) {
			p.Do(d.t.Context(), words(command)...)
		}
		for _, cmd := range must(p.Exec(d.t.Context()))(d.t) {
			replies += csv(d.t, cmd.(*redis.Cmd)) + "\n"
		}
		return replies
	}
}

func TestIntegrationRedisClientsGetTheVectors(t *testing.T) {
	var commands, want string
	for _, v := range vectors {
		commands, want = commands+v[0]+"\n", want+v[1]+"\n"
	}
	for name, run := range map[string]func(*respDaemon, string) string{
		"redis-cli":            redisCLI(),
		"redis-cli in RESP3":   redisCLI("-3", "-n", "2"),
		"go-redis":             goRedis((*redis.Client).Pipeline),
		"go-redis transaction": goRedis((*redis.Client).TxPipeline),
		"redis-py":             script("/usr/bin/python3", "client.py"),
		"ioredis":              script("node", "client.js"),
	} {
		for _, token := range []string{"", "secret"} {
			t.Run(name+"/"+token, func(t *testing.T) {
				if got := run(serveRESP(t, token, "--config", rulesFile(t, respLimits)), commands); got != want {
					t.Errorf("got\n%swant\n%s", got, want)
				}
			})
		}
	}
}

func TestIntegrationRedisToolsLoadTheDaemon(t *testing.T) {
	output(t, serveRESP(t, "secret").tool("redis-benchmark", "-q", "-n", "500", "-t", "ping"), "")
	d := serveRESP(t, "")
	output(t, d.tool("redis-benchmark", "-q", "-n", "5000", "-P", "10", "CL.THROTTLE", "k", "99", "1", "3600"), "")
	wantReply(t, d.client(), "CL.THROTTLE k 99 1 3600", "1,100,0")
	out := output(t, d.tool("redis-cli", "--pipe"), strings.Repeat("CL.THROTTLE j 99 1 3600\r\n", 50))
	if !strings.Contains(out, "errors: 0, replies: 50") {
		t.Errorf("redis-cli --pipe printed %s", out)
	}
	allowed := d.Metric("weir_requests_total", `listener="resp"`, `route="cl.throttle"`, `status="200"`)
	denied := d.Metric("weir_decisions_total", `limit="cl.throttle"`, `outcome="denied"`)
	if allowed != 150 || denied < 4901 {
		t.Errorf("the metrics have %v allowed and %v denied, want 150 and at least 4,901", allowed, denied)
	}
}
