//! The solver against a naive one that shares none of its ideas: no components and no set nodes.

use std::collections::{BTreeMap, BTreeSet};

use super::Solution;
use crate::graph::CallGraph;
use crate::program::{Figure, Function, FunctionId, Program, Source, TypeId};
use crate::target::Target;

fn program(functions: impl IntoIterator<Item = Function<'static>>) -> Program<'static> {
    let mut program = Program::new(Target::parse("gfx942").unwrap());
    program.functions.extend(functions);
    program
}

fn solve(program: &Program) -> Solution {
    Solution::new(program, CallGraph::possible(program))
}

fn random_program(rng: &mut fastrand::Rng) -> Program<'static> {
    let count = rng.u32(1..14);
    let (fan_out, pointers) = (rng.usize(1..4), rng.u8(..4));
    program((0..count).map(|index| {
        let mut figure = |max| Figure {
            exact: rng.u8(..12) > 0,
            ..Figure::exact(rng.u32(..max), Source::Info)
        };
        let (vgprs, agprs, sgprs, frame) = (figure(20), figure(3), figure(100), figure(500));
        let mut some = |most| {
            (0..rng.usize(..=most))
                .map(|_| FunctionId(rng.u32(..count)))
                .collect()
        };
        let (calls, listed) = (some(fan_out), some(2));
        let address_taken = rng.u8(..8) < pointers;
        let type_id = |rng: &mut fastrand::Rng| (rng.u8(..4) > 0).then(|| TypeId(rng.u32(..3)));
        Function {
            name: format!("f{index}").into(),
            is_kernel: index % 5 == 0,
            vgprs,
            agprs,
            sgprs,
            frame,
            uses_vcc: rng.u8(..8) == 0,
            dynamic_alloca: rng.u8(..30) == 0,
            calls,
            indirect_calls: Vec::from_iter((rng.u8(..6) == 0).then(|| type_id(rng))),
            declared_targets: (rng.u8(..20) == 0).then_some(listed),
            recursion_depth: (rng.u8(..10) == 0).then(|| rng.u32(1..9)),
            address_taken,
            exported: rng.u8(..12) < pointers,
            types: Vec::from_iter(type_id(rng).filter(|_| address_taken)),
            ..Function::default()
        }
    }))
}

fn naive_callees(program: &Program, caller: &Function) -> BTreeSet<usize> {
    let matching = |wanted: &dyn Fn(&Function) -> bool| -> Vec<FunctionId> {
        let callable = program.iter().filter(|(_, f)| !f.is_kernel && wanted(f));
        callable.map(|(id, _)| id).collect()
    };
    let mut callees = caller.calls.clone();
    match &caller.declared_targets {
        Some(listed) => callees.extend(listed),
        None => {
            for call in &caller.indirect_calls {
                let is_called = |id| {
                    program
                        .functions
                        .iter()
                        .any(|it| it.indirect_calls.contains(&Some(id)))
                };
                let is_cast = |f: &Function| !f.types.iter().copied().any(is_called);
                let fits =
                    |f: &Function| call.is_some_and(|id| is_cast(f) || f.types.contains(&id));
                let choices = [
                    matching(&|f| f.address_taken && fits(f)),
                    matching(&|f| f.address_taken || f.exported),
                    matching(&|_| true),
                ];
                callees.extend(
                    choices
                        .into_iter()
                        .find(|set| !set.is_empty())
                        .unwrap_or_default(),
                );
            }
        }
    }
    callees.into_iter().map(FunctionId::index).collect()
}

/// VGPRs, AGPRs, SGPRs, whether VGPRs are exact, VCC, stack, and whether the stack is unbounded.
type Figures = (u32, u32, u32, bool, bool, u64, bool);

fn naive_solve(program: &Program) -> Vec<Figures> {
    let all = &program.functions;
    let callees: Vec<_> = all.iter().map(|f| naive_callees(program, f)).collect();
    let closure = |callees: &[BTreeSet<usize>]| {
        let mut below = callees.to_vec();
        for _ in all {
            below = below
                .iter()
                .map(|set| {
                    set.iter()
                        .flat_map(|&g| &callees[g])
                        .chain(set)
                        .copied()
                        .collect()
                })
                .collect();
        }
        below
    };
    let below = closure(&callees);
    let stated = |f: &Function| {
        f.calls
            .iter()
            .chain(f.declared_targets.iter().flatten())
            .map(|id| id.index())
            .collect()
    };
    let surely_below = closure(&Vec::from_iter(all.iter().map(stated)));
    let is_counted = |f: usize| {
        let is_declared = |g: usize| all[g].recursion_depth.is_some();
        is_declared(f)
            || surely_below[f]
                .iter()
                .any(|&g| is_declared(g) && surely_below[g].contains(&f))
    };
    let cycle = |f: usize| -> Vec<usize> {
        below[f]
            .iter()
            .copied()
            .filter(|&g| below[g].contains(&f))
            .collect()
    };
    // Whether some function of the cycle of `f` can come back to itself, avoiding those that are `cut`.
    let recurses_without = |f: usize, cut: &dyn Fn(usize) -> bool| {
        let mut walkers: BTreeSet<_> = cycle(f).into_iter().filter(|&g| !cut(g)).collect();
        for _ in all {
            walkers = walkers
                .iter()
                .flat_map(|&g| &callees[g])
                .copied()
                .filter(|&g| !cut(g) && cycle(f).contains(&g))
                .collect();
        }
        !walkers.is_empty()
    };
    let depth = |f: usize| {
        let declared: Vec<_> = cycle(f)
            .into_iter()
            .filter_map(|g| Some((all[g].recursion_depth?, &all[g].name, g)))
            .collect();
        let &(largest, _, deepest) = declared.iter().max()?;
        if !recurses_without(f, &|g| g == deepest) {
            return Some(largest);
        }
        (!recurses_without(f, &|g| all[g].recursion_depth.is_some()))
            .then(|| declared.iter().map(|it| it.0).sum())
    };
    let depths: Vec<_> = (0..all.len()).map(depth).collect();
    let depth = |f: usize| depths[f];
    let mut stack = vec![0; all.len()];
    for f in (0..all.len()).cycle().take(all.len() * all.len()) {
        let members = Some(cycle(f)).filter(|c| !c.is_empty()).unwrap_or(vec![f]);
        let frames = members.iter().map(|&g| u64::from(all[g].frame.value));
        let own = match depth(f) {
            Some(depth) => {
                let others = members
                    .iter()
                    .filter(|&&g| !is_counted(g))
                    .map(|&g| u64::from(all[g].frame.value));
                u64::from(depth) * frames.max().unwrap() + others.sum::<u64>()
            }
            None if cycle(f).is_empty() => frames.sum(),
            None => members
                .iter()
                .zip(frames)
                .map(|(&g, frame)| frame * u64::from(all[g].recursion_depth.unwrap_or(1)))
                .sum(),
        };
        let exits = members
            .iter()
            .flat_map(|&g| &callees[g])
            .filter(|g| !members.contains(g));
        stack[f] = own + exits.map(|&g| stack[g]).max().unwrap_or(0);
    }
    (0..all.len())
        .map(|f| {
            let reach = || below[f].iter().copied().chain([f]);
            let peak = |of: fn(&Function) -> u32| reach().map(|g| of(&all[g])).max().unwrap();
            (
                peak(|g| g.vgprs.value),
                peak(|g| g.agprs.value),
                peak(|g| g.sgprs.value),
                reach().all(|g| all[g].vgprs.exact),
                reach().any(|g| all[g].uses_vcc),
                stack[f],
                reach()
                    .any(|g| all[g].dynamic_alloca || below[g].contains(&g) && depth(g).is_none()),
            )
        })
        .collect()
}

fn figures(solution: &Solution, id: FunctionId) -> Figures {
    let usage = solution.usage(id);
    (
        usage.vgprs.value,
        usage.agprs.value,
        usage.sgprs.value,
        usage.vgprs.exact,
        usage.uses_vcc,
        usage.stack.bytes,
        usage.recursion.or(usage.dynamic_alloca).is_some(),
    )
}

fn shuffled(original: &Program<'static>, rng: &mut fastrand::Rng) -> Program<'static> {
    let mut order: Vec<_> = (0..original.functions.len()).collect();
    rng.shuffle(&mut order);
    program(order.iter().map(|&old| {
        let mut function = original.functions[old].clone();
        let listed = function.declared_targets.iter_mut().flatten();
        for id in function.calls.iter_mut().chain(listed) {
            id.0 = order.iter().position(|&old| old == id.index()).unwrap() as u32;
        }
        rng.shuffle(&mut function.calls);
        function
    }))
}

#[test]
fn agrees_with_a_naive_solver() {
    for seed in 0..600 {
        let program = random_program(&mut fastrand::Rng::with_seed(seed));
        let solution = solve(&program);
        let found: Vec<_> = program
            .iter()
            .map(|(id, _)| figures(&solution, id))
            .collect();
        assert_eq!(found, naive_solve(&program), "seed {seed}");
    }
}

#[test]
fn input_order_changes_neither_figures_nor_reasons() {
    let by_name = |program: &Program| -> BTreeMap<_, _> {
        let solution = solve(program);
        let name = |id: Option<FunctionId>| id.map(|id| program[id].name.to_string());
        program
            .iter()
            .map(|(id, _)| {
                let usage = solution.usage(id);
                let reasons = [
                    usage.vgprs.set_by,
                    usage.stack.largest_frame.set_by,
                    usage.recursion,
                ];
                (name(Some(id)), (figures(&solution, id), reasons.map(name)))
            })
            .collect()
    };
    for seed in 0..600 {
        let rng = &mut fastrand::Rng::with_seed(seed);
        let program = random_program(rng);
        assert_eq!(
            by_name(&program),
            by_name(&shuffled(&program, rng)),
            "seed {seed}"
        );
    }
}

#[test]
fn reasons_are_reachable_and_real_paths_exist() {
    fn path_sums(program: &Program, path: &mut Vec<usize>, sums: &mut BTreeSet<u64>) {
        let frames = path
            .iter()
            .map(|&f| u64::from(program.functions[f].frame.value));
        sums.insert(frames.sum());
        for callee in naive_callees(program, &program.functions[*path.last().unwrap()]) {
            if !path.contains(&callee) {
                path.push(callee);
                path_sums(program, path, sums);
                path.pop();
            }
        }
    }
    for seed in 0..300 {
        let program = random_program(&mut fastrand::Rng::with_seed(seed));
        let solution = solve(&program);
        for (id, _) in program.iter().filter(|_| program.functions.len() < 9) {
            let peak = solution.usage(id).vgprs;
            if let Some(reason) = peak.set_by {
                assert_eq!(program[reason].vgprs.value, peak.value);
                assert!(solution.graph.reach(vec![id]).contains(reason.into()));
            }
            let mut sums = BTreeSet::new();
            path_sums(&program, &mut vec![id.index()], &mut sums);
            assert!(sums.contains(&solution.real_path(id)), "seed {seed}");
        }
    }
}

const MILLION: u32 = 1_000_000;

fn million(last_calls: Option<FunctionId>) -> Program<'static> {
    program((1..=MILLION).map(|next| Function {
        vgprs: Figure::exact(if next == MILLION { 77 } else { 8 }, Source::Info),
        frame: Figure::exact(16, Source::Info),
        calls: Vec::from_iter((next < MILLION).then_some(FunctionId(next)).or(last_calls)),
        ..Function::default()
    }))
}

#[test]
fn solves_a_chain_of_a_million() {
    let (vgprs, .., stack, unbounded) = figures(&solve(&million(None)), FunctionId(0));
    assert_eq!((vgprs, stack, unbounded), (77, 16_000_000, false));
}

#[test]
fn solves_a_ring_of_a_million() {
    let solution = solve(&million(Some(FunctionId(0))));
    let (vgprs, .., stack, unbounded) = figures(&solution, FunctionId(MILLION / 2));
    assert_eq!((vgprs, stack, unbounded), (77, 16_000_000, true));
}

#[test]
fn shared_indirect_targets_cost_one_edge_each() {
    let program = program((0..2000).map(|_| Function {
        address_taken: true,
        indirect_calls: vec![None],
        ..Function::default()
    }));
    assert_eq!(CallGraph::possible(&program).edges.edge_count(), 4000);
}
