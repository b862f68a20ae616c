VERSION   ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo dev)
PLATFORMS := linux/amd64 linux/arm64 darwin/amd64 darwin/arm64 windows/amd64
FUZZTIME  ?= 1m
LINT      := $(CURDIR)/bin/golangci-lint-v2.15.0
BUILD     := CGO_ENABLED=0 go build -trimpath -ldflags '-s -w -X main.version=$(VERSION)'

.PHONY: build test explore explore-short integration soak fuzz lint bench dist

build: ## the daemon, as bin/weir
	$(BUILD) -o bin/weir ./cmd/weir

test: explore-short ## every test that needs no other program, with the race detector
	go test -race ./...
	cd benchmarks && go test ./...

explore explore-short: ## the core under chosen schedules; EXPLORE adds flags, as in EXPLORE='-run Evict -v'
	@go run ./internal/sched/overlay bin/overlay clock shard algorithms engine
	@go test -overlay bin/overlay/overlay.json -tags explore -vet off -timeout 30m ./fuzz/explore $(if $(findstring short,$@),-short) $(EXPLORE)

integration bench: export PATH := $(PATH):/usr/sbin

integration: ## against real nginx, Caddy, Redis, its clients and wrk; and those that WEIR_TRAEFIK, WEIR_VALKEY and WEIR_GRPCURL name
	cd server/internal/integration/testdata/resp && npm ci --no-audit --no-fund
	go test -count=1 -p 1 -timeout 30m -tags integration -run Integration ./...
	cd benchmarks && go test -count=1 -tags integration -run Integration ./...

soak: ## five minutes of mixed load on the daemon
	go test -count=1 -v -timeout 15m -tags soak -run Soak ./server/internal/integration

fuzz: ## each fuzz target for FUZZTIME
	set -e; for package in ./fuzz ./server/internal/accesslog $(addprefix ./server/internal/front/,httpapi/wire httpd resp envoy); do \
		for target in $$(go test -list '^Fuzz' $$package | grep '^Fuzz'); do \
			go test -run '^$$' -fuzz "^$$target\$$" -fuzztime $(FUZZTIME) -fuzzminimizetime 0 $$package; \
		done; \
	done

lint: $(LINT) ## gofmt, go build, go vet and golangci-lint, on both modules
	@unformatted=$$(gofmt -l .); test -z "$$unformatted" || { echo "needs gofmt: $$unformatted"; exit 1; }
	set -e; for module in . benchmarks; do \
		(cd $$module && go mod tidy -diff && go build ./... && go vet -tags integration,soak,explore ./... && $(LINT) run); \
	done

$(LINT):
	GOBIN=$(@D) go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(patsubst golangci-lint-%,%,$(@F))
	mv $(@D)/golangci-lint $@

bench: ## Weir beside its peers; BENCH names suites and flags, as in BENCH=core
	cd benchmarks && go run . $(BENCH)

dist: ## static binaries for every platform, in dist/
	set -e; for platform in $(PLATFORMS); do \
		export GOOS=$${platform%/*} GOARCH=$${platform#*/}; \
		$(BUILD) -o dist/weir-$$GOOS-$$GOARCH$$(go env GOEXE) ./cmd/weir; \
	done
