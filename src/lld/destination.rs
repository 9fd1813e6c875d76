//! Decides whether a link that kdlink receives in lld's place is for an AMD GPU.

use std::ffi::OsString;
use std::path::Path;
use std::time::SystemTime;

use super::command_line::{Argument, CommandLine};
use super::runner::Lld;
use crate::container::{self, Kind};
use crate::elf::Elf;
use crate::elf::descriptor::SYMBOL_SUFFIX;
use crate::error::{Error, Result};
use crate::input::OpenFiles;
use crate::input::file;
use crate::target::Target;

/// As in lld, `-m` or else the first object decides. If a linker script may name the objects, a trial link decides.
/// Bitcode is assumed to be for a GPU if `-m`, `mcpu=gfx942` or the string `-amd-amdhsa` says so. If this misses a GPU
/// link, `Watch` catches the uncorrected output.
pub(crate) fn is_gpu(command_line: &CommandLine, files: &OpenFiles, lld: &Lld) -> Result<bool> {
    let emulation = command_line.emulation.as_deref();
    if emulation.is_some_and(|name| name != "elf64_amdgpu") {
        return Ok(false);
    }
    let mut is_likely = emulation.is_some()
        || command_line
            .processor
            .as_ref()
            .is_some_and(|name| Target::parse(name).is_ok());
    // An unrecognised file may be a script, unless it is empty: clang passes those for objects without device code.
    let (mut has_bitcode, mut has_script) = (false, !command_line.scripts.is_empty());
    for (path, label) in command_line.inputs() {
        let Ok(file) = files.open(path, label) else {
            continue;
        };
        for member in file.members().unwrap_or_default() {
            match container::identify(member.bytes) {
                Some(Kind::CodeObject) => return Ok(is_for_hsa(member.bytes)),
                Some(Kind::HostFile) => return Ok(false),
                Some(Kind::Bitcode) => {
                    has_bitcode = true;
                    // The symbol table at the end of a bitcode file has the triple as plain text.
                    is_likely =
                        is_likely || memchr::memmem::rfind(member.bytes, b"-amd-amdhsa").is_some();
                }
                _ => has_script |= !member.bytes.is_empty(),
            }
        }
    }
    if has_bitcode || !has_script {
        return Ok(has_bitcode && is_likely);
    }
    let is_gpu = trial_makes_a_code_object(command_line, lld)?;
    if is_gpu && command_line.output.is_none() {
        let message =
            "kdlink does not read a linker script's OUTPUT\nhelp: name the code object with -o";
        return Err(Error::Usage(message.to_owned()));
    }
    Ok(is_gpu)
}

/// Whether the ELF OS ABI is HSA. This excludes graphics shaders, which have no kernel descriptors.
fn is_for_hsa(code_object: &[u8]) -> bool {
    const OS_ABI: usize = 7;
    const HSA: u8 = 64;
    code_object.get(OS_ABI) == Some(&HSA)
}

fn trial_makes_a_code_object(command_line: &CommandLine, lld: &Lld) -> Result<bool> {
    let scratch = super::scratch_folder()?;
    let output = scratch.path().join("trial");
    let mut arguments: Vec<OsString> = vec!["-o".into(), output.clone().into()];
    arguments.extend(
        command_line
            .arguments
            .iter()
            .map(|argument| match argument {
                Argument::Input { path, .. } => path.into(),
                Argument::Option(option) | Argument::FinalOnly(option) => option.clone(),
            }),
    );
    lld.run(&arguments, scratch.path())?;
    Ok(file::map(&output).is_ok_and(|bytes| {
        container::identify(&bytes) == Some(Kind::CodeObject) && is_for_hsa(&bytes)
    }))
}

/// Detects whether a link that was handed over to lld wrote its output file.
pub(crate) struct Watch<'p> {
    output: &'p Path,
    modified: Option<SystemTime>,
}

impl<'p> Watch<'p> {
    pub fn on(output: &'p Path) -> Self {
        let modified = output.metadata().and_then(|found| found.modified()).ok();
        Self { output, modified }
    }

    /// Removes a code object that lld made of inputs that kdlink could not see, such as a pipe.
    pub fn refuse_a_code_object(&self) -> Result<()> {
        let has_kernels = |bytes: &[u8]| {
            Elf::parse(bytes).is_ok_and(|elf| {
                elf.linked_symbols()
                    .any(|symbol| symbol.name.ends_with(SYMBOL_SUFFIX))
            })
        };
        let is_new = Self::on(self.output).modified != self.modified;
        if !is_new || !file::map(self.output).is_ok_and(|bytes| has_kernels(&bytes)) {
            return Ok(());
        }
        std::fs::remove_file(self.output).map_err(Error::at(self.output))?;
        let cause = "lld made a code object of inputs that kdlink could not read, so its descriptors may be too small; it was removed\n\
                     help: name the objects as ordinary files on the command line";
        Err(Error::file(self.output.display(), cause))
    }
}
