//! Nothing passes kdlink by: a finished binary has the device code that kdlink linked, and no kernel
//! in it is short, wherever it came from.

use std::path::Path;

use super::host_input::HostInputs;
use crate::commands::check;
use crate::driver::{Role, Step};
use crate::error::{Error, Result};
use crate::input::file;
use crate::pipeline::Options;
use crate::report::Severity;

/// Gives a note for each code object that could not be read. The link has shown its own warnings.
pub(super) fn finished_binary(
    binary: &Path,
    fat_binary: Option<&Path>,
    options: &Options,
) -> Result<Vec<String>> {
    if !binary.is_file() {
        return Ok(Vec::new());
    }
    if let Some(fat_binary) = fat_binary
        && memchr::memmem::find(&file::map(binary)?, &file::map(fat_binary)?).is_none()
    {
        return Err(Error::DoesNotLink(format!(
            "{} lacks the device code that kdlink linked for it\n\
             help: see that no linker script or wrapper drops or replaces the section .hip_fatbin",
            binary.display()
        )));
    }
    let mut report = check(&[binary], options)?;
    if report.has_errors() {
        for object in &mut report.code_objects {
            object
                .findings
                .retain(|finding| finding.severity == Severity::Error);
        }
        return Err(Error::Rejected(report.into()));
    }
    let unread = report.failures.iter();
    Ok(unread
        .map(|failure| format!("{} was not checked: {}", failure.path, failure.message))
        .collect())
}

/// A link without offload flags takes the new driver's objects and says nothing, and then no kernel
/// of theirs can be launched.
pub(super) fn refuse_plain_link(last: &Step, inputs: &HostInputs) -> Result<()> {
    let is_relocatable = last.has("-r") || last.has("--relocatable");
    if last.role() != Role::Other
        || last.value_of("-o").is_none()
        || last.has("-cc1as")
        || is_relocatable
    {
        return Ok(());
    }
    let objects = last.arguments.iter().map(Path::new);
    for path in objects
        .filter(|path| path.extension().is_some_and(|ending| ending == "o") && path.is_file())
    {
        if inputs
            .get(path)
            .is_ok_and(|input| input.needs_registration && !input.modules.is_empty())
            && last.output().as_deref() != Some(path)
        {
            return Err(Error::DoesNotLink(format!(
                "{} has relocatable device code, which this link would leave out\n\
                 help: link with -fgpu-rdc --hip-link, and the offload driver that compiled it",
                path.display()
            )));
        }
    }
    Ok(())
}
