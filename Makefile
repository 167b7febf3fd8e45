# demo and test install what they need on first use; docs/local-cluster.md says what that is.
.PHONY: demo test test-slow test-arm64 lint generate book dist fuzz bench soak

# Pass flags to the demo with ARGS, as in: make demo ARGS=--keep
demo:
	cargo build --locked --package millwright
	"$${CARGO_TARGET_DIR:-target}/debug/millwright" demo $(ARGS)

test:
	scripts/test $(if $(MILLWRIGHT_SHARED),--include-ignored --skip ::slow_) $(ARGS)

test-slow:
	@test "$$(id -u)" = 0 || { echo 'The slow tests need root.' >&2; exit 1; }
	MILLWRIGHT_RELEASED=$$(scripts/build-released) scripts/test --ignored $(or $(ARGS),::slow_)

# The parts that run on a node, under user-mode QEMU. docs/packages.md says what this needs.
test-arm64:
	CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER=aarch64-linux-gnu-gcc \
	CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_RUNNER='qemu-aarch64 -L /usr/aarch64-linux-gnu' \
	cargo test --locked --target aarch64-unknown-linux-gnu --lib \
		--package millwright-agent --package millwright-host --package millwright-render $(ARGS)

lint:
	cargo fmt --all --check
	cargo clippy --locked --workspace --all-targets -- -D warnings
	cargo deny --locked check licenses bans sources
	git ls-files -z '*.sh' scripts .ci/run | xargs -0 shellcheck

# Writes anew what the tests compare with the code: deploy/ and docs/reference/.
generate:
	MILLWRIGHT_GENERATE=1 cargo test --locked --package millwright --test cli generated::

book:
	mdbook build

# Choose scenarios with ARGS, as in: make bench ARGS='small agent'
bench:
	cargo build --locked --release --package millwright --package millwright-bench
	release=$${CARGO_TARGET_DIR:-target}/release; "$$release/millwright-bench" --binary "$$release/millwright" $(ARGS)

# Choose other seeds with ARGS, as in: make soak ARGS='1000000 --from 100000 --jobs 8'
soak:
	cargo run --locked --release --package millwright-sim -- seeds $(or $(ARGS),100000 --jobs $$(nproc))
	cargo run --locked --release --package millwright-sim -- search
	cargo run --locked --release --package millwright-sim -- flaws

# Name architectures with ARGS, as in: make dist ARGS='x86_64 aarch64'
dist:
	scripts/dist $(ARGS)

fuzz:
	scripts/fuzz $(ARGS)
