//! Every function of the shipped libraries that `scripts/fetch-libraries` unpacks.

use super::*;

/// The median, the 90th and 99th percentiles, and the largest.
fn spread(values: impl Iterator<Item = i64>) -> String {
    let mut values: Vec<_> = values.collect();
    values.sort_unstable();
    let at = |percent: usize| values[(values.len() - 1) * percent / 100].to_string();
    [50, 90, 99, 100].map(at).join(" / ")
}

/// Prints the rows of the tables in `docs/internals/pressure.md`.
#[test]
#[ignore = "set KDLINK_LIBRARIES to the folder given to scripts/fetch-libraries"]
fn shipped_libraries_keep_every_invariant() {
    let root = std::env::var_os("KDLINK_LIBRARIES").expect("KDLINK_LIBRARIES is set");
    let packages = std::fs::read_dir(root).unwrap().map(|p| p.unwrap().path());
    let mut packages: Vec<_> = packages.collect();
    packages.sort();
    assert!(!packages.is_empty());
    for package in packages {
        let found = each_function(&package, |profiler, function| {
            let mut profile = checked_profile(profiler, function);
            let size = std::mem::take(&mut profile.instructions).len();
            (
                profile,
                (function.code_size, size, function.name.to_string()),
            )
        });
        let profiles = || found.iter().map(|(profile, _)| profile);
        let gap = |of: fn(&Profile) -> u32| {
            spread(profiles().map(|p| i64::from(of(p)) - i64::from(p.peak.vgprs)))
        };
        let share = |has: fn(&&Profile) -> bool| 100 * profiles().filter(has).count() / found.len();
        let name = package.file_name().unwrap().display();
        println!(
            "gaps   | {name} | {} | {} | {} | {}% | {}% |",
            found.len(),
            gap(|p| p.allocated.vgprs),
            gap(|p| p.greedy.vgprs),
            share(|p| p.greedy.vgprs < p.allocated.vgprs),
            share(|p| p.greedy.vgprs > p.allocated.vgprs),
        );
        let chains = profiles().flat_map(|p| p.mfma_chains.iter().chain(&p.dropped_mfma_chains));
        let [intact, broken, dropped] = [
            ChainState::Intact,
            ChainState::Broken,
            ChainState::Incompatible,
        ]
        .map(|state| chains.clone().filter(|chain| chain.state == state).count());
        println!("chains | {name} | {intact} | {broken} | {dropped} |");
        let largest = found.iter().map(|(_, size)| size).max();
        let unsure = profiles().filter(|p| !p.caveats.is_empty()).count();
        println!("{unsure} with caveats; largest, in bytes and instructions: {largest:?}");
    }
}
