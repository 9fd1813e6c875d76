//! `link`: lld does the linking, and kdlink corrects what it made.
//!
//! lld also resolves the symbols. Its link map says where every input section went, which ties each
//! object's facts to the copy of the code that was kept. Where LDS variables need addresses, lld
//! runs twice: first with placeholders, to learn the call graph, and then with the real layout.

mod bundle;
mod by_products;
mod command_line;
mod destination;
mod drop_in;
mod failure;
mod inputs;
mod job;
mod lld;
mod lto;
mod map;
mod notes;
mod relocatable;
mod response_file;
mod syntax;

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use crate::commands::Options;
use crate::commands::context::Context;
use crate::error::{Error, Result};
use crate::report::Report;
use crate::{container, file};
use bundle::Foreign;
use command_line::{Argument, CommandLine};
pub use drop_in::{DropIn, ld};
use job::Job;
use lld::Lld;

/// What only [`link`] needs to know. Start from `LinkOptions::default()` and set fields.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct LinkOptions {
    /// The lld to run. Otherwise it is looked for in `KDLINK_LINKER`, on `PATH`, under
    /// `ROCM_PATH`, and in Rust's sysroot.
    pub linker: Option<PathBuf>,
    /// Further arguments for lld.
    pub linker_arguments: Vec<OsString>,
    /// Whether to link each target by itself, and write one HIP fat binary.
    pub bundle: bool,
    /// Whether to compress that bundle.
    pub compress: bool,
    /// Whether to keep exact frames and function types in the output, for later commands. They are
    /// always kept where `check` would otherwise have a doubt that `link` has not.
    pub keep_facts: bool,
    /// Whether standard output is for something else, so that what lld prints goes to standard error.
    pub stdout_is_taken: bool,
}

/// Links objects and archives into a code object whose kernel descriptors are right.
///
/// # Errors
/// If an input is unreadable, the inputs do not link, or a kernel cannot be made right. Then
/// nothing is written.
pub fn link(
    inputs: &[impl AsRef<Path>],
    output: &Path,
    link_options: &LinkOptions,
    options: &Options,
) -> Result<Report> {
    let context = Context::new(options)?;
    let inputs: Vec<_> = inputs.iter().map(AsRef::as_ref).collect();
    file::protect(inputs.iter().copied(), output)?;
    let scratch = scratch_folder()?;
    let (groups, foreign) =
        bundle::by_target(&inputs, link_options.bundle, &context, scratch.path())?;
    if link_options.bundle {
        bundle::require_one_of_each(&foreign)?;
    }
    let lld = Lld::find(link_options.linker.as_deref(), None)?;
    let linker_arguments = response_file::expand(&link_options.linker_arguments)?;

    let mut report = Report::default();
    let mut code_objects = Vec::new();
    report.skipped = foreign
        .iter()
        .filter(|_| !link_options.bundle)
        .map(Foreign::left_out)
        .collect();
    for group in groups {
        // What clang passes for a code object.
        let mut command_line = CommandLine::from_options(["-shared", "--no-undefined"]);
        command_line.arguments.extend(group.inputs);
        command_line.extend(&linker_arguments.words);
        command_line
            .other_files
            .extend(linker_arguments.files.iter().cloned());
        if command_line.output.is_some() {
            let message = "name the output with kdlink's -o, not among lld's arguments";
            return Err(Error::Usage(message.to_owned()));
        }
        if let Some(target) = group.target {
            let processor = format!("-plugin-opt=mcpu={}", target.processor.name());
            command_line
                .arguments
                .insert(0, Argument::Option(processor.into()));
        }
        let job = Job {
            lld: &lld,
            command_line: &command_line,
            output,
            keep_facts: link_options.keep_facts,
            context: &context,
            scratch: &scratch,
        };
        let (described, made) = job.run()?;
        code_objects.push((described.target_id.clone(), made));
        report.code_objects.push(described);
    }
    let report = context.approve(report)?;
    for (_, made) in &code_objects {
        made.by_products.deliver(link_options.stdout_is_taken)?;
    }
    let entries: Vec<_> = code_objects
        .iter()
        .map(|(id, made)| (id.as_str(), &made.bytes[..]))
        .collect();
    if link_options.bundle {
        let carried: Vec<_> = foreign
            .iter()
            .map(|entry| (entry.id.as_str(), &entry.bytes[..]))
            .collect();
        let bundle = container::write_bundle(&entries, &carried, link_options.compress)
            .map_err(Error::at(output))?;
        file::replace(output, [&bundle[..]], None)?;
    } else {
        file::replace(output, entries.iter().map(|&(_, bytes)| bytes), None)?;
    }
    Ok(report)
}

fn scratch_folder() -> Result<tempfile::TempDir> {
    tempfile::tempdir().map_err(Error::at(&std::env::temp_dir()))
}
