//! The reader against what compilers record of their own code, and on hand-written assembly.

mod assembly;
mod compiled;
mod spills;

use std::path::Path;
use std::process::Command;

use super::CodeFunction;
use crate::image::Image;
use crate::tools;

/// Compiles or assembles `source`, whose name tells its language, into an object.
fn build(clang: &Path, name: &str, source: &str, flags: &[&str]) -> Vec<u8> {
    let folder = tempfile::tempdir().unwrap();
    let (input, output) = (folder.path().join(name), folder.path().join("out.o"));
    std::fs::write(&input, source).unwrap();
    let mut command = Command::new(clang);
    command.args(["--target=amdgcn-amd-amdhsa", "-nogpulib", "-c"]);
    tools::run(command.args(flags).arg(input).arg("-o").arg(&output));
    std::fs::read(output).unwrap()
}

fn link(lld: &Path, object: &[u8], flags: &[&str]) -> Vec<u8> {
    let folder = tempfile::tempdir().unwrap();
    let (input, output) = (folder.path().join("in.o"), folder.path().join("out"));
    std::fs::write(&input, object).unwrap();
    let mut command = Command::new(lld);
    tools::run(
        command
            .arg("-shared")
            .args(flags)
            .arg(input)
            .arg("-o")
            .arg(&output),
    );
    std::fs::read(output).unwrap()
}

/// The name of the function or import at `address`; `?` if it has none.
fn name<'a>(image: &Image<'a>, address: u64) -> &'a str {
    let symbol = image.definition_at(address).and_then(|id| image[id].name);
    symbol
        .or(image.import_at(address).map(|import| import.name))
        .unwrap_or("?")
}

fn names<'a>(image: &Image<'a>, addresses: &[u64]) -> Vec<&'a str> {
    let mut names: Vec<_> = addresses.iter().map(|&at| name(image, at)).collect();
    names.sort_unstable();
    names
}

fn at(functions: &[CodeFunction], address: u64) -> &CodeFunction {
    let found = functions.iter().find(|f| f.address == address);
    found.expect("a function starts there")
}
