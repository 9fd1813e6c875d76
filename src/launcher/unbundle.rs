//! clang's old offload driver runs the bundler twice for each object of a link, and the bundler runs `llvm-objcopy`.
//! That is half the time of a link whose device code is cached, so kdlink does the plain case itself.

use std::path::{Path, PathBuf};

use object::{Object, ObjectKind, ObjectSection};

use super::step::Step;
use crate::container::target_id;
use crate::error::{Error, Result};
use crate::input::file;

const SECTION_PREFIX: &str = "__CLANG_OFFLOAD_BUNDLE__";

pub(super) enum Unbundled {
    Done,
    /// Unbundled, but the object has device code only for GPUs outside this link, such as the one named here.
    LeftOut(PathBuf, String),
    /// No exact match. The bundler must run, and apply its own rules for compatible entries.
    InDoubt,
}

pub(super) fn in_process(step: &Step) -> Result<Unbundled> {
    let input = PathBuf::from(step.values_after("-input=").pop().unwrap_or_default());
    let bytes = file::map(&input).ok();
    let Some(entries) = bytes.as_deref().and_then(device_entries) else {
        return Ok(Unbundled::InDoubt);
    };

    let ids = step.values_after("-targets=").pop().unwrap_or_default();
    let mut contents = Vec::new();
    for id in ids.to_string_lossy().split(',') {
        let Some(gpu) = target_id(id).filter(|_| !id.starts_with("host-")) else {
            if !id.starts_with("host-") {
                return Ok(Unbundled::InDoubt);
            }
            contents.push(None);
            continue;
        };
        let processor = |gpu: &str| gpu.split(':').next().map(str::to_owned);
        // An empty environment in the triple can be omitted, left blank or spelled `unknown`.
        let kind_and_triple = |id: &str, gpu: &str| {
            id[..id.len() - gpu.len()]
                .trim_end_matches("unknown-")
                .trim_end_matches('-')
                .to_owned()
        };
        let candidates = entries
            .iter()
            .filter(|(_, own, _)| processor(own) == processor(gpu));
        contents.push(Some(match Vec::from_iter(candidates)[..] {
            [] => &[][..],
            [&(own_id, own, code)]
                if own == gpu && kind_and_triple(own_id, own) == kind_and_triple(id, gpu) =>
            {
                code
            }
            _ => return Ok(Unbundled::InDoubt),
        }));
    }
    for (output, content) in step.outputs().iter().zip(&contents) {
        match content {
            Some(code) => std::fs::write(output, code),
            // The host's part is a symlink to the whole object, since the host's linker drops the device sections.
            None => std::path::absolute(&input)
                .and_then(|object| std::os::unix::fs::symlink(object, output)),
        }
        .map_err(Error::at(output))?;
    }
    Ok(match entries.first() {
        Some((_, gpu, _)) if contents.iter().flatten().all(|code| code.is_empty()) => {
            Unbundled::LeftOut(input, (*gpu).to_owned())
        }
        _ => Unbundled::Done,
    })
}

/// Rejects an object that reaches the host linker with its bundle sections intact, since none of its kernels could be
/// launched. That happens to objects passed with `-Wl,` or `-Xlinker`, which the old driver does not unbundle.
pub(super) fn require_all_unbundled(host_link: &Step, scratch: &Path) -> Result<()> {
    let is_output = |path: &&Path| host_link.outputs().iter().any(|output| output == path);
    let has_device_code = |path: &&Path| {
        file::map(path).is_ok_and(|bytes| device_entries(&bytes).is_some_and(|it| !it.is_empty()))
    };
    let files = host_link
        .arguments
        .iter()
        .map(Path::new)
        .filter(|path| !path.starts_with(scratch));
    files
        .filter(has_device_code)
        .find(|path| !is_output(path))
        .map_or(Ok(()), |object| {
            Err(Error::DoesNotLink(format!(
                "{} goes only to the host's linker, so its device code is left out\n\
             help: name it by itself, and not within -Wl, or -Xlinker",
                object.display()
            )))
        })
}

/// The id, the GPU and the code of each entry. `None` unless the bytes are a relocatable object.
fn device_entries(bytes: &[u8]) -> Option<Vec<(&str, &str, &[u8])>> {
    let object = object::File::parse(bytes)
        .ok()
        .filter(|it| it.kind() == ObjectKind::Relocatable)?;
    let entries = object.sections().filter_map(|section| {
        let id = section.name().ok()?.strip_prefix(SECTION_PREFIX)?;
        Some((id, target_id(id)?, section.data().ok()?)).filter(|_| !id.starts_with("host-"))
    });
    Some(entries.collect())
}
