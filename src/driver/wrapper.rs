//! `clang-linker-wrapper`'s command line: its own options, among those of the host's linker.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use super::{DriverPlan, Step};
use crate::error::{Error, Result};
use crate::lld::response_file::os_string;

const TRIPLE: &str = "amdgcn-amd-amdhsa";
/// Options of the wrappers of clang 19 to 22 that change nothing in an AMD GPU's code.
const IGNORED: [&str; 9] = [
    "cuda-path",
    "ptxas-arg",
    "device-debug",
    "compression-level",
    "wrapper-jobs",
    "wrapper-verbose",
    "wrapper-time-trace",
    "wrapper-time-trace-granularity",
    "print-wrapped-module",
];

pub(crate) struct WrapperLine {
    /// The host's link, without the object that holds the device code.
    pub host_link: Step,
    pub host_triple: OsString,
    /// The clang that the wrapper would run.
    pub clang: PathBuf,
    /// The target ids of `--offload-arch`. clang 19 passes none.
    pub named_gpus: Vec<String>,
    pub compress: bool,
    /// What that clang is given for each GPU's link.
    device_arguments: Vec<OsString>,
}

impl WrapperLine {
    /// `installed_in` is the folder of the compiler whose step this is.
    pub fn read(step: &Step, installed_in: &Path) -> Result<Self> {
        let beside = step.program.with_file_name("clang");
        let mut line = Self {
            host_link: Step::default(),
            host_triple: OsString::new(),
            clang: if beside.is_absolute() && beside.exists() {
                beside
            } else {
                installed_in.join("clang")
            },
            named_gpus: Vec::new(),
            compress: false,
            device_arguments: Vec::new(),
        };
        let mut words = step.arguments.iter();
        while let Some(word) = words.next() {
            let is_before_host_words = line.host_link.program.as_os_str().is_empty();
            if word == "-mllvm" && is_before_host_words {
                line.pass_to_llvm(words.next().map_or(&[], |value| value.as_encoded_bytes()));
            } else if !line.take_own(word.as_encoded_bytes()) {
                if is_before_host_words {
                    return Err(Error::Usage(format!(
                        "kdlink does not know {} of clang-linker-wrapper\n\
                         help: compile and link with --no-offload-new-driver",
                        word.display()
                    )));
                }
                line.host_link.push([word]);
            }
        }
        Ok(line)
    }

    /// The run of lld that the wrapper would come to for a GPU. It has `input` where the device code goes,
    /// and names its by-products after `binary`.
    pub fn device_link(
        &self,
        gpu: &str,
        input: &Path,
        binary: &Path,
        scratch: &Path,
    ) -> Result<Step> {
        let own = [
            &format!("--target={TRIPLE}"),
            &format!("-mcpu={gpu}"),
            "--no-default-config",
            "-flto",
            "-Wl,--no-undefined",
        ];
        let mut arguments = Vec::from(own.map(OsString::from));
        arguments.extend(self.device_arguments.iter().cloned().chain([input.into()]));
        let mut image = binary.as_os_str().to_owned();
        image.push(format!(".amdgcn.{gpu}.img"));
        arguments.extend(["-o".into(), image]);
        let mut plan = DriverPlan::ask(&self.clang, &arguments, scratch)?;
        plan.steps
            .pop()
            .filter(|_| plan.status.success())
            .ok_or_else(|| {
                Error::Linker(format!(
                    "{} cannot plan the link for {gpu}\n{}",
                    self.clang.display(),
                    String::from_utf8_lossy(plan.diagnostics.trim_ascii_end())
                ))
            })
    }

    /// Whether the word is an option of the wrapper's.
    fn take_own(&mut self, word: &[u8]) -> bool {
        let Some(option) = word.strip_prefix(b"--").or(word.strip_prefix(b"-")) else {
            return false;
        };
        let mut parts = option.splitn(2, |&byte| byte == b'=');
        let name = String::from_utf8_lossy(parts.next().unwrap_or_default());
        let value = parts.next().unwrap_or_default();
        match &*name {
            "linker-path" => self.host_link.program = os_string(value).into(),
            "host-triple" => self.host_triple = os_string(value),
            "should-extract" => self
                .named_gpus
                .push(String::from_utf8_lossy(value).into_owned()),
            "compress" => self.compress = true,
            "opt-level" => self
                .device_arguments
                .push(os_string(&[b"-", value].concat())),
            "device-compiler" => self.device_arguments.extend(for_amd(value).map(os_string)),
            "device-linker" => for_amd(value)
                .into_iter()
                .for_each(|word| self.pass_to_lld(word)),
            "offload-opt" => self.pass_to_llvm(value),
            "save-temps" if self.host_link.arguments.is_empty() => {
                self.pass_to_lld(b"--save-temps")
            }
            _ => return IGNORED.contains(&&*name),
        }
        true
    }

    fn pass_to_lld(&mut self, word: &[u8]) {
        self.device_arguments
            .extend(["-Xlinker".into(), os_string(word)]);
    }

    fn pass_to_llvm(&mut self, option: &[u8]) {
        self.pass_to_lld(&[b"-plugin-opt=", option].concat());
    }
}

/// A value may start with `TRIPLE=`, and is then for that device alone.
fn for_amd(value: &[u8]) -> Option<&[u8]> {
    let first = value.split(|&byte| byte == b'=').next().unwrap_or_default();
    let is_triple = first.len() < value.len()
        && !first.starts_with(b"-")
        && first.split(|&byte| byte == b'-').count() >= 3;
    if is_triple {
        value.strip_prefix(TRIPLE.as_bytes())?.strip_prefix(b"=")
    } else {
        Some(value)
    }
}
