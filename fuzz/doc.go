// Package fuzz holds Weir's property tests and fuzz targets. It has no API.
//
// The engine is compared, in every field of every decision, with the exact
// model in internal/model. The properties run from a fixed seed; to try others,
// or to let the fuzzer steer the same comparison:
//
//	go test ./fuzz -run Model -rapid.seed=7 -rapid.checks=10000
//	go test ./fuzz -run '^$' -fuzz '^FuzzTokenBucket$' -fuzztime 1m -fuzzminimizetime 0
package fuzz
