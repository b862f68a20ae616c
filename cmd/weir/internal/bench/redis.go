package bench

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/weir/weir/engine"
	"github.com/weir/weir/internal/endpoint"
	"github.com/weir/weir/internal/keygen"
	"github.com/weir/weir/internal/units"
)

const (
	redisScheme = "redis://"
	// topRedisSpeed is more calls a second than a daemon answers on one key.
	topRedisSpeed = 1e7
)

// redisTarget is a daemon's Redis protocol. A call is the words of before, the
// key, the words of after, and the cost.
type redisTarget struct {
	daemon        endpoint.Endpoint
	addr, token   string
	before, after []string
	known         limit
	conns         []*redisConn
}

// newRedisTarget uses CL.THROTTLE unless the limit is given by name. It learns
// of the limit by calls on the key probe.
func newRedisTarget(c Config, open *pool, probe string) (*redisTarget, error) {
	address := strings.TrimPrefix(c.Addr, redisScheme)
	if !strings.HasPrefix(address, "unix:") {
		if strings.Contains(address, "@") {
			return nil, errors.New("give the password in WEIR_TOKEN or with --token-file, not in the address")
		}
		address = strings.TrimSuffix(address, "/0")
	}
	daemon, err := endpoint.Parse(address)
	if err != nil {
		return nil, fmt.Errorf("after %s: %w", redisScheme, err)
	}
	r := &redisTarget{daemon: daemon, addr: c.Addr, token: c.Token}
	if err := r.choose(c, open); err != nil {
		return nil, err
	}
	conn := r.conn()
	defer conn.close()
	answer, err := conn.ask(encodeCommand(r.words(probe, 0)...))
	if err != nil {
		return nil, err
	}
	if r.known.capacity = answer.capacity; answer.capacity < 1 {
		return nil, unlimited(c.Limit)
	}
	if c.Limit != "" && r.known.rate > 0 {
		err = r.checkEnforced(conn, probe)
	}
	return r, err
}

// checkEnforced asks for the whole burst twice at once. A daemon that admits both is in
// shadow mode, so the rate bounds nothing.
func (r *redisTarget) checkEnforced(conn *redisConn, probe string) error {
	burst := encodeCommand(r.words(probe, r.known.capacity)...)
	if _, err := conn.ask(slices.Concat(burst, burst)); err != nil {
		return err
	}
	second, err := conn.read()
	if !second.limited {
		r.known.rate, r.known.per = 0, 0
	}
	return err
}

// choose sets the command, and what is known of the limit.
func (r *redisTarget) choose(c Config, open *pool) error {
	a, _ := c.algorithm() // Validate has passed
	of := outOfReach(engine.TokenBucket, topRedisSpeed*c.Duration.Seconds()*open.hottest())
	if c.Limit != "" {
		var notRate *units.Error
		if of.Rate, of.Per, notRate = units.Rate(c.Limit); notRate != nil {
			r.before, r.after = []string{"WEIR.TAKE", c.Limit}, []string{"COST"}
			return nil // its answers do not give the rate
		}
	}
	switch {
	case a != engine.TokenBucket:
		return errors.New("--algorithm: CL.THROTTLE is a token bucket; for another, name one of the daemon's limits with --limit")
	case of.Per <= 0 || of.Per%time.Second != 0:
		return fmt.Errorf("--limit: CL.THROTTLE needs a fixed period of whole seconds, which %q lacks", c.Limit)
	}
	number := func(n int64) string { return strconv.FormatInt(n, 10) }
	r.before, r.after = []string{"CL.THROTTLE"}, []string{number(of.Rate - 1), number(of.Rate), number(int64(of.Per / time.Second))}
	r.known = limit{algorithms: []engine.Algorithm{a}, rate: of.Rate, per: of.Per}
	return nil
}

func (r *redisTarget) words(key string, cost int64) []string {
	return slices.Concat(r.before, []string{key}, r.after, []string{strconv.FormatInt(cost, 10)})
}

func (r *redisTarget) conn() *redisConn {
	return &redisConn{daemon: r.daemon, addr: r.addr, token: r.token}
}

// caller sends all its keys in one pipeline, on a connection of its own.
func (r *redisTarget) caller(int) caller {
	conn := r.conn()
	r.conns = append(r.conns, conn)
	var (
		text     []byte
		commands = map[bool][]byte{} // by whether the key is spent, with NULs for the key
	)
	return func(keys keygen.Block, spent bool) (admitted int, err error) {
		if commands[spent] == nil {
			commands[spent] = encodeCommand(r.words(strings.Repeat("\x00", keys.Width), r.known.cost(spent))...)
		}
		command := commands[spent]
		at := bytes.LastIndexByte(command, 0) + 1 - keys.Width
		text = text[:0]
		for i := range keys.Len() {
			text = append(text, command...)
			copy(text[i*len(command)+at:], keys.Key(i))
		}
		if err := conn.send(text); err != nil {
			return 0, err
		}
		for range keys.Len() {
			answer, err := conn.read()
			if err != nil {
				return 0, err
			}
			if !answer.limited {
				admitted++
			}
		}
		return admitted, nil
	}
}

func (r *redisTarget) limit(bool) limit     { return r.known }
func (r *redisTarget) bytesPerKey() float64 { return 0 }

func (r *redisTarget) close() {
	for _, conn := range r.conns {
		conn.close()
	}
}
