//! Runs the entry point that `KDLINK_FUZZ` names under libFuzzer. `scripts/fuzz` builds this.

#![no_main]

use std::sync::LazyLock;

static TARGET: LazyLock<fn(&[u8])> = LazyLock::new(|| {
    let name = std::env::var("KDLINK_FUZZ").expect("KDLINK_FUZZ is set");
    kdlink::fuzzing::target(&name).expect("KDLINK_FUZZ names an entry point")
});

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| TARGET(bytes));
