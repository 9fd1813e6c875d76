//! Damaged assembly must give an error or a result, never a panic.

use super::{Assembly, Listing, Source, is_assembly};
use crate::graph::CallGraph;
use crate::solve::Solution;
use crate::target::Target;

/// Reads `bytes` as assembly, expressions included, and flattens it.
pub(crate) fn fuzz(bytes: &[u8]) {
    is_assembly(bytes);
    let _ = flatten(bytes);
}

/// How many symbols have a value.
fn flatten(bytes: &[u8]) -> Option<usize> {
    let source = Source::new("fuzz.s".to_owned(), bytes).ok()?;
    let listing = Listing::read(&source).ok()?;
    let target = listing.target.or(Target::parse("gfx90a").ok())?;
    let assembly = Assembly::new(vec![&listing], Some(target)).ok()?;
    let (program, links) = assembly.to_program(target).ok()?;
    let solution = Solution::new(&program, CallGraph::possible(&program));
    let mut count = 0;
    assembly
        .for_each_constant(Some((&links, &program, &solution)), |_, _| count += 1)
        .ok()?;
    Some(count)
}

#[test]
fn damage_causes_no_panic() {
    let seeds: [&[u8]; 2] = [
        include_bytes!("../../tests/data/cycles.s"),
        include_bytes!("../../tests/data/by_hand.s"),
    ];
    let mut rng = fastrand::Rng::with_seed(5);
    for seed in seeds {
        assert!(flatten(seed).is_some_and(|symbols| symbols > 5));
        for _ in 0..300 {
            fuzz(&crate::mutation::mutate(seed, &mut rng));
        }
    }
}
