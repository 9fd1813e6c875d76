//! Nothing passes kdlink by: a finished binary has the device code that its host code needs, and no kernel
//! in it is short, wherever it came from.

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
    /// The new driver's objects list their kernels and variables, for code that its link adds to register.
    pub has_entries: bool,
    /// Whether any are still to be registered. A relocatable link renames those that it has.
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

    /// The compiler's own link says nothing in these cases, and no kernel of those objects can be launched.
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

/// Checks every kernel, and gives a note for each code object that could not be read. The link has shown its
/// own warnings, and has accounted for the GPUs that are `uncorrected`.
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
