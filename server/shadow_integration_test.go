//go:build integration

package server

import (
	"testing"

	"github.com/weir/weir/internal/redistest"
	"github.com/weir/weir/server/admin"
)

func TestIntegrationANodeInShadowModeSharesBudgetsAndRefusesNothing(t *testing.T) {
	rules := "redis: redis://" + redistest.Start(t).Addr + `
nodes: 2
redis_timeout: 5s
limits:
  api:   {rate: 2/h, algorithm: token-bucket, shared: true, ban: 1h}
  local: {rate: 10/h, algorithm: token-bucket}
rules: [{name: api, limit: api, key: ip}, {limit: local, key: ip}]`
	enforcing, shadow := start(t, configFor(t, rules)), startInShadow(t, rules)
	for range 4 {
		shadow.auth("caddy", "/", "192.0.2.1").want(200).wantHeaders("RateLimit: ")
	}
	shadow.wantTail(admin.TailQuery{}, "shadowed 2 api api 2/h ip=192.0.2.1 192.0.2.1 GET /")
	shadow.doAdmin("GET /v1/inspect?limit=local&key=ip%3D192.0.2.1").want(200, `"used":2`)

	shadow.do("POST /v1/reserve?limit=api&key=a&cost=2").want(200)
	id := shadow.do("POST /v1/reserve?limit=api&key=a").want(200, `"shadowed":true`).decision().ID
	enforcing.do("POST /v1/settle?cost=0&id="+id).want(200, "true")
	enforcing.do("GET /v1/usage?limit=api&key=a").want(200, `"used":2`)
	shadow.doAdmin("GET /v1/bans").want(200, `"results":[]`)
}
