//! The registers and stack that a part of the call graph needs, and which function is the reason for each amount.
//!
//! Ties between functions go to the caller, and then by name, so that the order of the input changes neither an amount
//! nor its explanation.

use std::cmp::Ordering;

use super::stack_sum;
use crate::graph::Node;
use crate::program::{
    Availability, Figure, FunctionId, HiddenReads, LdsTrap, Modes, Program, Resource,
};
use crate::target::Wave;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Usage {
    pub vgprs: Peak,
    pub agprs: Peak,
    /// Numbered SGPRs.
    pub sgprs: Peak,
    /// The most that one callee spills: VGPRs, SGPRs, and both together. Zero unless frames were examined.
    spills: [Peak; 3],
    pub uses_vcc: bool,
    pub uses_flat_scratch: bool,
    pub stack: Stack,
    /// A reachable function that is in a call cycle, if there is any.
    pub cycle: Option<FunctionId>,
    /// A reachable function in a call cycle whose depth the manifest does not declare.
    pub recursion: Option<FunctionId>,
    /// The largest stack of one trip round an unbounded cycle that reaches a function with an inexact frame.
    pub trip_above_open_frame: u64,
    pub dynamic_alloca: Option<FunctionId>,
    /// A reachable function about which nothing is known, such as an undefined symbol.
    pub unknown: Option<FunctionId>,
    /// A function with an inexact frame, reached by a call that LLVM 19 may have taken for one to an unknown function.
    pub maybe_skipped_frame: Option<FunctionId>,
    pub wave32: Option<FunctionId>,
    pub wave64: Option<FunctionId>,
    /// What the reachable functions may need in addition, where their register counts or frames are only lower bounds.
    pub open: Uncertainty,
    /// The part of `open` that no compiler's allocation covers, because it is reached through a call that the compiler
    /// did not know of, or through a frame or cycle that the compiler did not count.
    pub unseen: Uncertainty,

    pub assumes: Modes,
}

/// The needs that machine code leaves uncertain, for a set of functions.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Uncertainty {
    /// A function whose frame is only a lower bound, and whether there are others.
    pub frame: Option<FunctionId>,
    pub has_other_frames: bool,
    /// A function with a register count that is a lower bound and has no ceiling.
    pub registers: Option<FunctionId>,
    /// The most registers of each kind that the functions with inexact counts can use.
    pub vgprs: Peak,
    pub agprs: Peak,
    pub sgprs: Peak,
    pub hidden: HiddenReads,
    /// Whether the compiler hard-coded some function's LDS addresses, or may have replaced its accesses with traps, as it
    /// does when no kernel of the module calls the function.
    pub baked_lds: bool,
}

/// The maximum of one register count or size over a set of functions.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Peak {
    pub value: u32,
    /// Whether every function's value was exact, the smaller ones too.
    pub exact: bool,
    /// The function that has the maximum. `None` if the maximum is zero.
    pub set_by: Option<FunctionId>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Stack {
    /// The stack size of the deepest call path, where a cycle counts as one trip or as its declared depth.
    pub bytes: u64,
    /// Like `bytes`, but a cycle of unknown depth counts only its smallest frame. The stack is never capped below this.
    pub irreducible: u64,
    pub exact: bool,
    /// The largest frame on the deepest path.
    pub largest_frame: Peak,
    /// The call by which the deepest path leaves this function or cycle.
    pub way_out: Option<(Node, Node)>,
}

impl Usage {
    pub(super) const NOTHING: Self = Self {
        vgprs: Peak::ZERO,
        agprs: Peak::ZERO,
        sgprs: Peak::ZERO,
        spills: [Peak::ZERO; 3],
        uses_vcc: false,
        uses_flat_scratch: false,
        stack: Stack {
            bytes: 0,
            irreducible: 0,
            exact: true,
            largest_frame: Peak::ZERO,
            way_out: None,
        },
        cycle: None,
        recursion: None,
        trip_above_open_frame: 0,
        dynamic_alloca: None,
        unknown: None,
        maybe_skipped_frame: None,
        wave32: None,
        wave64: None,
        open: Uncertainty::NOTHING,
        unseen: Uncertainty::NOTHING,

        assumes: Modes::NONE,
    };

    /// Whether all register counts and the stack size are exact, and not lower bounds.
    pub fn is_exact(&self) -> bool {
        self.vgprs.exact && self.agprs.exact && self.sgprs.exact && self.stack.exact
    }

    /// A function that may leave the stack without a known bound.
    pub fn unbounded_by(&self) -> Option<FunctionId> {
        self.recursion.or(self.dynamic_alloca).or(self.open.frame)
    }

    /// The most of `resource` that any one function uses; for scratch, the largest frame on the deepest path.
    pub fn peak(&self, resource: Resource) -> Peak {
        match resource {
            Resource::Vgprs => self.vgprs,
            Resource::Agprs => self.agprs,
            Resource::Sgprs => self.sgprs,
            Resource::Scratch => self.stack.largest_frame,
            Resource::SpilledVgprs => self.spills[0],
            Resource::SpilledSgprs => self.spills[1],
            Resource::Spills => self.spills[2],
            _ => Peak::ZERO,
        }
    }

    pub(super) fn own(program: &Program, id: FunctionId) -> Self {
        let function = &program[id];
        if function.availability == Availability::Absent {
            return Self::NOTHING;
        }
        let known = function.availability == Availability::Known;
        let spills = function
            .frame_use
            .as_ref()
            .map(|it| it.spills)
            .unwrap_or_default();
        let spills = [
            spills.vgprs,
            spills.sgprs,
            spills.vgprs.saturating_add(spills.sgprs),
        ];
        Self {
            vgprs: Peak::of(function.vgprs, id),
            agprs: Peak::of(function.agprs, id),
            sgprs: Peak::of(function.sgprs, id),
            spills: spills.map(|value| {
                Peak::of(
                    Figure {
                        value,
                        ..Figure::default()
                    },
                    id,
                )
            }),
            uses_vcc: function.uses_vcc,
            uses_flat_scratch: function.uses_flat_scratch,
            stack: Stack {
                bytes: function.frame.value.into(),
                irreducible: function.frame.value.into(),
                exact: function.frame.exact,
                largest_frame: Peak::of(function.frame, id),
                way_out: None,
            },
            cycle: None,
            recursion: None,
            trip_above_open_frame: 0,
            dynamic_alloca: function.dynamic_alloca.then_some(id),
            unknown: (!known).then_some(id),
            maybe_skipped_frame: None,
            wave32: (function.wave == Some(Wave::W32)).then_some(id),
            wave64: (function.wave == Some(Wave::W64)).then_some(id),
            open: if known {
                Uncertainty::of(program, id)
            } else {
                Uncertainty::NOTHING
            },
            unseen: Uncertainty::NOTHING,

            assumes: function.assumes,
        }
    }

    /// Merges in another callee or another member of the cycle. Stacks are combined by maximum, not by sum.
    pub(super) fn join(&mut self, other: &Self, program: &Program) {
        self.vgprs.join(other.vgprs, program);
        self.agprs.join(other.agprs, program);
        self.sgprs.join(other.sgprs, program);
        for (mine, theirs) in self.spills.iter_mut().zip(other.spills) {
            mine.join(theirs, program);
        }
        self.uses_vcc |= other.uses_vcc;
        self.uses_flat_scratch |= other.uses_flat_scratch;
        self.stack.join(other.stack, program);
        for (mine, theirs) in [
            (&mut self.cycle, other.cycle),
            (&mut self.recursion, other.recursion),
            (&mut self.dynamic_alloca, other.dynamic_alloca),
            (&mut self.unknown, other.unknown),
            (&mut self.maybe_skipped_frame, other.maybe_skipped_frame),
            (&mut self.wave32, other.wave32),
            (&mut self.wave64, other.wave64),
        ] {
            keep_first_by_name(mine, theirs, program);
        }
        self.trip_above_open_frame = self.trip_above_open_frame.max(other.trip_above_open_frame);
        self.open.join(&other.open, program);
        self.unseen.join(&other.unseen, program);
        self.assumes = self.assumes | other.assumes;
    }

    /// Combines a caller's own usage (`self`) with its callees' (`below`): stacks add, and registers take the maximum.
    pub(super) fn above(self, below: Self, program: &Program) -> Self {
        let mut both = self;
        both.join(&below, program);
        both.vgprs = self.vgprs.above(below.vgprs);
        both.agprs = self.agprs.above(below.agprs);
        both.sgprs = self.sgprs.above(below.sgprs);
        both.stack = Stack {
            bytes: stack_sum([self.stack.bytes], [below.stack.bytes]),
            irreducible: stack_sum([self.stack.irreducible], [below.stack.irreducible]),
            exact: both.stack.exact,
            largest_frame: self.stack.largest_frame.above(below.stack.largest_frame),
            way_out: below.stack.way_out,
        };
        both
    }
}

impl Peak {
    const ZERO: Self = Self {
        value: 0,
        exact: true,
        set_by: None,
    };

    fn of(figure: Figure, id: FunctionId) -> Self {
        Self {
            value: figure.value,
            exact: figure.exact,
            set_by: (figure.value > 0).then_some(id),
        }
    }

    /// Orders by value, then by name. The greater peak is the one to report.
    fn rank(self, other: Self, program: &Program) -> Ordering {
        self.value
            .cmp(&other.value)
            .then_with(|| by_name(other.set_by, self.set_by, program))
    }

    fn join(&mut self, other: Self, program: &Program) {
        *self = match other.rank(*self, program) {
            Ordering::Greater => other.above(*self),
            _ => self.above(other),
        };
    }

    fn above(self, below: Self) -> Self {
        Self {
            exact: self.exact && below.exact,
            ..if below.value > self.value {
                below
            } else {
                self
            }
        }
    }
}

impl Stack {
    fn join(&mut self, other: Self, program: &Program) {
        let depth = other
            .bytes
            .cmp(&self.bytes)
            .then_with(|| other.largest_frame.rank(self.largest_frame, program));
        *self = Self {
            irreducible: self.irreducible.max(other.irreducible),
            exact: self.exact && other.exact,
            ..if depth.is_gt() { other } else { *self }
        };
    }
}

impl Uncertainty {
    const NOTHING: Self = Self {
        frame: None,
        has_other_frames: false,
        registers: None,
        vgprs: Peak::ZERO,
        agprs: Peak::ZERO,
        sgprs: Peak::ZERO,
        hidden: HiddenReads::NONE,
        baked_lds: false,
    };

    fn of(program: &Program, id: FunctionId) -> Self {
        let (function, target) = (&program[id], program.target);
        let is_unbounded = |figure: Figure| !figure.exact && figure.ceiling.is_none();
        let ceiling = |figure: Figure| {
            let value = figure.ceiling.filter(|_| !figure.exact).unwrap_or(0);
            Peak::of(Figure { value, ..figure }, id)
        };
        let has_unbounded_count = is_unbounded(function.vgprs)
            || is_unbounded(function.agprs) && target.has_agprs()
            || is_unbounded(function.sgprs) && target.requests_sgprs();
        Self {
            frame: (!function.frame.exact).then_some(id),
            has_other_frames: false,
            registers: has_unbounded_count.then_some(id),
            vgprs: ceiling(function.vgprs),
            agprs: ceiling(function.agprs),
            sgprs: ceiling(function.sgprs),
            hidden: function.hidden_reads,
            baked_lds: function.has_baked_lds || function.lds_trap != LdsTrap::None,
        }
    }

    pub(super) fn with_figures_of(self, other: &Self) -> Self {
        Self {
            hidden: self.hidden,
            baked_lds: self.baked_lds,
            ..*other
        }
    }

    fn join(&mut self, other: &Self, program: &Program) {
        let differ = self.frame.zip(other.frame).is_some_and(|(a, b)| a != b);
        self.has_other_frames |= other.has_other_frames || differ;
        keep_first_by_name(&mut self.frame, other.frame, program);
        keep_first_by_name(&mut self.registers, other.registers, program);
        self.vgprs.join(other.vgprs, program);
        self.agprs.join(other.agprs, program);
        self.sgprs.join(other.sgprs, program);
        self.hidden.join(other.hidden);
        self.baked_lds |= other.baked_lds;
    }
}

fn keep_first_by_name(kept: &mut Option<FunctionId>, other: Option<FunctionId>, program: &Program) {
    if by_name(other, *kept, program).is_lt() {
        *kept = other;
    }
}

/// Orders functions by name, with `None` last.
fn by_name(a: Option<FunctionId>, b: Option<FunctionId>, program: &Program) -> Ordering {
    match (a, b) {
        (Some(a), Some(b)) if a != b => program[a].name.cmp(&program[b].name),
        _ => b.is_some().cmp(&a.is_some()),
    }
}
