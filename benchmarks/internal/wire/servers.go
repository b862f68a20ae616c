package wire

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strconv"

	"github.com/redis/go-redis/v9"

	"github.com/weir/weir/server/admin"
)

const weirFolder = "cmd/weir"

// Weir starts the daemon with a rules file and any further flags, on TCP or on a Unix socket.
func (l *Lab) Weir(rules string, unix bool, flags ...string) (*Server, error) {
	program, err := l.build(weirFolder)
	if err != nil {
		return nil, err
	}
	file, err := l.write(rules)
	if err != nil {
		return nil, err
	}
	addr, counters := "unix:"+file+".sock", admin.Client{Addr: "unix:" + file + ".admin"}
	if !unix {
		if addr, err = freeAddr(); err != nil {
			return nil, err
		}
	}
	s, err := l.serve(addr, program, append([]string{"serve", "--config", file, "--listen", addr, "--admin", counters.Addr, "--state", "off"}, flags...)...)
	if err != nil {
		return nil, err
	}
	s.verdicts = func() (admitted, denied int64, err error) {
		limits, err := counters.Limits(context.Background(), "")
		for _, limit := range limits {
			admitted, denied = admitted+limit.Allowed, denied+limit.Denied
		}
		return admitted, denied, err
	}
	return s, nil
}

// Empty starts a fasthttp server whose handler does nothing.
func (l *Lab) Empty() (*Server, error) { return l.empty("httpd") }

// empty starts the server that is the floor for one of the daemon's front ends.
func (l *Lab) empty(front string) (*Server, error) {
	program, err := l.build("server/internal/front/" + front + "/emptyserver")
	if err != nil {
		return nil, err
	}
	addr, err := freeAddr()
	if err != nil {
		return nil, err
	}
	return l.serve(addr, program, addr)
}

// nginxConfig answers with empty_gif, because `return` would run before limit_req.
const nginxConfig = `daemon off;
master_process off;
pid nginx.pid;
events {}
http {
  access_log off;
  keepalive_requests 1000000000;
  client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
  limit_req_zone $arg_key zone=keys:16m rate=60r/m;
  limit_req_status 429;
  server {
    listen %s;
    location = /v1/take { limit_req zone=keys burst=100000 nodelay; empty_gif; }
    location = /no-burst { limit_req zone=keys; empty_gif; }
  }
}
`

// Nginx starts one nginx process that answers /v1/take through limit_req.
func (l *Lab) Nginx() (*Server, error) {
	addr, err := freeAddr()
	if err != nil {
		return nil, err
	}
	file, err := l.write(fmt.Sprintf(nginxConfig, addr))
	if err != nil {
		return nil, err
	}
	s, err := l.serve(addr, "nginx", "-p", l.dir+string(os.PathSeparator), "-c", file, "-e", filepath.Join(l.dir, "nginx.log"))
	if err != nil {
		return nil, err
	}
	for range 10 {
		resp, err := http.Get("http://" + addr + "/no-burst?key=probe")
		if err != nil {
			return nil, err
		}
		resp.Body.Close()
		if resp.StatusCode == http.StatusTooManyRequests {
			return s, nil
		}
	}
	return nil, errors.New("nginx limits nothing, so its speed would mean nothing")
}

// gcraScript is a token bucket in one number. Its arguments are the interval in
// microseconds and the burst. It counts its denials, so that a run can be checked.
const gcraScript = `
local interval, burst = tonumber(ARGV[1]), tonumber(ARGV[2])
local time = redis.call('TIME')
local now = time[1] * 1000000 + time[2]
local due = math.max(tonumber(redis.call('GET', KEYS[1])) or 0, now) + interval
local room = interval * burst - (due - now)
if room < 0 then
  redis.call('INCR', 'denied')
  return {0, 0, -room}
end
redis.call('SET', KEYS[1], due, 'PX', math.ceil((due - now) / 1000))
return {1, math.floor(room / interval), 0}`

// Redis is a redis-server that saves nothing, with a GCRA script loaded.
type Redis struct {
	*Server
	client *redis.Client
	script string
}

// Redis starts a server.
func (l *Lab) Redis() (*Redis, error) {
	addr, err := freeAddr()
	if err != nil {
		return nil, err
	}
	host, port, _ := net.SplitHostPort(addr)
	s, err := l.serve(addr, "redis-server", "--bind", host, "--port", port, "--save", "")
	if err != nil {
		return nil, err
	}
	r, ctx := &Redis{Server: s, client: redis.NewClient(&redis.Options{Addr: addr})}, context.Background()
	l.stops = append(l.stops, func() { r.client.Close() })
	s.verdicts = func() (admitted, denied int64, err error) {
		stats := r.client.InfoMap(ctx, "commandstats")
		calls := func(command string) (n int64) {
			_, _ = fmt.Sscanf(stats.Item("Commandstats", "cmdstat_"+command), "calls=%d", &n) // absent until first called
			return n
		}
		return calls("set"), calls("incr"), stats.Err()
	}
	r.script, err = r.client.ScriptLoad(ctx, gcraScript).Result()
	return r, err
}

// Commands returns how many commands the server has run, those inside scripts included.
func (r *Redis) Commands() (int64, error) {
	stats := r.client.InfoMap(context.Background(), "stats")
	if stats.Err() != nil {
		return 0, stats.Err()
	}
	return strconv.ParseInt(stats.Item("Stats", "total_commands_processed"), 10, 64)
}

// Flush empties the server.
func (r *Redis) Flush() error { return r.client.FlushAll(context.Background()).Err() }
