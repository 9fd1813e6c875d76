//! From a solved call graph to what each kernel's descriptor and note should say.
//!
//! A [`Need`] is what a kernel requires. A shortfall is where its descriptor gives less. An
//! [`Allocation`] is the descriptor and note that give enough.
//!
//! | File | Job |
//! | --- | --- |
//! | `users`, `layout` | The kernels of each LDS variable; its address, or a named barrier's id |
//! | `need` | What a kernel requires |
//! | `registers` | Its register counts, where some are only lower bounds |
//! | `hidden` | The hidden arguments that it must declare |
//! | `shortfall` | Where its descriptor gives less |
//! | `allocation`, `raise` | Its descriptor and note entries, and how they grow to cover the need |

mod allocation;
mod hidden;
mod layout;
mod need;
mod raise;
mod registers;
mod shortfall;
mod users;

pub(crate) use allocation::Allocation;
pub(crate) use hidden::HiddenNeed;
pub(crate) use layout::{Layout, Share};
pub(crate) use need::{ASSUMED_STACK, CLAMPED_STACK, Need};

use crate::graph::CallGraph;
use crate::parallel;
use crate::program::{Excess, Kernel, Program, Resource, SplitKernel};
use crate::solve::{Solution, Usage};
use crate::target::{Demand, Launch, Occupancy, Target};

/// A program with its propagated resource usage and a plan for each descriptor. Every command works from one.
pub(crate) struct Analysis<'a> {
    pub program: Program<'a>,
    /// Resource usage propagated over every call that may happen. Descriptors are sized from this.
    pub solution: Solution,
    /// Usage propagated without guessed pointer targets, to tell which faults are proven. `None` with no indirect call.
    pub evident: Option<Solution>,
    pub layout: Layout,
    /// The needs and the corrected descriptor of each kernel, in the order of `program.kernels`.
    pub plans: Vec<Plan>,
}

pub(crate) struct Plan {
    pub need: Need,
    pub shortfalls: Vec<Excess>,
    pub before: Allocation,
    pub after: Allocation,
    pub policy: Policy,
}

/// How kdlink may change the register counts and sizes in a kernel's descriptor.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Policy {
    Keep,
    Raise,
    /// Raise what is too small, and lower what is too large if the needs of the kernel and all its callees are exact.
    Tighten,
}

impl<'a> Analysis<'a> {
    pub fn new(program: Program<'a>, policy: impl Fn(&Kernel) -> Policy + Sync) -> Self {
        let solution = Solution::new(&program, CallGraph::possible(&program));
        let has_guesses = solution.graph.has_indirect_calls();
        let evident = has_guesses.then(|| Solution::new(&program, CallGraph::evident(&program)));
        let layout = Layout::new(&program, &solution);
        let plans = parallel::map(program.kernels.len(), |index| {
            let kernel = &program.kernels[index];
            Plan::new(
                &program,
                &solution,
                evident.as_ref().unwrap_or(&solution),
                kernel,
                &layout.shares[index],
                policy(kernel),
            )
        });
        Self {
            program,
            solution,
            evident,
            layout,
            plans,
        }
    }

    pub fn kernels(&self) -> impl Iterator<Item = (&Kernel<'a>, &Plan)> {
        self.program.kernels.iter().zip(&self.plans)
    }
}

impl Plan {
    pub fn new(
        program: &Program,
        solution: &Solution,
        evident: &Solution,
        kernel: &Kernel,
        share: &Share,
        policy: Policy,
    ) -> Self {
        let target = program.target;
        let usage = solution.usage(kernel.function);
        let before = Allocation::of(kernel, target);
        let need = Need::new(program, kernel, usage, evident, share, &before);
        let shortfalls = shortfall::find(&need, &before, target);
        let as_written = !need.calls && shortfalls.is_empty() && kernel.granted.is_some();
        let start = without_guesses(
            &before,
            program[kernel.function].split,
            usage,
            &need,
            target,
        );
        let is_left_to_runtime = |shortfall: &Excess| {
            shortfall.field == Resource::Scratch
                && before.dynamic_stack()
                && shortfall.needed <= program.runtime_stack.into()
        };
        let keeps_compilers = program[kernel.function].split.is_whole
            && shortfalls.iter().all(is_left_to_runtime)
            && need.first_recursion <= before.scratch().into();
        let after = match policy {
            _ if as_written => before.clone(),
            Policy::Keep => before.clone(),
            Policy::Tighten if need.calls && usage.is_exact() => before
                .emptied(target)
                .without_hidden(HiddenNeed::needless(usage))
                .raised(&need, target),
            // Clear the dynamic-stack flag if the stack size is exact and one of these holds: tightening was asked for;
            // the compiler set the flag for a recursion whose depth the manifest declares; or the stack is so large
            // that the flag would make some runtimes give less than the fixed size.
            _ if usage.stack.exact
                && !need.open_ended
                && (policy == Policy::Tighten
                    || usage.cycle.is_some()
                    || need.scratch > CLAMPED_STACK) =>
            {
                start.with_fixed_stack().raised(&need, target)
            }
            _ if keeps_compilers => before.clone(),
            _ => start.raised(&need, target),
        };
        Self {
            need,
            shortfalls,
            before,
            after,
            policy,
        }
    }

    /// The occupancy with the corrected descriptor. The compiler pads the register counts of a kernel that LDS limits,
    /// which makes registers look like the limiter. So the padding is ignored unless it costs a wave.
    pub fn occupancy(&self, target: Target, launch: Launch) -> Occupancy {
        let given = self.after.demand();
        let unpadded = Demand {
            total_vgprs: given
                .total_vgprs
                .min(target.total_vgprs(self.need.vgprs, self.need.agprs)),
            total_sgprs: given.total_sgprs.min(self.need.sgprs),
            ..given
        };
        let [given, unpadded] = [given, unpadded].map(|demand| target.occupancy(demand, launch));
        if given.waves == unpadded.waves {
            unpadded
        } else {
            given
        }
    }
}

/// Removes what the compiler reserved for callees in other modules, if those callees' real needs are now known. The
/// compiler guessed only because `kdlink cc` split the program, so a whole-program compile has no such reserve.
fn without_guesses(
    before: &Allocation,
    kernel: SplitKernel,
    usage: &Usage,
    need: &Need,
    target: Target,
) -> Allocation {
    let mut left = before.clone();
    if kernel.guessed_registers && usage.open.registers.is_none() && usage.unknown.is_none() {
        let mut lowered = before
            .clone()
            .without_registers(target)
            .with_registers(&need.at_ceilings(usage), target);
        let too_many_waves = kernel.most_waves.map(|waves| waves.saturating_add(1));
        if let Some(too_few) =
            too_many_waves.and_then(|waves| target.vgprs_for_waves(waves, need.wave))
        {
            let padded =
                target.vgprs_in_blocks(target.vgpr_blocks(too_few + 1, need.wave), need.wave);
            lowered.granted.total_vgprs = lowered
                .granted
                .total_vgprs
                .max(padded.min(before.granted.total_vgprs));
        }
        if lowered.granted.total_vgprs <= before.granted.total_vgprs {
            left = lowered;
        }
    }
    if kernel.guessed_stack && usage.stack.exact && !need.open_ended {
        left = left.without_stack();
    }
    left.without_hidden(HiddenNeed::needless(usage).when(kernel.guessed_hidden_arguments))
}
