package wire

import (
	"context"
	"fmt"
	"os"
	"regexp"
	"strconv"
	"time"

	"github.com/weir/weir/server/admin"
)

// Reload is what it cost a daemon to read its files again.
type Reload struct {
	Took time.Duration
	Peak int64 // the most resident bytes since the daemon started
}

var peakMemory = regexp.MustCompile(`VmHWM:\s*(\d+) kB`)

// Reload starts a daemon, has it reload once, and stops it. If there are
// clients, the rules must have %q where the name of their file goes.
func (l *Lab) Reload(rules, clients string) (r Reload, err error) {
	program, err := l.build(weirFolder)
	if err != nil {
		return r, err
	}
	scratch, err := NewLab(l.root)
	if err != nil {
		return r, err
	}
	defer scratch.Close()
	if clients != "" {
		file, err := scratch.write(clients)
		if err != nil {
			return r, err
		}
		rules = fmt.Sprintf(rules, file)
	}
	file, err := scratch.write(rules)
	if err != nil {
		return r, err
	}
	client := admin.Client{Addr: "unix:" + file + ".admin"}
	s, err := scratch.serve(client.Addr, program, "serve", "--config", file, "--listen", "unix:"+file+".sock", "--admin", client.Addr, "--state", "off")
	if err != nil {
		return r, err
	}
	// An answer shows that the start is over.
	if _, err := client.Limits(context.Background(), ""); err != nil {
		return r, err
	}
	start := time.Now()
	if _, err := client.Reload(context.Background()); err != nil {
		return r, err
	}
	r.Took = time.Since(start)
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", s.process.Pid))
	found := peakMemory.FindSubmatch(status)
	if found == nil {
		return r, fmt.Errorf("reading the daemon's peak memory: %w", err)
	}
	kib, err := strconv.ParseInt(string(found[1]), 10, 64)
	r.Peak = kib << 10
	return r, err
}
