//! A damaged manifest must give an error or a program, never a panic.

use super::{Manifest, Matches, is_manifest};

/// Reads `bytes` as a manifest, makes a program of it, and amends that with it.
pub(crate) fn fuzz(bytes: &[u8]) {
    is_manifest(bytes);
    let _ = kernels(bytes);
}

fn kernels(bytes: &[u8]) -> Option<usize> {
    let manifest = Manifest::read("fuzz.yaml".to_owned(), bytes).ok()?;
    let mut program = manifest.to_program().ok()?;
    manifest
        .apply(&mut program, &Matches::new(&manifest))
        .ok()?;
    Some(program.kernels.len())
}

#[test]
fn damage_causes_no_panic() {
    let seed = include_bytes!("../../tests/data/program.yaml");
    assert_eq!(kernels(seed), Some(2));
    let mut rng = fastrand::Rng::with_seed(6);
    for _ in 0..300 {
        fuzz(&crate::mutation::mutate(seed, &mut rng));
    }
}
