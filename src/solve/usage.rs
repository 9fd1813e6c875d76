//! What a part of the call graph needs, and which function is the reason for each figure.
//!
//! Ties between functions go to the caller, and then by name, so that the order of the input
//! changes neither a figure nor its explanation.

use std::cmp::Ordering;

use crate::facts::{Definition, Figure, FunctionId, Program};
use crate::graph::Node;
use crate::target::Wave;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Usage {
    pub vgprs: Peak,
    pub agprs: Peak,
    /// Numbered SGPRs.
    pub sgprs: Peak,
    pub uses_vcc: bool,
    pub uses_flat_scratch: bool,
    pub stack: Stack,
    /// A member of some cycle.
    pub cycle: Option<FunctionId>,
    /// A member of a cycle that has no declared depth.
    pub recursion: Option<FunctionId>,
    pub dynamic_alloca: Option<FunctionId>,
    /// A function about which nothing is known.
    pub unknown: Option<FunctionId>,
    pub wave32: Option<FunctionId>,
    pub wave64: Option<FunctionId>,
    /// Functions whose frame is only a lower bound.
    pub open_frames: Witnesses,
    /// Whether some callee has LDS addresses that its compiler chose.
    pub baked_lds: bool,
}

/// The largest of some functions' figures.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Peak {
    pub value: u32,
    /// Whether every one of the figures was exact, the smaller ones too.
    pub exact: bool,
    /// `None` for zero.
    pub set_by: Option<FunctionId>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Stack {
    /// The deepest path, where a cycle counts as one trip or as its declared depth.
    pub bytes: u64,
    /// The same with each undeclared cycle at its smallest frame: what no cap may cut into.
    pub irreducible: u64,
    pub exact: bool,
    /// The largest frame on the deepest path.
    pub largest_frame: Peak,
    /// The call by which the deepest path leaves this function or cycle.
    pub way_out: Option<(Node, Node)>,
}

/// Up to two functions with some property, from different units where there are such. That is
/// enough to tell any kernel whether one lies outside its own unit.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Witnesses([Option<FunctionId>; 2]);

impl Usage {
    pub(super) const NOTHING: Self = Self {
        vgprs: Peak::ZERO,
        agprs: Peak::ZERO,
        sgprs: Peak::ZERO,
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
        dynamic_alloca: None,
        unknown: None,
        wave32: None,
        wave64: None,
        open_frames: Witnesses([None; 2]),
        baked_lds: false,
    };

    /// Whether the figures are the whole truth, and not lower bounds.
    pub fn is_exact(&self) -> bool {
        self.vgprs.exact && self.agprs.exact && self.sgprs.exact && self.stack.exact
    }

    pub(super) fn own(program: &Program, id: FunctionId) -> Self {
        let function = &program[id];
        if function.definition == Definition::Absent {
            return Self::NOTHING;
        }
        let known = function.definition == Definition::Known;
        Self {
            vgprs: Peak::of(function.vgprs, id),
            agprs: Peak::of(function.agprs, id),
            sgprs: Peak::of(function.sgprs, id),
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
            dynamic_alloca: function.dynamic_alloca.then_some(id),
            unknown: (!known).then_some(id),
            wave32: (function.wave == Some(Wave::W32)).then_some(id),
            wave64: (function.wave == Some(Wave::W64)).then_some(id),
            open_frames: Witnesses([(known && !function.frame.exact).then_some(id), None]),
            baked_lds: program.has_baked_lds(id),
        }
    }

    /// Takes in an alternative: another callee, or another member of the cycle.
    pub(super) fn join(&mut self, other: &Self, program: &Program) {
        self.vgprs.join(other.vgprs, program);
        self.agprs.join(other.agprs, program);
        self.sgprs.join(other.sgprs, program);
        self.uses_vcc |= other.uses_vcc;
        self.uses_flat_scratch |= other.uses_flat_scratch;
        self.stack.join(other.stack, program);
        for (mine, theirs) in [
            (&mut self.cycle, other.cycle),
            (&mut self.recursion, other.recursion),
            (&mut self.dynamic_alloca, other.dynamic_alloca),
            (&mut self.unknown, other.unknown),
            (&mut self.wave32, other.wave32),
            (&mut self.wave64, other.wave64),
        ] {
            if by_name(theirs, *mine, program).is_lt() {
                *mine = theirs;
            }
        }
        self.open_frames.join(other.open_frames, program);
        self.baked_lds |= other.baked_lds;
    }

    /// A caller's usage on top of its callees'.
    pub(super) fn above(self, below: Self, program: &Program) -> Self {
        let mut both = self;
        both.join(&below, program);
        both.vgprs = self.vgprs.above(below.vgprs);
        both.agprs = self.agprs.above(below.agprs);
        both.sgprs = self.sgprs.above(below.sgprs);
        both.stack = Stack {
            bytes: self.stack.bytes.saturating_add(below.stack.bytes),
            irreducible: (self.stack.irreducible).saturating_add(below.stack.irreducible),
            exact: both.stack.exact,
            largest_frame: (self.stack.largest_frame).above(below.stack.largest_frame),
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

    /// Greater means the better explanation.
    fn rank(self, other: Self, program: &Program) -> Ordering {
        (self.value.cmp(&other.value)).then_with(|| by_name(other.set_by, self.set_by, program))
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
        let depth = (other.bytes.cmp(&self.bytes))
            .then_with(|| other.largest_frame.rank(self.largest_frame, program));
        *self = Self {
            irreducible: self.irreducible.max(other.irreducible),
            exact: self.exact && other.exact,
            ..if depth.is_gt() { other } else { *self }
        };
    }
}

impl Witnesses {
    pub fn any(self) -> Option<FunctionId> {
        self.0[0]
    }

    /// One that the compiler of `kernel` did not see.
    pub fn outside(self, kernel: FunctionId, program: &Program) -> Option<FunctionId> {
        (self.0.into_iter().flatten()).find(|&id| program[id].unit != program[kernel].unit)
    }

    fn join(&mut self, other: Self, program: &Program) {
        if other.any().is_none() || other.0 == self.0 {
            return;
        }
        let mut all = [self.0[0], self.0[1], other.0[0], other.0[1]];
        all.sort_by(|&a, &b| by_name(a, b, program));
        let unit = |id: Option<FunctionId>| id.and_then(|id| program[id].unit);
        let second = all
            .into_iter()
            .flatten()
            .find(|&id| program[id].unit != unit(all[0]));
        self.0 = [all[0], second];
    }
}

/// Orders functions by name, with `None` last.
fn by_name(a: Option<FunctionId>, b: Option<FunctionId>, program: &Program) -> Ordering {
    match (a, b) {
        (Some(a), Some(b)) if a != b => program[a].name.cmp(&program[b].name),
        _ => b.is_some().cmp(&a.is_some()),
    }
}
