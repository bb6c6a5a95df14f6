# Each target installs what it lacks, so all of them work on a fresh machine.

AGENT ?=
# Where rustup puts cargo, if it has to be installed first.
export PATH := $(PATH):$(HOME)/.cargo/bin

.PHONY: demo test lint bench install

demo:
	@scripts/install-tools run
	cargo build --locked
	@scripts/demo $(AGENT)

test:
	@scripts/install-tools test
	cargo test --locked --workspace --no-fail-fast

lint:
	@scripts/install-tools lint
	cargo fmt --all --check
	cargo clippy --locked --workspace --all-targets -- --deny warnings
	shellcheck .ci/run scripts/* crates/*/src/scripts/*.sh

bench:
	@scripts/install-tools bench
	cargo build --locked --release
	@scripts/bench

install:
	@scripts/install-tools run
	cargo install --locked --path crates/rondo-cli
