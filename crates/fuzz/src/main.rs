//! Runs the target that `FUZZ_TARGET` names under libFuzzer. `scripts/fuzz` builds and starts it.
#![no_main]
#![allow(missing_docs, clippy::expect_used)]

mod mutate;

use std::sync::LazyLock;

use libfuzzer_sys::{fuzz_mutator, fuzz_target, fuzzer_mutate};
use millwright_fuzz::{TARGETS, Target};

static TARGET: LazyLock<&Target> = LazyLock::new(|| {
    let name = std::env::var("FUZZ_TARGET").unwrap_or_default();
    TARGETS
        .iter()
        .find(|it| it.name == name)
        .expect("FUZZ_TARGET names a folder of seeds")
});

fuzz_target!(|bytes: &[u8]| {
    (TARGET.run)(bytes);
});

fuzz_mutator!(|bytes: &mut [u8], size: usize, limit: usize, seed: u32| {
    let keeps_syntax = TARGET.is_json && !seed.is_multiple_of(8);
    let changed = keeps_syntax
        .then(|| mutate::json(&bytes[..size], seed))
        .flatten();
    match changed.filter(|it| it.len() <= limit) {
        Some(changed) => {
            bytes[..changed.len()].copy_from_slice(&changed);
            changed.len()
        }
        None => fuzzer_mutate(bytes, size, limit),
    }
});
