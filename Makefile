GO ?= go
LINT_VERSION := v2.15.0
VERSION ?= $(shell git describe --tags --match 'v*' --dirty 2>/dev/null || echo 0.1.0)
COMMIT ?= $(shell git rev-parse --short=12 HEAD 2>/dev/null)
LDFLAGS := -s -w -X main.version=$(VERSION) -X main.commit=$(COMMIT)
TOOLS := $(CURDIR)/bin/tools
# The scenarios mostly wait on servers, so more of them run at once than there are cores.
SCENARIOS := $(GO) test -count=1 -parallel 4 $(TESTFLAGS)

.PHONY: build test test-faults test-containers fuzz lint vuln demo lab bench dist clean

build:
	CGO_ENABLED=0 $(GO) build -trimpath -ldflags '$(LDFLAGS)' -o bin/keepermig ./cmd/keepermig

test:
	$(GO) vet ./...
	$(SCENARIOS) -p 1 -timeout 30m ./...

test-faults:
	KEEPERMIG_FAULTS=all $(SCENARIOS) -timeout 90m ./tests

$(TOOLS)/golangci-lint:
	GOBIN=$(TOOLS) $(GO) install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(LINT_VERSION)

lint: $(TOOLS)/golangci-lint
	$(TOOLS)/golangci-lint run ./...
	$(TOOLS)/golangci-lint run --build-tags failpoints ./internal/apply/

demo: build
	$(GO) run ./tests/demo

lab: build
	$(GO) run ./tests/demo -stay

clean:
	rm -rf bin dist
