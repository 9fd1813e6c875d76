//! lld's command line: the files that kdlink must read, among options that it only passes on.
//!
//! Nothing is rejected here. An unknown option or a missing file is passed on unchanged, for lld to report.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use rustc_hash::FxHashMap;

use super::response_file::os_string;
use super::syntax::{Item, items};

const NAME_A_FILE_TO_READ: [&str; 9] = [
    "version-script",
    "dynamic-list",
    "export-dynamic-symbol-list",
    "retain-symbols-file",
    "symbol-ordering-file",
    "call-graph-ordering-file",
    "just-symbols",
    "remap-inputs-file",
    "lto-sample-profile",
];

#[derive(Clone, Debug)]
pub(crate) enum Argument {
    Input {
        path: PathBuf,
        /// The file's name in diagnostics.
        label: String,
    },
    Option(OsString),
    /// An option such as `-s` that hides what kdlink reads. Only lld's second run gets it, so it forces that run.
    FinalOnly(OsString),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Product {
    #[default]
    Executable,
    /// `--oformat=binary`.
    RawImage,
    /// `-r`.
    Relocatable,
    /// Bitcode, assembly, an index, help or a version: nothing that has kernel descriptors yet.
    Other,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct CommandLine {
    /// Everything but the options that name the three files below.
    pub arguments: Vec<Argument>,
    pub output: Option<PathBuf>,
    pub map: Option<PathBuf>,
    pub dependency_file: Option<PathBuf>,
    pub product: Product,
    /// The value of `-m`.
    pub emulation: Option<String>,
    /// The value of `-plugin-opt=mcpu=`.
    pub processor: Option<String>,
    /// Whether `--icf` may fold sections, and whether the user asked to see which.
    pub folds: bool,
    pub prints_folds: bool,
    /// Whether there is any `--icf`, even one that turns folding off.
    pub chooses_folding: bool,
    pub has_partitions: bool,
    /// The scripts that `-T` and its like name.
    pub scripts: Vec<PathBuf>,
    /// The other files that options name for lld to read, and response files.
    pub other_files: Vec<PathBuf>,
    /// By label, the inputs that `--start-lib` makes lazy (true) or `--whole-archive` makes eager (false).
    pub lazy: FxHashMap<String, bool>,
}

/// The options that apply to the inputs after them.
#[derive(Clone, Copy, Default)]
struct State {
    whole_archive: bool,
    only_static: bool,
}

impl CommandLine {
    pub fn from_options<const N: usize>(options: [&str; N]) -> Self {
        Self {
            arguments: options.map(|option| Argument::Option(option.into())).into(),
            ..Self::default()
        }
    }

    /// Adds `words`, whose response files have been expanded.
    pub fn extend(&mut self, words: &[OsString]) {
        let folders = library_folders(words);
        let (mut state, mut saved) = (State::default(), Vec::new());
        let (mut in_lib, mut raw_data) = (false, false);
        for item in items(words) {
            let path = item.value.as_ref().map(PathBuf::from);
            self.note_file_read(&item, &folders);
            let mut input = None;
            let mut pass: fn(OsString) -> Argument = Argument::Option;
            match (&*item.name, item.text()) {
                ("", _) => input = path.filter(|path| path.exists()),
                ("l" | "library", _) => input = find_library(&item, &folders, state.only_static),
                ("whole-archive", _) => state.whole_archive = true,
                ("no-whole-archive", _) => state.whole_archive = false,
                ("Bstatic" | "static" | "dn" | "non_shared", _) => state.only_static = true,
                ("Bdynamic" | "dy" | "call_shared", _) => state.only_static = false,
                ("push-state", _) => saved.push(state),
                ("pop-state", _) => state = saved.pop().unwrap_or(state),
                ("start-lib", _) => in_lib = true,
                ("end-lib", _) => in_lib = false,
                ("b" | "format", format) => raw_data = format == "binary",
                ("icf", level) => (self.folds, self.chooses_folding) = (level != "none", true),
                ("lto-partitions", count) => self.has_partitions = count != "1",
                ("print-icf-sections", _) => self.prints_folds = true,
                ("no-print-icf-sections", _) => pass = Argument::FinalOnly,
                ("m", emulation) => self.emulation = Some(emulation.to_owned()),
                ("plugin-opt", option) if option.starts_with("mcpu=") => {
                    self.processor = option.strip_prefix("mcpu=").map(str::to_owned);
                }
                ("Map", "-") | ("M" | "print-map" | "cref", _) => pass = Argument::FinalOnly,
                ("s" | "strip-all" | "x" | "discard-all" | "retain-symbols-file", _) => {
                    pass = Argument::FinalOnly;
                }
                (name, value) => match self.file_named_by(name) {
                    Some(file) if path.is_some() => {
                        *file = path;
                        continue;
                    }
                    _ => self.product = self.product.max(product_of(name, value)),
                },
            }
            match input.filter(|_| !raw_data) {
                Some(path) => {
                    let label = path.display().to_string();
                    if in_lib || state.whole_archive {
                        self.lazy.insert(label.clone(), in_lib);
                    }
                    self.arguments.push(Argument::Input { path, label });
                }
                None => self.arguments.extend(item.words.iter().cloned().map(pass)),
            }
        }
    }

    pub fn inputs(&self) -> impl Iterator<Item = (&Path, &str)> {
        self.arguments.iter().filter_map(|argument| match argument {
            Argument::Input { path, label } => Some((&**path, &**label)),
            _ => None,
        })
    }

    /// Whether some option, such as `-s`, is left out of lld's first run, whose output kdlink analyses.
    pub fn holds_back(&self) -> bool {
        self.map.is_some()
            || self
                .arguments
                .iter()
                .any(|argument| matches!(argument, Argument::FinalOnly(_)))
    }

    /// Every file that the link reads, as far as its arguments show.
    pub fn files_read(&self) -> impl Iterator<Item = &Path> {
        let named = self
            .scripts
            .iter()
            .chain(&self.other_files)
            .map(PathBuf::as_path);
        self.inputs().map(|(path, _)| path).chain(named)
    }

    fn note_file_read(&mut self, item: &Item, folders: &[PathBuf]) {
        let attached = item
            .name
            .strip_prefix('T')
            .filter(|_| item.value.is_none())
            .map(PathBuf::from);
        let (list, path) = match (&*item.name, &item.value) {
            ("T" | "script" | "dT" | "default-script", Some(path)) => {
                (&mut self.scripts, path.into())
            }
            (name, Some(path)) if NAME_A_FILE_TO_READ.contains(&name) => {
                (&mut self.other_files, path.into())
            }
            _ => (&mut self.scripts, attached.unwrap_or_default()),
        };
        let searched = folders.iter().map(|folder| folder.join(&path));
        list.extend(
            std::iter::once(path.clone())
                .chain(searched)
                .find(|path| path.is_file()),
        );
    }

    fn file_named_by(&mut self, option: &str) -> Option<&mut Option<PathBuf>> {
        match option {
            "o" | "output" => Some(&mut self.output),
            "Map" => Some(&mut self.map),
            "dependency-file" => Some(&mut self.dependency_file),
            _ => None,
        }
    }
}

fn product_of(option: &str, value: &str) -> Product {
    match (option, value.split('=').next().unwrap_or_default()) {
        ("oformat", "binary") => Product::RawImage,
        ("r" | "relocatable", _) => Product::Relocatable,
        ("help" | "version" | "lto-emit-asm" | "lto-emit-llvm", _)
        | ("thinlto-index-only" | "thinlto-single-module", _)
        | ("plugin-opt", "emit-asm" | "emit-llvm" | "thinlto-index-only") => Product::Other,
        _ => Product::Executable,
    }
}

/// Every `-L` applies to every `-l`, whichever comes first. A leading `=` means the sysroot.
fn library_folders(words: &[OsString]) -> Vec<PathBuf> {
    let values = |names: &'static [&str]| {
        items(words).filter_map(|item| item.value.filter(|_| names.contains(&&*item.name)))
    };
    let sysroot = values(&["sysroot"]).last().unwrap_or_default();
    let folders = values(&["L", "library-path"]).map(|folder| {
        match folder.as_encoded_bytes().strip_prefix(b"=") {
            Some(rest) => os_string(&[sysroot.as_encoded_bytes(), b"/", rest].concat()).into(),
            None => folder.into(),
        }
    });
    folders.collect()
}

/// The file that lld would take for `-l`, unless that is a shared library, which brings no code.
fn find_library(item: &Item, folders: &[PathBuf], only_static: bool) -> Option<PathBuf> {
    let name = item.value.as_ref()?.as_encoded_bytes();
    let with_suffix = |suffix: &[u8]| os_string(&[b"lib", name, suffix].concat());
    let names = match name.strip_prefix(b":") {
        Some(exact) => vec![os_string(exact)],
        None if only_static => vec![with_suffix(b".a")],
        None => vec![with_suffix(b".so"), with_suffix(b".a")],
    };
    folders
        .iter()
        .flat_map(|folder| names.iter().map(|name| folder.join(name)))
        .find(|path| path.exists())
        .filter(|path| path.extension().is_none_or(|suffix| suffix != "so"))
}
