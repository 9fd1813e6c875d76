//! Properties that hold for any code. The cases with counted answers are in `tests/cli`.

mod libraries;
mod programs;
mod random;

use std::collections::BTreeMap;
use std::path::Path;

use super::*;
use crate::input::Input;
use crate::pipeline::{Context, Options, analyse};
use intervals::Interval;

/// Calls `visit` on every function that has code.
fn each_function<T: Send>(
    path: &Path,
    visit: impl Fn(&mut Profiler, &Function) -> T + Sync,
) -> Vec<T> {
    let options = Options::default();
    let gathered = analyse(
        &[Input::Path(path)],
        &Context::new(&options).unwrap(),
        |loaded| {
            let Some(mut profiler) = Profiler::new(loaded.binary.unwrap().image) else {
                return Ok(Vec::new());
            };
            let defined =
                (loaded.analysis.program.functions.iter()).filter(|f| f.address.is_some());
            Ok(defined.map(|f| visit(&mut profiler, f)).collect())
        },
    );
    let gathered = gathered.unwrap();
    assert!(gathered.failures.is_empty(), "{:?}", gathered.failures);
    gathered.results.into_iter().flatten().collect()
}

fn each_file(counts: Counts) -> [u32; 3] {
    [counts.vgprs, counts.agprs, counts.sgprs]
}

/// Each step's peak according to the downward walk: the values that span its moments.
fn peaks_downward(code: &Code, values: &Values) -> Vec<[u32; 3]> {
    let mut changes = vec![[0i32; 3]; 2 * code.len() + 1];
    for value in &values.all {
        let file = [AGPRS, SGPRS]
            .iter()
            .filter(|f| f.start <= value.register)
            .count();
        changes[value.time.start as usize][file] += 1;
        changes[value.time.end as usize][file] -= 1;
    }
    let mut live = [0u32; 3];
    let moments = Vec::from_iter(changes.iter().map(|change| {
        live = [0, 1, 2].map(|file| live[file].strict_add_signed(change[file]));
        live
    }));
    let (steps, _) = moments.as_chunks();
    let peak = |[first, second]: &[[u32; 3]; 2]| [0, 1, 2].map(|at| first[at].max(second[at]));
    steps.iter().map(peak).collect()
}

/// Places the intervals, and checks that each is aligned and that none is in another's way.
fn check_placement(intervals: &[Interval], name: &str) {
    let mut slots = BTreeMap::<_, Vec<_>>::new();
    for (interval, first) in intervals.iter().zip(greedy::place(intervals)) {
        assert_eq!(first % interval.alignment, interval.phase, "{name}");
        for piece in &interval.pieces {
            assert!(piece.column < interval.width, "{name}");
            let slot = slots.entry((interval.file as u8, first + piece.column));
            slot.or_default().push((piece.time.start, piece.time.end));
        }
    }
    for (slot, times) in &mut slots {
        times.sort_unstable();
        let overlap = times.windows(2).find(|pair| pair[0].1 > pair[1].0);
        assert_eq!(overlap, None, "{name}: slot {slot:?}");
    }
}

/// Checks all that must hold of any function, and returns its profile.
fn checked_profile(profiler: &mut Profiler, function: &Function) -> Profile {
    let name = &*function.name;
    let profile = profiler.profile(function).unwrap();
    for file in 0..3 {
        let [peak, greedy, allocated] =
            [profile.peak, profile.greedy, profile.allocated].map(|counts| each_file(counts)[file]);
        assert!(peak <= greedy, "{name}: {peak} live in {greedy}");
        assert!(peak <= allocated, "{name}: {peak} live of {allocated}");
    }

    let (code, ends) = profiler.solve(function.address.unwrap()).unwrap();
    let values = Values::new(&code, &ends, &upward::track(&code, &ends));
    for (point, downward) in profile
        .instructions
        .iter()
        .zip(peaks_downward(&code, &values))
    {
        assert_eq!(each_file(point.peak), downward, "{name}: {point:x?}");
    }
    let intervals = Intervals::new(&code, &values, profiler.image.target);
    check_placement(&intervals.all, name);
    let chains = chains::find(&code, &values).into_iter();
    let kept = chains.filter(|(chain, _)| chain.state != ChainState::Incompatible);
    let members: Vec<_> = kept.map(|(_, members)| members).collect();
    if !members.is_empty() {
        check_placement(&hints::merged(intervals, &values, &members), name);
    }
    profile
}
