//! `extract`: lists the code objects in files and folders, or writes them out.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use crate::elf::descriptor::SYMBOL_SUFFIX;
use crate::error::{Error, Result};
use crate::input::Input;
use crate::input::walk::{Found, each_code_object};
use crate::pipeline::{Context, Options};
use crate::report::SCHEMA;
use crate::report::extraction::{Extracted, Extraction};

/// Leaves room for the origin and the extension in a file name of 255 bytes.
const LONGEST_STEM: usize = 64;

/// Lists the code objects in `inputs` and, given a `folder`, writes each to a file in it.
///
/// # Errors
/// If nothing could be read, or the files could not be written.
pub fn extract(
    inputs: &[impl AsRef<Path>],
    folder: Option<&Path>,
    options: &Options,
) -> Result<Extraction> {
    let context = Context::new(options)?;
    // Files gather here, on the folder's own file system, until all are known to be good.
    let staging = folder.map(|folder| {
        let absolute = std::path::absolute(folder).map_err(Error::at(folder))?;
        let existing = absolute
            .ancestors()
            .find(|path| path.exists())
            .unwrap_or(&absolute);
        tempfile::tempdir_in(existing).map_err(Error::at(folder))
    });
    let staging = staging.transpose()?;
    let gathered = each_code_object(
        &Input::paths(inputs),
        &context.targets,
        context.progress(),
        |found| {
            let symbols = found
                .elf
                .linked_symbols()
                .filter(|symbol| !symbol.is_function);
            let kernels: Vec<_> = symbols
                .filter_map(|symbol| symbol.name.strip_suffix(SYMBOL_SUFFIX))
                .collect();
            let wanted = kernels
                .iter()
                .filter(|name| context.wants_kernel(name))
                .count();
            if wanted == 0 && !options.kernels.is_empty() {
                return Ok(None);
            }
            let staged = staging.as_ref().map(|staging| {
                let mut file = tempfile::Builder::new()
                    .make_in(staging, |name| std::fs::File::create_new(name))?;
                std::io::Write::write_all(&mut file, found.elf.bytes)
                    .map(|()| file.into_temp_path())
            });
            let staged = staged
                .transpose()
                .map_err(Error::at(folder.unwrap_or(Path::new(""))))?;
            let extracted = Extracted {
                origin: found.site.origin_text(),
                path: found.site.path.clone(),
                target: found.elf.target.processor.name().to_owned(),
                target_id: found.elf.target.to_string(),
                size: found.elf.bytes.len(),
                kernel_count: kernels.len(),
                output: None,
            };
            Ok(Some((extracted, file_name(&found), staged)))
        },
    )
    .into_result()?;
    let failures = gathered.unread_failures();
    if failures.is_empty() {
        context.require_matches()?;
    }

    let mut code_objects = Vec::new();
    let mut taken = HashSet::new();
    // A folder may be both input and output. A name that an input has is as good as taken.
    let read = gathered
        .results
        .iter()
        .flatten()
        .map(|(extracted, ..)| &extracted.path);
    let read: HashSet<_> = read
        .filter_map(|path| std::fs::canonicalize(path).ok())
        .collect();
    let is_input =
        |path: PathBuf| std::fs::canonicalize(path).is_ok_and(|path| read.contains(&path));
    for (mut extracted, (stem, extension), staged) in gathered.results.into_iter().flatten() {
        if let (Some(folder), Some(staged), true) = (folder, staged, failures.is_empty()) {
            let names = std::iter::once(format!("{stem}.{extension}"))
                .chain((taken.len()..).map(|number| format!("{stem}.{number}.{extension}")));
            let name = names
                .into_iter()
                .find(|name| !taken.contains(name) && !is_input(folder.join(name)))
                .unwrap_or_default();
            let output = folder.join(&name);
            taken.insert(name);
            std::fs::create_dir_all(folder).map_err(Error::at(folder))?;
            staged.persist(&output).map_err(Error::at(&output))?;
            extracted.output = Some(output);
        }
        code_objects.push(extracted);
    }
    Ok(Extraction {
        schema: SCHEMA,
        code_objects,
        failures,
        skipped: gathered.skipped,
    })
}

/// A stem and an extension. No name from inside a file can make it more than one path component.
fn file_name(found: &Found) -> (String, &'static str) {
    let input = Path::new(&found.site.path)
        .file_stem()
        .unwrap_or_default()
        .to_string_lossy();
    let input = &input[..input.floor_char_boundary(LONGEST_STEM)];
    let stem = if found.site.origin.is_whole_file() {
        format!("{input}.{}", found.elf.target.processor.name())
    } else {
        format!("{input}.{}", found.site.origin.file_name())
    };
    (stem, if found.elf.relocatable { "o" } else { "hsaco" })
}
