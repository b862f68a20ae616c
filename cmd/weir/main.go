// Weir is a rate-limiting daemon and the commands that operate it.
// Run `weir --help` for the list.
package main

import (
	"fmt"
	"os"
	"runtime/debug"
	"strconv"

	"github.com/alecthomas/kong"

	"github.com/weir/weir/server"
)

// version is set by releases, with -ldflags "-X main.version=v1.2.3".
var version string

type cli struct {
	Serve   serveCmd   `cmd:"" help:"Run the daemon."`
	Bench   benchCmd   `cmd:"" help:"Measure the engine, or a running daemon, on this machine."`
	Check   checkCmd   `cmd:"" help:"Validate a rules file, and show what each limit admits."`
	Explain explainCmd `cmd:"" help:"Show which rules a request would meet, and under which keys."`
	Replay  replayCmd  `cmd:"" help:"Run access logs through a rules file, and show what it would have denied."`
	Version versionCmd `cmd:"" help:"Print the version."`

	Inspect inspectCmd `cmd:"" group:"admin" help:"Show where a key stands, or with no key, every limit."`
	Top     topCmd     `cmd:"" group:"admin" help:"Show the most denied keys, or the heaviest."`
	Tail    tailCmd    `cmd:"" group:"admin" help:"Show who was denied, when and why, and follow what comes."`
	Reset   resetCmd   `cmd:"" group:"admin" help:"Forget what a key has used."`
	Ban     banCmd     `cmd:"" group:"admin" help:"Refuse a key for a time."`
	Unban   unbanCmd   `cmd:"" group:"admin" help:"Lift a key's ban."`
	Bans    bansCmd    `cmd:"" group:"admin" help:"List the banned keys."`
	Reload  reloadCmd  `cmd:"" group:"admin" help:"Make the daemon read its rules file again."`

	VersionFlag kong.VersionFlag `name:"version" hidden:""`
}

func newParser() *kong.Kong {
	return kong.Must(new(cli),
		kong.Name("weir"),
		kong.Description("A lock-free rate limiter."),
		kong.ConfigureHelp(kong.HelpOptions{Compact: true}),
		kong.Groups{"admin": "Commands for a running daemon:"},
		kong.Vars{
			"version":           "weir " + buildVersion(),
			"listen":            server.DefaultListen,
			"admin":             server.DefaultAdmin,
			"snapshot_interval": server.DefaultSnapshotInterval.String(),
			"max_conns":         strconv.Itoa(server.DefaultMaxConns),
			"max_reservations":  strconv.Itoa(server.DefaultMaxReservations),
			"socket_mode":       fmt.Sprintf("%#o", server.DefaultSocketMode),
		})
}

func main() {
	parser, args := newParser(), os.Args[1:]
	if len(args) == 0 {
		args = []string{"--help"}
	}
	command, err := parser.Parse(args)
	parser.FatalIfErrorf(err)
	parser.FatalIfErrorf(command.Run())
}

type versionCmd struct{}

func (versionCmd) Run(k *kong.Context) error {
	_, err := fmt.Fprintln(k.Stdout, "weir", buildVersion())
	return err
}

func buildVersion() string {
	if info, ok := debug.ReadBuildInfo(); ok && version == "" {
		return info.Main.Version
	}
	return version
}
