# Each target installs or builds what it needs. docs/lab.md and docs/install.md describe them.

# The architectures whose firstboot rekindle carries.
ARCHES ?= amd64 arm64
# The systems that "make dist" builds rekindle for.
TARGETS ?= linux_amd64 linux_arm64 darwin_amd64 darwin_arm64
# Where "make install" puts it, under DESTDIR if that is set.
PREFIX ?= /usr/local
# The scenarios that "make e2e", "make e2e-vm" or "make bench" runs, or the specs of "make conformance", as a regular expression.
RUN ?= .
# The scenarios of "make test".
CORE := ^Test(Lab|Found|Promises)\b
# For "make bench", such as -rounds 5, or "make conformance", such as -procs 4.
FLAGS ?=

BUILD   := CGO_ENABLED=0 go build -trimpath -ldflags '-s -w'
# Without gRPC's trace pages the linker can drop unused methods, a quarter of firstboot.
SMALL   := -tags grpcnotrace
PARTS   := CGO_ENABLED=0 go run -trimpath ./e2e/cmd/parts
CARRIED := internal/workspace/carried/bin
# The race detector slows these several times over, and the commands' tests take Generate through it.
PURE    := /(generator|profiles|internal/importer|internal/operate/apply)(/|$$)
# Make would expand the dollar signs of a regular expression.
export SCENARIOS := $(value RUN)

.PHONY: build share install dist test test-all lint unit e2e e2e-vm conformance bench keep-release simulate demo demo-down
.NOTPARALLEL:

build:
	@mkdir -p bin $(CARRIED)
	@rm -f $(CARRIED)/*.gz
	for arch in $(ARCHES); do \
		GOOS=linux GOARCH=$$arch $(BUILD) $(SMALL) -o bin/firstboot-linux-$$arch ./cmd/firstboot && \
		gzip -n <bin/firstboot-linux-$$arch >$(CARRIED)/firstboot-linux-$$arch.gz || exit; \
	done
	GOOS=linux $(BUILD) $(SMALL) -o bin/firstboot ./cmd/firstboot
	$(BUILD) -o bin/rekindle ./cmd/rekindle

# Completions and man pages, laid out as under PREFIX. The pages bear the date of the commit.
share: build
	@rm -rf bin/share
	@mkdir -p $(addprefix bin/share/,bash-completion/completions zsh/site-functions fish/vendor_completions.d)
	bin/rekindle completion bash >bin/share/bash-completion/completions/rekindle
	bin/rekindle completion zsh >bin/share/zsh/site-functions/_rekindle
	bin/rekindle completion fish >bin/share/fish/vendor_completions.d/rekindle.fish
	TZ=UTC SOURCE_DATE_EPOCH=$${SOURCE_DATE_EPOCH:-$$(git log -1 --format=%ct 2>/dev/null)} bin/rekindle man bin/share/man/man1
	gzip -9n bin/share/man/man1/*.1

install: export ROOT := $(DESTDIR)$(PREFIX)
install: share
	umask 022 && mkdir -p "$$ROOT/bin" && install -m 755 bin/rekindle "$$ROOT/bin/"
	umask 022 && for file in $$(cd bin && find share -type f); do \
		mkdir -p "$$ROOT/$${file%/*}" && install -m 644 bin/$$file "$$ROOT/$$file" || exit; \
	done

# The version is the one that Go stamps: the commit's tag, or else its time and hash.
dist: export GOFLAGS := $(filter-out -buildvcs%,$(GOFLAGS)) -buildvcs=true
dist: share
	TARGETS='$(TARGETS)' VERSION=$$(go version -m bin/rekindle | awk '$$1 == "mod" {print $$3}') \
		$(PARTS) dist goreleaser release --snapshot --clean --timeout 2h

test: lint unit
	@if [ "$$(id -u)" = 0 ]; then \
		$(MAKE) e2e RUN='$(CORE)'; \
	else \
		echo "Left out the lab's scenarios, which need root." >&2; \
		[ -z "$$CI" ]; \
	fi

test-all: lint unit
	$(MAKE) e2e RUN=.

lint:
	@unformatted=$$(gofmt -l .); [ -z "$$unformatted" ] || { echo "Run gofmt on: $$unformatted" >&2; exit 1; }
	CGO_ENABLED=0 go vet -trimpath -tags e2e,vm ./...
	GOFLAGS=-trimpath $(PARTS) lint golangci-lint run ./...

unit:
	$(PARTS) unit env CGO_ENABLED=1 go test -race -timeout 30m $$(go list ./... | grep -vE '$(PURE)')
	$(PARTS) unit go test -trimpath -timeout 30m $$(go list ./... | grep -E '$(PURE)')

e2e: build
	$(PARTS) lab go test -trimpath -tags e2e -v -count 1 -p 1 -timeout 300m -run "$$SCENARIOS" ./e2e ./e2e/lab

e2e-vm: build
	$(PARTS) vm go test -trimpath -tags vm -v -count 1 -timeout 240m -run "$$SCENARIOS" ./e2e

conformance: build
	@rm -rf e2e/logs/conformance
	$(PARTS) lab go test -trimpath -tags e2e -v -count 1 -timeout 240m -run '^TestConformance$$' ./e2e/conformance -specs "$$SCENARIOS" $(FLAGS); \
		status=$$?; cat e2e/logs/conformance/summary.txt; exit $$status

bench: build
	$(PARTS) lab go test -trimpath -tags e2e -v -count 1 -timeout 120m -run "$$SCENARIOS" ./e2e/bench $(FLAGS)

keep-release: build
	$(PARTS) lab go test -trimpath -tags e2e -v -count 1 ./e2e/keep -name '$(NAME)'

simulate:
	REKINDLE_SCHEDULES=100000 go test -count 1 -timeout 120m -v -run TestSimulation ./firstboot/internal/etcd/membership/...

demo: build
	$(BUILD) -o bin/demo ./e2e/cmd/demo
	bin/demo up

demo-down:
	$(BUILD) -o bin/demo ./e2e/cmd/demo
	bin/demo down
