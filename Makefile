.DEFAULT_GOAL := help
.PHONY: help build test race lint cross interop-install interop bench fuzz

GOLANGCI_LINT_VERSION := 2.15.0
PLATFORMS ?= darwin/arm64 windows/amd64 linux/arm64
FUZZTIME ?= 10s
PEERS := bench/peers/atp bench/peers/cloudflare

# The linter on PATH if it is the pinned version, or else a copy built into bin/.
ifeq ($(shell golangci-lint version --short 2>/dev/null),$(GOLANGCI_LINT_VERSION))
GOLANGCI_LINT := $(shell command -v golangci-lint)
else
GOLANGCI_LINT := bin/golangci-lint-$(GOLANGCI_LINT_VERSION)/golangci-lint
$(GOLANGCI_LINT):
	GOBIN="$(abspath $(@D))" go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v$(GOLANGCI_LINT_VERSION)
endif

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / {printf "%-16s %s\n", $$1, $$2}' $(MAKEFILE_LIST)

build: ## Build bin/fermata
	CGO_ENABLED=0 go build -o bin/ ./cmd/fermata

test: ## Run the tests, which need only Go
	go test ./...

race: ## Run the tests under the race detector
	CGO_ENABLED=1 go test -race ./...

lint: $(GOLANGCI_LINT) $(addsuffix /node_modules/.package-lock.json,interop $(PEERS)) ## Check the Go code, and the types of the JavaScript
	go vet -tags interop ./...
	$(GOLANGCI_LINT) run --allow-parallel-runners
	git ls-files '*tsconfig.json' | xargs -r -t -n 1 interop/node_modules/.bin/tsc --noEmit -p

# Nobody runs these binaries, so the compiler need not optimise them.
cross: ## Check that the binary builds for the other platforms
	@set -e; for platform in $(PLATFORMS); do \
		echo "$$platform"; \
		CGO_ENABLED=0 GOOS=$${platform%/*} GOARCH=$${platform#*/} go build -gcflags 'all=-N -l' -o /dev/null ./cmd/fermata; \
	done

interop-install: interop/node_modules/.built ## Install the npm packages that interop uses

# Checking types needs only the files. Running may need a native addon, which is slow to build.
%/node_modules/.package-lock.json: %/package-lock.json
	cd $* && npm ci --ignore-scripts

%/node_modules/.built: %/node_modules/.package-lock.json
	cd $* && npm rebuild
	@touch $@

interop: interop-install ## Run the tests against real peers: those in files tagged interop
	@set -e; files=$$(git grep --untracked -l '^//go:build.*interop' -- '*_test.go'); \
	tests=$$(sed -n 's/^func \(Test[[:alnum:]_]*\)(.*/\1/p' $$files | paste -s -d '|' -); \
	packages=$$(for file in $$files; do dirname "./$$file"; done | sort -u); \
	go test -tags interop -run "^($$tests)$$" $$packages

bench: ## Time Fermata beside its peers; flags go in ARGS
	go run ./bench $(ARGS)

fuzz: ## Run each fuzz target for FUZZTIME
	@git grep --untracked -o '^func Fuzz[[:alnum:]_]*' -- '*_test.go' | while IFS=': ' read -r file _ target; do \
		go test -run '^$$' -fuzz "^$$target$$" -fuzztime $(FUZZTIME) "$$(dirname "./$$file")" || exit; \
	done
