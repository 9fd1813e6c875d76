//! A temporary folder in which a test compiles, links and runs kdlink.

use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;

use crate::tools;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Compiler {
    Clang19,
    Clang22,
    Clang23,
    /// clang 23 with `.amdgpu.info`.
    ObjectLinking,
}

pub struct Sandbox(TempDir);

#[derive(Debug)]
pub struct Run {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Sandbox {
    pub fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        let path = self.path(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, contents).unwrap();
    }

    #[track_caller]
    pub fn read(&self, name: &str) -> Vec<u8> {
        std::fs::read(self.path(name)).unwrap()
    }

    /// Copies in the sample's prebuilt objects: `kernels.o`, `filters.o` and `tree.o`.
    pub fn add_sample(&self) {
        let objects = PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("samples/objects");
        for name in ["kernels.o", "filters.o", "tree.o"] {
            self.write(name, std::fs::read(objects.join(name)).unwrap());
        }
    }

    /// A command for an outside tool, to run in the sandbox.
    #[track_caller]
    pub fn command(&self, tool: &str) -> Command {
        let mut command = Command::new(tools::find(tool));
        command.current_dir(&self.0);
        command
    }

    /// Runs an outside tool that must succeed. `line` is split at white space.
    #[track_caller]
    pub fn tool(&self, line: &str) -> String {
        let mut words = line.split_whitespace();
        tools::run(self.command(words.next().unwrap()).args(words))
    }

    /// Compiles `x.c`, `x.hip`, `x.ll` or `x.s` to `x.o`, at `-O2` unless `flags` say otherwise.
    #[track_caller]
    pub fn compile(&self, compiler: Compiler, gpu: &str, source: &str, flags: &str) {
        let (stem, language) = source.rsplit_once('.').unwrap();
        let clang = match compiler {
            Compiler::Clang19 => "clang-19",
            Compiler::Clang22 => "clang-22",
            Compiler::Clang23 | Compiler::ObjectLinking => "clang-23",
        };
        let mut line = match language {
            "hip" => format!(
                "{clang} --no-default-config -x hip --offload-arch={gpu} --offload-device-only \
                 --no-gpu-bundle-output -nogpuinc -fgpu-rdc -fno-offload-lto"
            ),
            _ => format!("{clang} --target=amdgcn-amd-amdhsa -mcpu={gpu}"),
        };
        if compiler == Compiler::ObjectLinking && language != "s" {
            line += " -mllvm -amdgpu-enable-object-linking";
        }
        self.tool(&format!(
            "{line} -nogpulib -O2 -c {source} -o {stem}.o {flags}"
        ));
    }

    /// Links with lld alone, which leaves the descriptors as they are.
    #[track_caller]
    pub fn lld(&self, arguments: &str) {
        self.tool(&format!("ld.lld-22 -shared {arguments}"));
    }

    pub fn kdlink_command(&self) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_kdlink"));
        command
            .current_dir(&self.0)
            .env_remove("KDLINK_LINKER")
            .env_remove("CLICOLOR_FORCE");
        command
    }

    /// Runs kdlink with `line` split at white space. Whatever it writes must then pass `check`.
    #[track_caller]
    pub fn kdlink(&self, line: &str) -> Run {
        let words: Vec<_> = line.split_whitespace().collect();
        let run = Run::of(self.kdlink_command().args(&words));
        if run.code == 0 {
            self.check_what_was_written(&words, &run);
        }
        run
    }

    /// Asserts that `check` finds no error in the output of a command, and no warning that it did not give.
    #[track_caller]
    pub fn check_what_was_written(&self, words: &[&str], written: &Run) {
        let flags = || words.iter().filter_map(|word| word.split('=').next());
        let has = |wanted: &[&str]| flags().any(|flag| wanted.contains(&flag));
        let value = |flag: &str| {
            words
                .windows(2)
                .find(|pair| pair[0] == flag)
                .map(|pair| pair[1])
        };
        let outputs: Vec<_> = match words[0] {
            // These leave findings out, or kernels as they are, on purpose.
            _ if has(&["--allow", "--kdlink-allow", "--stack-limit", "-r"]) => return,
            "patch" if has(&["--kernel", "--target"]) => return,
            "patch" if has(&["--in-place"]) => words[1..]
                .iter()
                .map(|word| self.path(word))
                .filter(|path| path.is_file())
                .take(1)
                .collect(),
            "flatten" if has(&["--out-dir"]) => {
                let folder = self.path(value("--out-dir").unwrap());
                words
                    .iter()
                    .filter(|word| word.ends_with(".s"))
                    .map(|input| folder.join(Path::new(input).file_name().unwrap()))
                    .filter(|path| path.exists())
                    .collect()
            }
            "link" | "ld" | "patch" | "flatten" => {
                Vec::from_iter(value("-o").map(|name| self.path(name)))
            }
            _ => return,
        };
        if outputs.is_empty() || !outputs[0].is_file() {
            return;
        }
        let manifest = value("--manifest").or(value("--kdlink-manifest")).or(words
            .iter()
            .find_map(|word| word.strip_prefix("--kdlink-manifest=")));
        let mut check = self.kdlink_command();
        check.args(["check", "--format=json"]).args(&outputs);
        check.args(manifest.map(|path| format!("--manifest={path}")));
        check.args(
            value("--target")
                .filter(|_| words[0] == "flatten")
                .map(|gpu| format!("--target={gpu}")),
        );
        let checked = Run::of(&mut check);
        // A link for the host, or symbols that name no GPU, leave nothing to check.
        if checked.code == 2 && ["ld", "flatten"].contains(&words[0]) {
            return;
        }
        let report = checked.exits(0).json();
        let objects = report["code_objects"].as_array().unwrap();
        for finding in objects
            .iter()
            .flat_map(|object| object["findings"].as_array().unwrap())
        {
            let rule = format!("[{}]", finding["rule"].as_str().unwrap());
            assert!(
                finding["severity"] == "note" || written.mentions(&rule),
                "`{}` did not say: {finding:#}",
                words.join(" ")
            );
        }
    }
}

impl Run {
    /// Runs a command that may fail, but not crash.
    #[track_caller]
    pub fn of(command: &mut Command) -> Self {
        let output = command.output().unwrap();
        let run = Self {
            code: output.status.code().unwrap_or(-1),
            stdout: String::from_utf8_lossy(&output.stdout).into_owned(),
            stderr: String::from_utf8_lossy(&output.stderr).into_owned(),
        };
        assert!(
            (0..=2).contains(&run.code),
            "{command:?} crashed:\n{}",
            run.stderr
        );
        run
    }

    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, code, "\n{}{}", self.stdout, self.stderr);
        self
    }

    /// Asserts that `text` is on stdout or stderr.
    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(
            self.mentions(text),
            "no {text:?} in:\n{}{}",
            self.stdout,
            self.stderr
        );
        self
    }

    #[track_caller]
    pub fn never_says(self, text: &str) -> Self {
        assert!(
            !self.mentions(text),
            "{text:?} in:\n{}{}",
            self.stdout,
            self.stderr
        );
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|_| panic!("not JSON: {self:?}"))
    }

    fn mentions(&self, text: &str) -> bool {
        self.stdout.contains(text) || self.stderr.contains(text)
    }
}

/// The element of a JSON list that has this `name`.
#[track_caller]
pub fn named<'v>(list: &'v Value, name: &str) -> &'v Value {
    let found = list
        .as_array()
        .unwrap()
        .iter()
        .find(|item| item["name"] == name);
    found.unwrap_or_else(|| panic!("no {name} in {list:#}"))
}
