//! Tests against LLVM's own tools, in both directions, and on damaged input.

mod archives;
mod bundles;
mod damage;
mod hosts;
mod offload_binaries;

use std::path::PathBuf;
use std::process::Command;

use super::fuzzing::contents;
use super::*;
use crate::tools;

/// A folder in which tools run.
struct Folder(tempfile::TempDir);

impl Folder {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        std::fs::write(self.path(name), bytes).unwrap();
    }

    fn read(&self, name: &str) -> Vec<u8> {
        std::fs::read(self.path(name)).unwrap()
    }

    /// A command line whose words hold no spaces.
    fn command(&self, line: &str) -> Command {
        let mut words = line.split_whitespace();
        let mut command = Command::new(tools::find(words.next().unwrap()));
        command.args(words).current_dir(&self.0);
        command
    }

    #[track_caller]
    fn run(&self, line: &str) -> String {
        tools::run(&mut self.command(line))
    }
}

/// Bytes that pass for a code object here, and that do not compress.
fn code(seed: u64, size: usize) -> Vec<u8> {
    let mut bytes = vec![0; size];
    fastrand::Rng::with_seed(seed).fill(&mut bytes);
    bytes[..4].copy_from_slice(b"\x7fELF");
    bytes[18..20].copy_from_slice(&[224, 0]);
    bytes
}

/// Each entry's origin and what it holds, or what is wrong with it.
fn listing(file: &[u8]) -> Vec<String> {
    let mut lines = Vec::new();
    for part in parts(file).unwrap() {
        match part.open() {
            Ok(opened) => lines.extend(opened.entries().map(|entry| match &entry.bytes {
                Ok(_) => format!("{}: {:?}", entry.origin, entry.content()),
                Err(error) => format!("{}: {error}", entry.origin),
            })),
            Err(error) => lines.push(format!("{}: {error}", part.origin())),
        }
    }
    lines
}

/// The edits that give entry number `which` of the file the bytes `new`.
fn edits_for(file: &[u8], which: usize, new: &[u8]) -> Result<Vec<Edit>> {
    let mut number = 0..;
    let mut edits = Vec::new();
    for part in parts(file)? {
        let opened = part.open()?;
        let chosen = opened.entries().filter(|_| number.next() == Some(which));
        edits.extend(opened.replace(&chosen.map(|entry| (entry.index, new)).collect::<Vec<_>>())?);
    }
    finish(file, edits)
}

/// The file with one entry replaced, having checked that it reads back so.
#[track_caller]
fn replaced(file: &[u8], which: usize, new: &[u8]) -> Result<Vec<u8>> {
    let edits = edits_for(file, which, new)?;
    let result = pieces(file, &edits).collect::<Vec<_>>().concat();
    let mut expected = contents(file).unwrap();
    expected[which] = new.to_vec();
    assert!(
        contents(&result) == Some(expected),
        "{:#?}",
        listing(&result)
    );
    Ok(result)
}

fn pad_to_page(mut bytes: Vec<u8>) -> Vec<u8> {
    bytes.resize(bytes.len().next_multiple_of(4096), 0);
    bytes
}

#[test]
fn a_bare_code_object_is_its_own_entry_even_when_cut_short() {
    let object = code(1, 500);
    for size in [4, 19, 20, 500] {
        assert_eq!(identify(&object[..size]), Some(Kind::CodeObject));
        assert_eq!(contents(&object[..size]).unwrap(), [&object[..size]]);
    }
    assert!(parts(&object).unwrap()[0].origin().is_whole_file());
    for size in [100, 500, 900] {
        assert_eq!(replaced(&object, 0, &code(2, size)).unwrap(), code(2, size));
    }
    assert_eq!(edits_for(&object, 0, &object).unwrap(), []);
}

#[test]
fn other_files_are_not_recognised() {
    for bytes in [
        &b""[..],
        b"\x7fEL",
        b"MZ is a text about the letters MZ",
        b"d\x86 starts like a COFF file, by chance",
    ] {
        assert_eq!(identify(bytes), None);
        assert_eq!(parts(bytes).unwrap_err(), ContainerError::Unrecognised);
    }
}

#[test]
fn entry_ids_name_processors() {
    for (id, processor) in [
        (
            "hipv4-amdgcn-amd-amdhsa--gfx90a:sramecc+:xnack-",
            Some("gfx90a"),
        ),
        ("hip-amdgcn-amd-amdhsa-gfx906:xnack-", Some("gfx906")),
        ("hip-amdgcn-amd-amdhsa-unknown-gfx942", Some("gfx942")),
        (
            "hipv4-amdgcn-amd-amdhsa--gfx10-3-generic",
            Some("gfx10-3-generic"),
        ),
        ("hip-amdgcn-amd-amdhsa-gfx11-generic", Some("gfx11-generic")),
        ("hip-amdgcn-amd-amdhsa-llvm-gfx942", Some("gfx942")),
        ("hipv4-amdgpu9.42-amd-amdhsa--gfx942", Some("gfx942")),
        ("openmp-nvptx64-nvidia-cuda--sm_80", Some("sm_80")),
        ("openmp-amdgcn-amd-amdhsa--generic", None),
        ("openmp-amdgcn-amd-amdhsa-", None),
        ("hip", None),
    ] {
        let origin = Origin {
            id: Some(id.into()),
            ..Origin::default()
        };
        assert_eq!(origin.processor(), processor, "{id}");
    }
}

#[test]
fn file_names_are_safe_and_distinct_whatever_the_file_holds() {
    let object = code(1, 64);
    let long = "é".repeat(900);
    let targets =
        ["../../9", "../../9", "C:\\9\u{1b}[2J", &long].map(|target| (target, &object[..]));
    let bundle = write_bundle(&targets, &[], false).unwrap();
    let archive = write_archive(&[("../x", &bundle), ("../x", &bundle), ("..", &object)]);
    let mut names = std::collections::BTreeSet::new();
    for part in parts(&archive).unwrap() {
        for entry in part.open().unwrap().entries() {
            let name = entry.origin.file_name();
            assert!(
                name.len() < 200 && !name.contains(['/', '\\', ':']),
                "{name}"
            );
            assert!(!name.starts_with('.') && !name.ends_with('.'), "{name}");
            assert!(!entry.origin.to_string().contains(char::is_control));
            names.insert(name);
        }
    }
    assert_eq!(names.len(), 9);
}
