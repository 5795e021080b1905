# The build scripts install Rust's wasm32-wasip2 target where it is missing.

TARGET_DIR := $(or $(CARGO_TARGET_DIR),target)
VERSION = $(lastword $(shell $(TARGET_DIR)/release/toolcell --version))
PACKAGE = toolcell-$(VERSION)-$(shell rustc --print host-tuple)
CLIENTS := $(abspath $(TARGET_DIR))/tmp/clients
NPM := PATH="$(CLIENTS)/node/bin:$$PATH" npm --silent

.PHONY: run release test lint bench dist clients live-check

run: release
	$(TARGET_DIR)/release/toolcell serve $(ARGS)

release:
	cargo build --release --locked

test: clients
	cargo test --workspace --locked
	cd sdk/python && $(CLIENTS)/python/bin/python -B -m unittest discover -s tests
	$(NPM) --prefix sdk/js test

lint: clients
	rustup component add rustfmt clippy
	cargo fmt --all --check
	cargo clippy --workspace --all-targets --locked -- -D warnings
	$(CLIENTS)/python/bin/ruff check --no-cache .
	$(CLIENTS)/python/bin/ruff format --no-cache --check .
	$(CLIENTS)/python/bin/mypy --strict --cache-dir $(CLIENTS)/mypy tests/clients/python/live_check.py
	cd tests/clients/typescript && $(CLIENTS)/node/bin/node node_modules/.bin/eslint .
	$(CLIENTS)/python/bin/mypy --strict --cache-dir $(CLIENTS)/mypy sdk/python/toolcell sdk/python/builder sdk/python/build.py
	$(NPM) --prefix sdk/js run lint
	$(NPM) --prefix sdk/js run typecheck

clients:
	tests/clients/install $(CLIENTS)

live-check: release clients
	$(CLIENTS)/python/bin/python tests/clients/python/live_check.py $(TARGET_DIR)/release/toolcell $(ARGS)

bench:
	cargo build --release --locked --package toolcell --package toolcell-bench
	$(TARGET_DIR)/release/toolcell-bench $(ARGS)

dist: release
	mkdir -p dist/$(PACKAGE)
	cp $(TARGET_DIR)/release/toolcell README.md LICENSE-APACHE LICENSE-MIT dist/$(PACKAGE)
	strip dist/$(PACKAGE)/toolcell
	tar -C dist -czf dist/$(PACKAGE).tar.gz $(PACKAGE)
	rm -r dist/$(PACKAGE)
	@echo dist/$(PACKAGE).tar.gz
