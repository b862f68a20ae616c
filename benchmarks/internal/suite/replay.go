package suite

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"time"

	"github.com/weir/weir/benchmarks/internal/result"
	"github.com/weir/weir/benchmarks/internal/wire"
)

const replayRules = `
limits:
  api:       {rate: 20/min, tiers: {paid: 1000/min}}
  login:     {rate: 5/15min, algorithm: sliding-log, ban: 1h}
  whole-api: {rate: 5000/s}
clients: {keys: {k-paid-1: paid}}
rules:
  - {path: /healthz, exempt: true}
  - {path: /login, method: POST, limit: login, key: ip}
  - {path: /api/*, limit: api, key: client}
  - {path: /api/*, limit: whole-api, key: global}
`

const (
	logKeys = 10_000
	browser = "Mozilla/5.0 (X11; Linux x86_64) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/126.0.0.0 Safari/537.36"
)

// logFormat has GoAccess's name for a format, and writes a line of it.
type logFormat struct {
	name, flag string
	line       func(at time.Time, addr, method, path string) string
}

var combinedLog = logFormat{"combined format", "COMBINED", func(at time.Time, addr, method, path string) string {
	return fmt.Sprintf(`%s - - [%s] "%s %s HTTP/1.1" 200 512 "https://example.com/" %q`, addr, at.Format("02/Jan/2006:15:04:05 -0700"), method, path, browser)
}}

var caddyLog = logFormat{"Caddy's JSON", "CADDY", func(at time.Time, addr, method, path string) string {
	return fmt.Sprintf(`{"level":"info","ts":%d.%06d,"logger":"http.log.access","msg":"handled request","request":{"remote_ip":%q,"remote_port":"4000",`+
		`"client_ip":%[3]q,"proto":"HTTP/1.1","method":%q,"host":"example.com","uri":%q,"headers":{"User-Agent":[%q],"Accept":["*/*"],"Referer":["https://example.com/"]}},`+
		`"user_id":"","duration":0.001573,"size":512,"status":200,"resp_headers":{"Content-Type":["text/plain"],"Server":["Caddy"]}}`,
		at.Unix(), at.Nanosecond()/1000, addr, method, path, browser)
}}

// writeLog writes 100 requests a second. A quarter are from ten busy addresses.
func writeLog(file string, format logFormat, lines int) error {
	f, err := os.Create(file)
	if err != nil {
		return err
	}
	w, r, start := bufio.NewWriter(f), rand.New(rand.NewPCG(1, 2)), time.Date(2026, 1, 5, 0, 0, 0, 0, time.UTC)
	for i := range lines {
		who, method, path := r.IntN(logKeys), "GET", fmt.Sprint("/api/items/", r.IntN(1000))
		if r.IntN(4) == 0 {
			who %= 10
		}
		switch kind := r.IntN(100); {
		case kind < 2:
			who, method, path = who%1000, "POST", "/login" // so that the shortest log has all of this limit's keys too
		case kind < 30:
			path = fmt.Sprintf("/static/%d.js", r.IntN(50))
		}
		fmt.Fprintln(w, format.line(start.Add(time.Duration(i)*10*time.Millisecond), fmt.Sprintf("198.18.%d.%d", who/256, who%256), method, path))
	}
	return errors.Join(w.Flush(), f.Sync(), f.Close())
}

// logReaders runs the contestants in a lab.
type logReaders struct {
	*wire.Lab
	weir, rules string
}

// read runs a contestant, and checks that it read every line.
func (l *logReaders) read(name, log string, format logFormat, lines int, oneCore bool) (wire.Job, error) {
	program, args := l.weir, []string{"replay", l.rules, log, "--json"}
	if name != "Weir" {
		program, args = "goaccess", []string{log, "--no-global-config", "--no-progress", "--log-format", format.flag, "--output", "json"}
	}
	job, err := l.Finish(oneCore, program, args...)
	if err != nil {
		return job, err
	}
	var report struct {
		Requests json.RawMessage // Weir's count; a table of GoAccess's
		General  struct {
			Valid json.RawMessage `json:"valid_requests"`
		}
	}
	err = json.Unmarshal(job.Output, &report)
	if want := fmt.Sprint(lines); err != nil || string(report.Requests) != want && string(report.General.Valid) != want {
		return job, errors.Join(fmt.Errorf("%s did not read all %d lines", name, lines), err)
	}
	return job, nil
}

func replayLogs(c Config) ([]*result.Table, error) {
	lab, err := wire.NewLab(c.Root)
	if err != nil {
		return nil, err
	}
	defer lab.Close()
	l := &logReaders{Lab: lab, rules: lab.Path("rules.yaml")}
	if l.weir, err = lab.WeirProgram(); err != nil {
		return nil, err
	}
	if err := os.WriteFile(l.rules, []byte(replayRules), 0o600); err != nil {
		return nil, err
	}
	speed, err := l.speed(c)
	if err != nil {
		return nil, err
	}
	growth, err := l.growth(c)
	return []*result.Table{speed, growth}, err
}

func (l *logReaders) speed(c Config) (*result.Table, error) {
	table := &result.Table{ID: "replay", Title: "Reading a log", Unit: "thousands of lines a second", Better: result.Higher,
		Note: "`weir replay --json` and GoAccess, from start to exit, on one file from 10,000 addresses. Seven requests in ten meet two limits. " +
			"GoAccess is a log analyser, and makes another report: it stands for how fast operators expect a log to be read."}
	readers := []result.Column{{Name: "Weir", Role: result.Weir}, {Name: "GoAccess", Role: result.Peer}}
	log, lines := l.Path("access.log"), c.size(200_000)
	for _, shape := range []struct {
		format  logFormat
		oneCore bool
		target  result.Target
	}{{combinedLog, false, atLeast(8)}, {combinedLog, true, noTarget}, {caddyLog, false, atLeast(8)}} {
		name := shape.format.name + ", " + counted(lines, "line")
		if shape.oneCore {
			name += ", one core"
		}
		if !c.wants(table, name) {
			continue
		}
		if err := writeLog(log, shape.format, lines); err != nil {
			return nil, err
		}
		speeds := map[string]result.Cell{}
		for range c.longRounds() {
			for _, reader := range readers {
				if !c.runs(reader.Name) {
					continue
				}
				job, err := l.read(reader.Name, log, shape.format, lines, shape.oneCore)
				if err != nil {
					return nil, err
				}
				speeds[reader.Name] = append(speeds[reader.Name], float64(lines)/job.Seconds/1e3)
			}
		}
		if row := table.Add(name, readers, speeds); len(speeds) == len(readers) {
			row.Checks = []result.Check{{Name: "over GoAccess", Value: speeds["Weir"].Median() / speeds["GoAccess"].Median(), Unit: "x", Target: shape.target}}
		}
	}
	return table, nil
}

func (l *logReaders) growth(c Config) (*result.Table, error) {
	table := &result.Table{ID: "replay-growth", Title: "Ten times the lines", Unit: "milliseconds",
		Note: "The same addresses for ten times as long. Memory is the process's resident peak, and each growth is over the first row."}
	type size struct {
		lines         int
		times, memory result.Cell
	}
	short, long := &size{lines: c.size(300_000)}, &size{lines: 10 * c.size(300_000)}
	if !c.wants(table, counted(long.lines, "line")) || !c.runs("Weir") {
		return table, nil
	}
	log := func(s *size) string { return l.Path(fmt.Sprint(s.lines, ".log")) }
	if err := errors.Join(writeLog(log(short), combinedLog, short.lines), writeLog(log(long), combinedLog, long.lines)); err != nil {
		return nil, err
	}
	for range c.longRounds() {
		for _, s := range []*size{short, long} {
			job, err := l.read("Weir", log(s), combinedLog, s.lines, false)
			if err != nil {
				return nil, err
			}
			s.times, s.memory = append(s.times, job.Seconds*1e3), append(s.memory, float64(max(job.Memory, 1))/1e6)
		}
	}
	add := func(s *size, growth ...result.Check) {
		row := table.Add(counted(s.lines, "line"), []result.Column{{Name: "Weir", Role: result.Weir}}, map[string]result.Cell{"Weir": s.times})
		row.Checks = append([]result.Check{{Name: "memory, MB", Value: s.memory.Median()}}, growth...)
	}
	add(short)
	add(long,
		result.Check{Name: "growth of time", Value: long.times.Median() / short.times.Median(), Unit: "x", Target: atMost(11)},
		result.Check{Name: "growth of memory", Value: long.memory.Median() / short.memory.Median(), Unit: "x", Target: atMost(1.1)})
	return table, nil
}
