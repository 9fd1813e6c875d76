//! The full LTO route: the link that the compiler asked for, on its original inputs, and then corrected as usual.

use std::cell::Cell;
use std::os::unix::process::ExitStatusExt;
use std::process::{ExitStatus, Output};

use super::account::{Route, WhyWhole};
use super::cache::{Entry, Key};
use super::device_link::{DeviceInputs, DeviceLink, LinkResult};
use super::rewrite::MISSING_LIBRARY;
use super::{apart, frames};
use crate::bitcode::{Bitcode, major_version};
use crate::error::{Error, Result};
use crate::link::steering::{LldRun, Steering, Unsteered};
use crate::lld::inputs::Inputs;
use crate::names::readable;
use crate::program::Program;

struct Whole<'w> {
    link: &'w DeviceLink<'w>,
    /// A hash of everything that lld reads. `None` if the link is not cached.
    key: Option<Key>,
    is_cached: Cell<bool>,
    has_mode_object: bool,
}

pub(super) fn link(link: &DeviceLink, inputs: &DeviceInputs, why: WhyWhole) -> Result<LinkResult> {
    let modules = Vec::from_iter(
        inputs
            .bitcode
            .iter()
            .map(|input| Bitcode::read(input.bytes).unwrap_or_default()),
    );
    // Do not cache a link with objects (the link map names each by its path), or whose assembly includes a file.
    let is_cacheable =
        inputs.objects.is_empty() && !modules.iter().any(|module| module.includes_files);
    let contents = Vec::from_iter(inputs.bitcode.iter().map(|input| input.bytes));
    let asks_for_library =
        |bytes| memchr::memmem::find(bytes, MISSING_LIBRARY.as_bytes()).is_some();
    let steering = Whole {
        link,
        key: link
            .key_of_options(&link.command_line)?
            .filter(|_| is_cacheable)
            .map(|options| Key::of((options, contents, &inputs.arrangement))),
        is_cached: Cell::new(false),
        has_mode_object: inputs
            .objects
            .iter()
            .any(|object| asks_for_library(object.bytes)),
    };
    let scratch = link.scratch_folder()?;
    let mut command_line = link.command_line.clone();
    if steering.has_mode_object {
        apart::drop_and_fold(&mut command_line);
    }
    let made = frames::link(link, &command_line, &steering, &scratch);
    let (described, output) = made.or_else(|error| {
        require_recent_lld(link, &modules)?;
        Err(match error {
            // Report a crash of lld as a failed link, so that kdlink exits with 1, as the compiler would.
            Error::Linker(crash) => Error::DoesNotLink(crash),
            other => with_variables(other, &why),
        })
    })?;
    let route = match modules.len() {
        0 => Route::Objects(inputs.objects.len()),
        modules => Route::Whole {
            modules,
            is_cached: steering.is_cached.get(),
            why,
        },
    };
    Ok(LinkResult {
        route,
        described,
        output,
    })
}

impl Steering for Whole<'_> {
    /// A run is cached as numbered entries: stdout, stderr, and then each product.
    fn run_lld(&self, run: &LldRun) -> Result<Output> {
        let shelf = self.key.map(|key| {
            self.link.cache.shelf(Key::of((
                "whole",
                key,
                run.products.len(),
                run.arguments
                    .last()
                    .is_some_and(|it| it == frames::NO_FOLDING),
            )))
        });
        let _lock = shelf.as_ref().and_then(|shelf| shelf.lock());
        let mut stored = shelf.as_ref().map_or(Vec::new(), |shelf| shelf.entries());
        stored.sort_by(|one, other| one.name.cmp(&other.name));
        stored.dedup_by(|one, other| one.name == other.name);
        let output = match &stored[..] {
            [stdout, stderr, products @ ..] if products.len() == run.products.len() => {
                for (path, Entry { bytes, .. }) in run.products.iter().zip(products) {
                    std::fs::write(path, bytes).map_err(Error::at(path))?;
                }
                self.is_cached.set(true);
                Output {
                    status: ExitStatus::from_raw(0),
                    stdout: stdout.bytes.to_vec(),
                    stderr: stderr.bytes.to_vec(),
                }
            }
            _ => run.start()?,
        };
        if let Some(shelf) = shelf.filter(|_| output.status.success() && !self.is_cached.get()) {
            let products = run
                .products
                .iter()
                .map_while(|path| std::fs::read(path).ok());
            for (index, bytes) in [output.stdout.clone(), output.stderr.clone()]
                .into_iter()
                .chain(products)
                .enumerate()
            {
                shelf.put(&index.to_string(), &bytes);
            }
        }
        self.link.end_phase("lld");
        Ok(output)
    }

    fn amend(&self, inputs: &Inputs, program: &mut Program) {
        Unsteered.amend(inputs, program);
        if self.has_mode_object {
            return apart::mark_guesses(self.link, program);
        }
        for kernel in &program.kernels {
            program.functions[kernel.function.index()].split.is_whole = true;
        }
    }
}

/// Reports an lld that is older than the bitcode. Such an lld fails in many ways, and rarely names the cause.
fn require_recent_lld(link: &DeviceLink, modules: &[Bitcode]) -> Result<()> {
    let answer = link.lld.run(&["--version".into()], link.settings.scratch)?;
    let answer = String::from_utf8_lossy(&answer.stdout);
    let version = answer
        .split_once("LLD ")
        .and_then(|(_, rest)| major_version(rest));
    match modules
        .iter()
        .filter_map(|module| module.producer)
        .max()
        .zip(version)
    {
        Some((producer, version)) if version < producer => Err(Error::Linker(format!(
            "the link has bitcode of LLVM {producer}, and {} is lld {version}\n\
             help: install lld {producer} beside the compiler, or name one in KDLINK_LINKER; \
             with clang 23, the mode `object` needs no such lld",
            link.lld.path()?.display()
        ))),
        _ => Ok(()),
    }
}

/// Adds the kernel's LDS variables to an LDS overflow error, since the compiler reports only the total.
fn with_variables(error: Error, why: &WhyWhole) -> Error {
    let (
        Error::DoesNotLink(message),
        WhyWhole::LdsOverLimit {
            kernel,
            limit,
            variables,
        },
    ) = (&error, why)
    else {
        return error;
    };
    let lines = variables
        .iter()
        .map(|(name, size)| format!("\n  {size} bytes: `{}`", readable(name)));
    Error::DoesNotLink(format!(
        "{message}\nkernel `{}` reaches these LDS variables, and the GPU has {limit} bytes:{}",
        readable(kernel),
        String::from_iter(lines)
    ))
}
