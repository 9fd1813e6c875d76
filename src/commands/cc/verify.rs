//! Nothing passes kdlink by: a finished binary has the device code that kdlink linked, and no kernel
//! in it is short, wherever it came from.

use std::path::Path;

use object::{Object, ObjectSection};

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
pub(super) fn may_lose_device_code(last: &Step, inputs: &HostInputs) -> bool {
    let is_link =
        last.role() == Role::Other && last.value_of("-o").is_some() && !last.has("-cc1as");
    let is_relocatable = last.has("-r") || last.has("--relocatable");
    is_link
        && !is_relocatable
        && inputs
            .of_link(last)
            .is_ok_and(|inputs| inputs.iter().any(|input| input.has_code_of_new_driver()))
}

/// Only such a link's output tells whether it took those members of a library.
pub(super) fn refuse_unregistered(link: &Step) -> Result<()> {
    let Some(binary) = link.output().filter(|path| path.is_file()) else {
        return Ok(());
    };
    let bytes = file::map(&binary)?;
    let has_entries = |file: object::File| {
        ["llvm_offload_entries", "hip_offloading_entries"]
            .iter()
            .any(|name| {
                file.section_by_name(name)
                    .is_some_and(|section| section.size() > 0)
            })
    };
    if !object::File::parse(&bytes[..]).is_ok_and(has_entries) {
        return Ok(());
    }
    Err(Error::DoesNotLink(format!(
        "{} has the host half of relocatable device code, and this link leaves the device half out\n\
         help: link with -fgpu-rdc --hip-link, and the offload driver that compiled it",
        binary.display()
    )))
}
