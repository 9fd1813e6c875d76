//! What `decide` needs to know of one module: its symbols, what they refer to, and a few properties of each.

use serde::{Deserialize, Serialize};

use super::ir;
use super::needs::Needs;
use crate::target::MAX_WORKGROUP_SIZE;

#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct Summary {
    pub triple: String,
    pub source_file: String,
    /// The symbols that the module defines or declares, except LLVM's intrinsics.
    pub symbols: Vec<Symbol>,
    pub includes_files: bool,
    pub unsplittable: Option<Unsplittable>,
}

/// A feature that only full LTO handles correctly. Most involve calls that a summary cannot see.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Unsplittable {
    Constructors,
    FileScopeAssembly,
    OpenMp,
    /// LTO's passes would assume that one module's classes are all the classes in the program.
    WholeProgramVtables,
    /// IR that clang does not write for HIP, such as a function without attributes.
    UnusualIr,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Symbol {
    /// The symbol's name as IR spells it, with its `@`.
    pub name: String,
    pub linkage: Linkage,
    /// Whether the symbol stays in the code object even if no kernel reaches it.
    pub is_kept: bool,
    pub is_made_hidden: bool,
    pub kind: SymbolKind,
    /// An index into the module's symbols for each call. An alias counts as calling its aliasee.
    pub calls: Vec<usize>,
    /// Those of `calls` that pass a constant, or a pointer to the caller's stack. Inlining them may remove
    /// most of the callee, or keep an array in registers.
    pub specialisable_calls: Vec<usize>,
    /// The indices of the symbols that this symbol refers to other than by a call.
    pub references: Vec<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Linkage {
    Declared,
    Local,
    Strong,
    /// A weak definition, which any other definition may replace.
    Weak,
    /// `linkonce_odr`: an inline function or a template, of which each user has a copy.
    Inline,
    /// `weak_odr`: an explicit instantiation, which other modules may declare.
    Instantiated,
    /// `available_externally`: a copy that is there only to be inlined.
    ForInlining,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) enum SymbolKind {
    Function(FunctionFacts),
    Alias,
    Variable {
        is_constant: bool,
    },
    /// An LDS variable. `size` is `None` for a type whose layout is not known, and 0 for dynamic LDS.
    Lds {
        size: Option<u32>,
        align: u32,
    },
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(super) struct FunctionFacts {
    /// The launch bounds, if the function is a kernel.
    pub kernel: Option<Bounds>,
    pub instructions: u32,
    pub is_noinline: bool,
    pub is_optimised: bool,
    /// Whether a program may compare the function's address: false for `unnamed_addr` functions, such as virtual ones.
    pub has_identity: bool,
    pub has_frame: bool,
    /// A hash that is equal for two functions with the same floating-point mode and GPU features.
    pub mode: u64,
    pub calls_pointer: bool,
    /// Whether the function calls `groupstaticsize`, which is right only in a kernel's own code.
    pub asks_lds_size: bool,
    /// Whether lld keeps or drops the function together with another symbol.
    pub shares_comdat: bool,
    pub needs: Needs,
    /// A hash that is equal for two copies of an inline function or a template that would compile to the same code.
    pub fingerprint: u64,
}

/// Launch bounds: the work-group sizes and waves per SIMD that code is compiled for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(super) struct Bounds {
    pub fewest_threads: u32,
    pub most_threads: u32,
    /// The requested minimum occupancy, or 0 if there is none.
    pub fewest_waves: u32,
    /// The most waves that may run, or `u32::MAX`.
    pub most_waves: u32,
}

impl Bounds {
    pub const THREADS: &str = "amdgpu-flat-work-group-size";
    pub const WAVES: &str = "amdgpu-waves-per-eu";

    /// What a compiler assumes of a caller that it cannot see.
    pub const ANY: Self = Self {
        fewest_threads: 1,
        most_threads: MAX_WORKGROUP_SIZE,
        fewest_waves: 0,
        most_waves: u32::MAX,
    };

    pub fn of_kernel(attributes: &[&str]) -> Self {
        let number = |key, index| {
            ir::attribute(attributes, key)?
                .split(',')
                .nth(index)?
                .parse()
                .ok()
        };
        Self {
            fewest_threads: number(Self::THREADS, 0).unwrap_or(Self::ANY.fewest_threads),
            most_threads: number(Self::THREADS, 1).unwrap_or(Self::ANY.most_threads),
            fewest_waves: number(Self::WAVES, 0).unwrap_or(Self::ANY.fewest_waves),
            most_waves: number(Self::WAVES, 1).unwrap_or(Self::ANY.most_waves),
        }
    }

    pub fn for_any_threads(self) -> Self {
        Self {
            fewest_threads: Self::ANY.fewest_threads,
            most_threads: Self::ANY.most_threads,
            ..self
        }
    }

    /// The bounds for code that runs under both: it must allow the work-group sizes of either. As in LTO, its registers
    /// are limited for the higher of the two occupancy requests, and not at all if either has no request.
    pub fn join(self, other: Self) -> Self {
        Self {
            fewest_threads: self.fewest_threads.min(other.fewest_threads),
            most_threads: self.most_threads.max(other.most_threads),
            fewest_waves: match (self.fewest_waves, other.fewest_waves) {
                (0, _) | (_, 0) => 0,
                (one, other) => one.max(other),
            },
            most_waves: self.most_waves.max(other.most_waves),
        }
    }
}

impl Symbol {
    pub fn function(&self) -> Option<&FunctionFacts> {
        match &self.kind {
            SymbolKind::Function(facts) => Some(facts),
            _ => None,
        }
    }

    /// Mimics `-amdgpu-internalize-symbols`, which makes every non-kernel function internal, whatever its visibility.
    pub fn hide(&mut self) {
        if self.is_kept
            && self.function().is_some()
            && !self.is_kernel()
            && self.linkage != Linkage::Local
        {
            (self.is_kept, self.is_made_hidden) = (false, true);
        }
    }

    pub fn is_kernel(&self) -> bool {
        self.function().is_some_and(|facts| facts.kernel.is_some())
    }
}
