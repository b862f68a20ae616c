package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"os/signal"
	"strconv"
	"syscall"
	"time"

	"github.com/alecthomas/kong"
	"github.com/redis/go-redis/v9/logging"

	"github.com/weir/weir/internal/units"
	"github.com/weir/weir/server"
)

type serveCmd struct {
	Config string `short:"c" placeholder:"FILE" help:"Rules file. Without one there is one limit, default, of 100/min."`
	Watch  bool   `help:"Reload when the rules file, or one that it names, changes."`
	Shadow bool   `help:"Refuse nothing but what is banned, and record what would have been refused."`

	Listen     string   `default:"${listen}" help:"Address of the decision routes: HOST:PORT or unix:PATH."`
	Admin      string   `default:"${admin}" help:"Address of the admin routes and metrics, or off."`
	SocketMode fileMode `default:"${socket_mode}" help:"Permissions of Unix sockets."`
	tokenFlag

	RESP          string `name:"resp" placeholder:"ADDR" help:"Address at which to speak the Redis protocol, with CL.THROTTLE."`
	Envoy         string `placeholder:"ADDR" help:"Address at which to be Envoy's rate limit service."`
	EnvoyCert     string `placeholder:"FILE" help:"Certificate for TLS on --envoy."`
	EnvoyKey      string `placeholder:"FILE" help:"Its private key."`
	EnvoyClientCA string `name:"envoy-client-ca" placeholder:"FILE" help:"Admit to --envoy only clients with a certificate from this authority."`

	State            string   `placeholder:"FILE|off" help:"Where usage, bans and reservations outlast a restart. With --config, a file in the state directory by default."`
	SnapshotInterval duration `default:"${snapshot_interval}" help:"How often to save the state."`

	MaxKeys         int `placeholder:"4000000" help:"Most keys in each limit that sets no max_keys."`
	MaxConns        int `default:"${max_conns}" help:"Most connections on each listener; at most 1,000 on the admin one."`
	MaxReservations int `default:"${max_reservations}" help:"Most reservations that await settling."`

	DecisionLog string     `placeholder:"FILE|-" help:"Append denials to this file as JSON lines, or write them to standard output."`
	ShowKeys    bool       `help:"Show callers' keys and Envoy's values whole in top, tail and the logs. Only if none is a secret."`
	LogFormat   string     `default:"text" enum:"text,json" help:"text or json."`
	LogLevel    slog.Level `default:"info" help:"debug, info, warn or error."`
}

func (c *serveCmd) Run(k *kong.Context) error {
	if c.MaxConns < 1 || c.MaxReservations < 1 {
		return errors.New("--max-conns and --max-reservations must be at least 1")
	}
	token, err := c.token()
	if err != nil {
		return err
	}
	options := &slog.HandlerOptions{Level: c.LogLevel}
	log := slog.New(slog.NewTextHandler(k.Stderr, options))
	if c.LogFormat == "json" {
		log = slog.New(slog.NewJSONHandler(k.Stderr, options))
	}
	logging.Disable() // go-redis would print every failed dial; an outage is logged once

	// Signals are caught before the state loads, so that none kills a daemon
	// that is starting. Windows never delivers SIGHUP.
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	hangup := make(chan os.Signal, 1)
	signal.Notify(hangup, syscall.SIGHUP)
	signal.Ignore(syscall.SIGPIPE) // a log reader that goes away must not end the daemon

	srv, err := server.New(server.Config{
		RulesFile: c.Config, Watch: c.Watch,
		Listen: c.Listen, Admin: c.Admin, SocketMode: fs.FileMode(c.SocketMode), Token: token,
		RESP: c.RESP, Envoy: c.Envoy, EnvoyTLS: server.TLSFiles{Cert: c.EnvoyCert, Key: c.EnvoyKey, ClientCA: c.EnvoyClientCA},
		StateFile: c.State, SnapshotInterval: time.Duration(c.SnapshotInterval),
		MaxKeys: c.MaxKeys, MaxConns: c.MaxConns, MaxReservations: c.MaxReservations,
		ShowKeys: c.ShowKeys, Shadow: c.Shadow, DecisionLog: c.DecisionLog, Version: buildVersion(), Logger: log,
	})
	if err != nil {
		return err
	}
	go func() {
		for {
			select {
			case <-hangup:
				_ = srv.Reload() // it logs the outcome
			case <-ctx.Done():
				return
			}
		}
	}()
	return srv.Run(ctx)
}

// duration is written as in the rules file: 30s, 15min, 2days.
type duration time.Duration

func (d *duration) UnmarshalText(text []byte) error {
	parsed, err := units.Duration(string(text))
	if err != nil {
		return err
	}
	*d = duration(parsed)
	return nil
}

// fileMode is octal with or without a leading 0, as for chmod.
type fileMode fs.FileMode

func (m *fileMode) UnmarshalText(text []byte) error {
	bits, err := strconv.ParseUint(string(text), 8, 9)
	if err != nil || bits == 0 {
		return fmt.Errorf("%q is not an octal mode such as 660", text)
	}
	*m = fileMode(bits)
	return nil
}
