# Each target installs what it lacks, so all of them work on a fresh machine.

AGENT ?=
RELEASE := $(abspath $(or $(CARGO_TARGET_DIR),target))/release/rondo
# Where rustup puts cargo, if it has to be installed first.
export PATH := $(PATH):$(HOME)/.cargo/bin
# The tests mostly wait, so more of them than there are cores can run at once.
export RUST_TEST_THREADS ?= 4
# Incremental compilation makes a first build slower. For a quick cycle of edits, call cargo itself.
export CARGO_INCREMENTAL ?= 0
CARGO_TEST := cargo test --locked --workspace --no-fail-fast
CLUSTER_BUILD := --all-features
# `make test` leaves Temporal's crates out of its build, unless `test-cluster` is about to build them anyway.
TEST_BUILD := $(if $(filter test-cluster,$(MAKECMDGOALS)),$(CLUSTER_BUILD),--exclude rondo-temporal)
SERVER_ON_TEMPORAL := RONDO_TEST_DRIVER=temporal $(CARGO_TEST) $(CLUSTER_BUILD) --test cli -- server:: --skip ::embedded_
# The tests that drive a browser, go through each forge in turn, or download toolchains and images. They take a quarter of the
# time and most of the downloads, so they have a target of their own.
INTEGRATIONS := browser:: server::forges:: server::gitea server::github server::gitlab \
    environments::images:: environments::linux:: environments::recipes:: environments::toolchains::
# These are slow, and are about other products rather than about runs. Only the soak repeats them on Temporal.
NOT_ON_TEMPORAL := connectors fetching gitea gitlab gitlab_double github_polling github_pulls posthog repository sources tessl

.PHONY: demo test test-integrations test-cluster lint docs soak release bench dist install

demo:
	@scripts/install-tools run
	cargo build --locked
	@scripts/demo $(AGENT)

test:
	@scripts/install-tools test
	$(CARGO_TEST) $(TEST_BUILD) --tests -- --skip cluster:: $(INTEGRATIONS:%=--skip %)

test-integrations:
	@scripts/install-tools test integrations
	$(CARGO_TEST) $(TEST_BUILD) --tests -- --skip cluster:: $(INTEGRATIONS)

# The suite that all forges share is repeated on Temporal with Gitea alone, and without its tests of events.
test-cluster:
	@scripts/install-tools test
	$(CARGO_TEST) $(CLUSTER_BUILD) --tests -- cluster::
	$(SERVER_ON_TEMPORAL) $(NOT_ON_TEMPORAL:%=--skip server::%::) --skip server::forges::events:: --skip ::against_github --skip ::against_gitlab

lint:
	@scripts/install-tools lint
	cargo fmt --all --check
	cargo clippy --locked --workspace --all-features --all-targets -- --deny warnings
	cargo clippy --locked --all-targets -- --deny warnings
	npx --yes @biomejs/biome@2.6.11 ci --error-on-warnings
	npx --yes --package typescript@7.1.2 tsc --allowJs --checkJs --strict --noEmit --target esnext crates/*/src/web/assets/app.js
	shellcheck --external-sources .ci/run $(filter-out scripts/bench-tools,$(wildcard scripts/*)) packaging/p* crates/*/src/scripts/*.sh

# Writes the generated parts of the manual again.
docs:
	RONDO_UPDATE_DOCS=1 $(CARGO_TEST) $(TEST_BUILD) --tests -- the_generated_reference

# The campaigns take turns, because each keeps the machine busy. RONDO_SOAK=2000 makes each that many runs.
soak: release
	@scripts/install-tools test bench
	RONDO_TEST_PROGRAM=$(RELEASE) RONDO_SOAK=$(or $(RONDO_SOAK),long) \
	    $(CARGO_TEST) $(CLUSTER_BUILD) --test cli -- --nocapture --test-threads 1 soak::
	PROPTEST_CASES=20000 $(CARGO_TEST) $(CLUSTER_BUILD) -- fuzz::
	$(SERVER_ON_TEMPORAL)
	@scripts/fuzz-api $(RELEASE)

release:
	@scripts/install-tools run
	cargo build --locked --release --workspace --all-features --bins

bench: release
	@scripts/install-tools bench
	@scripts/bench

dist: release
	@scripts/install-tools dist
	@scripts/dist

install:
	@scripts/install-tools run
	cargo install --locked --features temporal --path crates/rondo-cli
