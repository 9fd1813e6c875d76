//! The rules that give a finding. `docs/rules.md` has a paragraph on each.

use std::fmt;

use serde::{Deserialize, Serialize};

/// How bad a finding is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Severity {
    /// Nothing is wrong.
    Note,
    /// Something may be wrong.
    Warning,
    /// The program is wrong.
    Error,
}

macro_rules! rules {
    ($($rule:ident $name:literal $severity:ident $summary:literal,)*) => {
        /// A kind of finding. Its name is stable.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
        #[non_exhaustive]
        pub enum Rule {
            $(#[doc = $summary] #[serde(rename = $name)] $rule,)*
        }

        impl Rule {
            /// Every rule.
            pub const ALL: &[Self] = &[$(Self::$rule),*];

            /// The name in JSON and on the command line.
            pub fn name(self) -> &'static str {
                match self { $(Self::$rule => $name,)* }
            }

            pub(crate) fn by_name(name: &str) -> Option<Self> {
                Self::ALL.iter().copied().find(|rule| rule.name() == name)
            }

            pub(crate) fn summary(self) -> &'static str {
                match self { $(Self::$rule => $summary,)* }
            }

            /// The severity of a proven finding.
            pub(crate) fn severity(self) -> Severity {
                match self { $(Self::$rule => Severity::$severity,)* }
            }
        }
    };
}

rules! {
    UnderAllocated "under-allocated" Error "A descriptor gives a kernel less than it needs.",
    OverLimit "over-limit" Error "A kernel needs more than the GPU has.",
    LaunchBound "launch-bound" Error "A kernel needs more registers than its work-group size leaves.",
    UndefinedCallee "undefined-callee" Error "A kernel calls a function about which nothing is known.",
    WaveMismatch "wave-mismatch" Error "A kernel calls a function built for the other wave size.",
    LdsConflict "lds-conflict" Error "LDS addresses that separate compilations chose may collide.",
    OverBudget "over-budget" Error "A kernel exceeds a budget.",
    StackLimit "stack-limit" Warning "A call path needs more stack than the runtime gives by default.",
    UnknownFrame "unknown-frame" Warning "A function's frame is known only as a lower bound.",
    StackCapped "stack-capped" Warning "One trip round a cycle needs more scratch than the GPU has.",
    AssumedStack "assumed-stack" Warning "Code object v4 gets a fixed allowance for a dynamic stack.",
    NoteMismatch "note-mismatch" Warning "A metadata note disagrees with its descriptor.",
    DuplicateNote "duplicate-note" Warning "A kernel has several metadata entries that differ.",
    NoteConflict "note-conflict" Error "The runtime would drop or misread a metadata note.",
    Undecoded "undecoded" Warning "Some machine code could not be read.",
    SourcesDisagree "sources-disagree" Warning "Machine code uses more than its compiler recorded.",
    Manifest "manifest" Warning "A manifest entry matches nothing or is too low.",
    Expression "expression" Warning "A resource symbol has no exact value.",
    Linker "linker" Warning "lld printed a warning.",
    Recursion "recursion" Note "A kernel reaches a cycle of calls.",
    NotTightened "not-tightened" Note "A kernel's figures were not lowered, for want of exact facts.",
    ScratchAccess "scratch-access" Error "A callee reaches its stack in another way than its kernel sets up.",
    HiddenArgument "hidden-argument" Error "A callee reads a hidden argument that its kernel cannot declare.",
    BarrierEncoding "barrier-encoding" Error "A named barrier is encoded in a way that kdlink does not know.",
    UnknownRegisters "unknown-registers" Warning "A function's registers are known only as a lower bound.",
    ModeMismatch "mode-mismatch" Warning "A callee was compiled for another execution mode than its kernel.",
    HiddenKernel "hidden-kernel" Warning "The runtime cannot find a kernel's descriptor.",
    NotePlacement "note-placement" Note "The metadata note lies where one loader does not look.",
    OtherConvention "other-convention" Note "Code in another calling convention was left alone.",
    Waived "waived" Note "A manifest lets a kernel break a rule.",
}

impl Rule {
    /// Whether even a warning of this rule means that a kernel may be under-allocated. A command that writes turns such
    /// warnings into errors, since a build system reads only the exit code.
    pub(crate) fn may_leave_short(self) -> bool {
        matches!(
            self,
            Self::UnknownFrame | Self::UnknownRegisters | Self::LdsConflict | Self::HiddenArgument
        )
    }
}

impl fmt::Display for Severity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Note => "note",
            Self::Warning => "warning",
            Self::Error => "error",
        })
    }
}
