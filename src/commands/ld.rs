//! kdlink in the place of `ld.lld`: it makes the links of AMD GPU code objects, and hands all others to the real lld.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use super::LinkOptions;
use crate::input::OpenFiles;
use crate::link::job::Job;
use crate::link::steering::Unsteered;
use crate::link::{by_products, relocatable};
use crate::lld::command_line::{CommandLine, Product};
use crate::lld::runner::{self, Lld};
use crate::lld::{destination, response_file, syntax};
use crate::pipeline::Context;
use crate::pipeline::Options;

use crate::error::{Error, Result};
use crate::input::file;
use crate::report::Report;

/// How [`ld`] ended.
#[derive(Debug)]
#[non_exhaustive]
pub enum DropIn {
    /// kdlink wrote a code object.
    #[non_exhaustive]
    Linked {
        /// The code object's kernels, and any warnings.
        report: Report,
        /// Whether `--kdlink-verbose` asked to see the changes.
        verbose: bool,
    },
    /// The link was handed to the real lld. All messages have been printed, and this is the exit code.
    Exit(i32),
}

/// The options that begin with `--kdlink-`, which lld never sees.
#[derive(Default)]
struct OwnOptions {
    options: Options,
    link: LinkOptions,
    verbose: bool,
}

/// Does what `ld.lld` would do with `arguments`, and makes the kernel descriptors right. What lld
/// prints, such as a version or a trace, goes to standard output.
///
/// `name` is the lld that the caller meant to run, such as `ld.lld-19`, and is looked for first.
///
/// # Errors
/// As for [`link`](crate::link()).
pub fn ld(name: Option<&OsStr>, arguments: &[OsString]) -> Result<DropIn> {
    if let Some(code) = runner::declined() {
        return Ok(DropIn::Exit(code));
    }
    let (flavor, rest) = match arguments {
        [option, flavor, rest @ ..] if option == "-flavor" => (flavor.to_str(), rest),
        _ => (Some("gnu"), arguments),
    };
    if !matches!(flavor, Some("gnu" | "ld" | "ld.lld")) {
        let lld = Lld::find(None, name)?;
        return lld.hand_over(arguments).map(DropIn::Exit);
    }
    let expanded = response_file::expand(rest)?;
    let (own, words) = OwnOptions::take_from(&expanded.words)?;
    let lld = Lld::find(own.link.linker.as_deref(), name)?;
    let mut command_line = CommandLine::default();
    command_line.extend(&words);
    command_line
        .other_files
        .extend(expanded.files.iter().cloned());

    let hand_over = || {
        // Give lld the expanded `words`, not the original arguments, if an `@file` is a pipe (which can be read only
        // once) or if there were `--kdlink-` options (which lld does not know).
        let code = if words.len() == expanded.words.len() && !names_a_pipe(rest) {
            lld.hand_over(rest)
        } else {
            lld.hand_over(&runner::shortened(
                &words,
                crate::lld::scratch_folder()?.path(),
            )?)
        };
        code.map(DropIn::Exit)
    };
    let output = command_line.output.as_deref().unwrap_or("a.out".as_ref());
    if command_line.product == Product::Other {
        return hand_over();
    }
    let files = OpenFiles::default();
    if !destination::is_gpu(&command_line, &files, &lld)? {
        let written = destination::Watch::on(output);
        let outcome = hand_over()?;
        written.refuse_a_code_object()?;
        return Ok(outcome);
    }

    let job = Job {
        lld: &lld,
        command_line: &command_line,
        files: &files,
        output,
        keep_facts: own.link.keep_facts,
        steering: &Unsteered,
        context: &Context::new(&own.options)?,
        scratch: &*crate::lld::scratch_folder()?,
    };
    if command_line.product == Product::Relocatable {
        job.protect(command_line.files_read())?;
        relocatable::vet(&job)?;
        return hand_over();
    }
    let report = link_and_deliver(&job)?;
    Ok(DropIn::Linked {
        report,
        verbose: own.verbose,
    })
}

fn link_and_deliver(job: &Job) -> Result<Report> {
    let (described, made) = job.run()?;
    let report = job.context.approve(Report {
        code_objects: vec![described],
        ..Report::default()
    })?;
    let is_stdout = ["-", "/dev/stdout", "/dev/fd/1"]
        .map(Path::new)
        .contains(&job.output);
    made.by_products.deliver(is_stdout)?;
    if job.output == Path::new("-") {
        by_products::print(&made.bytes)?;
    } else {
        file::replace(job.output, [&made.bytes[..]], Some(&job.scratch_output()))?;
    }
    Ok(report)
}

impl OwnOptions {
    /// The options, and the words that are left for lld.
    fn take_from(words: &[OsString]) -> Result<(Self, Vec<OsString>)> {
        let mut own = Self::default();
        let mut others = Vec::new();
        for item in syntax::items(words) {
            match (item.name.strip_prefix("kdlink-"), item.value) {
                (None, _) => others.extend_from_slice(item.words),
                (Some("manifest"), Some(path)) => own.options.manifest = Some(path.into()),
                (Some("linker"), Some(path)) => own.link.linker = Some(path.into()),
                (Some("allow"), Some(rules)) => {
                    let rules = rules.to_string_lossy();
                    own.options
                        .allow
                        .extend(rules.split(',').map(str::to_owned));
                }
                (Some("tighten"), None) => own.options.tighten = true,
                (Some("keep-facts"), None) => own.link.keep_facts = true,
                (Some("verbose"), None) => own.verbose = true,
                _ => {
                    return Err(Error::Usage(format!(
                        "cannot understand {}\nhelp: kdlink's options are --kdlink-manifest=FILE, \
                         --kdlink-allow=RULE, --kdlink-linker=PROGRAM, --kdlink-tighten, \
                         --kdlink-keep-facts and --kdlink-verbose",
                        item.words.join(" ".as_ref()).display()
                    )));
                }
            }
        }
        Ok((own, others))
    }
}

fn names_a_pipe(arguments: &[OsString]) -> bool {
    arguments
        .iter()
        .filter_map(|argument| argument.as_encoded_bytes().strip_prefix(b"@"))
        .any(|path| !PathBuf::from(response_file::os_string(path)).is_file())
}
