//! The fat binary, and the source of the host object that holds it.

use std::collections::BTreeSet;
use std::path::Path;

use crate::container;
use crate::driver::{Step, WrapperLine};
use crate::error::{Error, Result};
use crate::input::file;

/// `entries` are code objects with their target ids.
pub(super) fn write(entries: &[(&str, &[u8])], compress: bool, path: &Path) -> Result<()> {
    let bundle = container::write_bundle(entries, &[], compress).map_err(Error::at(path))?;
    file::replace(path, [&bundle[..]], None)
}

/// For the old driver's objects. Each has its own names for the fat binary, and for a pointer in
/// which they share its handle. A file with no id has the plain name, and brings its own pointer.
///
/// The section is retained, so that it is a fault if the finished binary lacks it.
pub(super) fn assembly<'i>(fat_binary: &Path, ids: impl Iterator<Item = &'i String>) -> Vec<u8> {
    let ids = BTreeSet::from_iter(ids);
    let labels = |stem: &str, ids: &mut dyn Iterator<Item = &&String>| -> String {
        let names = ids.map(|id| quoted(format!("{stem}{id}").as_bytes()));
        names
            .map(|name| {
                format!(".globl {name}\n.protected {name}\n.type {name},@object\n{name}:\n")
            })
            .collect()
    };
    let handles = labels(
        "__hip_gpubin_handle",
        &mut ids.iter().filter(|id| !id.is_empty()),
    );
    let binaries = labels("__hip_fatbin", &mut ids.iter());
    let path = quoted(fat_binary.as_os_str().as_encoded_bytes());
    format!(
        ".section .hip_gpubin_handle,\"aw\"\n.p2align 3\n{handles}.zero 8\n\
         .section .hip_fatbin,\"aR\",@progbits\n.p2align 12\n{binaries}.incbin {path}\n\
         .section .note.GNU-stack,\"\",@progbits\n"
    )
    .into_bytes()
}

/// For the new driver's objects: the step that compiles the code which registers them.
pub(super) fn registration(fat_binary: &Path, line: &WrapperLine) -> Result<Step> {
    let source = fat_binary.with_extension("c");
    let for_assembler = quoted(fat_binary.as_os_str().as_encoded_bytes());
    let definition = format!(
        "#define FAT_BINARY_PATH {}\n",
        quoted(for_assembler.as_bytes())
    );
    file::replace(
        &source,
        [definition.as_bytes(), include_bytes!("registration.c")],
        None,
    )?;
    let mut step = Step {
        program: line.clang.clone(),
        arguments: Vec::new(),
    };
    step.push(["--no-default-config", "-fPIC", "-g0", "-c", "-target"]);
    step.push([
        &*line.host_triple,
        source.as_ref(),
        "-o".as_ref(),
        source.with_extension("registration.o").as_ref(),
    ]);
    Ok(step)
}

/// A string for C or the assembler, which have the same octal escapes.
fn quoted(bytes: &[u8]) -> String {
    let escaped = bytes.iter().map(|&byte| match byte {
        b'_' | b'/' | b'.' | b'-' => char::from(byte).to_string(),
        _ if byte.is_ascii_alphanumeric() => char::from(byte).to_string(),
        _ => format!("\\{byte:03o}"),
    });
    format!("\"{}\"", String::from_iter(escaped))
}
