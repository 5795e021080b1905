# The build scripts install Rust's wasm32-wasip2 target where it is missing.

TARGET_DIR := $(or $(CARGO_TARGET_DIR),target)
VERSION = $(lastword $(shell $(TARGET_DIR)/dist/toolcell --version))
PACKAGE = toolcell-$(VERSION)-$(shell rustc --print host-tuple)
CLIENTS := $(abspath $(TARGET_DIR))/tmp/clients
AGENTDOJO := $(TARGET_DIR)/tmp/agentdojo
NPM := PATH="$(CLIENTS)/node/bin:$$PATH" npm --silent
MAC := aarch64-apple-darwin

# End-to-end modules that need only Rust. With the crates' own tests they must take under three minutes.
QUICK := authoring/cases.rs authoring/inspect.rs docs.rs doors/http doors/pipeline gateway/history gateway/rounds \
	main_job.rs network plain structure.rs writes/concurrent.rs writes/guards.rs
# These watch the host through /proc.
ifeq ($(shell uname),Linux)
QUICK += hostile/computing.rs hostile/confinement.rs hostile/grants.rs hostile/loading.rs hostile/memory.rs
endif

.PHONY: run release quick test lint lint-macos fuzz bench agentdojo dist dist-binary deps clients live-check

run: release
	$(TARGET_DIR)/release/toolcell serve $(ARGS)

release:
	cargo build --release --locked

# The modules are prerequisites, so that one that has moved is an error instead of an empty filter.
quick: $(addprefix tests/e2e/,$(QUICK))
	cargo test --workspace --locked --lib
	cargo test --workspace --locked --doc
	cargo test --workspace --locked --test all -- --skip postgres --skip pooled
	cargo test --workspace --locked --test e2e -- $(addsuffix ::,$(subst /,::,$(basename $(QUICK))))

test: deps
	cargo test --workspace --locked
	cd sdk/python && $(CLIENTS)/python/bin/python -B -m unittest discover -s tests
	$(NPM) --prefix sdk/js test

lint: clients fuzz/Cargo.lock
	rustup component add rustfmt clippy
	cargo fmt --all --check
	cargo clippy --workspace --all-targets --locked -- -D warnings
	$(MAKE) lint-macos
	cargo fmt --manifest-path fuzz/Cargo.toml --check
	cargo clippy --manifest-path fuzz/Cargo.toml --target-dir $(TARGET_DIR)/fuzz -- -D warnings
	$(CLIENTS)/python/bin/ruff check --no-cache .
	$(CLIENTS)/python/bin/ruff format --no-cache --check .
	$(CLIENTS)/python/bin/mypy --strict --cache-dir $(CLIENTS)/mypy tests/clients/python/live_check.py
	$(CLIENTS)/python/bin/mypy --strict --cache-dir $(CLIENTS)/mypy bench/agentdojo
	cd tests/clients/typescript && $(CLIENTS)/node/bin/node node_modules/.bin/eslint .
	$(CLIENTS)/node/bin/node tests/clients/typescript/node_modules/.bin/eslint --config tests/clients/typescript/eslint.config.js host/server/src/console
	$(CLIENTS)/python/bin/mypy --strict --cache-dir $(CLIENTS)/mypy sdk/python/toolcell sdk/python/builder sdk/python/build.py
	MYPYPATH=sdk/python $(CLIENTS)/python/bin/mypy --strict --python-version 3.14 --cache-dir $(CLIENTS)/mypy plugins/code
	$(NPM) --prefix sdk/js run lint
	$(NPM) --prefix sdk/js run typecheck

# Clippy links nothing, so `true` can stand in for a C cross-compiler: all Rust is checked, and no C.
lint-macos:
ifeq ($(shell uname),Darwin)
	cargo clippy --workspace --all-targets --locked -- -D warnings
else
	rustup target add $(MAC)
	CC_$(subst -,_,$(MAC))=true CXX_$(subst -,_,$(MAC))=true AR_$(subst -,_,$(MAC))=true \
		cargo clippy --workspace --all-targets --locked --target $(MAC) -- -D warnings
endif

FUZZ_SECONDS ?= 30

fuzz: fuzz/Cargo.lock
	fuzz/run $(FUZZ_SECONDS)
	FUZZ_SECONDS=$(FUZZ_SECONDS) nice cargo test --workspace --locked --lib fuzz_ -- --nocapture

# The fuzzers start from this lock file, so that they test the versions that ship.
fuzz/Cargo.lock: Cargo.lock
	cp $< $@

deps: clients
	tests/clients/install-packages

clients:
	tests/clients/install $(CLIENTS)

live-check: release clients
	$(CLIENTS)/python/bin/python tests/clients/python/live_check.py $(TARGET_DIR)/release/toolcell $(ARGS)

PROFILE ?= release

bench:
	cargo build --profile $(PROFILE) --locked --package toolcell --package toolcell-bench
	$(TARGET_DIR)/$(PROFILE)/toolcell-bench $(ARGS)

# The test guests' build script leaves the relay among the other guests.
agentdojo: $(AGENTDOJO)/requirements.txt
	cargo build --release --locked --package toolcell --package toolcell-test-guests
	$(AGENTDOJO)/python/bin/python -B bench/agentdojo/main.py $(TARGET_DIR)/release/toolcell \
		$(TARGET_DIR)/guests/wasm32-wasip2/guest/toolcell_guest_relay.wasm $(ARGS)

$(AGENTDOJO)/requirements.txt: bench/agentdojo/requirements.txt
	python3 -m venv $(AGENTDOJO)/python
	$(AGENTDOJO)/python/bin/pip install --quiet --disable-pip-version-check --requirement $<
	cp $< $@

dist-binary:
	TOOLCELL_REQUIRE_CODE=1 cargo build --profile dist --locked

dist: dist-binary
	mkdir -p dist/$(PACKAGE)
	cp $(TARGET_DIR)/dist/toolcell README.md CHANGELOG.md LICENSE-APACHE LICENSE-MIT dist/$(PACKAGE)
	strip dist/$(PACKAGE)/toolcell
	tar -C dist -czf dist/$(PACKAGE).tar.gz $(PACKAGE)
	rm -r dist/$(PACKAGE)
	@echo dist/$(PACKAGE).tar.gz
