package link

import (
	"context"
	"net"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/maintnotifications"
)

const (
	// dialPatience is beyond any Dialer's own timeout. It has to be long: go-redis leaves a frozen
	// Sentinel only if its timeouts end before the context does.
	dialPatience = time.Minute
	// replyPatience bounds each step of a handshake.
	replyPatience = 5 * time.Second
)

func dial(ctx context.Context, o *redis.Options) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, dialPatience)
	defer cancel()
	return o.Dialer(ctx, o.Network, o.Addr)
}

// open returns a socket that is ready for scripts, and notes whether they may mix slots.
func (l *Link) open(ctx context.Context, addr string) (net.Conn, error) {
	return l.handshake(ctx, addr, func(c *redis.Client) error {
		err := c.Eval(ctx, "return ''", []string{"weir:{a}", "weir:{b}"}).Err()
		refusal, _ := asRefusal(err)
		if err != nil && refusal.code() != "CROSSSLOT" {
			return err
		}
		if l.home.Load() != nil {
			if l.whole.Store(err == nil); err != nil {
				l.cluster.doubt() // the one address is probably a member of a Cluster
			}
		}
		return nil
	})
}

// handshake dials, and lends the socket to a go-redis client for the commands that use makes. That
// client logs in and selects the database in every way that its options allow.
func (l *Link) handshake(ctx context.Context, addr string, use func(*redis.Client) error) (net.Conn, error) {
	o := l.options(addr)
	socket, err := dial(ctx, o)
	if err != nil {
		return nil, err
	}
	keep := context.AfterFunc(ctx, func() { _ = socket.Close() })
	c := redis.NewClient(&redis.Options{
		Addr:   o.Addr,
		Dialer: func(context.Context, string, string) (net.Conn, error) { return lent{socket}, nil },

		Username: o.Username, Password: o.Password, AuthEmptyPassword: o.AuthEmptyPassword,
		CredentialsProvider: o.CredentialsProvider, CredentialsProviderContext: o.CredentialsProviderContext,
		StreamingCredentialsProvider: o.StreamingCredentialsProvider,
		DB:                           o.DB, ClientName: o.ClientName, OnConnect: o.OnConnect,

		Protocol: 2, PoolSize: 1, PipelinePoolSize: -1, MaxRetries: -1, ReadTimeout: replyPatience, DisableIdentity: true,
		MaintNotificationsConfig: &maintnotifications.Config{Mode: maintnotifications.ModeDisabled},
	})
	err = use(c)
	_ = c.Close()
	if !keep() {
		return nil, ctx.Err()
	}
	if err == nil {
		err = socket.SetDeadline(time.Time{})
	}
	if err != nil {
		_ = socket.Close()
		return nil, explainHandshake(err, l.hasWorked.Load())
	}
	l.hasWorked.Store(true)
	return socket, nil
}

// A lent socket outlives the client that borrows it.
type lent struct{ net.Conn }

func (lent) Close() error { return nil }

// memberOptions returns the settings that a Cluster's client would use for one member.
func memberOptions(o *redis.ClusterOptions, addr string) *redis.Options {
	// Making a client fills in the defaults, and applies whatever the user's NewClient changes.
	c := o.NewClient(&redis.Options{
		Addr: addr, Dialer: o.Dialer, DialTimeout: o.DialTimeout, TLSConfig: o.TLSConfig, ConnMaxLifetime: o.ConnMaxLifetime,

		Username: o.Username, Password: o.Password, AuthEmptyPassword: o.AuthEmptyPassword,
		CredentialsProvider: o.CredentialsProvider, CredentialsProviderContext: o.CredentialsProviderContext,
		StreamingCredentialsProvider: o.StreamingCredentialsProvider,
		ClientName:                   o.ClientName, OnConnect: o.OnConnect,
	})
	defer c.Close()
	return c.Options()
}
