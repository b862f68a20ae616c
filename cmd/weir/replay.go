package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/alecthomas/kong"
	"github.com/dustin/go-humanize"
	"golang.org/x/term"

	"github.com/weir/weir/cmd/weir/internal/render"
	"github.com/weir/weir/server/replay"
	"github.com/weir/weir/server/rules"
)

type replayCmd struct {
	Rules string   `arg:"" help:"The rules file."`
	Logs  []string `arg:"" optional:"" name:"log" help:"Access logs, plain or gzipped: common or combined format, or Caddy's or Traefik's JSON. With none, or -, standard input."`
	JSON  bool     `help:"Print JSON instead of tables."`
	HTML  string   `placeholder:"FILE" help:"Also write a page with charts, which needs no other file."`
}

func (c *replayCmd) Run(k *kong.Context) error {
	if len(c.Logs) == 0 {
		if c.Logs = []string{"-"}; term.IsTerminal(int(os.Stdin.Fd())) {
			return errors.New("give the rules and a log, as in: weir replay rules.yaml access.log")
		}
	}
	if err := c.checkPage(); err != nil {
		return err
	}
	config, err := rules.Load(c.Rules)
	if err != nil {
		return err
	}
	in := new(logFiles)
	defer in.close()
	for _, name := range c.Logs {
		if err := in.open(name); err != nil {
			return err
		}
	}
	report, err := in.replay(config)
	if err != nil {
		return err
	}
	if c.JSON {
		err = json.NewEncoder(k.Stdout).Encode(report)
	} else {
		err = render.Text(k.Stdout, report)
	}
	if err != nil || c.HTML == "" {
		return err
	}
	var page bytes.Buffer
	if err := render.Page(&page, c.Rules, report); err != nil {
		return err
	}
	return os.WriteFile(c.HTML, page.Bytes(), 0o666)
}

// checkPage refuses to write the page over anything but a page. Otherwise
// "--html *.log", with the page's name forgotten, would destroy the first log.
func (c *replayCmd) checkPage() error {
	if info, err := os.Stat(c.HTML); err != nil || !info.Mode().IsRegular() || info.Size() == 0 {
		return nil
	}
	if ext := strings.ToLower(filepath.Ext(c.HTML)); ext == ".html" || ext == ".htm" {
		return nil
	}
	return fmt.Errorf("--html would overwrite %s, which is not named as a page is; give a name such as report.html", c.HTML)
}

// logFiles are the open logs, and how far they have been read.
type logFiles struct {
	logs    []replay.Log
	files   []*os.File
	infos   []os.FileInfo
	size    int64
	unsized bool // one is a pipe
	read    atomic.Int64
}

func (in *logFiles) open(name string) (err error) {
	file := os.Stdin
	if name == "-" {
		name = "standard input"
	} else {
		if file, err = os.Open(name); err != nil {
			return err
		}
		in.files = append(in.files, file)
	}
	info, err := file.Stat()
	switch {
	case err != nil:
		return err
	case info.IsDir():
		return fmt.Errorf("%s is a folder; name the logs in it", name)
	case slices.ContainsFunc(in.infos, func(other os.FileInfo) bool { return os.SameFile(info, other) }):
		return fmt.Errorf("%s is given twice, which would count its requests twice", name)
	}
	in.infos, in.size, in.unsized = append(in.infos, info), in.size+info.Size(), in.unsized || !info.Mode().IsRegular()
	in.logs = append(in.logs, replay.Log{Name: name, Reader: io.TeeReader(file, in)})
	return nil
}

// Write counts what has been read.
func (in *logFiles) Write(p []byte) (int, error) {
	in.read.Add(int64(len(p)))
	return len(p), nil
}

func (in *logFiles) close() {
	for _, file := range in.files {
		file.Close()
	}
}

// replay shows progress on one line, if there is a terminal to see it.
func (in *logFiles) replay(config *rules.Config) (*replay.Report, error) {
	if !term.IsTerminal(int(os.Stderr.Fd())) {
		return replay.Run(config, in.logs, nil)
	}
	defer showProgress("")
	var shown time.Time
	return replay.Run(config, in.logs, func(requests int64, at time.Time) {
		if time.Since(shown) >= 100*time.Millisecond {
			shown = time.Now()
			showProgress(in.progress(requests, at))
		}
	})
}

func (in *logFiles) progress(requests int64, at time.Time) string {
	text := fmt.Sprintf("%s requests, up to %s", humanize.Comma(requests), at.Format(time.DateTime))
	if in.unsized {
		return text
	}
	return fmt.Sprintf("%d%%: %s", min(100*in.read.Load()/max(in.size, 1), 100), text)
}
