//! Assembly files, read by their resource symbols and their call operands.
//!
//! LLVM writes what a function needs as `.set f.num_vgpr, max(41, g.num_vgpr)`. That gives the function's own need, but
//! names only some callees: none in another file, and not the one that closes a cycle. The rest are found in the
//! instructions. Together they make a [`Program`] like any other, and once that is solved each symbol takes its
//! function's total with callees.
//!
//! | File | Job |
//! | --- | --- |
//! | `text` | Comments, statements and line numbers |
//! | `listing` | One file's symbols, labels, instructions and descriptors |
//! | `metadata` | The kernels of its `.amdgpu_metadata` block |
//! | `name_scope` | Which assignment a name means in its file |
//! | `symbols` | The symbols of all files as one system, and their values as written |
//! | `body` | What a function's instructions call |
//! | `operation`, `given_values` | One instruction as the rules of `effects` take it; what becomes of the values that a callee is given |
//! | `operands` | The registers that a function's operands name |
//! | `scope` | Which functions a name means |
//! | `program` | The functions, with their own figures and their calls |
//! | `directive`, `kernel` | What `.amdhsa_*` directives grant |
//! | `flat` | The symbols' values once the program is solved |
//! | `values` | Those values as a list of names |
//! | `error` | Why files could not be read as a program |

mod body;
mod directive;
mod error;
mod flat;
mod given_values;
mod kernel;
mod listing;
mod metadata;
mod name_scope;
mod operands;
mod operation;
mod program;
mod scope;
mod symbols;
#[cfg(any(test, fuzzing))]
mod tests;
mod text;
mod values;

pub(crate) use directive::Directive;
pub(crate) use error::AssemblyError;
pub(crate) use flat::Constant;
pub(crate) use kernel::KernelDirectives;
pub(crate) use listing::{Listing, is_assembly};
#[cfg(fuzzing)]
pub(crate) use tests::fuzz;
pub(crate) use text::{AT_LEAST_COMMENT, OWN_COMMENT, Source, Span};
pub(crate) use values::Values;

use crate::expression::{Solved, SymbolId, System};
use crate::program::{Program, Remark};
use crate::target::Target;
use error::Result;

/// Files that are one program.
pub(crate) struct Assembly<'a> {
    pub files: Vec<&'a Listing<'a>>,
    /// The GPU that the files are for. `None` if they hold only symbols and no GPU is named.
    pub target: Option<Target>,
    /// The equations of all symbols: each file's `Listing::assignments` in turn, and then synthetic helper symbols.
    system: System,
    /// Where each file's symbols start in `system`.
    starts: Vec<u32>,
    /// The symbols' values as the files state them, before the call graph is solved. Unlike an assembler, kdlink also
    /// finds values for symbols that form cycles or refer to other files.
    written: Solved,
}

/// How a [`Program`] relates to the assembly that it was read from.
#[derive(Default)]
pub(crate) struct Links {
    /// The functions that the files define, in the order in which they start the program's list of functions.
    functions: Vec<scope::Defined>,
    /// The `.amdhsa_kernel` directives of each of the program's kernels, in the program's order.
    pub kernels: Vec<KernelDirectives>,
}

impl<'a> Assembly<'a> {
    pub fn new(files: Vec<&'a Listing<'a>>, target: Option<Target>) -> Result<Self> {
        symbols::join(files, target)
    }

    pub fn into_files(self) -> Vec<&'a Listing<'a>> {
        self.files
    }

    /// Whether there is a call graph to solve: some file has code or a descriptor, or stack symbols form a cycle.
    pub fn has_calls(&self) -> bool {
        let has_code = |file: &&Listing| !file.items.is_empty() || !file.descriptors.is_empty();
        self.files.iter().any(has_code) || self.system.symbols().any(|id| self.stack_recurses(id))
    }

    pub fn to_program(&self, target: Target) -> Result<(Program<'a>, Links)> {
        program::read(self, target)
    }

    /// A warning for each symbol, or cycle of symbols, that has no exact value.
    pub fn remarks(&self) -> Vec<Remark> {
        symbols::remarks(self)
    }

    /// Whether an earlier `flatten` marked a symbol's value as a lower bound.
    fn is_marked_at_least(&self, symbol: SymbolId) -> bool {
        self.assignment(symbol).is_some_and(|(source, assignment)| {
            source.is_marked_at_least(&source.span(assignment.expression))
        })
    }

    fn stack_recurses(&self, symbol: SymbolId) -> bool {
        self.written.cyclic[symbol.index()]
            && self.system.quantity(symbol) == Some(crate::expression::Quantity::Stack)
    }

    fn symbol(&self, file: usize, assignment: usize) -> SymbolId {
        SymbolId(self.starts[file] + assignment as u32)
    }

    /// The file and statement that assign a symbol. `None` for a synthetic symbol, which no file assigns.
    fn assignment(&self, symbol: SymbolId) -> Option<(&'a Source, &'a listing::Assignment<'a>)> {
        let file = self.starts.partition_point(|&start| start <= symbol.0) - 1;
        let listing = self.files[file];
        let assignment = listing
            .assignments
            .get((symbol.0 - self.starts[file]) as usize)?;
        Some((listing.source, assignment))
    }
}
