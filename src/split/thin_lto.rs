//! lld's command line for compiling each module by itself.
//!
//! clang's own ThinLTO cannot correct descriptors after the link, so it imports all that a kernel reaches into the
//! kernel's module, and one edit recompiles all of that. kdlink removes the options that force those imports.

use std::path::Path;

use super::apart;
use super::decisions::{Decisions, LARGEST_IMPORT};
use super::device_link::{DeviceLink, options_of};
use super::modules::Prepared;
use crate::error::{Error, Result};
use crate::link::job::OUTPUT_FOLDER;
use crate::lld::command_line::{Argument, CommandLine};
use crate::lld::syntax;

/// The options of the compiler's own ThinLTO, and those that are right only for a whole program.
const LEFT_OUT: [&str; 4] = [
    "-plugin-opt=-force-import-all",
    "-plugin-opt=-avail-extern-",
    "-plugin-opt=-amdgpu-internalize-symbols",
    "--lto-partitions=",
];

/// Raises ThinLTO's import limit, by default 100 instructions and fewer at each call level, because the GPU inliner
/// takes far larger functions. An import that is not inlined stays as a private copy, so that the caller is compiled
/// knowing which registers the copy clobbers.
fn import_options() -> [String; 3] {
    [
        format!("-plugin-opt=-import-instr-limit={LARGEST_IMPORT}"),
        "-plugin-opt=-import-instr-evolution-factor=1".to_owned(),
        "-plugin-opt=-avail-extern-to-local".to_owned(),
    ]
}

/// An older LLVM fails on an LDS variable with a fixed address, unless its own LDS lowering is turned off.
const OLDEST_THAT_NOTICES_ADDRESSES: u32 = 19;
const NO_LDS_LAYOUT: &str = "-plugin-opt=-amdgpu-enable-lower-module-lds=false";

pub(super) fn places_all_lds_or_none(link: &DeviceLink) -> bool {
    link.settings.version < OLDEST_THAT_NOTICES_ADDRESSES
}

/// LLVM 19 is the only version that propagates launch bounds to callees at compile time but not during LTO.
pub(super) fn passes_threads_down(link: &DeviceLink) -> bool {
    link.settings.version != 19
}

/// The compiler's lld command line, with the rewritten modules in place of its inputs.
pub(super) fn command_line(
    link: &DeviceLink,
    Prepared {
        summaries,
        decisions,
        modules,
    }: &Prepared,
    scratch: &Path,
) -> Result<CommandLine> {
    // With `--save-temps`, put the modules in the output's folder: lld saves temporaries beside each module, and kdlink
    // delivers only those in that folder.
    let saves_temporaries = link.has_option("save-temps");
    let folder = scratch.join(if saves_temporaries {
        OUTPUT_FOLDER
    } else {
        "modules"
    });
    std::fs::create_dir(&folder).map_err(Error::at(&folder))?;
    let output = link.output().file_name().filter(|_| saves_temporaries);
    let prefix = output.map_or(String::new(), |name| format!("{}.", name.display()));
    let mut command_line = link.command_line.clone();
    command_line.has_partitions = false;
    command_line.arguments.retain(|argument| match argument {
        Argument::Input { .. } => false,
        Argument::Option(word) | Argument::FinalOnly(word) => !LEFT_OUT
            .iter()
            .any(|start| word.as_encoded_bytes().starts_with(start.as_bytes())),
    });
    // These come first, so that the user's own options win.
    let own = import_options().into_iter().chain([lto_pipeline(link)]);
    command_line
        .arguments
        .splice(..0, own.map(|option| Argument::Option(option.into())));
    for (index, (summary, module)) in summaries.iter().zip(modules).enumerate() {
        // Name the module's file after its source: lld names the compiled object after it, and findings show that name.
        let name = summary.source_file.rsplit('/').next().unwrap_or_default();
        let path = folder.join(format!(
            "{prefix}{index}-{}",
            String::from_iter(name.chars().take(50))
        ));
        std::fs::write(&path, &module.bitcode).map_err(Error::at(&path))?;
        let label = summary.source_file.clone();
        command_line.arguments.push(Argument::Input { path, label });
    }
    let mut functions = decisions.iter().flat_map(Decisions::values);
    if places_all_lds_or_none(link) && functions.any(|it| !it.lds_addresses.is_empty()) {
        command_line.extend(&[NO_LDS_LAYOUT.into()]);
    }
    apart::drop_and_fold(&mut command_line);
    Ok(command_line)
}

/// Runs full LTO's pass pipeline on each module, not ThinLTO's. The modules were prepared for full LTO, so a kernel
/// whose callees are all inlined comes out as in the compiler's own link. Below `O2` the full pipeline leaves unused
/// imports behind, which crash the code generator, so two more passes remove them.
fn lto_pipeline(link: &DeviceLink) -> String {
    let options = options_of(&link.command_line);
    let levels = syntax::items(&options).filter_map(|item| match &*item.name {
        "plugin-opt" => item.text().strip_prefix('O')?.parse::<u8>().ok(),
        name => name.strip_prefix("lto-O")?.parse().ok(),
    });
    format!(
        "--lto-newpm-passes=lto<O{}>,elim-avail-extern,globaldce",
        levels.last().unwrap_or(2)
    )
}
