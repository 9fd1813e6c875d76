//! From a module's bitcode to its summary, and from its decisions to the ThinLTO module that lld gets.
//!
//! The compiler prints the bitcode as text and parses the changed text again, so kdlink need not know how
//! bitcode is written. Both results are cached, and a module that has not changed costs only its hash.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use xxhash_rust::const_xxh3::xxh3_64;

use super::account::{WhyCompiled, WhyWhole};
use super::cache::{Cache, Key};
use super::decisions::Decisions;
use super::summary::Summary;
use super::{read, rewrite};
use crate::bitcode::Bitcode;
use crate::input::{ObjectMember, file};
use crate::interrupt;

/// Hashes of the source code that cached results depend on, so that a change to that code starts the cache afresh.
const CODE_VERSION: [u64; 8] = [
    xxh3_64(include_bytes!("fingerprint.rs")),
    xxh3_64(include_bytes!("ir.rs")),
    xxh3_64(include_bytes!("modules.rs")),
    xxh3_64(include_bytes!("needs.rs")),
    xxh3_64(include_bytes!("read.rs")),
    xxh3_64(include_bytes!("rewrite.rs")),
    xxh3_64(include_bytes!("sizes.rs")),
    xxh3_64(include_bytes!("summary.rs")),
];

pub(super) struct Rewriter<'r> {
    clang: &'r Path,
    tools: Key,
    cache: &'r Cache,
}

pub(super) struct Module<'m> {
    input: &'m ObjectMember<'m>,
    content: Key,
    /// Where `summarise` leaves the printed IR for `rewrite`, if it had to print the module.
    text_file: PathBuf,
    is_new: bool,
}

pub(super) struct Rewritten {
    pub bitcode: Vec<u8>,
    /// The hash of the module and its decisions. It is also embedded in the compiled object, to identify it.
    pub key: Key,
    /// The reason to report if lld has to compile the module.
    pub why_compiled: WhyCompiled,
}

/// Each list has an entry for each module of a link.
pub(super) struct Prepared {
    pub summaries: Vec<Summary>,
    pub decisions: Vec<Decisions>,
    pub modules: Vec<Rewritten>,
}

impl<'r> Rewriter<'r> {
    pub fn new(clang: &'r Path, cache: &'r Cache) -> Self {
        let tools = Key::of((Key::of_program(clang), CODE_VERSION));
        Self {
            clang,
            tools,
            cache,
        }
    }

    pub fn summarise<'m>(
        &self,
        input: &'m ObjectMember,
        text_file: PathBuf,
    ) -> Result<(Module<'m>, Summary), WhyWhole> {
        let mut module = Module {
            input,
            content: Key::of(input.bytes),
            text_file,
            is_new: false,
        };
        let stored = self
            .cache
            .shelf(Key::of(("summary", self.tools, module.content)))
            .get_or_make(|| {
                module.is_new = true;
                let text = self.print(&module).ok_or(())?;
                // A write error is ignored: without the file, `rewrite` prints the module again.
                let _ = file::replace(&module.text_file, [text.as_bytes()], None);
                rmp_serde::to_vec(&read::summarise(&text)).map_err(drop)
            });
        let summary = stored
            .ok()
            .and_then(|bytes| rmp_serde::from_slice(&bytes).ok());
        Ok((
            module,
            summary.ok_or_else(|| WhyWhole::NotRewritten(input.label.clone()))?,
        ))
    }

    pub fn rewrite(
        &self,
        module: &Module,
        summary: &Summary,
        decisions: &Decisions,
    ) -> Result<Rewritten, WhyWhole> {
        let key = Key::of((module.content, decisions));
        let mut why_compiled = WhyCompiled::Surroundings;
        let bitcode = self
            .cache
            .shelf(Key::of(("module", self.tools, key)))
            .get_or_make(|| {
                why_compiled = if module.is_new {
                    WhyCompiled::New
                } else {
                    WhyCompiled::Decisions
                };
                let kept = std::fs::read_to_string(&module.text_file).ok();
                let text = kept.or_else(|| self.print(module)).ok_or(())?;
                let text = rewrite::with_decisions(&text, decisions, &key.to_string());
                // If assembly includes a file, omit the ThinLTO summary, so lld neither caches nor imports the module.
                let lto = if summary.includes_files {
                    "-flto=full"
                } else {
                    "-flto=thin"
                };
                self.run(
                    &summary.triple,
                    &["-O0", "-emit-llvm-bc", lto],
                    text.as_bytes(),
                )
                .ok_or(())
            });
        Ok(Rewritten {
            bitcode: bitcode.map_err(|()| WhyWhole::NotRewritten(summary.source_file.clone()))?,
            key,
            why_compiled: if summary.includes_files {
                WhyCompiled::Uncacheable
            } else {
                why_compiled
            },
        })
    }

    fn print(&self, module: &Module) -> Option<String> {
        // Pass the module's own triple, or the compiler would override it with its default.
        let triple = Bitcode::read(module.input.bytes)?.triple;
        let text = self.run(
            &triple,
            &["-emit-llvm", "-disable-llvm-passes"],
            module.input.bytes,
        )?;
        String::from_utf8(text).ok()
    }

    /// Runs `clang -cc1` on IR. A failure leads to full LTO, where lld reports what is wrong with the module.
    fn run(&self, triple: &str, options: &[&str], input: &[u8]) -> Option<Vec<u8>> {
        if interrupt::is_pending() {
            return None;
        }
        let mut clang = Command::new(self.clang)
            .args(["-cc1", "-triple", triple, "-disable-free", "-w"])
            .args(options)
            .args(["-x", "ir", "-", "-o", "-"])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()
            .ok()?;
        // Writing all input first cannot deadlock: the compiler reads all of it before it writes anything.
        let written = clang.stdin.take()?.write_all(input);
        let output = clang.wait_with_output().ok()?;
        (written.is_ok() && output.status.success()).then_some(output.stdout)
    }
}
