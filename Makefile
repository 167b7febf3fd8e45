# Both targets install what they need on first use; docs/local-cluster.md says what that is.
.PHONY: demo test lint dist fuzz

# Pass flags to the demo with ARGS, as in: make demo ARGS=--keep
demo:
	cargo run --locked --package millwright -- demo $(ARGS)

test:
	scripts/install-test-tools
	cargo test --locked --workspace --no-fail-fast -- $(ARGS)

lint:
	cargo fmt --all --check
	cargo clippy --locked --workspace --all-targets -- -D warnings
	cargo deny --locked check licenses bans sources
	git ls-files -z '*.sh' scripts .ci/run | xargs -0 shellcheck

dist:
	scripts/dist

fuzz:
	scripts/fuzz $(ARGS)
