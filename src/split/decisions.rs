//! What `decide` tells one module, and `rewrite` writes into it.

use std::collections::{BTreeMap, BTreeSet};

use super::needs::Needs;
use super::summary::Bounds;

/// The most instructions of a function that ThinLTO imports into its callers' modules.
pub(super) const LARGEST_IMPORT: u32 = 300;

/// One module's part, by the name of each function that it defines or declares.
pub(super) type Decisions = BTreeMap<String, FunctionDecisions>;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct FunctionDecisions {
    pub copy: CopyRole,
    pub is_hidden: bool,
    pub is_inlined: bool,
    /// Whether it is made `noinline`, so that no module imports it.
    pub stays_in_its_module: bool,
    /// The symbols that are imported for its calls, though they are over the limit of size.
    pub imports: BTreeSet<String>,
    /// Whether `noinline` moves from the function to the calls of it, since ThinLTO would not import it otherwise.
    pub is_noinline_at_calls: bool,
    pub bounds: Option<Bounds>,
    /// What it and all below it need. A kernel's compiler works that out from these.
    pub needs: Option<Needs>,
    pub spares_agprs: bool,
    /// Where it finds each LDS variable that it names.
    pub lds_addresses: BTreeMap<String, LdsPlace>,
    /// Whether it leads to LDS that its compiler places, and so must be inlined into the modules that call it.
    pub relies_on_inlining: bool,
    /// For a kernel that reaches any of those.
    pub lds: Option<KernelLds>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct LdsPlace {
    pub address: u64,
    /// 0 for dynamic LDS.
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
    /// lld resolves it like any other symbol.
    #[default]
    Unchanged,
    /// It becomes a static function of its module.
    Private,
    /// It is a kernel that gives way to an equal one in a later module.
    Yielding,
    /// It differs from the copy that wins, or its address would, and so it must not be used in its place.
    Discarded,
}
