//! A function's frame, from what it does with the stack pointer.
//!
//! The stack grows upward from `s32`. A callee that makes calls raises `s32` by its frame size, and a kernel that makes
//! calls sets `s32` to its frame size, so both sizes are exact. Any other function leaves `s32` alone and uses the
//! memory from `s32` up. Its frame ends with its highest access if all are at constant offsets, as spills are. If a
//! stack address has any other use, as an array's does, the highest access gives only a lower bound.

use std::collections::BTreeMap;

use super::stack_event::{Addressing, StackEvent};
use super::trace::Trace;
use crate::image::KernelSite;
use crate::isa::Uses;
use crate::program::{Figure, Source};
use crate::target::Wave;

/// The smallest non-empty frame, in bytes.
const SMALLEST: u32 = 4;
/// Stands for the callee of an indirect call in [`Frame::arguments`].
pub(super) const INDIRECT: u64 = u64::MAX;

/// What is known of the function apart from its trace.
pub(super) struct FrameContext<'i> {
    pub kernel: Option<&'i KernelSite<'i>>,
    pub uses: Uses,
    /// The function's wave size. `None` if it could be either 32 or 64.
    pub wave: Option<Wave>,
    pub addressing: Option<Addressing>,
    /// Whether the function starts like a compiled callee, so that `s32` is sure to be a stack pointer.
    pub has_prologue: bool,
    /// Whether every instruction that the function can execute was decoded and analysed.
    pub complete: bool,
    /// The frame size that `.stack_sizes` records for the function.
    pub recorded: Option<u32>,
    /// Whether another function shares this code, and the other's `.stack_sizes` entry may be lost.
    pub is_partly_recorded: bool,
}

#[derive(Default)]
pub(super) struct Frame {
    pub size: Figure,
    pub dynamic_alloca: bool,
    /// By callee address, the bytes of stack arguments that the function stores. They lie in the callee's frame.
    pub arguments: BTreeMap<u64, u32>,
}

impl Frame {
    pub fn of(trace: &Trace, context: &FrameContext) -> Self {
        let unit = StackUnit::of(context);
        let alloca_start = alloca_start(trace, context, unit);
        let reaches = || {
            let events = trace.stack.iter();
            events
                .filter(|&&(_, event)| !is_in_alloca(event, alloca_start, trace))
                .map(|&(address, event)| (address, reach(event, unit.wave)))
        };
        let accessed = reaches().map(|(_, bytes)| bytes).max().unwrap_or(0);
        let traced = match context.kernel {
            Some(kernel) => TracedFrame::of_kernel(kernel, trace, context, unit, accessed),
            None => TracedFrame::of_callee(trace, context, unit, accessed),
        };
        let arguments = match traced
            .raised
            .filter(|&raised| unit.is_known && accessed > raised)
        {
            Some(raised) => arguments(trace, raised, reaches()),
            None => BTreeMap::new(),
        };
        let mut size = Figure {
            exact: traced.exact && context.complete,
            ..Figure::exact(traced.size, Source::Code)
        };
        if let Some(recorded) = context.recorded {
            // `.stack_sizes` omits the padding for an over-aligned local, so it is a lower bound if the code realigns.
            size.merge(Figure {
                exact: size.exact || !trace.seen.realigns_stack && !context.is_partly_recorded,
                ..Figure::exact(recorded, Source::StackSizes)
            });
        }
        Self {
            size,
            dynamic_alloca: traced.dynamic_alloca,
            arguments,
        }
    }
}

#[derive(Clone, Copy)]
struct StackUnit {
    wave: Wave,
    /// How far the stack pointer moves for each byte of one lane.
    scale: u32,
    is_known: bool,
}

impl StackUnit {
    /// The stack pointer's unit in this function. If unknown, wave64 and buffer addressing are assumed. That is the
    /// largest scale, so a frame that is divided by it is a lower bound.
    fn of(context: &FrameContext) -> Self {
        let wave = context.wave.unwrap_or(Wave::W64);
        Self {
            wave,
            scale: context.addressing.unwrap_or(Addressing::Buffer).scale(wave),
            is_known: match context.addressing {
                Some(Addressing::Buffer) => context.wave.is_some(),
                other => other.is_some(),
            },
        }
    }
}

/// A frame as the trace alone shows it, in bytes of one lane.
struct TracedFrame {
    /// How far the function raises the stack pointer, if it does.
    raised: Option<u32>,
    size: u32,
    exact: bool,
    dynamic_alloca: bool,
}

impl TracedFrame {
    /// Works out a kernel's frame. `accessed` is the end of the highest stack access at a constant offset.
    fn of_kernel(
        kernel: &KernelSite,
        trace: &Trace,
        context: &FrameContext,
        unit: StackUnit,
        accessed: u32,
    ) -> Self {
        let uses = context.uses;
        let first = kernel_level(kernel, trace, context, unit);
        let moves = leaves_level(trace, first);
        let raised = first.map(|level| level / unit.scale);
        let dynamic_alloca = raised.is_some() && moves && kernel.granted.scratch_enabled;
        let is_fixed = uses.any(Uses::SCRATCH) && !kernel.granted.dynamic_stack;
        Self {
            raised,
            size: raised.unwrap_or(accessed.max(if is_fixed { SMALLEST } else { 0 })),
            exact: match raised {
                Some(_) => dynamic_alloca || !moves,
                // These accesses may miss scratch that the author declared, so only a larger size can be exact.
                None if accessed > kernel.granted.scratch => {
                    !trace.seen.stack_escapes && !uses.any(Uses::FLAT)
                }
                None => accessed == 0 && !may_touch_scratch(kernel, uses),
            },
            dynamic_alloca,
        }
    }

    fn of_callee(trace: &Trace, context: &FrameContext, unit: StackUnit, accessed: u32) -> Self {
        let calls = trace.calls_by_convention;
        // A hand-written subroutine may use s32 for anything. So s32 is taken for the stack pointer
        // only in a function that calls, looks compiled, or may touch scratch.
        let touches_memory = Uses::SCRATCH | Uses::BUFFER_S0 | Uses::FLAT;
        let is_pointer = calls || context.has_prologue || context.uses.any(touches_memory);
        let raised = levels(trace)
            .max()
            .filter(|_| is_pointer)
            .map(|level| level / unit.scale);
        let dynamic_alloca = (is_pointer && has_event(trace, StackEvent::Grown))
            || (raised.is_some() && has_event(trace, StackEvent::Overwritten));
        let uses_stack = is_pointer && trace.seen.reads_stack_pointer;
        let is_scaled = |event| matches!(event, StackEvent::Access { base, .. } if base != 0);
        let is_all_seen = !trace.seen.stack_escapes
            && !trace.seen.realigns_stack
            && !dynamic_alloca
            && !has_event(trace, StackEvent::Absolute)
            && (unit.is_known || !trace.stack_events().any(is_scaled));
        let (size, exact) = match raised {
            // A leaf that is short of registers may point s32 at one of its objects for a moment. Accesses past the
            // raised s32 reveal this case, so they give the frame size instead.
            Some(raised) if !calls && accessed > raised => (accessed, is_all_seen),
            Some(raised) => (raised, unit.is_known),
            None if uses_stack && (is_all_seen || context.recorded.is_some()) => {
                (accessed, is_all_seen)
            }
            None if uses_stack => (accessed.max(SMALLEST), false),
            None => (
                0,
                !has_event(trace, StackEvent::Absolute) && !dynamic_alloca,
            ),
        };
        Self {
            raised,
            size,
            exact,
            dynamic_alloca,
        }
    }
}

fn has_event(trace: &Trace, wanted: StackEvent) -> bool {
    trace.stack_events().any(|event| event == wanted)
}

/// The values to which the stack pointer is raised, in the order of the code.
fn levels(trace: &Trace) -> impl Iterator<Item = u32> {
    trace.stack_events().filter_map(|event| match event {
        StackEvent::Set(level) => Some(level),
        _ => None,
    })
}

/// The first value of a kernel's stack pointer, if it has one. In a kernel that calls nothing, s32 is assumed to be an
/// ordinary register, unless s32 starts at the frame size that the compiler stated and an `alloca` then moves s32.
fn kernel_level(
    kernel: &KernelSite,
    trace: &Trace,
    context: &FrameContext,
    unit: StackUnit,
) -> Option<u32> {
    let first = levels(trace).next()?;
    let granted = kernel.granted;
    let stated = context
        .recorded
        .or(granted.dynamic_stack.then_some(granted.scratch));
    let has_alloca =
        first > 0 && stated == Some(first / unit.scale) && leaves_level(trace, Some(first));
    (trace.calls_by_convention || has_alloca).then_some(first)
}

fn leaves_level(trace: &Trace, level: Option<u32>) -> bool {
    has_event(trace, StackEvent::Overwritten) || levels(trace).any(|other| Some(other) != level)
}

/// The level of the stack pointer at which the frame ends and the first `alloca` starts.
fn alloca_start(trace: &Trace, context: &FrameContext, unit: StackUnit) -> Option<u32> {
    let level = match context.kernel {
        Some(kernel) => kernel_level(kernel, trace, context, unit),
        None => levels(trace).max(),
    }?;
    // A leaf may use s32 as a temporary, so its level counts as the frame's end only if `.stack_sizes` agrees.
    let is_frame = context.kernel.is_some()
        || trace.calls_by_convention
        || context.recorded == Some(level / unit.scale);
    let grows = has_event(trace, StackEvent::Grown)
        || is_frame && has_event(trace, StackEvent::Overwritten);
    grows.then_some(level)
}

/// Whether an event accesses an `alloca`, which is no part of any frame. Any access from `alloca_start` up does, unless
/// it may store a callee's argument. An argument's address is constant only while the stack pointer's level is known.
fn is_in_alloca(event: StackEvent, alloca_start: Option<u32>, trace: &Trace) -> bool {
    let StackEvent::Access {
        base,
        is_level_known,
        ..
    } = event
    else {
        return false;
    };
    let may_be_argument = trace.calls_by_convention && is_level_known;
    !may_be_argument && alloca_start.is_some_and(|start| i64::from(base) >= start.into())
}

/// How many bytes of stack an event shows to be in use.
pub(super) fn reach(event: StackEvent, wave: Wave) -> u32 {
    let StackEvent::Access {
        addressing,
        base,
        end,
        ..
    } = event
    else {
        return 0;
    };
    let end = i64::from(base) / i64::from(addressing.scale(wave)) + end;
    u32::try_from(end).unwrap_or(0)
}

/// Whether a kernel may use scratch that the trace did not see. A flat or buffer access can go
/// there, but only if the kernel was given some.
fn may_touch_scratch(kernel: &KernelSite, uses: Uses) -> bool {
    let granted = kernel.granted;
    let has_scratch = granted.scratch > 0 || granted.dynamic_stack;
    uses.any(Uses::SCRATCH) || (has_scratch && uses.any(Uses::FLAT | Uses::BUFFER))
}

/// The bytes of stack arguments for each callee. An access above the raised stack pointer is assumed to be an argument
/// of the next call in address order, since compilers store arguments just before their call: a dword at `s32 + 4`
/// means 8 bytes. `reaches` has each event's address and [`reach`].
fn arguments(
    trace: &Trace,
    raised: u32,
    reaches: impl Iterator<Item = (u64, u32)>,
) -> BTreeMap<u64, u32> {
    let mut arguments = BTreeMap::new();
    for (address, reach) in reaches {
        let bytes = reach.saturating_sub(raised);
        let call = trace.jumps.range(address..).next().filter(|_| bytes > 0);
        let callees = call.iter().flat_map(|(_, call)| {
            call.callees
                .iter()
                .chain(call.indirect.then_some(&INDIRECT))
        });
        for &callee in callees {
            let most = arguments.entry(callee).or_default();
            *most = bytes.max(*most);
        }
    }
    arguments
}
