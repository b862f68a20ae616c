package server

import (
	"bytes"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir/server/internal/archive"
	"github.com/weir/weir/server/internal/statefile"
)

var writeFixture = flag.Bool("write-fixture", false, "create the state fixture, if it does not exist")

var everyAlgorithm = []string{"token-bucket", "leaky-bucket", "fixed-window", "sliding-log", "sliding-counter"}

func stateRules() string {
	text := "limits:\n  login: {rate: 1/min, ban: 1h}\n"
	for _, a := range everyAlgorithm {
		text += fmt.Sprintf("  %s: {rate: 10/h, algorithm: %[1]s}\n", a)
	}
	return text + "rules:\n  - {limit: fixed-window, key: ip, cost: 10}\n"
}

// spend leaves every kind of state behind, and returns the reservations' ids:
// one per algorithm, then a settled one.
func spend(d *daemon) (ids []string) {
	for _, a := range everyAlgorithm {
		d.do("GET /v1/take?key=spent&cost=10&limit=" + a).want(200)
		ids = append(ids, d.do("POST /v1/reserve?key=held&cost=8&ttl=1h&limit="+a).want(200).decision().ID)
	}
	settled := d.do("POST /v1/reserve?key=done&limit=login&ttl=1h").want(200).decision().ID
	d.do("POST /v1/settle?cost=0&id=" + settled).want(200)
	d.do("GET /v1/take?limit=login&key=banned").want(200)
	d.do("GET /v1/take?limit=login&key=banned").want(429)
	d.auth("caddy", "/", "203.0.113.7").want(200)
	if err := d.stop(); err != nil {
		d.t.Fatal(err)
	}
	return append(ids, settled)
}

// recall starts two minutes after spend, and expects all that it left.
func recall(t *testing.T, cfg Config, ids []string) {
	d := startAt(t, cfg, epoch.Add(2*time.Minute))
	waits := []string{"240", "240", "3480", "3480", "3840"}
	for i, a := range everyAlgorithm {
		d.do("GET /v1/take?key=spent&limit=" + a).want(429).wantHeaders("Retry-After: " + waits[i])
		d.do("GET /v1/peek?key=held&limit=" + a).wantHeaders("X-RateLimit-Remaining: 2")
		d.do("POST /v1/settle?cost=3&id="+ids[i]).want(200, `"settled":true`)
		d.do("GET /v1/peek?key=held&limit=" + a).wantHeaders("X-RateLimit-Remaining: 7")
	}
	d.do("POST /v1/settle?cost=1&id="+ids[len(everyAlgorithm)]).want(200, `"settled":false`)
	d.do("GET /v1/take?limit=login&key=banned").want(429).wantHeaders("Retry-After: 3480")
	d.auth("caddy", "/", "203.0.113.7").want(429)
}

func TestARestartForgetsNothing(t *testing.T) {
	cfg := configFor(t, stateRules())
	ids := spend(start(t, cfg))
	if mode := must(os.Stat(cfg.StateFile)).Mode().Perm(); mode != 0o600 {
		t.Errorf("mode %v", mode)
	}
	if err := startAt(t, cfg, epoch.Add(time.Minute)).stop(); err != nil {
		t.Fatal(err)
	}
	recall(t, cfg, ids)
}

// Every release must open this file, so it is never written again.
func TestTheFixtureOfFormat1Opens(t *testing.T) {
	const fixture, idFile = "testdata/format-1.state", "testdata/format-1.ids"
	cfg := configFor(t, stateRules())
	if _, err := os.Stat(fixture); err != nil && *writeFixture {
		writeFile(t, idFile, strings.Join(spend(start(t, cfg)), "\n")+"\n")
		writeFile(t, fixture, string(must(os.ReadFile(cfg.StateFile))))
	}
	writeFile(t, cfg.StateFile, string(must(os.ReadFile(fixture))))
	recall(t, cfg, strings.Fields(string(must(os.ReadFile(idFile)))))
}

func TestARestartUnderEditedLimits(t *testing.T) {
	cfg := configFor(t, stateRules())
	ids := spend(start(t, cfg))
	writeFile(t, cfg.RulesFile, "limits: {fixed-window: {rate: 15/h}, sliding-log: {rate: 10/h}}")
	d := start(t, cfg)
	d.do("GET /v1/peek?key=spent&limit=fixed-window").want(200, `"remaining":5`)
	d.do("POST /v1/settle?cost=20&id=" + ids[3]).want(200)
	d.do("GET /v1/peek?key=held&limit=sliding-log").want(200, `"remaining":10`)
	wantText(t, d.logs.String(), "afresh", "is gone")
}

func TestACrashLosesOnlyWhatFollowedTheLastSnapshot(t *testing.T) {
	cfg := configFor(t, testRules)
	cfg.SnapshotInterval = 10 * time.Millisecond
	d := start(t, cfg)
	const reserve = "POST /v1/reserve?limit=tokens&key=k&cost=10"
	kept := d.do(reserve).decision().ID
	target := d.metric(`weir_snapshots_total{result="ok"}`) + 2
	eventually(t, "a periodic snapshot", func() bool { return d.metric(`weir_snapshots_total{result="ok"}`) >= target })
	after := configFor(t, testRules)
	writeFile(t, after.StateFile, string(must(os.ReadFile(cfg.StateFile))))
	lost := d.do(reserve).decision().ID

	d = start(t, after)
	d.do(reserve).want(200, `"remaining":80`)
	d.do("POST /v1/settle?cost=0&id=" + lost).want(404)
	d.do("POST /v1/settle?cost=0&id="+kept).want(200, "true")
}

func TestADamagedFileIsSetAsideWhole(t *testing.T) {
	cfg := configFor(t, stateRules())
	spend(start(t, cfg))
	good := must(os.ReadFile(cfg.StateFile))
	// A sound container whose last section is not: the usage before it loads.
	var sources []archive.Source
	for _, section := range must(archive.Decode(bytes.NewReader(good), int64(len(good)))) {
		if section.Name == "reservations" {
			section.Data = strings.NewReader("junk")
		}
		sources = append(sources, archive.Source{Name: section.Name, Save: func(w io.Writer) error {
			_, err := io.Copy(w, section.Data)
			return err
		}})
	}
	var lateFault bytes.Buffer
	if err := archive.Encode(&lateFault, sources); err != nil {
		t.Fatal(err)
	}
	for i, bad := range [][]byte{good[:len(good)/2], nil, lateFault.Bytes()} {
		writeFile(t, cfg.StateFile, string(bad))
		d := start(t, cfg)
		d.do("GET /v1/peek?key=spent&limit=token-bucket").want(200, `"remaining":10`)
		d.do("GET /v1/peek?key=banned&limit=login").want(200)
		aside := fmt.Sprint(cfg.StateFile, ".damaged-", i+1)
		wantText(t, d.logs.String(), "damaged", filepath.Base(aside))
		if err := d.stop(); err != nil || !bytes.Equal(must(os.ReadFile(aside)), bad) {
			t.Errorf("case %d: %v", i, err)
		}
	}
}

func TestAFlippedBitInTheVersionDoesNotStopSaving(t *testing.T) {
	cfg := configFor(t, stateRules())
	file := must(os.ReadFile("testdata/format-1.state"))
	file[len("WEIRSTAT")] ^= 2
	writeFile(t, cfg.StateFile, string(file))
	d := start(t, cfg)
	if err := d.snapshot(); err != nil {
		t.Fatal(err)
	}
	wantText(t, d.logs.String(), "damaged-1")
}

func TestANewerFileIsLeftUntouched(t *testing.T) {
	cfg := configFor(t, stateRules())
	const newer = "WEIRSTAT\x02\x00\x00\x00whatever comes next"
	writeFile(t, cfg.StateFile, newer)
	d := start(t, cfg)
	if err := d.snapshot(); !errors.Is(err, archive.ErrNewer) {
		t.Errorf("snapshot: %v", err)
	}
	d.doAdmin("GET /metrics").want(200, "weir_snapshot_failing 1")
	spend(d)
	if got := string(must(os.ReadFile(cfg.StateFile))); got != newer || strings.Count(d.logs.String(), "newer version") != 1 {
		t.Errorf("file %q, log:\n%s", got, d.logs)
	}
}

func TestAnUnreadableFileIsLeftUntouched(t *testing.T) {
	cfg := configFor(t, stateRules())
	if err := os.Symlink("state", cfg.StateFile); err != nil { // a loop, which even root cannot read
		t.Fatal(err)
	}
	d := start(t, cfg)
	spend(d)
	must(os.Readlink(cfg.StateFile))
	wantText(t, d.logs.String(), "left untouched")
}

func TestFailingSnapshotsStopNothingAndRecover(t *testing.T) {
	cfg := configFor(t, stateRules())
	spend(start(t, cfg))
	good := must(os.ReadFile(cfg.StateFile))
	obstacle := cfg.StateFile + ".tmp"
	if err := os.MkdirAll(filepath.Join(obstacle, "full"), 0o700); err != nil {
		t.Fatal(err)
	}
	d := start(t, cfg)
	d.do("GET /v1/take?key=new&limit=login").want(200)
	for range 2 {
		if d.snapshot() == nil || !slices.Equal(must(os.ReadFile(cfg.StateFile)), good) {
			t.Error("a snapshot went through")
		}
	}
	d.do("GET /v1/take?key=new&limit=login").want(429)
	d.doAdmin("GET /metrics").want(200, `weir_snapshots_total{result="error"} 2`)
	if err := errors.Join(os.RemoveAll(obstacle), d.stop()); err != nil {
		t.Fatal(err)
	}
	if logs := d.logs.String(); strings.Count(logs, "not being saved") != 1 || !strings.Contains(logs, "saved again") {
		t.Error(logs)
	}
}

func TestTwoDaemonsDoNotShareAStateFile(t *testing.T) {
	t.Parallel()
	cfg := configFor(t, testRules)
	start(t, cfg)
	cfg.Listen, cfg.Admin = "127.0.0.1:0", Off
	if _, err := New(cfg); !errors.Is(err, statefile.ErrInUse) {
		t.Errorf("the second daemon: %v", err)
	}
}

func TestTheDefaultStateFile(t *testing.T) {
	t.Setenv("XDG_STATE_HOME", t.TempDir())
	seen := map[string]bool{}
	for _, systemd := range []string{"", t.TempDir()} {
		t.Setenv("STATE_DIRECTORY", systemd)
		dir := systemd
		if dir == "" {
			dir = filepath.Join(os.Getenv("XDG_STATE_HOME"), "weir")
		}
		for _, cfg := range []Config{{RulesFile: "a/weir.yaml"}, {RulesFile: "b/weir.yaml"}, {RulesFile: "a/weir.yaml", Listen: "127.0.0.1:9"}} {
			if err := cfg.complete(); err != nil || filepath.Dir(cfg.StateFile) != dir || seen[cfg.StateFile] {
				t.Errorf("%+v: %v", cfg, err)
			}
			seen[cfg.StateFile] = true
		}
	}
}

func TestAnUnrelatedFileIsRefusedAndDamageIsNot(t *testing.T) {
	const notes = "first line\nsecond line\n"
	good := string(must(os.ReadFile("testdata/format-1.state")))
	for _, c := range []struct {
		name, data      string
		used, unrelated bool
	}{
		{name: "notes", data: notes, unrelated: true},
		{name: "other.yaml", data: "limits: {a: 1/s}", unrelated: true},
		{name: "statement", data: "%PDF-1.7\x00", unrelated: true},
		{name: "app.db", data: "SQLite format 3\x00", unrelated: true},
		{name: "notes.txt", data: notes, used: true},
		{name: "weir.state", data: notes, unrelated: true},
		{name: "weir.db", data: "XXXXXXXXXXXX" + good[12:], unrelated: true},
		{name: "weir.json"},
		{name: "weir.json", data: good[:5]},
		{name: "weir.db", data: good[:100]},
		{name: "weir.db", data: "XXXXXXXXXXXX" + good[12:], used: true},
		{name: "weir.db", data: "\x00\xff\x13\x37", used: true},
		{name: "weir.db", data: strings.Repeat("garbage\n", 100), used: true},
	} {
		cfg, dir := configFor(t, testRules), t.TempDir()
		cfg.Listen, cfg.Admin, cfg.StateFile = "127.0.0.1:0", Off, filepath.Join(dir, c.name)
		if c.used {
			_ = start(t, cfg).stop()
		}
		writeFile(t, cfg.StateFile, c.data)
		kept := cfg.StateFile
		if !c.unrelated {
			_ = start(t, cfg).stop()
			kept += ".damaged-1"
		} else if _, err := New(cfg); err == nil || !strings.Contains(err.Error(), "not a state file") || len(must(os.ReadDir(dir))) != 1 {
			t.Errorf("%s: %v, leaving %v", c.name, err, must(os.ReadDir(dir)))
		}
		if data, err := os.ReadFile(kept); err != nil || string(data) != c.data {
			t.Errorf("%s holding %.20q was not kept: %v", c.name, c.data, err)
		}
	}
}

func TestOffInAnyLetterCaseNamesNoFile(t *testing.T) {
	cfg := Config{Admin: "Off", StateFile: "OFF"}
	if err := cfg.complete(); err != nil || cfg.Admin != Off || cfg.StateFile != Off {
		t.Errorf("%+v: %v", cfg, err)
	}
}

func TestARollbackAcrossRestartsFindsItsState(t *testing.T) {
	cfg := configFor(t, stateRules())
	ids := spend(start(t, cfg))
	// The login limit goes, one name takes another algorithm, and the rest go too.
	writeFile(t, cfg.RulesFile, "limits: {sliding-log: 10/min}")
	for range 2 {
		d := startAt(t, cfg, epoch.Add(time.Minute))
		d.do("GET /v1/take?key=spent&limit=sliding-log").want(200)
		d.do("GET /v1/take?key=banned&limit=login").want(404)
		if err := d.stop(); err != nil {
			t.Fatal(err)
		}
	}
	writeFile(t, cfg.RulesFile, stateRules())
	recall(t, cfg, ids)
}

func TestLimitsThatHaveRunOutAreNoLongerSaved(t *testing.T) {
	cfg := configFor(t, stateRules())
	spend(start(t, cfg))
	writeFile(t, cfg.RulesFile, "limits: {other: 10/min}")
	if err := startAt(t, cfg, epoch.Add(3*time.Hour)).stop(); err != nil {
		t.Fatal(err)
	}
	if saved := string(must(os.ReadFile(cfg.StateFile))); strings.Count(saved, "usage/") != 1 || strings.Count(saved, "bans/") != 1 {
		t.Errorf("%q", saved)
	}
}
