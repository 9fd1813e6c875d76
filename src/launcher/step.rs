//! One command of a compiler's listing, and what it is for.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use crate::lld::response_file::os_string;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Step {
    pub program: PathBuf,
    pub arguments: Vec<OsString>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Role {
    /// Compiles or assembles one file, for the host or for a GPU.
    Compile,
    /// Under `--offload-new-driver`, packs one source file's device code for all GPUs, for the host compile to embed.
    Package,
    /// The old driver puts device code into an object, or code objects into a fat binary.
    Bundle,
    /// The old driver takes device code out of an object or archive.
    Unbundle,
    /// The old driver links one AMD GPU's code.
    DeviceLink,
    /// The new driver's one step for the whole link.
    LinkerWrapper,
    Other,
}

impl Step {
    pub fn role(&self) -> Role {
        if self.is_compile() {
            Role::Compile
        } else if self.is_named("offload-packager") || self.is_named("llvm-offload-binary") {
            Role::Package
        } else if self.is_named("clang-offload-bundler") {
            if self.has("-unbundle") {
                Role::Unbundle
            } else {
                Role::Bundle
            }
        } else if self.is_named("clang-linker-wrapper") {
            Role::LinkerWrapper
        } else if self.value_of("-m").is_some_and(|it| it == "elf64_amdgpu") {
            Role::DeviceLink
        } else {
            Role::Other
        }
    }

    pub fn is_compile(&self) -> bool {
        self.arguments
            .first()
            .is_some_and(|first| first == "-cc1" || first == "-cc1as")
    }

    /// Whether it compiles HIP for an AMD GPU. The triple starts with `amdgcn`, or from clang 24 on with `amdgpu`.
    pub fn compiles_hip(&self) -> bool {
        let triple = self.value_of("-triple").unwrap_or_default();
        self.has("-fcuda-is-device") && triple.as_encoded_bytes().starts_with(b"amdg")
    }

    /// The `.mcin` assembly input that the driver generates itself, and does not keep under `-###`.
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

    pub fn value_of(&self, option: &str) -> Option<&OsStr> {
        let pair = self.arguments.windows(2).rfind(|pair| pair[0] == option)?;
        Some(&pair[1])
    }

    pub fn set_value(&mut self, option: &str, value: impl Into<OsString>) {
        if let Some(index) = self
            .arguments
            .windows(2)
            .rposition(|pair| pair[0] == option)
        {
            self.arguments[index + 1] = value.into();
        }
    }

    /// The rest of each word that starts with `prefix`.
    pub fn values_after(&self, prefix: &str) -> Vec<OsString> {
        let words = self.arguments.iter().map(|word| word.as_encoded_bytes());
        words
            .filter_map(|word| word.strip_prefix(prefix.as_bytes()))
            .map(os_string)
            .collect()
    }

    /// Replaces the value of every argument that starts with `prefix`.
    pub fn set_values_after(&mut self, prefix: &str, value: &OsStr) {
        for word in &mut self.arguments {
            if word.as_encoded_bytes().starts_with(prefix.as_bytes()) {
                *word = OsString::from_iter([prefix.as_ref(), value]);
            }
        }
    }

    pub fn outputs(&self) -> Vec<PathBuf> {
        let archive = self.arguments.get(1).filter(|_| self.is_named("llvm-ar"));
        match self.value_of("-o").or(archive.map(OsString::as_os_str)) {
            Some(only) => vec![only.into()],
            None => self
                .values_after("-output=")
                .into_iter()
                .map(PathBuf::from)
                .collect(),
        }
    }

    pub fn remove_starting(&mut self, prefixes: &[&str]) {
        let is_removed = |word: &OsString| {
            prefixes
                .iter()
                .any(|it| word.as_encoded_bytes().starts_with(it.as_bytes()))
        };
        self.arguments.retain(|word| !is_removed(word));
    }

    pub fn push<W: Into<OsString>>(&mut self, words: impl IntoIterator<Item = W>) {
        self.arguments.extend(words.into_iter().map(Into::into));
    }
}
