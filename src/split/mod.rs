//! The device link of `kdlink cc`. It takes the command line that the compiler has for lld, and makes the
//! code object that LTO would, compiling only the modules that changed.
//!
//! ```text
//! bitcode -> summaries -> decide -> rewrite each module -> lld, ThinLTO, cached -> correct the descriptors
//! ```
//!
//! A program that cannot be linked correctly this way is compiled *as a whole*: the compiler's own full LTO link.
//!
//! | File | Job |
//! | --- | --- |
//! | `ir`, `sizes` | Taking LLVM's textual IR apart; the sizes of its types |
//! | `summary`, `read`, `needs`, `fingerprint` | What is known of one module, and reading that from its IR |
//! | `decisions`, `decide` | What a module is told, and working that out for all |
//! | `rewrite`, `modules` | Writing those into IR; running the compiler's printer and parser |
//! | `cache`, `compiled` | The store, and lld's part of it |
//! | `device_link`, `by_module`, `whole` | What both routes need; the two routes |
//! | `thin_lto` | lld's command line for the first |
//! | `apart`, `frames` | Dropping and folding code, and taking back guesses; the frames of what is folded |
//! | `account` | What was done, and why |

mod account;
mod apart;
mod by_module;
mod cache;
mod compiled;
mod decide;
mod decisions;
mod device_link;
mod fingerprint;
mod frames;
mod ir;
mod modules;
mod needs;
mod read;
mod rewrite;
mod sizes;
mod summary;
#[cfg(test)]
mod tests;
mod thin_lto;
mod whole;

use std::ffi::OsString;
use std::path::Path;

pub(crate) use account::{Account, Phases};
pub(crate) use device_link::Settings;
pub(crate) use rewrite::for_object_linking;

use crate::bitcode::Bitcode;
use crate::error::{Error, Result};
use crate::interrupt;
use crate::lld::command_line::Product;
use crate::lld::{runner, syntax};
use crate::report::CodeObject;
use crate::target::Target;
use account::{Route, WhyUncorrected, WhyWhole};
use device_link::{DeviceInputs, DeviceLink, LinkResult, options_of};

/// The instructions that a function may inline from other modules by default. Measured: see `docs/performance.md`.
pub(crate) const DEFAULT_INLINE_BUDGET: u32 = 1500;

/// With these lld options, a name may resolve to a different definition than the summaries show.
const REDIRECTING: [&str; 5] = ["wrap", "defsym", "T", "script", "remap-inputs"];
/// Options that force full LTO. File by file, GlobalISel would ignore the address that kdlink gives an LDS variable in
/// a callee, and the resource-usage remark would show a kernel's registers and stack before kdlink corrects them.
const NEEDING_A_WHOLE_PROGRAM: [&str; 2] = ["global-isel", "kernel-resource-usage"];
pub(crate) enum Outcome {
    /// The code object is written. It has no description if kdlink left it to lld.
    Linked(Account, Option<Box<CodeObject>>),
    /// lld failed with this exit code, and has printed its own diagnostic.
    LldFailed(i32),
}

/// Does the job of `lld` with `arguments`.
pub(crate) fn link(lld: &Path, arguments: &[OsString], settings: &Settings) -> Result<Outcome> {
    let arguments = match arguments {
        [option, _flavor, rest @ ..] if option == "-flavor" => rest,
        all => all,
    };
    let link = DeviceLink::new(lld, arguments, settings)?;
    let (route, described) = match make(&link)? {
        Ok(made) => {
            let (route, described) = link.deliver(made)?;
            (route, Some(described.into()))
        }
        Err(why) => {
            let folder = link.scratch_folder()?;
            match link
                .lld
                .hand_over(&runner::shortened(arguments, folder.path())?)?
            {
                0 => link.end_phase("lld"),
                code => return Ok(Outcome::LldFailed(code)),
            }
            (Route::Uncorrected(why), None)
        }
    };
    let gpu = link
        .command_line
        .processor
        .unwrap_or_else(|| "device".to_owned());
    let phases = link.phases.into_inner();
    Ok(Outcome::Linked(Account { gpu, route, phases }, described))
}

/// Makes and corrects the link. The inner error says why the link is left to lld instead.
fn make(link: &DeviceLink) -> Result<Result<LinkResult, WhyUncorrected>> {
    if link.command_line.product != Product::Executable {
        return Ok(Err(WhyUncorrected::NoCodeObject));
    }
    let files = link
        .command_line
        .inputs()
        .map(|(path, label)| link.files.open(path, label));
    let files = files.collect::<Result<Vec<_>>>()?;
    let inputs = DeviceInputs::sort(&files, &link.command_line)?;
    let triple = inputs
        .bitcode
        .first()
        .and_then(|first| Some(Bitcode::read(first.bytes)?.triple));
    // Leave non-AMD bitcode to lld: OpenMP can offload to the host's own processor, and may link that with lld too.
    let is_for_other_device = triple.as_ref().is_some_and(|it| !it.starts_with("amd"));
    if inputs.bitcode.is_empty() && inputs.objects.is_empty() || is_for_other_device {
        return Ok(Err(WhyUncorrected::NoDeviceCode));
    }
    let target = match link.command_line.processor.as_deref().map(Target::parse) {
        Some(Err(unknown)) => return Ok(Err(WhyUncorrected::Unreadable(unknown.to_string()))),
        Some(Ok(target)) => Some(target),
        // From clang 24 on, the triple may be all that names the GPU.
        None => triple.and_then(|triple| Target::parse(&(triple + "--")).ok()),
    };
    let why = match require_splittable(link, &inputs).and(target.ok_or(WhyWhole::UnknownGpu)) {
        Ok(target) => match by_module::link(link, &inputs.bitcode, target)? {
            Ok(made) => return Ok(Ok(made)),
            Err(why) => why,
        },
        Err(why) => why,
    };
    if interrupt::is_pending() {
        return Err(Error::Linker("interrupted".to_owned()));
    }
    match whole::link(link, &inputs, why) {
        Err(Error::File { cause, .. }) => Ok(Err(WhyUncorrected::Unreadable(cause))),
        made => made.map(Ok),
    }
}

/// A file-by-file link requires that the summaries describe everything that lld links.
fn require_splittable(link: &DeviceLink, inputs: &DeviceInputs) -> Result<(), WhyWhole> {
    let options = options_of(&link.command_line);
    if link.settings.is_whole {
        Err(WhyWhole::Asked)
    } else if let Some(object) = inputs.objects.first() {
        Err(WhyWhole::MachineCode(object.label.clone()))
    } else if let Some(archive) = inputs.lazy_archive {
        Err(WhyWhole::LazyArchive(archive.to_owned()))
    } else if let Some(option) = syntax::items(&options).find(|it| REDIRECTING.contains(&&*it.name))
    {
        Err(WhyWhole::LldOption(format!("--{}", option.name)))
    } else if let Some(part) = NEEDING_A_WHOLE_PROGRAM
        .iter()
        .find(|part| link.has_option(part))
    {
        Err(WhyWhole::LldOption((*part).to_owned()))
    } else {
        Ok(())
    }
}
