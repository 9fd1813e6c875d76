//! The outside tools of the tests, in the groups that `#[needs]` names.
//!
//! The attribute, its build script and the tests all include this file.

#![allow(dead_code, reason = "each crate uses its own part")]

use std::path::PathBuf;
use std::{env, fmt};

use Tool::{File, Library, Program};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tool<'a> {
    /// A program in one of [`program_folders`].
    Program(&'a str),
    /// A file or folder. A relative path starts at [`prefix`].
    File(&'a str),
    /// A shared library in Debian's folder for this architecture.
    Library(&'a str),
}

#[derive(Debug)]
pub struct Group {
    pub name: &'static str,
    pub tools: &'static [Tool<'static>],
}

pub const CLANG_18: Tool = File("clang-18/bin/clang++-18");
pub const COMGR: Tool = Library("libamd_comgr.so.2");
pub const DEVICE_LIBRARIES: Tool = File("rocm/lib/amdgcn/bitcode");
pub const HIP_RUNTIME: Tool = File("hip/lib/libamdhip64.so");
pub const LLVM_23_LIBRARY: Tool = File("clang-23/lib/libLLVM.so.23.1");
pub const PUPPETEER: Tool = File("node/node_modules/puppeteer-core");
pub const ROCR: Tool = File("hip/lib/libhsa-runtime64.so");
pub const SARIF_VALIDATOR: Tool = File("node/node_modules/@microsoft/jest-sarif");

/// Programs that every Unix has, which a test may run without naming a group.
pub const BASIC_TOOLS: &[Tool] = &[
    Program("cp"),
    Program("ln"),
    Program("mkdir"),
    Program("sh"),
];

const LLVM: &[Tool] = &[
    Program("clang-22"),
    Program("clang++-22"),
    Program("clang-offload-bundler-22"),
    Program("ld.lld-22"),
    Program("lld-link-22"),
    Program("llc-22"),
    Program("llvm-ar-22"),
    Program("llvm-bcanalyzer-22"),
    Program("llvm-config-22"),
    Program("llvm-dis-22"),
    Program("llvm-mc-22"),
    Program("llvm-nm-22"),
    Program("llvm-objcopy-22"),
    Program("llvm-objdump-22"),
    Program("llvm-offload-binary-22"),
    Program("llvm-readelf-22"),
    Program("llvm-readobj-22"),
    Program("llvm-strip-22"),
    File("/usr/include/llvm-22/llvm/Object/OffloadBinary.h"),
    Program("clang-19"),
    Program("clang++-19"),
    Program("clang-offload-bundler-19"),
    Program("clang-offload-packager-19"),
    Program("ld.lld-19"),
    Program("clang-23"),
    Program("clang++-23"),
    LLVM_23_LIBRARY,
];

const HIP: &[Tool] = &[
    File("/usr/include/hip/hip_runtime.h"),
    DEVICE_LIBRARIES,
    Program("gcc"),
    Program("g++"),
];

pub const GROUPS: &[Group] = &[
    group("llvm", LLVM),
    group("gcc", &[Program("gcc"), Program("ar"), Program("nm")]),
    group("clang_18", &[CLANG_18]),
    group("gold", &[Program("ld.gold")]),
    group("hip", HIP),
    group("rocr", &[ROCR, HIP_RUNTIME, Program("gcc")]),
    group("comgr", &[COMGR, Program("python3")]),
    group("python", &[Program("python3")]),
    group("make", &[Program("make")]),
    group(
        "cmake",
        &[Program("cmake"), Program("ninja"), Program("make")],
    ),
    group("ccache", &[Program("ccache")]),
    group(
        "chromium",
        &[Program("chromium"), Program("node"), PUPPETEER],
    ),
    group(
        "firefox",
        &[Program("firefox-esr"), Program("node"), PUPPETEER],
    ),
    group("sarif", &[Program("node"), SARIF_VALIDATOR]),
    group(
        "markup",
        &[Program("dot"), Program("cmark-gfm"), Program("groff")],
    ),
    group(
        "shells",
        &[Program("bash"), Program("zsh"), Program("fish")],
    ),
    group("terminal", &[Program("script")]),
];

const fn group(name: &'static str, tools: &'static [Tool<'static>]) -> Group {
    Group { name, tools }
}

/// Where `scripts/install-tools` puts what Debian does not package.
pub fn prefix() -> PathBuf {
    env::var_os("KDLINK_TOOLS").map_or_else(|| "/opt/kdlink-tools".into(), PathBuf::from)
}

/// The folders on `PATH`, and then that of clang 23.
pub fn program_folders() -> impl Iterator<Item = PathBuf> {
    let path = env::var_os("PATH").unwrap_or_default();
    let mut folders = Vec::from_iter(env::split_paths(&path).filter(|folder| folder.is_absolute()));
    folders.push(prefix().join("clang-23/bin"));
    folders.into_iter()
}

/// Whether a missing tool fails its tests, which are otherwise ignored.
pub fn tools_are_required() -> bool {
    env::var_os("KDLINK_REQUIRE_TOOLS").is_some()
}

impl Tool<'_> {
    /// Where the tool is, if it is installed.
    pub fn location(self) -> Option<PathBuf> {
        let existing = |path: PathBuf| path.exists().then_some(path);
        match self {
            Program(name) => program_folders()
                .map(|folder| folder.join(format!("{name}{}", env::consts::EXE_SUFFIX)))
                .find(|path| path.is_file()),
            File(path) => existing(prefix().join(path)),
            Library(name) => {
                existing(format!("/usr/lib/{}-linux-gnu/{name}", env::consts::ARCH).into())
            }
        }
    }

    /// What a test says when it lacks this tool.
    pub fn missing_message(self) -> String {
        format!("{self} is missing; scripts/install-tools installs it")
    }
}

impl fmt::Display for Tool<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Program(name) | Library(name) => f.write_str(name),
            File(path) => prefix().join(path).display().fmt(f),
        }
    }
}

impl Group {
    #[track_caller]
    pub fn named(name: &str) -> &'static Self {
        let Some(group) = GROUPS.iter().find(|group| group.name == name) else {
            let names = Vec::from_iter(GROUPS.iter().map(|group| group.name));
            panic!(
                "`{name}` is no group of tools; there are {}",
                names.join(", ")
            );
        };
        group
    }

    /// Why the tests that need this group are to be ignored, if they are.
    pub fn reason_to_ignore(&self) -> Option<String> {
        let missing = self.tools.iter().find(|tool| tool.location().is_none())?;
        (!tools_are_required()).then(|| missing.missing_message())
    }
}
