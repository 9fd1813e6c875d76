//! One command of a compiler's plan.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::lld::response_file::os_string;

#[derive(Clone, Debug, Default)]
pub(crate) struct Step {
    pub program: PathBuf,
    pub arguments: Vec<OsString>,
}

/// What a step is for. The old offload driver has the four from `Unbundle` to `EmbedFatBinary` at
/// link time, and the new one has `LinkerWrapper` in their place.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    /// Compiles relocatable HIP code for an AMD GPU to bitcode.
    DeviceCompile,
    /// Any other run of the compiler proper.
    Compile,
    /// Takes device code out of an object or archive.
    Unbundle,
    /// Links one AMD GPU's code.
    DeviceLink,
    /// Puts device code into an object, or code objects into a fat binary.
    Bundle,
    /// Assembles a host object that holds the fat binary.
    EmbedFatBinary,
    LinkerWrapper,
    Other,
}

impl Step {
    pub fn role(&self) -> Role {
        if self.arguments.first().is_some_and(|first| first == "-cc1") {
            let is_amd = self
                .value_of("-triple")
                .is_some_and(|triple| triple.as_encoded_bytes().starts_with(b"amdgcn"));
            let is_relocatable_hip = ["-fcuda-is-device", "-fgpu-rdc", "-emit-llvm-bc"]
                .iter()
                .all(|flag| self.has(flag));
            return if is_amd && is_relocatable_hip {
                Role::DeviceCompile
            } else {
                Role::Compile
            };
        }
        if self.is_named("clang-offload-bundler") {
            if self.has("-unbundle") {
                Role::Unbundle
            } else {
                Role::Bundle
            }
        } else if self.is_named("clang-linker-wrapper") && !self.has("--emit-fatbin-only") {
            Role::LinkerWrapper
        } else if self
            .value_of("-m")
            .is_some_and(|machine| machine == "elf64_amdgpu")
        {
            Role::DeviceLink
        } else if self.generated_assembly().is_some() {
            Role::EmbedFatBinary
        } else {
            Role::Other
        }
    }

    /// The input that the driver itself would have written, and with `-###` does not.
    pub fn generated_assembly(&self) -> Option<&Path> {
        let mut paths = self.arguments.iter().map(Path::new);
        paths.find(|path| path.extension().is_some_and(|ending| ending == "mcin"))
    }

    pub fn is_named(&self, name: &str) -> bool {
        self.program
            .file_name()
            .is_some_and(|own| own.to_string_lossy().contains(name))
    }

    pub fn has(&self, word: &str) -> bool {
        self.arguments.iter().any(|own| own == word)
    }

    /// The word after the last `option`.
    pub fn value_of(&self, option: &str) -> Option<&OsStr> {
        let pair = self.arguments.windows(2).rfind(|pair| pair[0] == option)?;
        Some(&pair[1])
    }

    /// The rest of each word that starts with `prefix`.
    pub fn values_after(&self, prefix: &str) -> Vec<OsString> {
        let rests = self
            .arguments
            .iter()
            .filter_map(|word| word.as_encoded_bytes().strip_prefix(prefix.as_bytes()));
        rests.map(os_string).collect()
    }

    /// The bundler's entry ids, in the order of its inputs or outputs.
    pub fn bundle_ids(&self) -> Vec<String> {
        let list = self.values_after("-targets=").pop().unwrap_or_default();
        list.to_string_lossy()
            .split(',')
            .map(str::to_owned)
            .collect()
    }

    /// The one file that it is run for.
    pub fn output(&self) -> Option<PathBuf> {
        let archive = || {
            self.arguments
                .get(1)
                .filter(|_| self.is_named("llvm-ar"))
                .cloned()
        };
        let named = self.value_of("-o").map(OsStr::to_owned);
        named
            .or_else(|| self.values_after("-output=").pop())
            .or_else(archive)
            .map(PathBuf::from)
    }

    pub fn push<W: Into<OsString>>(&mut self, words: impl IntoIterator<Item = W>) {
        self.arguments.extend(words.into_iter().map(Into::into));
    }

    pub fn remove_starting(&mut self, prefix: &str) {
        self.arguments
            .retain(|word| !word.as_encoded_bytes().starts_with(prefix.as_bytes()));
    }

    pub fn replace(&mut self, old: impl AsRef<OsStr>, new: impl AsRef<OsStr>) {
        for word in self
            .arguments
            .iter_mut()
            .filter(|word| *word == old.as_ref())
        {
            *word = new.as_ref().to_owned();
        }
    }

    pub fn set_output(&mut self, path: &Path) {
        if let Some(option) = self.arguments.windows(2).rposition(|pair| pair[0] == "-o") {
            self.arguments[option + 1] = path.into();
        }
    }

    pub fn command(&self) -> Command {
        let mut command = Command::new(&self.program);
        command.args(&self.arguments);
        command
    }
}
