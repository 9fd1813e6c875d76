//! A function's frame, from what it does with the stack pointer.
//!
//! The stack grows upward from `s32`. A function that calls raises `s32` by its frame, and a kernel
//! that calls sets it to its frame, so those are exact. Any other function leaves `s32` alone and
//! uses what lies above it, and then only the accesses at constant offsets tell anything.

use std::collections::BTreeMap;

use super::trace::Trace;
use crate::elf::descriptor::Field;
use crate::image::KernelSite;
use crate::isa::Uses;
use crate::program::{Figure, Source};
use crate::target::{Target, Wave};

/// No frame is smaller than this.
const SMALLEST: u32 = 4;
/// Stands for the callee of an indirect call in [`Frame::arguments`].
const INDIRECT: u64 = u64::MAX;

/// How scratch is reached, which sets the unit of the stack pointer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Addressing {
    /// By buffer instructions. The stack pointer counts the bytes of a whole wave.
    Buffer,
    /// By `scratch_*` instructions. The stack pointer counts the bytes of one lane.
    Flat,
}

impl Addressing {
    pub fn scale(self, wave: Wave) -> u32 {
        match self {
            Self::Buffer => wave.lanes(),
            Self::Flat => 1,
        }
    }

    pub fn of_kernel(kernel: &KernelSite) -> Self {
        if has_scratch_buffer(kernel) {
            Self::Buffer
        } else {
            Self::Flat
        }
    }

    /// The addressing that a callee uses, or `None` if its instructions do not show it. Before
    /// gfx942 and gfx11, a compiler flag chooses between the two.
    pub fn of_callee(target: Target, uses: Uses) -> Option<Self> {
        if target.architected_flat_scratch() || uses.any(Uses::SCRATCH) {
            Some(Self::Flat)
        } else {
            uses.any(Uses::BUFFER_S0).then_some(Self::Buffer)
        }
    }
}

/// Whether the hardware gives the kernel a buffer descriptor for scratch, in `s[0:3]`.
pub(super) fn has_scratch_buffer(kernel: &KernelSite) -> bool {
    kernel
        .descriptor
        .is_set(Field::ENABLE_PRIVATE_SEGMENT_BUFFER)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum StackEvent {
    /// An access whose last byte is `end` bytes of one lane past `base`, which is in the stack
    /// pointer's unit and counted from the function's own stack.
    Access {
        addressing: Addressing,
        base: i32,
        end: i64,
    },
    /// An access by a callee at a fixed address, which may lie in any function's frame.
    Absolute,
    /// The stack pointer is raised to this.
    Set(u32),
    Restored,
    /// The stack pointer is raised by `alloca`.
    Grown,
    Overwritten,
}

/// What is known of the function apart from its trace.
pub(super) struct FrameContext<'i> {
    pub kernel: Option<&'i KernelSite<'i>>,
    pub uses: Uses,
    /// `None` where it could be either.
    pub wave: Option<Wave>,
    pub addressing: Option<Addressing>,
    /// Whether it opens like a compiled callee, so that `s32` is sure to be a stack pointer.
    pub has_prologue: bool,
    /// Whether all that can run was read.
    pub complete: bool,
    /// Its entry in `.stack_sizes`.
    pub recorded: Option<u32>,
    /// Whether another function shares its code, and that one's `.stack_sizes` entry may be lost.
    pub is_partly_recorded: bool,
}

#[derive(Default)]
pub(super) struct Frame {
    pub size: Figure,
    pub dynamic_alloca: bool,
    /// How many bytes of arguments it stores for each callee. They lie in the callee's frame.
    pub arguments: BTreeMap<u64, u32>,
}

impl Frame {
    pub fn of(trace: &Trace, context: &FrameContext) -> Self {
        // Where the unit is in doubt, the largest gives a lower bound.
        let wave = context.wave.unwrap_or(Wave::W64);
        let scale = context.addressing.unwrap_or(Addressing::Buffer).scale(wave);
        let unit_is_known = match context.addressing {
            Some(Addressing::Buffer) => context.wave.is_some(),
            other => other.is_some(),
        };
        let events = || trace.seen.stack.values().copied();
        let has = |wanted| events().any(|event| event == wanted);
        let mut levels = events().filter_map(|event| match event {
            StackEvent::Set(level) => Some(level),
            _ => None,
        });
        let accessed = events().map(|event| reach(event, wave)).max().unwrap_or(0);
        let calls = trace.calls_by_convention;

        let (raised, size, exact, dynamic_alloca);
        if let Some(kernel) = context.kernel {
            // In a kernel that calls nothing, s32 is a register like any other.
            let first = levels.next().filter(|_| calls);
            let moves = has(StackEvent::Overwritten) || levels.any(|level| Some(level) != first);
            raised = first.map(|level| level / scale);
            dynamic_alloca = raised.is_some() && moves && kernel.granted.scratch_enabled;
            let is_fixed = context.uses.any(Uses::SCRATCH) && !kernel.granted.dynamic_stack;
            size = raised.unwrap_or(accessed.max(if is_fixed { SMALLEST } else { 0 }));
            exact = match raised {
                Some(_) => dynamic_alloca || !moves,
                None => accessed == 0 && !may_touch_scratch(kernel, context.uses),
            };
        } else {
            // A hand-written subroutine may use s32 for anything.
            let touches_memory = Uses::SCRATCH | Uses::BUFFER_S0 | Uses::FLAT;
            let is_pointer = calls || context.has_prologue || context.uses.any(touches_memory);
            raised = levels
                .max()
                .filter(|_| is_pointer)
                .map(|level| level / scale);
            dynamic_alloca = (is_pointer && has(StackEvent::Grown))
                || (raised.is_some() && has(StackEvent::Overwritten));
            let uses_stack = is_pointer && trace.seen.reads_stack_pointer;
            (size, exact) = match raised {
                // Short of registers, a leaf moves s32 to an object for a moment.
                Some(raised) if !calls && accessed > raised => (accessed, false),
                Some(raised) => (raised, unit_is_known),
                None if uses_stack && context.recorded.is_some() => (accessed, false),
                None if uses_stack => (accessed.max(SMALLEST), false),
                None => (0, !has(StackEvent::Absolute) && !dynamic_alloca),
            };
        }
        let arguments = match raised.filter(|&raised| unit_is_known && accessed > raised) {
            Some(raised) => arguments(trace, raised, wave),
            None => BTreeMap::new(),
        };
        let mut size = Figure {
            // No callee can be charged for those arguments, and the one that gets them may not show it.
            exact: exact && context.complete && !arguments.contains_key(&INDIRECT),
            ..Figure::exact(size, Source::Code)
        };
        if let Some(recorded) = context.recorded {
            // `.stack_sizes` leaves out the padding for an over-aligned local.
            size.merge(Figure {
                exact: !trace.seen.realigns_stack && !context.is_partly_recorded,
                ..Figure::exact(recorded, Source::StackSizes)
            });
        }
        Self {
            size,
            dynamic_alloca,
            arguments,
        }
    }
}

/// How many bytes of stack an event shows to be in use.
fn reach(event: StackEvent, wave: Wave) -> u32 {
    let StackEvent::Access {
        addressing,
        base,
        end,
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

/// The bytes of stack arguments for each callee. A store above the raised stack pointer is taken to
/// be an argument of the next call by address.
fn arguments(trace: &Trace, raised: u32, wave: Wave) -> BTreeMap<u64, u32> {
    let mut arguments = BTreeMap::new();
    for (&address, &event) in &trace.seen.stack {
        let bytes = reach(event, wave).saturating_sub(raised);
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
