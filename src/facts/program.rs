//! The record that every reader produces: what each function needs by itself, and whom it calls.

use std::borrow::Cow;
use std::ops::{Index, IndexMut};

use super::Kernel;
use crate::target::{Target, Wave};

macro_rules! index_type {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub(crate) struct $name(pub u32);

        impl $name {
            pub fn index(self) -> usize {
                self.0 as usize
            }
        }
    };
}

index_type!(
    /// An index into `Program::functions`.
    FunctionId
);
index_type!(
    /// An index into `Program::units`.
    UnitId
);
index_type!(
    /// An index into `Program::types`.
    TypeId
);
index_type!(
    /// An index into `Program::variables`.
    VariableId
);

pub(crate) struct Program<'a> {
    pub target: Target,
    pub functions: Vec<Function<'a>>,
    pub kernels: Vec<Kernel<'a>>,
    pub units: Vec<Unit>,
    /// The compiler's names for function types.
    pub types: Vec<Cow<'a, str>>,
    /// LDS variables and named barriers that have no address yet.
    pub variables: Vec<Variable<'a>>,
    /// Doubts that a reader wants the user to see.
    pub remarks: Vec<Remark>,
}

/// What a compiler saw at once: an object or an assembly file.
pub(crate) struct Unit {
    pub name: String,
    /// Whether it leaves LDS addresses to the linker.
    pub object_linking: bool,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Function<'a> {
    pub name: Cow<'a, str>,
    /// Other symbols at the same address.
    pub aliases: Vec<Cow<'a, str>>,
    pub definition: Definition,
    pub is_kernel: bool,
    /// Unknown in a file that is already linked.
    pub unit: Option<UnitId>,
    pub address: Option<u64>,
    pub code_size: u64,
    pub wave: Option<Wave>,

    pub vgprs: Figure,
    pub agprs: Figure,
    /// Numbered SGPRs, without VCC and the like.
    pub sgprs: Figure,
    /// Bytes of stack per lane.
    pub frame: Figure,
    pub uses_vcc: bool,
    pub uses_flat_scratch: bool,
    pub dynamic_alloca: bool,
    /// Whether its instructions address LDS.
    pub addresses_lds: bool,
    pub variables: Vec<VariableId>,

    /// Direct and tail calls.
    pub calls: Vec<FunctionId>,
    /// The type of each call through a pointer, where it is on record.
    pub indirect_calls: Vec<Option<TypeId>>,
    /// The manifest's list of all that its indirect calls reach.
    pub declared_targets: Option<Vec<FunctionId>>,
    /// The functions in the pointer tables that its own code refers to.
    pub table_targets: Vec<FunctionId>,
    /// The manifest's bound on how many frames of its cycle are on the stack at once.
    pub recursion_depth: Option<u32>,

    pub address_taken: bool,
    pub exported: bool,
    /// The types under which its address is taken.
    pub types: Vec<TypeId>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Definition {
    #[default]
    Known,
    /// Nothing is known about it, so no kernel that reaches it can be sized.
    Unknown,
    /// A weak symbol that stayed undefined, which needs nothing.
    Absent,
}

/// A count, and how far it can be trusted. The default says nothing: at least 0.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Figure {
    pub value: u32,
    /// Otherwise the truth is at least `value`.
    pub exact: bool,
    pub source: Option<Source>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Source {
    Info,
    Expression,
    Code,
    StackSizes,
    Descriptor,
    Manifest,
}

#[derive(Clone, Debug)]
pub(crate) struct Variable<'a> {
    pub name: Cow<'a, str>,
    pub kind: VariableKind,
    pub size: u32,
    /// A power of two.
    pub align: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum VariableKind {
    Fixed,
    /// `extern __shared__`: sized at launch, and placed after everything fixed.
    Dynamic,
    NamedBarrier,
}

#[derive(Clone, Debug)]
pub(crate) struct Remark {
    pub topic: Topic,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Topic {
    /// Machine code was not read, or not all of it.
    Undecoded,
    /// Machine code needs more than the compiler recorded.
    SourcesDisagree,
    /// The runtime will not merge the metadata notes as they are.
    NoteConflict,
    Manifest,
    Expression,
}

impl Figure {
    pub fn exact(value: u32, source: Source) -> Self {
        Self {
            value,
            exact: true,
            source: Some(source),
        }
    }

    pub fn at_least(value: u32, source: Source) -> Self {
        Self {
            exact: false,
            ..Self::exact(value, source)
        }
    }

    /// Takes in another source's word. The larger figure wins, and of two equal ones the exact.
    pub fn merge(&mut self, other: Self) {
        if self.source.is_none() || (other.value, other.exact) > (self.value, self.exact) {
            *self = other;
        }
    }
}

impl Source {
    pub fn name(self) -> &'static str {
        match self {
            Self::Info => ".amdgpu.info",
            Self::Expression => "resource symbols",
            Self::Code => "machine code",
            Self::StackSizes => ".stack_sizes",
            Self::Descriptor => "descriptor",
            Self::Manifest => "manifest",
        }
    }
}

impl Function<'_> {
    pub fn calls_anything(&self) -> bool {
        !self.calls.is_empty() || !self.indirect_calls.is_empty() || self.declared_targets.is_some()
    }
}

impl<'a> Program<'a> {
    pub fn new(target: Target) -> Self {
        Self {
            target,
            functions: Vec::new(),
            kernels: Vec::new(),
            units: Vec::new(),
            types: Vec::new(),
            variables: Vec::new(),
            remarks: Vec::new(),
        }
    }

    pub fn add(&mut self, function: Function<'a>) -> FunctionId {
        self.functions.push(function);
        FunctionId(self.functions.len() as u32 - 1)
    }

    pub fn add_unit(&mut self, unit: Unit) -> UnitId {
        self.units.push(unit);
        UnitId(self.units.len() as u32 - 1)
    }

    pub fn remark(&mut self, topic: Topic, message: String) {
        self.remarks.push(Remark { topic, message });
    }

    pub fn iter(&self) -> impl Iterator<Item = (FunctionId, &Function<'a>)> {
        (0..).map(FunctionId).zip(&self.functions)
    }

    /// Whether this is a callee whose LDS addresses its compiler chose, for its own kernels.
    pub fn has_baked_lds(&self, function: FunctionId) -> bool {
        self[function].addresses_lds
            && !self[function].is_kernel
            && self
                .unit_of(function)
                .is_some_and(|unit| !unit.object_linking)
    }

    pub fn unit_of(&self, function: FunctionId) -> Option<&Unit> {
        self[function].unit.map(|unit| &self.units[unit.index()])
    }
}

impl<'a> Index<FunctionId> for Program<'a> {
    type Output = Function<'a>;

    fn index(&self, id: FunctionId) -> &Self::Output {
        &self.functions[id.index()]
    }
}

impl IndexMut<FunctionId> for Program<'_> {
    fn index_mut(&mut self, id: FunctionId) -> &mut Self::Output {
        &mut self.functions[id.index()]
    }
}
