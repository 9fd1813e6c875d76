//! Keeps the manual true: its commands print what it shows, and its links lead somewhere.
//!
//! `KDLINK_UPDATE=1 cargo test --test manual` writes what the commands print into the pages.

use std::fs;
use std::path::{Path, PathBuf};

use walkdir::WalkDir;

#[cfg(all(unix, feature = "cli"))]
#[path = "support/tools.rs"]
mod tools;

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

/// Runs the `console` blocks of a page, as a reader would type them into one shell.
///
/// A line that starts with `$ ` is a command, and the lines under it are its stdout and stderr. A
/// command must exit with 0, unless the next one is `echo $?` and so shows the code.
#[cfg(all(unix, feature = "cli"))]
mod transcripts {
    use std::process::Command;
    use std::{env, iter};

    use needs::needs;

    use super::*;

    const PROMPT: &str = "$ ";
    const SHOW_EXIT_CODE: &str = "echo $?";
    /// Printed before and after each exit code, to split the shell's output by command.
    const SEPARATOR: char = '\u{1e}';

    /// A line of a page, other than the output of a command.
    enum Line<'a> {
        Prose(&'a str),
        Command(&'a str),
    }

    /// Splits a page into lines, and drops the output from its first `block_limit` console blocks.
    fn parse(page: &str, block_limit: usize) -> Vec<Line<'_>> {
        let mut parsed = Vec::new();
        let mut blocks = 0;
        let mut lines = page.lines();
        while let Some(line) = lines.next() {
            parsed.push(Line::Prose(line));
            if line == "```console" && blocks < block_limit {
                blocks += 1;
                let block = lines.by_ref().take_while(|line| *line != "```");
                let commands = block.filter_map(|line| line.strip_prefix(PROMPT));
                parsed.extend(commands.map(Line::Command));
                parsed.push(Line::Prose("```"));
            }
        }
        parsed
    }

    /// A folder with as much of a checkout as the pages use.
    fn checkout() -> tempfile::TempDir {
        let folder = tempfile::tempdir().unwrap();
        fs::create_dir(folder.path().join("target")).unwrap();
        for entry in WalkDir::new(Path::new(ROOT).join("samples")) {
            let entry = entry.unwrap();
            let copy = folder.path().join(entry.path().strip_prefix(ROOT).unwrap());
            if entry.file_type().is_dir() {
                fs::create_dir(copy).unwrap();
            } else {
                fs::copy(entry.path(), copy).unwrap();
            }
        }
        folder
    }

    /// One shell script, so that `cd` and `$?` carry over from each command to the next.
    fn script(commands: &[&str]) -> String {
        let mut script = String::from("exec 2>&1\ncode=0\n");
        for command in commands {
            let command = command.replace("cargo run --quiet --", "kdlink");
            script += &format!("(exit $code)\n{command}\ncode=$?\n");
            script += &format!("printf '{SEPARATOR}%s{SEPARATOR}' $code\n");
        }
        script
    }

    /// Gives what each command prints. The programs in `shims` come first in the path.
    fn run(commands: &[&str], shims: Option<&Path>) -> Vec<String> {
        let programs = Path::new(env!("CARGO_BIN_EXE_kdlink")).parent().unwrap();
        let inherited = env::var_os("PATH").unwrap_or_default();
        let path = iter::once(programs)
            .chain(shims)
            .map(Path::to_owned)
            .chain(env::split_paths(&inherited));
        let folder = checkout();
        let shell = Command::new("sh")
            .args(["-c", &script(commands)])
            .current_dir(folder.path())
            .env("PATH", env::join_paths(path).unwrap())
            .env("NO_COLOR", "1")
            .output()
            .unwrap();
        let printed = String::from_utf8(shell.stdout).unwrap();
        let parts: Vec<_> = printed.split_terminator(SEPARATOR).collect();
        assert_eq!(parts.len(), 2 * commands.len(), "sh stopped: {printed}");

        let mut outputs = Vec::new();
        for (index, command) in commands.iter().enumerate() {
            let (output, code) = (parts[2 * index], parts[2 * index + 1]);
            assert!(
                code == "0" || commands.get(index + 1) == Some(&SHOW_EXIT_CODE),
                "`{command}` exits with {code}, which the page does not show:\n{output}"
            );
            outputs.push(output.to_owned());
        }
        outputs
    }

    /// The page with the real output under each command.
    fn replay(page: &str, block_limit: usize, shims: Option<&Path>) -> String {
        let lines = parse(page, block_limit);
        let commands: Vec<_> = lines
            .iter()
            .filter_map(|line| match line {
                Line::Command(command) => Some(*command),
                Line::Prose(_) => None,
            })
            .collect();
        assert!(!commands.is_empty(), "the page has no commands");
        let mut outputs = run(&commands, shims).into_iter();
        lines
            .iter()
            .map(|line| match line {
                Line::Prose(text) => format!("{text}\n"),
                Line::Command(text) => format!("{PROMPT}{text}\n{}", outputs.next().unwrap()),
            })
            .collect()
    }

    fn check(name: &str, block_limit: usize, shims: Option<&Path>) {
        let path = Path::new(ROOT).join(name);
        let page = fs::read_to_string(&path).unwrap();
        let replayed = replay(&page, block_limit, shims);
        if page == replayed {
            return;
        }
        if env::var_os("KDLINK_UPDATE").is_some() {
            fs::write(path, replayed).unwrap();
            return;
        }
        let pairs = iter::zip(page.lines(), replayed.lines());
        let same = pairs.take_while(|(old, new)| old == new).count();
        panic!(
            "{name}:{}\n   shown: {}\n printed: {}\nKDLINK_UPDATE=1 rewrites the page",
            same + 1,
            page.lines().nth(same).unwrap_or_default(),
            replayed.lines().nth(same).unwrap_or_default(),
        );
    }

    #[test]
    fn the_tutorial_shows_what_its_commands_print() {
        check("docs/tutorial.md", usize::MAX, None);
    }

    /// `clang++` is clang 22 with Debian's HIP headers and the mock runtime.
    #[needs(llvm, hip)]
    fn the_second_part_shows_what_its_commands_print() {
        let shims = tempfile::tempdir().unwrap();
        let folder = shims.path().display();
        let runtime = format!("{ROOT}/tests/support/hip/runtime.c");
        let gcc = || Command::new(tools::find("gcc"));
        tools::run(gcc().args([
            "-shared",
            "-fPIC",
            &runtime,
            "-o",
            &format!("{folder}/libamdhip64.so"),
        ]));
        let libgcc = PathBuf::from(tools::run(gcc().arg("-print-libgcc-file-name")));
        let script = format!(
            "#!/bin/sh\nexec {} --no-default-config --gcc-install-dir={} --rocm-path=/usr --rocm-device-lib-path={} \
             -include '{ROOT}/samples/hip/old-headers.h' -L{folder} -Qunused-arguments \"$@\"\n",
            tools::find("clang++-22").display(),
            libgcc.parent().unwrap().display(),
            tools::locate(tools::groups::DEVICE_LIBRARIES).display(),
        );
        let shim = shims.path().join("clang++");
        fs::write(&shim, script).unwrap();
        fs::set_permissions(shim, std::os::unix::fs::PermissionsExt::from_mode(0o755)).unwrap();
        check("docs/tutorial-hip.md", usize::MAX, Some(shims.path()));
    }

    #[test]
    fn the_readme_shows_what_its_first_command_prints() {
        check("README.md", 1, None);
    }

    #[test]
    fn stale_output_and_exit_codes_are_replaced() {
        let page = "```console\n$ echo new; false\nold\n$ echo $?\n0\n```\n";
        let expected = "```console\n$ echo new; false\nnew\n$ echo $?\n1\n```\n";
        assert_eq!(replay(page, 1, None), expected);
    }

    #[test]
    #[should_panic(expected = "which the page does not show")]
    fn a_failure_must_be_shown() {
        replay("```console\n$ false\n```\n", 1, None);
    }
}

/// The README and every page under `docs`.
fn pages() -> Vec<PathBuf> {
    WalkDir::new(Path::new(ROOT).join("docs"))
        .sort_by_file_name()
        .into_iter()
        .map(|entry| entry.unwrap().into_path())
        .filter(|path| path.extension().is_some_and(|extension| extension == "md"))
        .chain(["README.md", "CONTRIBUTING.md"].map(|name| Path::new(ROOT).join(name)))
        .collect()
}

/// A page without its fenced code blocks.
fn prose(path: &Path) -> String {
    let page = fs::read_to_string(path).unwrap();
    page.split("\n```").step_by(2).collect()
}

/// Where the relative links and images of a page lead, as written.
fn relative_links(prose: &str) -> Vec<&str> {
    let outside_code_spans = prose.split('`').step_by(2);
    outside_code_spans
        .flat_map(|text| text.split("](").skip(1))
        .map(|rest| rest.split_once(')').map_or(rest, |(link, _)| link))
        .filter(|link| !link.contains("://"))
        .collect()
}

/// The anchor that GitHub gives a heading.
fn anchor_of(heading: &str) -> String {
    let words = heading.trim_start_matches('#').trim().to_lowercase();
    let hyphenated = words.replace(' ', "-");
    hyphenated.replace(|c: char| !c.is_alphanumeric() && c != '-' && c != '_', "")
}

fn resolves(page: &Path, link: &str) -> bool {
    let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
    let target = if file.is_empty() {
        page.to_owned()
    } else {
        page.parent().unwrap().join(file)
    };
    let is_the_heading = |line: &str| line.starts_with('#') && anchor_of(line) == anchor;
    target.exists() && (anchor.is_empty() || prose(&target).lines().any(is_the_heading))
}

#[test]
fn every_relative_link_resolves() {
    let mut broken = Vec::new();
    for page in pages() {
        for link in relative_links(&prose(&page)) {
            if !resolves(&page, link) {
                broken.push(format!("{}: {link}", page.display()));
            }
        }
    }
    assert!(broken.is_empty(), "broken links:\n{}", broken.join("\n"));
}

#[test]
fn a_missing_file_or_heading_does_not_resolve() {
    let readme = Path::new(ROOT).join("README.md");
    assert!(resolves(&readme, "docs/rules.md#--deny-and---allow"));
    assert!(!resolves(&readme, "docs/rules.md#no-such-heading"));
    assert!(!resolves(&readme, "docs/no-such-page.md"));
}

#[test]
fn the_readme_lists_every_page() {
    let readme = prose(&Path::new(ROOT).join("README.md"));
    let links = relative_links(&readme);
    for page in pages() {
        let name = page.strip_prefix(ROOT).unwrap();
        let listed = links.iter().any(|link| Path::new(link) == name);
        assert!(listed || name == Path::new("README.md"), "{name:?}");
    }
}
