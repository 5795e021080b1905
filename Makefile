# The build scripts install Rust's wasm32-wasip2 target where it is missing.

TARGET_DIR := $(or $(CARGO_TARGET_DIR),target)
VERSION = $(lastword $(shell $(TARGET_DIR)/release/toolcell --version))
PACKAGE = toolcell-$(VERSION)-$(shell rustc --print host-tuple)

.PHONY: run release test lint bench dist

run: release
	$(TARGET_DIR)/release/toolcell serve $(ARGS)

release:
	cargo build --release --locked

test:
	cargo test --workspace --locked

lint:
	rustup component add rustfmt clippy
	cargo fmt --all --check
	cargo clippy --workspace --all-targets --locked -- -D warnings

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
