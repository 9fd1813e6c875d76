//! Seeded random functions, assembled by LLVM.

use std::collections::BTreeSet;
use std::process::Command;

use needs::needs;

use super::programs::{Name, Program};
use super::*;
use crate::tools;

const SEEDS: u64 = 60;

/// Calls `check` on each random function for a wave64 and a wave32 GPU.
fn each_random(diverges: bool, check: impl Fn(&Program, &mut Profiler, &Function) + Sync) {
    let assembler = tools::find("llvm-mc-22");
    let folder = tempfile::tempdir().unwrap();
    for (gpu, wave64) in [("gfx90a", true), ("gfx1030", false)] {
        let programs = Vec::from_iter((0..SEEDS).map(|seed| Program::new(seed, wave64, diverges)));
        let source = programs
            .iter()
            .enumerate()
            .map(|(seed, p)| p.assembly(&format!("f{seed}")));
        std::fs::write(folder.path().join("f.s"), String::from_iter(source)).unwrap();
        let mut command = Command::new(&assembler);
        command.args([
            "-triple=amdgcn-amd-amdhsa",
            "-filetype=obj",
            "f.s",
            "-o",
            "f.o",
        ]);
        tools::run(command.arg(format!("-mcpu={gpu}")).current_dir(&folder));
        let checked = each_function(&folder.path().join("f.o"), |profiler, function| {
            let seed: usize = function.name[1..].parse().unwrap();
            check(&programs[seed], profiler, function);
        });
        assert_eq!(checked.len(), programs.len());
    }
}

/// What is live before each step.
fn live_sets(profiler: &mut Profiler, function: &Function) -> Vec<BTreeSet<Name>> {
    let (code, ends) = profiler.solve(function.address.unwrap()).unwrap();
    let mut sets = vec![BTreeSet::new(); code.len()];
    let name = |index: usize| match index.checked_sub(SGPRS.start) {
        Some(number) => ('s', number as u32),
        None => ('v', index as u32),
    };
    for (segment, ends) in ends.iter().enumerate() {
        upward::walk(&code, segment, ends, |step, around| {
            sets[step] = around.before.iter().map(name).collect();
        });
    }
    sets
}

#[needs(llvm)]
fn uniform_code_agrees_with_a_naive_solver() {
    each_random(false, |program, profiler, function| {
        let mut expected = program.naive_liveness();
        expected.pop();
        let listing = program.assembly(&function.name);
        assert_eq!(live_sets(profiler, function), expected, "{listing}");
    });
}

/// Equality both ways: nothing that a lane needs is missed, and nothing else is kept.
#[needs(llvm)]
fn divergent_code_keeps_just_what_some_lane_needs() {
    each_random(true, |program, profiler, function| {
        let needs = program.naive_liveness();
        let found = live_sets(profiler, function);
        assert_eq!(found.len(), program.lines.len());
        let is_vector = |name: &&Name| name.0 == 'v';
        for (at, (line, found)) in program.lines.iter().zip(found).enumerate() {
            let Some(waiting) = &line.waiting else {
                continue;
            };
            let expected = waiting.iter().chain([&at]).flat_map(|&at| &needs[at]);
            assert_eq!(
                BTreeSet::from_iter(found.iter().filter(is_vector)),
                BTreeSet::from_iter(expected.filter(is_vector)),
                "at line {at} of\n{}",
                program.assembly(&function.name)
            );
        }
    });
}

#[needs(llvm)]
fn both_directions_agree_and_no_slot_is_shared() {
    each_random(true, |_, profiler, function| {
        checked_profile(profiler, function);
    });
}

#[test]
fn the_same_holds_for_compiled_code_with_calls() {
    let objects = Path::new(env!("CARGO_MANIFEST_DIR")).join("samples/objects");
    let profiles = each_function(&objects, checked_profile);
    // `median` holds a window of 81 values.
    let most = profiles.iter().map(|profile| profile.peak.vgprs).max();
    assert!(matches!(most, Some(81..=90)), "{most:?}");
}

/// Code that no compiler would write: a real function with some of its bytes changed.
#[test]
fn the_same_holds_for_damaged_code() {
    use object::{Object, ObjectSection};

    let folder = tempfile::tempdir().unwrap();
    let mut rng = fastrand::Rng::with_seed(8);
    let sample = include_bytes!("../../../samples/objects/tree.o");
    let file = object::File::parse(&sample[..]).unwrap();
    let (start, size) = file.section_by_name(".text").unwrap().file_range().unwrap();
    for copy in 0..30 {
        let mut bytes = sample.to_vec();
        for _ in 0..rng.u32(1..12) {
            bytes[rng.u64(start..start + size) as usize] ^= 1 << rng.u32(..8);
        }
        std::fs::write(folder.path().join(format!("{copy}.o")), bytes).unwrap();
    }
    assert!(each_function(folder.path(), checked_profile).len() >= 30);
}
