//! The last check of a linked binary: it has the device code that its host code needs, and no kernel in it, whoever
//! linked that kernel, is allocated less than it requires.

use std::path::Path;

use object::{Object, ObjectKind, ObjectSection, ObjectSymbol};

use super::plan::Binary;
use crate::error::{Error, Result};
use crate::input::{Input, file};
use crate::pipeline::{self, Context, Options};
use crate::report::{Report, Severity};

/// What a binary's sections and symbols show of its device code.
#[derive(Default)]
pub(super) struct Traces {
    /// Whether there are offload entries: the new driver's table of kernels and variables for the link to register.
    pub has_entries: bool,
    /// Whether any offload entry still needs registering. A relocatable link renames the section of registered ones.
    has_open_entries: bool,
    launches_hip_kernels: bool,
    registers_without_code: bool,
}

impl Traces {
    pub fn of(binary: &Path) -> Self {
        let Ok(bytes) = file::map(binary) else {
            return Self::default();
        };
        let Ok(file) = object::File::parse(&bytes[..]) else {
            return Self::default();
        };
        let sections = Vec::from_iter(
            file.sections()
                .filter(|it| it.size() > 0)
                .filter_map(|it| it.name().ok()),
        );
        let is_of_entries =
            |name: &&str| name.ends_with("offload_entries") || name.ends_with("offloading_entries");
        let is_final = file.kind() != ObjectKind::Relocatable;
        let symbols = || file.dynamic_symbols().chain(file.symbols());
        let has_open_entries = is_final && sections.iter().any(is_of_entries);
        let registers = is_final && sections.contains(&".hipFatBinSegment");
        Self {
            has_entries: sections
                .iter()
                .any(|name| name.contains("offload") && name.contains("_entries")),
            has_open_entries,
            launches_hip_kernels: has_open_entries
                && symbols().any(|it| {
                    it.name()
                        .is_ok_and(|name| name.starts_with("__hipPopCallConfiguration"))
                }),
            registers_without_code: registers && !sections.contains(&".hip_fatbin"),
        }
    }

    /// Rejects host code whose device code is missing. The compiler links that silently, but no such kernel can launch.
    pub fn require_device_code(&self, binary: &Binary) -> Result<()> {
        let is_unregistered =
            self.has_open_entries && self.launches_hip_kernels && !binary.uses_new_driver;
        let help = if is_unregistered {
            "link with -fgpu-rdc --hip-link, and the offload driver that compiled it"
        } else if self.registers_without_code {
            "link with -fgpu-rdc --hip-link, and see that no linker script or wrapper drops the section .hip_fatbin"
        } else {
            return Ok(());
        };
        Err(Error::DoesNotLink(format!(
            "{} has the host half of an object whose device half this link leaves out\nhelp: {help}",
            binary.path.display()
        )))
    }
}

/// Checks every kernel, and returns a note for each unreadable code object. Warnings and the `uncorrected` GPUs are
/// left out, since the link has already reported them.
pub(super) fn kernels(
    binary: &Path,
    options: &Options,
    uncorrected: &[String],
) -> Result<Vec<String>> {
    if !binary.is_file() {
        return Ok(Vec::new());
    }
    let options = options.for_reading();
    let context = Context::new(&options)?;
    let mut report = match pipeline::analyse(&[Input::Path(binary)], &context, |loaded| {
        Ok(context.describe(&loaded))
    }) {
        Ok(gathered) => Report::from(gathered),
        Err(unread) => return Ok(vec![format!("not checked: {unread}")]),
    };
    if report.has_errors() {
        for object in &mut report.code_objects {
            object
                .findings
                .retain(|finding| finding.severity == Severity::Error);
        }
        return Err(Error::Rejected(report.into()));
    }
    let unread = report
        .failures
        .iter()
        .filter(|it| !uncorrected.iter().any(|gpu| it.path.contains(gpu)));
    Ok(unread
        .map(|failure| format!("not checked: {}: {}", failure.path, failure.message))
        .collect())
}
