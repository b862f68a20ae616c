package suite

import (
	_ "embed"
	"fmt"
	"slices"
	"strings"

	"github.com/weir/weir/benchmarks/internal/wire"
	"github.com/weir/weir/internal/keygen"
)

// oneLimit admits every call of a run, and keeps its keys in use.
const oneLimit = "limits:\n  default: {rate: 100000/day, algorithm: token-bucket}\n"

//go:embed api.yaml
var apiRules string

// lenientAPIRules are the same rules, with room for every request to /api.
var lenientAPIRules = strings.NewReplacer(
	"20/min", "100000/day, algorithm: token-bucket",
	"100/min", "1000000000/day, algorithm: token-bucket",
	"1000/min, burst: 200", "1000000000/day, algorithm: token-bucket",
	"5000/s", "100000000/s",
).Replace(apiRules)

// floodRules deny all but the first request from an address.
const floodRules = "limits:\n  api: {rate: 1/day}\nrules:\n  - {path: /api/*, limit: api, key: ip}\n"

func rawRequest(line, headers, body string) string {
	return line + " HTTP/1.1\r\nHost: localhost\r\n" + headers + "\r\n" + body
}

func jsonRequest(target, body string) string {
	return rawRequest("POST "+target, fmt.Sprintf("Content-Type: application/json\r\nContent-Length: %d\r\n", len(body)), body)
}

// forwarded returns the headers in which a proxy describes a request to /api.
func forwarded(address string) string {
	return "X-Forwarded-Method: GET\r\nX-Forwarded-Uri: /api/items/42\r\nX-Forwarded-Host: api.example\r\nX-Forwarded-For: " + address + "\r\n"
}

func takeRequests(n int) wire.Requests {
	r := wire.Requests{Decisions: 1}
	for _, key := range keygen.Range(keygen.IPv4, 0, n) {
		r.Raw = append(r.Raw, rawRequest("GET /v1/take?key="+key, "", ""))
	}
	return r
}

func batchRequests(n int) wire.Requests {
	r := wire.Requests{Decisions: batchSize}
	for batch := range slices.Chunk(keygen.Range(keygen.IPv4, 0, max(n/batchSize, 1)*batchSize), batchSize) {
		body := `{"requests":[{"key":"` + strings.Join(batch, `"},{"key":"`) + `"}]}`
		r.Raw = append(r.Raw, jsonRequest("/v1/batch", body))
	}
	return r
}

// authRequests describe requests to /api from n addresses, as nginx would. They
// carry each of apiKeys in turn, where "" is none.
func authRequests(n int, denying bool, apiKeys ...string) wire.Requests {
	r := wire.Requests{Decisions: 1, Denying: denying}
	for i, address := range keygen.Range(keygen.IPv4, 0, n) {
		headers := forwarded(address)
		if key := apiKeys[i%len(apiKeys)]; key != "" {
			headers += "X-API-Key: " + key + "\r\n"
		}
		r.Raw = append(r.Raw, rawRequest("GET /v1/auth/nginx", headers, ""))
	}
	return r
}
