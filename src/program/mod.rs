//! The record that every reader produces: what each function needs by itself, and whom it calls.

mod budget;
mod frame_use;
mod kernel;
pub(crate) mod modes;
mod resource;

use std::borrow::Cow;
use std::ops::{Index, IndexMut};

pub use budget::Budget;
pub(crate) use frame_use::{FrameUse, SpillSite};
pub(crate) use kernel::{ExpectedLaunch, Granted, Kernel, NoteSite, launch_of, modes_of};
pub(crate) use modes::Modes;
pub use resource::{Excess, Resource};

use crate::elf::hidden::HiddenSet;
use crate::target::{Target, Wave};

/// A named barrier's symbol takes this many bytes, and its address is its id times this.
pub(crate) const BARRIER_SIZE: u32 = 16;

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

/// Identifies one compiler run. Functions with the same id were compiled together.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct CompilationId(pub u32);

#[derive(Clone)]
pub(crate) struct Program<'a> {
    pub target: Target,
    pub functions: Vec<Function<'a>>,
    pub kernels: Vec<Kernel<'a>>,
    /// The functions in each table of pointers that some function calls through.
    pub tables: Vec<Vec<FunctionId>>,
    pub units: Vec<Unit>,
    /// The compiler's names for function types.
    pub types: Vec<Cow<'a, str>>,
    /// LDS variables and named barriers that have no address yet.
    pub variables: Vec<Variable<'a>>,
    /// Whether some code prints through the printf buffer, and so has a table of formats.
    pub has_printf_table: bool,
    /// Whether the input objects show something that the linked file would not, such as what was compiled together.
    pub objects_add_facts: bool,
    /// Whether the file has the function records that `link` can add, and so has descriptors that kdlink sized.
    pub has_kept_facts: bool,
    /// Whether callees' frames were examined, so that a callee without a `frame_use` is known not to spill.
    pub has_frame_uses: bool,
    /// The bytes of stack that the runtime gives a kernel with the dynamic-stack flag, unless its fixed size is more.
    pub runtime_stack: u32,
    /// Problems noticed while reading the input, to be shown to the user.
    pub remarks: Vec<Remark>,
}

/// An object, an assembly file, or a module that the linker compiled.
#[derive(Clone, Debug, Default)]
pub(crate) struct Unit {
    pub name: String,
    /// Whether the unit was compiled for object linking, and so leaves LDS addresses to the linker.
    pub object_linking: bool,
    /// Whether the unit is known to come from one run of a compiler, and not from a merge by `-r`.
    pub is_one_compilation: bool,
    /// Whether the unit records each function's frame size.
    pub records_frames: bool,
    pub origin: Origin,
}

/// How a unit entered the program. Except for `Read`, kdlink sees only the unit's part of the linked file.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Origin {
    /// An input that kdlink read.
    #[default]
    Read,
    /// The module of full LTO, or one of its partitions.
    FullLto,
    ThinLto,
    /// A file that a linker script named.
    Script,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Function<'a> {
    pub name: Cow<'a, str>,
    /// Other symbols at the same address.
    pub aliases: Vec<Cow<'a, str>>,
    pub availability: Availability,
    pub is_kernel: bool,
    /// The unit that defines the function. Unknown in a file that is already linked.
    pub unit: Option<UnitId>,
    /// The compiler run that produced the function. `None` if the input does not show that.
    pub compilation: Option<CompilationId>,
    pub address: Option<u64>,
    pub code_size: u64,
    pub wave: Option<Wave>,

    pub vgprs: Figure,
    pub agprs: Figure,
    /// Numbered SGPRs, without VCC and the like.
    pub sgprs: Figure,
    /// Bytes of stack per lane.
    pub frame: Figure,
    /// The most bytes of arguments that the function stores above its frame for a call through a pointer. They belong
    /// to the callee's frame, but do not show in the code of a callee that never reads them.
    pub pointer_arguments: u32,
    /// What the frame holds. Set only for a callee that has a frame, and only if a command asks for it.
    pub frame_use: Option<Box<FrameUse>>,
    pub uses_vcc: bool,
    pub uses_flat_scratch: bool,
    pub dynamic_alloca: bool,
    /// Whether the function's instructions address LDS, other than through a flat pointer that it was given.
    pub addresses_lds: bool,
    /// Whether this is a callee whose LDS addresses the compiler fixed, for the kernels of its own module.
    pub has_baked_lds: bool,
    pub lds_trap: LdsTrap,
    /// Whether the function has any `s_trap` instruction.
    pub traps: bool,
    /// The execution modes that this callee's code expects the calling kernel's descriptor to set.
    pub assumes: Modes,
    pub hidden_reads: HiddenReads,
    pub variables: Vec<VariableId>,
    /// What the compiler guessed or assumed for this kernel, if `kdlink cc` links it. Otherwise the default.
    pub split: SplitKernel,

    /// Direct and tail calls.
    pub calls: Vec<FunctionId>,
    /// The entries of `calls` that the function's compiler cannot have known of, such as those a manifest adds.
    pub added_calls: Vec<FunctionId>,
    /// Whether code that could not be read may call another compilation's functions.
    pub may_hide_calls: bool,
    /// The type of each call through a pointer, where it is on record.
    pub indirect_calls: Vec<Option<TypeId>>,
    /// Every target of the function's indirect calls, if the manifest lists them.
    pub declared_targets: Option<Vec<FunctionId>>,
    /// The pointer tables that the function's own code refers to.
    pub tables: Vec<TableId>,
    /// The manifest's bound on how many frames of this function's call cycle are on the stack at once.
    pub recursion_depth: Option<u32>,

    pub address_taken: bool,
    /// Whether the defining unit takes the function's address. Only then did its compiler expect indirect calls to it.
    pub taken_at_home: bool,
    pub exported: bool,
    /// Whether the function is local, so that only code compiled with it can name it.
    pub is_static: bool,
    /// The function's type in each of its definitions, if its address is taken and the compiler recorded the type.
    pub types: Vec<TypeId>,
}

/// What `kdlink cc` knows of how a kernel was compiled. A kernel linked in any other way has the default.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct SplitKernel {
    /// Whether the compiler guessed the registers, stack or hidden arguments of other modules. Exact needs then win.
    pub guessed_registers: bool,
    pub guessed_stack: bool,
    pub guessed_hidden_arguments: bool,
    /// The most waves per SIMD that the kernel's source allows. The compiler pads the registers so that no more run.
    pub most_waves: Option<u32>,
    /// Whether the kernel reaches dynamic LDS whose address kdlink assigned, which the compiler cannot tell.
    pub has_dynamic_lds: bool,
    /// Whether the kernel was compiled with the whole program. The compiler's descriptor is then kept, unless it is too
    /// small even with the runtime's stack.
    pub is_whole: bool,
}

/// An index into [`Program::tables`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct TableId(pub usize);

/// Whether the compiler replaced an LDS access with a trap, as it does in a function that no kernel of its module
/// calls.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum LdsTrap {
    #[default]
    None,
    /// The code has a trap that may replace an LDS access; in unoptimised code, a deliberate trap looks the same.
    Possible,
    Evident,
}

/// What code does with the hidden arguments of the kernel that runs it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct HiddenReads {
    /// The hidden arguments that the code is known to load.
    pub evident: HiddenSet,
    /// Whether the code uses the argument pointer in a way that kdlink does not track, and so may load any of them.
    pub may_read_any: bool,
    /// Whether the code interrupts the host, as a hostcall does.
    pub interrupts_host: bool,
}

impl HiddenReads {
    pub const NONE: Self = Self {
        evident: HiddenSet::NONE,
        may_read_any: false,
        interrupts_host: false,
    };

    pub fn join(&mut self, other: Self) {
        self.evident = self.evident | other.evident;
        self.may_read_any |= other.may_read_any;
        self.interrupts_host |= other.interrupts_host;
    }

    pub fn may_read(self, arguments: HiddenSet) -> bool {
        self.may_read_any || self.evident.meets(arguments)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Availability {
    #[default]
    Known,
    /// Nothing is known about the function, so the needs of a kernel that may call it are unknown too.
    Unknown,
    /// A weak symbol that stayed undefined, which needs nothing.
    Absent,
}

/// A register count or frame size, and whether it is exact. The default means unknown: at least 0.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Figure {
    pub value: u32,
    /// Whether `value` is exact. Otherwise it is a lower bound.
    pub exact: bool,
    /// An upper bound for an inexact `value`, if one is known.
    pub ceiling: Option<u32>,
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
    /// The alignment, a power of two.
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
    /// The code follows another calling convention than LLVM's.
    OtherConvention,
    /// Machine code needs more than the compiler recorded.
    SourcesDisagree,
    /// The metadata notes cannot be merged.
    NoteConflict,
    /// The runtime will drop a metadata note, unless kdlink merges them first.
    UnmergedNotes,
    /// Like `UnmergedNotes`, for files that are not linked yet and that kdlink may still link.
    NotesToMerge,
    /// A note describes a kernel that the file does not have.
    MissingKernel,
    /// The objects cannot be corrected without knowing an encoding that kdlink does not.
    UnknownEncoding,
    /// Inputs that are compiled apart name the same LDS variable.
    SplitLds,
    Manifest,
    Expression,
}

impl Figure {
    pub fn exact(value: u32, source: Source) -> Self {
        Self {
            value,
            exact: true,
            ceiling: None,
            source: Some(source),
        }
    }

    pub fn at_least(value: u32, source: Source) -> Self {
        Self {
            exact: false,
            ..Self::exact(value, source)
        }
    }

    /// Merges in the same count from another source. The larger value wins; on a tie, an exact value wins.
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
    pub fn take_address(&mut self, in_unit: Option<UnitId>) {
        self.address_taken = true;
        self.taken_at_home |= in_unit == self.unit;
    }

    /// Adds calls that the function's compiler did not know of.
    pub fn add_calls(&mut self, callees: &[FunctionId]) {
        for list in [&mut self.calls, &mut self.added_calls] {
            list.extend(callees);
            list.sort_unstable();
            list.dedup();
        }
    }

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
            tables: Vec::new(),
            units: Vec::new(),
            types: Vec::new(),
            variables: Vec::new(),
            has_printf_table: false,
            objects_add_facts: false,
            has_kept_facts: false,
            has_frame_uses: false,
            runtime_stack: 0,
            remarks: Vec::new(),
        }
    }

    pub fn add(&mut self, function: Function<'a>) -> FunctionId {
        self.functions.push(function);
        FunctionId(self.functions.len() as u32 - 1)
    }

    pub fn remark(&mut self, topic: Topic, message: String) {
        self.remarks.push(Remark { topic, message });
    }

    pub fn iter(&self) -> impl Iterator<Item = (FunctionId, &Function<'a>)> {
        (0..).map(FunctionId).zip(&self.functions)
    }

    /// Whether the compiler of `caller` is known to have had both this call and the callee's code. Only then does a
    /// kernel's allocation cover the needs that the callee's machine code does not show.
    pub fn compiler_saw(&self, caller: FunctionId, callee: FunctionId) -> bool {
        let together = self[caller].compilation.is_some()
            && self[caller].compilation == self[callee].compilation;
        (together || self[callee].is_static)
            && self[caller].added_calls.binary_search(&callee).is_err()
    }

    /// Takes the frame of a leaf kernel from its descriptor and note. A compiler allocates exactly the frame for a
    /// kernel that calls nothing, however little of it the code accesses. A note with spill counts is assumed to be a
    /// compiler's, since only compilers count spills. Call this after the manifest has added its calls.
    pub fn take_leaf_frames_from_notes(&mut self) {
        for kernel in &self.kernels {
            let function = &mut self.functions[kernel.function.index()];
            let (Some(granted), Some(note)) = (kernel.granted, kernel.notes.last()) else {
                continue;
            };
            let allocated = granted.scratch.min(note.noted.scratch);
            let is_leaf = !function.calls_anything() && !function.may_hide_calls;
            let is_fixed = !granted.dynamic_stack && !function.dynamic_alloca;
            let is_open = !function.frame.exact && function.frame.value <= allocated;
            if is_leaf
                && is_fixed
                && is_open
                && note.noted.spills.is_some()
                && function.availability == Availability::Known
            {
                function.frame = Figure::exact(allocated, Source::Descriptor);
            }
        }
    }

    pub fn add_table(&mut self, mut targets: Vec<FunctionId>) -> TableId {
        targets.sort_unstable();
        targets.dedup();
        self.tables.push(targets);
        TableId(self.tables.len() - 1)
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
