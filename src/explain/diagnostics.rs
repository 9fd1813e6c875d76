//! The verdict for a kernel that only an assert, abort or printf routine holds back.
//!
//! Such a routine hardly ever runs, yet every wave is allocated its registers. A function is assumed to be one if its
//! name has a word of `ROUTINES` and is reserved or has at most one more word: `__assert_fail`, `__ockl_printf_begin` and
//! `Kokkos::abort` are, and `solve_with_early_abort` is not. A wrong guess costs little, since the verdict names the function.

use crate::graph::Node;
use crate::names;
use crate::plan::{Analysis, Plan};
use crate::program::{Kernel, Resource};
use crate::report::why::{Verdict, VerdictKind};
use crate::solve::Usage;
use crate::target::Demand;

const ASSERT: &str = "-DNDEBUG removes asserts";
const ABORT: &str = "`__builtin_trap()` in its place stops a kernel too, and needs no registers";
const PRINT: &str = "leave the printing out of a release build";

/// A word of a routine's own name, and how to do without the routine.
const ROUTINES: [(&str, &str); 7] = [
    ("assert", ASSERT),
    ("assertfail", ASSERT),
    ("abort", ABORT),
    ("printf", PRINT),
    ("fprintf", PRINT),
    ("vprintf", PRINT),
    (
        "hostcall",
        "asserts and printf call it, and -DNDEBUG removes asserts",
    ),
];

pub(super) struct WithoutDiagnostics<'a> {
    analysis: &'a Analysis<'a>,
    /// Indexed by function: for a diagnostic routine, the advice on how to remove it.
    cures: Vec<Option<&'static str>>,
    /// Each component's resource usage without the diagnostic routines. Empty if the program has no such routine.
    usages: Vec<Usage>,
}

impl<'a> WithoutDiagnostics<'a> {
    pub fn new(analysis: &'a Analysis<'a>) -> Self {
        let functions = analysis.program.functions.iter();
        let cures =
            functions.map(|function| (!function.is_kernel).then(|| cure_for(&function.name))?);
        let mut without = Self {
            analysis,
            cures: cures.collect(),
            usages: Vec::new(),
        };
        if without.cures.iter().any(Option::is_some) {
            let is_routine = |node| without.cure(node).is_some();
            without.usages = analysis
                .solution
                .usages_without(&analysis.program, is_routine);
        }
        without
    }

    fn cure(&self, node: Node) -> Option<&'static str> {
        self.cures[self.analysis.solution.graph.function(node)?.index()]
    }

    /// Advice to remove the diagnostic routines. `None` unless the kernel would gain a wave by that.
    pub fn verdict(&self, kernel: &Kernel, plan: &Plan) -> Option<Verdict> {
        let Analysis {
            program, solution, ..
        } = self.analysis;
        let (target, launch, root) = (
            program.target,
            kernel.real_launch(),
            Node::from(kernel.function),
        );
        let without = self.usages.get(solution.components.of(root).index())?;
        let waves_of = |usage: &Usage| {
            let extra_sgprs = target.extra_sgprs(usage.uses_vcc, usage.uses_flat_scratch);
            let demand = Demand {
                total_vgprs: target.total_vgprs(usage.vgprs.value, usage.agprs.value),
                total_sgprs: usage.sgprs.value.saturating_add(extra_sgprs),
                ..plan.after.demand()
            };
            target.occupancy(demand, launch).waves
        };
        let (with, waves) = (solution.usage(root), waves_of(without));
        if waves <= waves_of(with) || waves <= plan.occupancy(target, launch).waves {
            return None;
        }
        let mut lowered = vec![Resource::Vgprs, Resource::Agprs, Resource::Sgprs];
        lowered.retain(|&file| without.peak(file).value < with.peak(file).value);
        let mut chains = lowered
            .iter()
            .flat_map(|&file| solution.chain_behind(file, root));
        let (routine, cure) =
            chains.find_map(|node| Some((solution.graph.function(node)?, self.cure(node)?)))?;

        let name = names::readable(&program[routine].name);
        let message = format!(
            "only `{name}` and what it calls hold it back: without calls to such routines it would have at least {waves} waves"
        );
        let saving = |&file: &Resource| {
            format!(
                "{} {} instead of {}",
                without.peak(file).value,
                file.title(),
                with.peak(file).value
            )
        };
        let savings = Vec::from_iter(lowered.iter().map(saving)).join(", ");
        Some(Verdict {
            notes: vec![
                format!("the rest of its code needs {savings}"),
                cure.to_owned(),
            ],
            ..Verdict::new(VerdictKind::RemoveDiagnostics, waves, message)
        })
    }
}

fn cure_for(symbol: &str) -> Option<&'static str> {
    // Most symbols have none of the words, and need not be demangled.
    let symbol_in_lower_case = symbol.to_ascii_lowercase();
    ROUTINES
        .iter()
        .find(|(word, _)| symbol_in_lower_case.contains(word))?;
    let name = names::own_name(symbol).to_ascii_lowercase();
    let words = Vec::from_iter(name.split('.').next()?.split('_'));
    let mut candidates = ROUTINES
        .iter()
        .filter(|_| name.starts_with("__") || words.len() <= 2);
    let routine = candidates.find(|(word, _)| words.contains(word));
    routine.map(|&(_, cure)| cure)
}
