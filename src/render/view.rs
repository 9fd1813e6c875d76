//! Which kernels a listing shows, in what order, and how wide.

use std::cmp::Reverse;

use rustc_hash::FxHashSet;

use crate::names::demangled;
use crate::report::{CodeObject, Kernel, Report, Severity};

/// How [`View::listing`], [`View::markdown`] and [`View::csv`] show a report.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct View {
    /// Whether to show every kernel and finding, with unshortened names.
    pub all: bool,
    /// The sort order. With `None`, a summary is by [`Order::Worst`] and a full list follows the input.
    pub order: Option<Order>,
    /// The columns that text may take, unless `all` is set.
    pub width: usize,
}

/// What to sort kernels by. The worst come first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
#[non_exhaustive]
pub enum Order {
    /// Errors, then few waves, scratch and spills
    Worst,
    /// Few waves
    #[cfg_attr(feature = "cli", value(alias = "occupancy"))]
    Waves,
    /// Spilled registers of both kinds
    Spills,
    /// Scratch, as required or allocated, whichever is more
    Scratch,
    /// VGPRs, likewise
    Vgprs,
    /// SGPRs, likewise
    Sgprs,
    /// LDS, with what the launch adds
    Lds,
    /// The demangled name
    Name,
}

impl Default for View {
    fn default() -> Self {
        Self {
            all: false,
            order: None,
            width: 160,
        }
    }
}

impl View {
    pub(super) fn showing(all: bool) -> Self {
        Self {
            all,
            ..Self::default()
        }
    }
}

impl Order {
    /// Sorts the kernels within each code object.
    pub fn sort(self, report: &mut Report) {
        for object in &mut report.code_objects {
            let mut kernels = std::mem::take(&mut object.kernels);
            let wrong = with_errors(object);
            kernels.sort_by_cached_key(|kernel| self.key(kernel, &wrong));
            object.kernels = kernels;
        }
    }

    /// The kernels of all code objects as one sorted list.
    pub(crate) fn rank(self, report: &Report) -> Vec<(&CodeObject, &Kernel)> {
        let mut keyed = Vec::new();
        for object in &report.code_objects {
            let wrong = with_errors(object);
            let kernels = object.kernels.iter();
            keyed.extend(kernels.map(|kernel| (self.key(kernel, &wrong), (object, kernel))));
        }
        keyed.sort_by(|a, b| a.0.cmp(&b.0));
        keyed.into_iter().map(|(_, entry)| entry).collect()
    }

    pub(super) fn title(self) -> &'static str {
        match self {
            Self::Worst => "errors, waves, scratch and spills",
            Self::Waves => "waves",
            Self::Spills => "spills",
            Self::Scratch => "scratch",
            Self::Vgprs => "VGPRs",
            Self::Sgprs => "SGPRs",
            Self::Lds => "LDS",
            Self::Name => "name",
        }
    }

    /// A kernel's sort key. Ties are broken as by `Worst`. A need may be a lower bound, so the allocation counts too.
    fn key(self, kernel: &Kernel, wrong: &FxHashSet<&str>) -> impl Ord + use<> {
        let (required, allocated) = (kernel.required, kernel.allocated);
        let vgprs = required.vgprs.max(allocated.vgprs);
        let figure = match self {
            Self::Worst | Self::Name => 0,
            Self::Waves => (!kernel.occupancy).into(),
            Self::Spills => kernel.spilled(),
            Self::Scratch => kernel.scratch(),
            Self::Vgprs => vgprs.into(),
            Self::Sgprs => required.sgprs.max(allocated.sgprs).into(),
            Self::Lds => required
                .lds
                .saturating_add(kernel.dynamic_lds.unwrap_or(0).into()),
        };
        (
            (self == Self::Name).then(|| demangled(&kernel.name).into_owned()),
            Reverse(figure),
            !wrong.contains(&*kernel.name),
            kernel.occupancy,
            Reverse((kernel.scratch(), kernel.spilled(), vgprs)),
        )
    }
}

fn with_errors(object: &CodeObject) -> FxHashSet<&str> {
    let findings = object.findings.iter();
    findings
        .filter(|finding| finding.severity == Severity::Error)
        .filter_map(|finding| finding.kernel.as_deref())
        .collect()
}
