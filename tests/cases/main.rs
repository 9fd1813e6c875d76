//! Runs each `tests/cases/*.case`: a script, and then the source files that it builds.
//!
//! Each file is a test by itself, so `cargo test --test cases lds-modules` runs `lds-modules.case`.
//!
//! | Line | Meaning |
//! | --- | --- |
//! | `# text` | A comment |
//! | `with NAME...` | Run the lines up to the next `with` once for each compiler: `19`, `22`, `23`, or `info` for clang 23 with object linking |
//! | `cc GPU FILE... [FLAG...]` | Compile each `x.c` to `x.o`; `cc:22` names another compiler |
//! | `run TOOL ARGUMENT...` | Run an outside tool |
//! | `kdlink ARGUMENT...` | Run kdlink, which must exit 0; `kdlink:1` expects 1 |
//! | `says TEXT`, `never TEXT` | Its output has, or lacks, this text |
//! | `has FILE KERNEL FIELD=N...` | Values in a descriptor or, with a dot, its note; also `>=` and `<=` |
//! | `declares FILE KERNEL KIND=OFFSET...` | Where a note has these arguments, or `none` |
//! | `prints FILE WORD...` | A file has one note, whose printf formats start with these words |
//! | `same FILE FILE`, `absent FILE` | Two files are equal; a file was not written |
//! | `--- NAME` | The rest, up to the next such line, is a file. `common.h` is there unless a case has its own |

#[allow(dead_code, reason = "each test crate uses its own part")]
#[path = "../support/readback.rs"]
mod readback;
#[allow(dead_code, reason = "each test crate uses its own part")]
#[path = "../support/sandbox.rs"]
mod sandbox;
#[path = "../support/tools.rs"]
mod tools;

use std::path::Path;
use std::process::ExitCode;

use libtest_mimic::{Arguments, Failed, Trial};

use sandbox::{Compiler, Run, Sandbox};
use tools::groups::Group;

fn main() -> ExitCode {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/cases");
    let mut trials: Vec<_> = folder
        .read_dir()
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .filter(|path| path.extension().is_some_and(|suffix| suffix == "case"))
        .map(|path| {
            let name = path.file_stem().unwrap().to_string_lossy().into_owned();
            trial(name, std::fs::read_to_string(path).unwrap())
        })
        .collect();
    assert!(!trials.is_empty(), "no cases in {}", folder.display());
    trials.sort_by(|a, b| a.name().cmp(b.name()));
    libtest_mimic::run(&Arguments::from_args(), trials).exit_code()
}

/// The test for a case, which is ignored where one of its tools is missing.
fn trial(name: String, text: String) -> Trial {
    let groups: &[&str] = match text.contains("\nprints ") {
        true => &["llvm", "comgr"],
        false => &["llvm"],
    };
    let reason = groups
        .iter()
        .find_map(|name| Group::named(name).reason_to_ignore());
    let trial = Trial::test(name, move || {
        tools::declare(groups);
        run_case(&text)
    });
    // libtest-mimic has no place for the reason but the kind, which it prints before the name.
    trial
        .with_ignored_flag(reason.is_some())
        .with_kind(reason.unwrap_or_default())
}

fn compiler(name: &str) -> Compiler {
    match name {
        "19" => Compiler::Clang19,
        "22" => Compiler::Clang22,
        "23" => Compiler::Clang23,
        "info" => Compiler::ObjectLinking,
        _ => panic!("no compiler {name}"),
    }
}

/// Panics if the line fails.
fn run_line(sandbox: &Sandbox, default: &str, line: &str, last: &mut Option<Run>) {
    let (command, rest) = line.split_once(' ').unwrap();
    let (command, variant) = command
        .split_once(':')
        .map_or((command, None), |(a, b)| (a, Some(b)));
    let words: Vec<_> = rest.split_whitespace().collect();
    match command {
        "cc" => {
            let (files, flags) =
                words[1..].split_at(words[1..].partition_point(|word| sandbox.path(word).exists()));
            assert!(!files.is_empty());
            for file in files {
                sandbox.compile(
                    compiler(variant.unwrap_or(default)),
                    words[0],
                    file,
                    &flags.join(" "),
                );
            }
        }
        "run" => drop(sandbox.tool(rest)),
        "kdlink" => {
            *last = Some(
                sandbox
                    .kdlink(rest)
                    .exits(variant.map_or(0, |code| code.parse().unwrap())),
            )
        }
        "says" => *last = Some(last.take().unwrap().says(rest)),
        "never" => *last = Some(last.take().unwrap().never_says(rest)),
        "same" => assert!(sandbox.read(words[0]) == sandbox.read(words[1])),
        "absent" => assert!(!sandbox.path(rest).exists()),
        "has" => {
            let kernel = &readback::kernels(&sandbox.read(words[0]))[words[1]];
            for claim in &words[2..] {
                let (field, value) = claim.split_once('=').unwrap();
                let value: u64 = value.parse().unwrap();
                let found = kernel.get(field.trim_end_matches(['<', '>']));
                let holds = match field.chars().last() {
                    Some('>') => found >= value,
                    Some('<') => found <= value,
                    _ => found == value,
                };
                assert!(holds, "not {claim}, but {found}");
            }
        }
        "declares" => {
            let kernel = &readback::kernels(&sandbox.read(words[0]))[words[1]];
            let arguments = kernel.entries[0][".args"].as_array().unwrap();
            assert!(arguments.is_sorted_by(|a, b| a[".offset"].as_u64() < b[".offset"].as_u64()));
            for claim in &words[2..] {
                let (kind, offset) = claim.split_once('=').unwrap();
                let found = arguments
                    .iter()
                    .find(|argument| argument[".value_kind"].as_str() == Some(kind));
                assert_eq!(
                    found.and_then(|it| it[".offset"].as_u64()),
                    offset.parse().ok(),
                    "{kind}"
                );
            }
        }
        "prints" => {
            let file = sandbox.read(words[0]);
            let [note] = &readback::notes(&file)[..] else {
                panic!("not one note")
            };
            let formats = note["amdhsa.printf"].as_array().unwrap().iter();
            let mut starts: Vec<_> = formats
                .map(|format| format.as_str().unwrap().split([',', ' ']).nth(1).unwrap())
                .collect();
            starts.sort_unstable();
            assert_eq!(starts, words[1..]);
            let read = readback::comgr(sandbox, words[0]);
            assert_eq!(
                read.as_array().unwrap().len(),
                readback::kernels(&file).len()
            );
        }
        _ => panic!("no command {command}"),
    }
}

/// The line that failed, if one did.
fn run_block(files: &[&str], compiler: &str, lines: &[&str]) -> Option<String> {
    let sandbox = Sandbox::new();
    sandbox.write("common.h", include_str!("common.h"));
    for file in files {
        let (name, contents) = file.split_once('\n').unwrap();
        sandbox.write(name, format!("{contents}\n"));
    }
    let mut last = None;
    for line in lines {
        let step = std::panic::AssertUnwindSafe(|| run_line(&sandbox, compiler, line, &mut last));
        if let Err(panic) = std::panic::catch_unwind(step) {
            let message = panic.downcast_ref::<String>().map_or("", String::as_str);
            return Some(format!(
                "with {compiler}: {line}
{message}"
            ));
        }
    }
    None
}

/// Runs every block with each of its compilers, so that one run shows all that fail.
fn run_case(text: &str) -> Result<(), Failed> {
    let parts: Vec<_> = text.split("\n--- ").collect();
    let lines: Vec<_> = parts[0]
        .lines()
        .filter(|line| !line.is_empty() && !line.starts_with('#'))
        .collect();
    let mut failures = Vec::new();
    for block in lines.chunk_by(|_, next| !next.starts_with("with ")) {
        for compiler in block[0].strip_prefix("with ").unwrap().split(' ') {
            failures.extend(run_block(&parts[1..], compiler, &block[1..]));
        }
    }
    if failures.is_empty() {
        Ok(())
    } else {
        Err(failures.join("\n\n").into())
    }
}
