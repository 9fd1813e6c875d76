//! What `decide` tells one module, and `rewrite` writes into it.

use std::collections::{BTreeMap, BTreeSet};

use super::needs::Needs;
use super::summary::Bounds;

/// The size limit, in instructions, for functions that ThinLTO imports into their callers' modules.
pub(super) const LARGEST_IMPORT: u32 = 300;

/// One module's decisions, by the name of each function that it defines or declares.
pub(super) type Decisions = BTreeMap<String, FunctionDecisions>;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct FunctionDecisions {
    pub copy: CopyRole,
    pub is_hidden: bool,
    pub is_inlined: bool,
    /// Whether the function is made `noinline`, so that no module imports it.
    pub stays_in_its_module: bool,
    /// The callees to import for this function although they exceed the size limit.
    pub imports: BTreeSet<String>,
    /// Whether `noinline` moves from the function to the calls of it, since ThinLTO would not import it otherwise.
    pub is_noinline_at_calls: bool,
    pub bounds: Option<Bounds>,
    /// What the function and its transitive callees need. The compiler derives a kernel's needs from its callees'.
    pub needs: Option<Needs>,
    pub spares_agprs: bool,
    pub lds_addresses: BTreeMap<String, LdsPlace>,
    /// Whether the function reaches LDS that the compiler lays out, and so must be inlined into its callers' modules.
    pub relies_on_inlining: bool,
    /// The kernel's LDS size. Set only for a kernel that reaches a variable whose address kdlink assigned.
    pub lds: Option<KernelLds>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct LdsPlace {
    pub address: u64,
    /// The variable's size in bytes, or 0 for dynamic LDS.
    pub size: u32,
    pub align: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct KernelLds {
    pub size: u64,
    /// Whether dynamic LDS starts at `size`, so that nothing may be added.
    pub has_dynamic: bool,
}

/// What becomes of one module's copy of an inline function or a template.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(super) enum CopyRole {
    /// lld resolves the copy like any other symbol.
    #[default]
    Unchanged,
    /// The copy becomes a static function of its module.
    Private,
    /// The copy is a kernel that gives way to an identical kernel in a later module.
    Yielding,
    /// Its code or its address differs from the prevailing copy's, so it must not be used in that copy's place.
    Discarded,
}
