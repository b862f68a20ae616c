//go:build integration

package fleet_test

import (
	"encoding/binary"
	"encoding/hex"
	"hash/crc32"
	"testing"
	"time"

	"github.com/weir/weir/engine"
	"github.com/weir/weir/engine/fleet"
	"github.com/weir/weir/engine/fleet/internal/ledger"
	"github.com/weir/weir/internal/redistest"
)

func TestIntegrationBadInput(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	for name, test := range map[string]func(*pair){
		"a ticket with another algorithm": ticketCannotChooseItsScript,
		"a ticket with a later date":      ticketCannotChooseItsExpiry,
		"a renewal for no time":           renewalForNoTimeFreesThePlaces,
		"a damaged key":                   scriptThatFailsMidwayRefundsOnce,
	} {
		t.Run(name, func(t *testing.T) { test(newPair(t, server)) })
	}
}

// alter edits a ticket's bytes, and mends its checksum.
func (p *pair) alter(ticket string, edit func(body []byte)) string {
	b, err := hex.DecodeString(ticket)
	p.wantError(err, nil)
	body := b[:len(b)-crc32.Size]
	edit(body)
	return hex.EncodeToString(binary.BigEndian.AppendUint32(body, crc32.ChecksumIEEE(body)))
}

func (p *pair) redisKey(l *fleet.Limiter, key string) string {
	namespace := ledger.NewNamespace("", p.Name(), l.Limit())
	return namespace.Key(key)
}

func ticketCannotChooseItsScript(p *pair) {
	a, _ := p.limiters(engine.Limit{Rate: 50, Per: year})
	ticket := p.reserve(a, 40, time.Minute).Ticket
	altered := p.alter(ticket, func(body []byte) { body[0] = byte(engine.FixedWindow) })
	if p.nodes[1].Settle(altered, 41) == nil {
		p.Error("the altered ticket was settled")
	}
	p.wantUsed(a, 40)
	p.wantError(p.nodes[1].Settle(ticket, 10), nil)
	p.wantUsed(a, 10)
}

func ticketCannotChooseItsExpiry(p *pair) {
	a, _ := p.limiters(fourPlaces)
	altered := p.alter(p.reserve(a, 1, time.Minute).Ticket, func(body []byte) {
		binary.BigEndian.PutUint64(body[len(body)-8:], 1<<52)
	})
	p.wantError(p.nodes[1].Settle(altered, 0), nil)
	p.wantUsed(a, 0)
	client := p.server.Client()
	keys := client.Keys(p.Context(), p.redisKey(a, "key")+":*").Val()
	if len(keys) != 1 {
		p.Fatalf("Redis has %q, want the ticket's record", keys)
	}
	if ttl := client.TTL(p.Context(), keys[0]).Val(); ttl < 0 || ttl > 3*time.Hour { // the grace and a test clock add an hour each
		p.Errorf("Redis keeps the record for %v", ttl)
	}
}

func renewalForNoTimeFreesThePlaces(p *pair) {
	a, _ := p.limiters(fourPlaces)
	p.wantError(p.nodes[1].Renew(p.reserve(a, 3, time.Hour).Ticket, 0), nil)
	p.clock.Advance(time.Millisecond)
	p.wantUsed(a, 0)
}

// The rollback's script refunds the first key, and then fails on the second.
func scriptThatFailsMidwayRefundsOnce(p *pair) {
	a, b := p.limiters(engine.Limit{Algorithm: engine.FixedWindow, Rate: 50, Per: year})
	a.Take("key", 30)
	claims := []fleet.Claim{{Limiter: a, Key: "key", Cost: 5}, {Limiter: a, Key: "damaged", Cost: 5}}
	fleet.DecideAll(claims, make([]fleet.Result, len(claims)), func() bool {
		p.wantError(p.server.Client().Set(p.Context(), p.redisKey(a, "damaged"), "xxx", time.Hour).Err(), nil)
		return false
	})
	p.advanceUntil("the node has swept its keys", func() bool { return a.Stats().Keys == 0 })
	p.wantUsed(b, 30)
}
