GO ?= go
LINT_VERSION := v2.15.0
ACTIONLINT_VERSION := v1.7.12
PYTHON_LINTERS := ruff==0.17.8 mypy==2.5.0
VERSION ?= $(shell git describe --tags --match 'v*' --dirty 2>/dev/null || echo 0.1.0)
COMMIT ?= $(shell git rev-parse --short=12 HEAD 2>/dev/null)
LDFLAGS := -s -w -X main.version=$(VERSION) -X main.commit=$(COMMIT)
TOOLS := $(CURDIR)/bin/tools
# The scenarios mostly wait on servers, so more of them run at once than there are cores.
SCENARIOS := $(GO) test -count=1 -parallel 4 $(TESTFLAGS)

.PHONY: build test test-quick simulate test-faults test-versions test-versions-short test-containers test-local-containers test-example generate fuzz lint vuln demo lab bench dist clean

build:
	CGO_ENABLED=0 $(GO) build -trimpath -ldflags '$(LDFLAGS)' -o bin/keepermig ./cmd/keepermig

# These scenarios are left to test-faults, which keeps CI under 45 minutes on a new machine with two cores.
SLOW := $(shell paste -sd'|' tests/slow.txt)

# Every other package's tests need no server. The tag failpoints lets the simulator take rules out of the protocol.
NEED_SERVERS := ./keeper ./tests
NEED_NONE = $(filter-out $(shell $(GO) list $(NEED_SERVERS)),$(shell $(GO) list ./...))

test-quick:
	$(GO) test -tags failpoints $(TESTFLAGS) $(NEED_NONE)

HISTORIES ?= 1000000
# A new range each time. make test keeps to a fixed one.
SEED ?= $(shell od -An -N4 -tu4 /dev/urandom | tr -d ' ')
simulate:
	$(GO) test -count=1 -timeout 0 -v ./tests/simulator -run Histories -histories $(HISTORIES) -seed $(SEED)

test:
	$(GO) vet ./...
	$(MAKE) simulate HISTORIES=20000 SEED=1
	$(GO) test -tags failpoints -count=1 -skip Histories $(TESTFLAGS) $(NEED_NONE)
ifeq ($(shell uname -sm),Linux x86_64)
	$(SCENARIOS) -p 1 -timeout 40m -skip '$(SLOW)|TestRealServer' $(NEED_SERVERS)
else
	$(SCENARIOS) -p 1 -timeout 60m -skip '$(SLOW)|TestRealServer|$(PROCESS_ONLY)' $(NEED_SERVERS)
endif

# One release runs at a time, since even idle servers would slow the others on two cores.
VERSIONS ?= 24.8 25.5 25.8 26.3 26.5 26.7 26.9 26.11
test-versions:
	set -e; for version in $(VERSIONS); do KEEPERMIG_LAB_VERSION=$$version $(SCENARIOS) -timeout 0 ./tests; done

SHORT := TestRealServer|TestTraits|TestApplyRollbackApplyPrune/26|TestRetryReadsARepairedFileOnce
SHORT_SCENARIOS = $(SCENARIOS) -timeout 15m -run '$(SHORT)' -skip '$(SLOW)'
# On 26.3 one scenario runs at a time, since that engine has crashed while one dropped its queues beside another.
test-versions-short:
	set -e; for version in 24.8 25.5 25.8 26.11; do KEEPERMIG_LAB_VERSION=$$version $(SHORT_SCENARIOS) ./tests; done
	KEEPERMIG_LAB_VERSION=26.3 $(SHORT_SCENARIOS) -parallel 1 ./tests

# These need the embedded engine's own quirks, or servers that only the process lab secures.
PROCESS_ONLY := Diagnose$$|Secured|ShortName|ServerConfigReaches|HiddenSecrets|HostileNames|Oversized|EveryFormOfS3Address
CONTAINER_SCENARIOS = $(SCENARIOS) -timeout 150m -skip '$(PROCESS_ONLY)' ./tests

test-containers:
	docker pull -q clickhouse/clickhouse-server:$${KEEPERMIG_LAB_VERSION:-26.7}
	KEEPERMIG_LAB=containers KEEPERMIG_LAB_VERSION=$${KEEPERMIG_LAB_VERSION:-26.7} $(CONTAINER_SCENARIOS)

test-local-containers:
	tests/lab/private-docker.sh $(CONTAINER_SCENARIOS)

test-example:
	tests/lab/private-docker.sh tests/lab/stand-in-images.sh $(GO) test -C examples/rehearsal -count=1 $(TESTFLAGS) .

# This rewrites what the quick tests compare with: the command reference, the reports and the stories.
generate: build
	bin/keepermig generate markdown > docs/commands.md
	$(GO) test ./internal/show/report -update
	$(GO) test -tags failpoints ./tests/simulator -run Stories -update

test-faults:
	KEEPERMIG_FAULTS=all $(SCENARIOS) -timeout 120m ./tests

$(TOOLS)/golangci-lint:
	GOBIN=$(TOOLS) $(GO) install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(LINT_VERSION)

$(TOOLS)/actionlint:
	GOBIN=$(TOOLS) $(GO) install github.com/rhysd/actionlint/cmd/actionlint@$(ACTIONLINT_VERSION)

$(TOOLS)/python:
	python3 -m pip install --quiet --target $@ $(PYTHON_LINTERS)

lint: $(TOOLS)/golangci-lint $(TOOLS)/actionlint $(TOOLS)/python
	$(TOOLS)/actionlint
	cd tests/lab/wheelhost && $(TOOLS)/python/bin/ruff check --no-cache && $(TOOLS)/python/bin/ruff format --no-cache --check
	cd tests/lab/wheelhost && PYTHONPATH=$(TOOLS)/python python3 -m mypy --cache-dir /dev/null .
	$(TOOLS)/golangci-lint run ./...
	cd examples/rehearsal && $(TOOLS)/golangci-lint run
	$(TOOLS)/golangci-lint run --build-tags failpoints ./internal/run/... ./tests/simulator

demo: build
	$(GO) run ./tests/demo

lab: build
	$(GO) run ./tests/demo -stay

clean:
	rm -rf bin dist

bench: build
	$(GO) run ./tests/bench $(BENCHFLAGS)

FUZZTIME ?= 30s
fuzz:
	set -e; for target in internal/base/ddl:Lexer s3queue:Registry internal/run/planfile:PlanReader internal/run/audit:JournalReader \
		keeper:BackupReader keeper:ReplyDecoder; do \
		$(GO) test ./$${target%:*} -run '^$$' -fuzz "Fuzz$${target#*:}" -fuzztime $(FUZZTIME); done

vuln:
	$(GO) run golang.org/x/vuln/cmd/govulncheck@v1.10.0 ./...

$(TOOLS)/nfpm:
	GOBIN=$(TOOLS) $(GO) install github.com/goreleaser/nfpm/v2/cmd/nfpm@v2.48.0

dist: build $(TOOLS)/nfpm
	rm -rf dist && mkdir dist
	set -e; for os in linux darwin; do for arch in amd64 arm64; do \
		CGO_ENABLED=0 GOOS=$$os GOARCH=$$arch $(GO) build -trimpath -ldflags '$(LDFLAGS)' -o dist/keepermig_$${os}_$$arch ./cmd/keepermig; \
	done; done
	bin/keepermig generate man > dist/keepermig.1 && gzip -9n dist/keepermig.1
	set -e; for shell in bash zsh fish; do bin/keepermig generate $$shell > dist/keepermig.$$shell; done
	set -e; for arch in amd64 arm64; do for kind in deb rpm; do \
		ARCH=$$arch VERSION=$(VERSION) $(TOOLS)/nfpm package --config deploy/nfpm.yaml --packager $$kind --target dist/; \
	done; done
	cd dist && { command -v sha256sum >/dev/null && sha256sum keepermig* || shasum -a 256 keepermig*; } > SHA256SUMS
