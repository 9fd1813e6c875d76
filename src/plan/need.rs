//! What a kernel requires, in the terms of its GPU and code object version.

use super::registers::CountsToAllocate;
use super::{Allocation, HiddenNeed, Share};
use crate::program::{FunctionId, Kernel, Program};
use crate::solve::{Growth, Solution, Usage};
use crate::target::Wave;

/// The bytes that LLVM reserves for a stack of unknown size in code object v4, which has no dynamic-stack flag.
pub(crate) const ASSUMED_STACK: u64 = 16_384;

/// The most stack that HIP 5.6 to 6.2 give a kernel that has the dynamic-stack flag, whatever its fixed size. One
/// version of the OpenMP plugin gives such a kernel exactly this much.
pub(crate) const CLAMPED_STACK: u64 = 16_384;

/// The most that a compiler adds to a leaf's frame beyond its accesses: one slot, padded to the stack's alignment.
const SPARE_SLOT: u64 = 16;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Need {
    pub calls: bool,
    pub wave: Wave,
    /// Architectural VGPRs alone.
    pub vgprs: u32,
    pub vgprs_exact: bool,
    pub agprs: u32,
    pub agprs_exact: bool,
    /// The function whose indexed register accesses may reach `vgprs`, though no instruction names that many.
    pub indexed_vgprs: Option<FunctionId>,
    /// A function that may use more registers than these counts.
    pub uncovered_registers: Option<FunctionId>,
    pub numbered_sgprs: u32,
    /// The SGPR total, including VCC, flat scratch and the XNACK mask.
    pub sgprs: u32,
    /// Whether `sgprs` is what the hardware fills at launch, since the code needs fewer.
    pub sgprs_are_preloaded: bool,
    pub scratch: u64,
    /// The stack needed to recurse once, if that exceeds both `scratch` and the runtime's stack. Otherwise 0.
    pub first_recursion: u64,
    /// Whether `scratch` was cut down to the target's limit.
    pub capped: bool,
    /// Whether no fixed stack size is known to be enough.
    pub open_ended: bool,
    /// Whether the kernel needs the dynamic-stack flag. Never set for code object v4, which has no such flag.
    pub dynamic_stack: bool,
    /// A function whose frame is a lower bound that the compiler's allocation does not cover.
    pub uncovered_frame: Option<FunctionId>,
    /// The address at which the kernel's link-time LDS variables end. Zero if the kernel reaches none.
    pub lds: u64,
    /// Whether the kernel shows signs of LDS that is sized at launch.
    pub dynamic_lds: bool,
    pub named_barriers: u64,
    pub hidden: HiddenNeed,
}

impl Need {
    pub(super) fn new(
        program: &Program,
        kernel: &Kernel,
        usage: &Usage,
        evident: &Solution,
        share: &Share,
        before: &Allocation,
    ) -> Self {
        let target = program.target;
        let wave = kernel.launch.wave;
        let counts = CountsToAllocate::new(program, kernel, usage, before);
        let stack = StackNeed::new(program, kernel, usage, evident, before);
        // Without architected flat scratch, the wave's scratch offset arrives in one more SGPR.
        let offset_sgpr =
            (stack.bytes > 0 || stack.open_ended) && !target.architected_flat_scratch();
        let preloaded_sgprs = before.granted.preloaded_sgprs + u32::from(offset_sgpr);
        // If the kernel preloads arguments, require every preloaded SGPR: firmware writes them even past the
        // allocation, into the next wave's registers. Otherwise cap the count at the current allocation, because
        // compilers omit preloaded SGPRs that no instruction names. The count then limits tightening but raises
        // nothing.
        let preloaded_sgprs = match kernel.granted {
            Some(granted) if !granted.preloads_arguments => {
                preloaded_sgprs.min(before.sgprs(target))
            }
            _ => preloaded_sgprs,
        };
        let extra_sgprs = target.extra_sgprs(usage.uses_vcc, usage.uses_flat_scratch);
        let used_sgprs = counts.numbered_sgprs.saturating_add(extra_sgprs);
        // Without hidden arguments, the note cannot record dynamic LDS. But a kernel that accesses LDS and has no fixed
        // LDS can only be using dynamic LDS.
        let has_unmarked_lds =
            program[kernel.function].addresses_lds && before.largest_lds() == 0 && share.lds == 0;
        Self {
            calls: program[kernel.function].calls_anything(),
            wave,
            vgprs: counts.vgprs.max(before.granted.preloaded_vgprs),
            vgprs_exact: usage.vgprs.exact,
            agprs: counts.agprs,
            agprs_exact: usage.agprs.exact,
            indexed_vgprs: counts.indexed,
            uncovered_registers: counts.unbounded,
            numbered_sgprs: counts.numbered_sgprs,
            // Take the maximum, without adding the extra SGPRs (VCC and the like) to the preloaded count: a preloaded
            // register that the code never names can safely double as VCC.
            sgprs: used_sgprs.max(preloaded_sgprs),
            sgprs_are_preloaded: preloaded_sgprs > used_sgprs,
            scratch: stack.bytes.min(stack.cap),
            first_recursion: stack.first_recursion.min(stack.cap),
            capped: stack.bytes > stack.cap,
            open_ended: stack.open_ended,
            dynamic_stack: stack.dynamic_stack,
            uncovered_frame: stack.uncovered_frame,
            lds: share.lds,
            dynamic_lds: share.has_dynamic_lds
                || program[kernel.function].split.has_dynamic_lds
                || before
                    .notes
                    .iter()
                    .any(|note| note.dynamic_lds || note.has_lds_argument)
                || has_unmarked_lds,
            named_barriers: share.named_barriers,
            hidden: HiddenNeed::new(program, kernel, usage, share),
        }
    }

    /// This need with each register count raised to its ceiling, for use when the compiler's allocation is discarded.
    pub(super) fn at_ceilings(&self, usage: &Usage) -> Self {
        let more_sgprs = usage.open.sgprs.value.saturating_sub(self.numbered_sgprs);
        Self {
            vgprs: self.vgprs.max(usage.open.vgprs.value),
            agprs: self.agprs.max(usage.open.agprs.value),
            sgprs: self.sgprs.saturating_add(more_sgprs),
            ..*self
        }
    }
}

struct StackNeed {
    /// The stack size, including any `ASSUMED_STACK`, before `cap` is applied.
    bytes: u64,
    /// The most stack to allocate: the target's limit or, if larger, the stack that the kernel needs in any case.
    cap: u64,
    first_recursion: u64,
    open_ended: bool,
    dynamic_stack: bool,
    uncovered_frame: Option<FunctionId>,
}

impl StackNeed {
    fn new(
        program: &Program,
        kernel: &Kernel,
        usage: &Usage,
        evident: &Solution,
        before: &Allocation,
    ) -> Self {
        let (target, wave) = (program.target, kernel.launch.wave);
        // An allocation below the stack's lower bound cannot cover an inexact frame. Nor can one that equals the bound
        // and has the dynamic-stack flag: kdlink writes that for an unknown frame, while a compiler adds a spare slot.
        let outgrows_allocation = usage
            .stack
            .bytes
            .saturating_add(before.dynamic_stack().into())
            > before.scratch().into();
        // Take the dynamic-stack flag as a sign of an uncounted frame: for a call through a weak alias or a cast, LLVM
        // 19 omits the callee's frame and sets the flag. Recursion sets it too, so trust a recursive kernel if only one
        // frame is inexact and the allocation is well over the lower bound, a sign that LLVM counted that frame.
        let has_counted_more =
            u64::from(before.scratch()) > usage.stack.bytes.saturating_add(SPARE_SLOT);
        let may_have_skipped = before.dynamic_stack()
            && (usage.recursion.is_none() || usage.open.has_other_frames || !has_counted_more);
        let uncovered_frame = usage
            .unseen
            .frame
            .or(usage.open.frame.filter(|_| outgrows_allocation))
            .or(usage.maybe_skipped_frame.filter(|_| may_have_skipped));
        let open_ended = usage
            .recursion
            .or(usage.dynamic_alloca)
            .or(uncovered_frame)
            .is_some();
        let has_flag = target.version.has_dynamic_stack_flag();

        let allowance = if open_ended && !has_flag {
            ASSUMED_STACK
        } else {
            0
        };
        let bytes = usage.stack.bytes.saturating_add(allowance);
        let dynamic_stack =
            has_flag && (open_ended || usage.open.frame.is_some() && before.dynamic_stack());
        let limit = if dynamic_stack {
            target.max_scratch_with_dynamic_stack(wave)
        } else {
            target.max_scratch(wave)
        };
        let real_path = evident.real_path(kernel.function);
        let cap = usage.stack.irreducible.max(real_path).max(limit.into());

        // Guessed pointer targets can create false cycles, so reserve stack only for recursion found without them.
        let recursion = evident.growing_path(kernel.function, Growth::Recursion);
        let first_recursion = recursion.map_or(0, |path| {
            // An inexact frame in a callee of the cycle may fill the whole allocation. So add one trip round the cycle
            // to an allocation that cannot include that trip: one from a relocatable object, or one smaller than
            // `path`.
            let (trip, allocated) = (
                evident.usage(kernel.function).trip_above_open_frame,
                u64::from(before.scratch()),
            );
            let lacks_trip = !program.units.is_empty() || allocated < path.bytes;
            if trip > 0 && lacks_trip && uncovered_frame.is_none() {
                path.bytes.max(allocated.saturating_add(trip))
            } else {
                path.bytes
            }
        });
        let given = bytes.max(u64::from(program.runtime_stack) * u64::from(dynamic_stack));

        Self {
            bytes,
            cap,
            first_recursion: if first_recursion > given {
                first_recursion
            } else {
                0
            },
            open_ended,
            dynamic_stack,
            uncovered_frame,
        }
    }
}
