package server

import (
	"cmp"
	"errors"
	"io/fs"
	"log/slog"
	"strings"
	"time"

	"github.com/weir/weir/clock"
	"github.com/weir/weir/server/internal/statehome"
	"github.com/weir/weir/server/rules"
)

// The values that a Config's zero fields stand for.
const (
	DefaultListen           = "127.0.0.1:8080"
	DefaultAdmin            = "127.0.0.1:8081"
	DefaultSnapshotInterval = 30 * time.Second
	DefaultMaxConns         = 10_000
	DefaultMaxReservations  = 1_000_000
	DefaultSocketMode       = fs.FileMode(0o660)
)

// Off turns a part off, as the value of Config.Admin, RESP, Envoy or StateFile.
const Off = "off"

// Config describes a daemon. The zero value serves the built-in limit on loopback.
type Config struct {
	// RulesFile is the file to load and reload. Without it the daemon runs
	// Rules, or else [rules.Default].
	RulesFile string
	Rules     *rules.Config
	// Watch reloads when RulesFile, or a file or folder that it names, changes.
	Watch bool

	// Listen and Admin are HOST:PORT or unix:PATH.
	Listen, Admin string
	// RESP and Envoy, if set, are such addresses for the Redis protocol and for Envoy's rate limit service.
	RESP, Envoy string
	// EnvoyTLS secures the Envoy listener.
	EnvoyTLS TLSFiles
	// SocketMode is the permissions of Unix sockets.
	SocketMode fs.FileMode
	// Token, if set, is demanded on every listener, though not by forward auth
	// or health checks. Listening beyond loopback requires one.
	Token string

	// StateFile keeps usage, bans and reservations across restarts. If it is
	// empty and there is a RulesFile, a file in systemd's state directory or the
	// user's own is chosen.
	StateFile        string
	SnapshotInterval time.Duration

	// MaxKeys caps each limit that sets no cap of its own; 0 is the engine's default.
	MaxKeys int
	// MaxConns caps the connections of each listener; the admin one takes at most 1,000.
	MaxConns int
	// MaxReservations caps the reservations that await settling.
	MaxReservations int

	// ShowKeys declares that the keys given to the decision routes are no
	// secrets, so that the admin routes and the log need not mask them.
	ShowKeys bool
	// Shadow makes the rules and limits refuse nothing; see [rules.WithShadow].
	Shadow bool
	// DecisionLog, if set, is the file to which denials are appended as JSON lines. "-" is standard output.
	DecisionLog string
	// Version is the program's, for the metrics.
	Version string

	Clock  clock.Clock
	Logger *slog.Logger

	place *statehome.Place // of a StateFile that was chosen by default
}

// TLSFiles names a listener's PEM files. The zero value means no TLS.
type TLSFiles struct {
	Cert, Key string
	// ClientCA, if set, admits only clients whose certificates it has signed. They need no token.
	ClientCA string
}

// complete checks c and fills in its defaults.
func (c *Config) complete() (err error) {
	switch {
	case c.Watch && c.RulesFile == "":
		return errors.New("there is no rules file to watch")
	case min(c.MaxKeys, c.MaxConns, c.MaxReservations) < 0 || c.SnapshotInterval < 0:
		return errors.New("the snapshot interval and the caps on keys, connections and reservations cannot be negative")
	case c.EnvoyTLS != TLSFiles{} && (c.EnvoyTLS.Cert == "" || c.EnvoyTLS.Key == ""):
		return errors.New("TLS for Envoy needs both a certificate and its key")
	case c.EnvoyTLS != TLSFiles{} && (c.Envoy == "" || strings.EqualFold(c.Envoy, Off)):
		return errors.New("there are TLS files for Envoy, but no address to listen at")
	case strings.ContainsFunc(c.Token, func(r rune) bool { return r <= ' ' || r > '~' }):
		return errors.New("the token must be one word of printable ASCII")
	}
	for _, part := range []*string{&c.Admin, &c.StateFile, &c.RESP, &c.Envoy} {
		if strings.EqualFold(*part, Off) {
			*part = Off
		}
	}
	c.Listen = cmp.Or(c.Listen, DefaultListen)
	c.Admin = cmp.Or(c.Admin, DefaultAdmin)
	c.RESP, c.Envoy = cmp.Or(c.RESP, Off), cmp.Or(c.Envoy, Off)
	c.SocketMode = cmp.Or(c.SocketMode, DefaultSocketMode)
	c.SnapshotInterval = cmp.Or(c.SnapshotInterval, DefaultSnapshotInterval)
	c.MaxConns = cmp.Or(c.MaxConns, DefaultMaxConns)
	c.MaxReservations = cmp.Or(c.MaxReservations, DefaultMaxReservations)
	c.Logger = cmp.Or(c.Logger, slog.Default())
	if c.Clock == nil {
		c.Clock = clock.NewCoarse()
	}
	if c.StateFile == "" {
		c.StateFile = Off
		if c.RulesFile != "" {
			if c.place, err = statehome.For(c.RulesFile, c.Listen); err == nil {
				c.StateFile = c.place.File
			}
		}
	}
	return err
}

func (c *Config) loadRules() (*rules.Config, error) {
	switch {
	case c.RulesFile != "":
		return rules.Load(c.RulesFile)
	case c.Rules != nil:
		return c.Rules, nil
	}
	return rules.Default(), nil
}
