//! `link`: objects and archives to a code object, or to a bundle of them.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use crate::container;
use crate::error::{Error, Result};
use crate::input::{OpenFiles, file};
use crate::link::bundle::{self, Foreign, Group, Split};
use crate::link::job::{Job, LinkOutput};
use crate::link::steering::Unsteered;
use crate::lld::command_line::CommandLine;
use crate::lld::response_file::{self, Expanded};
use crate::lld::runner::Lld;
use crate::lld::scratch_folder;
use crate::pipeline::{Context, Options};
use crate::report::Report;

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
    /// Whether to record exact frame sizes and function types in the output, for later commands. They are always
    /// recorded if `check` could not otherwise confirm from the output what `link` knew from the objects.
    pub keep_facts: bool,
    /// Whether standard output is for something else, so that what lld prints goes to standard error.
    pub stdout_is_taken: bool,
}

/// Links objects and archives into a code object whose kernel descriptors are right.
///
/// # Errors
/// If an input is unreadable, the inputs do not link, or a kernel cannot be made right. Then nothing is written.
pub fn link(
    inputs: &[impl AsRef<Path>],
    output: &Path,
    link_options: &LinkOptions,
    options: &Options,
) -> Result<Report> {
    let context = Context::new(options)?;
    let inputs: Vec<_> = inputs.iter().map(AsRef::as_ref).collect();
    file::protect(inputs.iter().copied(), output)?;
    let (scratch, files) = (scratch_folder()?, OpenFiles::default());
    let split = if link_options.bundle {
        Split::ByTarget
    } else {
        Split::Never
    };
    let (groups, foreign) = bundle::sort(&inputs, split, &files, &context.targets, scratch.path())?;
    if link_options.bundle {
        bundle::require_one_of_each(&foreign)?;
    }
    let lld = Lld::find(link_options.linker.as_deref(), None)?;
    let linker_arguments = response_file::expand(&link_options.linker_arguments)?;

    let (mut report, mut linked) = (Report::default(), Vec::new());
    for group in groups {
        let job = Job {
            lld: &lld,
            command_line: &command_line_for(group, &linker_arguments)?,
            files: &files,
            output,
            keep_facts: link_options.keep_facts,
            steering: &Unsteered,
            context: &context,
            scratch: &scratch,
        };
        let (described, made) = job.run()?;
        linked.push((described.target_id.clone(), made));
        report.code_objects.push(described);
    }
    if !link_options.bundle {
        report.skipped = foreign.iter().map(Foreign::left_out).collect();
    }
    let report = context.approve(report)?;
    deliver(&linked, &foreign, output, link_options)?;
    Ok(report)
}

/// What clang passes for a code object, and then the user's arguments.
fn command_line_for(group: Group, linker_arguments: &Expanded) -> Result<CommandLine> {
    let processor = format!("-plugin-opt=mcpu={}", group.target.processor.name());
    let mut command_line = CommandLine::from_options([&processor, "-shared", "--no-undefined"]);
    command_line.arguments.extend(group.inputs);
    command_line.extend(&linker_arguments.words);
    command_line
        .other_files
        .extend(linker_arguments.files.iter().cloned());
    if command_line.output.is_some() {
        let message = "name the output with kdlink's -o, not among lld's arguments";
        return Err(Error::Usage(message.to_owned()));
    }
    Ok(command_line)
}

/// Writes each target id's code object, by itself or in a bundle.
fn deliver(
    linked: &[(String, LinkOutput)],
    foreign: &[Foreign],
    output: &Path,
    link_options: &LinkOptions,
) -> Result<()> {
    for (_, made) in linked {
        made.by_products.deliver(link_options.stdout_is_taken)?;
    }
    let entries: Vec<_> = linked
        .iter()
        .map(|(id, made)| (id.as_str(), &made.bytes[..]))
        .collect();
    if !link_options.bundle {
        return file::replace(output, entries.iter().map(|&(_, bytes)| bytes), None);
    }
    let carried: Vec<_> = foreign
        .iter()
        .map(|entry| (entry.id.as_str(), &entry.bytes[..]))
        .collect();
    let bundle = container::write_bundle(&entries, &carried, link_options.compress)
        .map_err(Error::at(output))?;
    file::replace(output, [&bundle[..]], None)
}
