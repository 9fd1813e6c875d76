//! Asks clang 23 many questions in one run.

use std::path::PathBuf;
use std::process::{Command, Output};

use crate::target::Target;
use crate::tools;

pub(super) struct Clang(PathBuf);

impl Clang {
    pub(super) fn find() -> Self {
        Self(tools::find("clang-23"))
    }

    /// Runs on `source` for a target id. The output file comes back as standard output.
    pub(super) fn run(&self, id: &str, flags: &[&str], source: &str) -> Output {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, source).unwrap();
        Command::new(&self.0)
            .args([
                "--no-default-config",
                "--target=amdgcn-amd-amdhsa",
                "-nogpulib",
            ])
            .args([
                "-Qunused-arguments",
                "-Wno-override-module",
                "-ferror-limit=0",
            ])
            .arg(format!("-mcpu={id}"))
            .args(flags)
            .args(["-o", "-", "-"])
            .stdin(file.reopen().unwrap())
            .output()
            .unwrap()
    }

    /// The object file for assembly that must be valid.
    pub(super) fn assemble(&self, id: &str, flags: &[&str], source: &str) -> Vec<u8> {
        let output = self.run(id, &[&["-c", "-xassembler"], flags].concat(), source);
        assert!(output.status.success(), "{id}: {}", diagnostics(&output));
        output.stdout
    }

    /// Whether the assembler accepts each of these pieces of assembly.
    pub(super) fn accepts(&self, target: Target, pieces: &[&str]) -> Vec<bool> {
        let output = self.run(
            &target.to_string(),
            &["-c", "-xassembler"],
            &pieces.join("\n"),
        );
        let error_lines: Vec<usize> = diagnostics(&output)
            .lines()
            .filter(|line| line.contains(": error: "))
            .filter_map(|line| line.split(':').nth(1)?.parse().ok())
            .collect();
        let mut next_line = 1;
        pieces
            .iter()
            .map(|piece| {
                let lines = next_line..next_line + piece.split('\n').count();
                next_line = lines.end;
                !error_lines.iter().any(|line| lines.contains(line))
            })
            .collect()
    }

    /// The assembly and the diagnostics for LLVM IR, which goes to the back end as it is written.
    pub(super) fn compile(&self, target: Target, ir: &str) -> (String, String) {
        let flags = ["-S", "-O0", "-Xclang", "-disable-llvm-passes", "-xir"];
        let output = self.run(&target.to_string(), &flags, ir);
        (
            String::from_utf8_lossy(&output.stdout).into_owned(),
            diagnostics(&output),
        )
    }
}

pub(super) fn diagnostics(output: &Output) -> String {
    String::from_utf8_lossy(&output.stderr).into_owned()
}
