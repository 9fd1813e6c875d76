//! `extract`: lists the code objects in files and folders, or writes them out.

use std::collections::HashSet;
use std::io::Write;
use std::path::{Path, PathBuf};

use tempfile::TempPath;

use crate::error::{Error, Result};
use crate::input::walk::{Found, each_code_object};
use crate::interrupt::{self, ScratchFolder};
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
    let staging = folder.map(Staging::new).transpose()?;
    let gathered = each_code_object(
        &options.inputs(inputs),
        &context.targets,
        context.progress(),
        |found| select(&found, &context, staging.as_ref()),
    )
    .into_result()?;
    let failures = gathered.unread_failures();
    let mut selected = Vec::from_iter(gathered.results.into_iter().flatten());
    if failures.is_empty() {
        context.require_matches()?;
        if let Some(staging) = &staging {
            staging.publish(&mut selected)?;
        }
    }
    Ok(Extraction {
        schema: SCHEMA,
        code_objects: Vec::from_iter(selected.into_iter().map(|selected| selected.extracted)),
        failures,
        skipped: gathered.skipped,
    })
}

struct Selected {
    extracted: Extracted,
    stem: String,
    extension: &'static str,
    staged: Option<TempPath>,
}

fn select(found: &Found, context: &Context, staging: Option<&Staging>) -> Result<Option<Selected>> {
    let kernels = Vec::from_iter(found.elf.kernel_names());
    // Every kernel is asked for, so that each pattern that matches is marked as used.
    let wanted = kernels.iter().filter(|name| context.wants_kernel(name));
    if wanted.count() == 0 && !context.options.kernels.is_empty() {
        return Ok(None);
    }
    let staged = staging.map(|staging| staging.add(found.elf.bytes));
    let (stem, extension) = file_name(found);
    Ok(Some(Selected {
        extracted: Extracted {
            origin: found.site.origin_text(),
            path: found.site.path.clone(),
            target: found.elf.target.processor.name().to_owned(),
            target_id: found.elf.target.to_string(),
            size: found.elf.bytes.len(),
            kernel_count: kernels.len(),
            output: None,
        },
        stem,
        extension,
        staged: staged.transpose()?,
    }))
}

/// A temporary folder on the output's file system, which holds the files until every input has been read.
struct Staging<'p> {
    folder: &'p Path,
    temporary: ScratchFolder,
}

impl<'p> Staging<'p> {
    fn new(folder: &'p Path) -> Result<Self> {
        let absolute = std::path::absolute(folder).map_err(Error::at(folder))?;
        let existing = absolute.ancestors().find(|path| path.exists());
        let temporary =
            ScratchFolder::within(existing.unwrap_or(&absolute)).map_err(Error::at(folder))?;
        Ok(Self { folder, temporary })
    }

    fn add(&self, bytes: &[u8]) -> Result<TempPath> {
        if interrupt::is_pending() {
            return Err(Error::file(self.folder.display(), "interrupted"));
        }
        let mut file = tempfile::Builder::new()
            .make_in(self.temporary.path(), |name| {
                std::fs::File::create_new(name)
            })
            .map_err(Error::at(self.folder))?;
        file.write_all(bytes).map_err(Error::at(self.folder))?;
        Ok(file.into_temp_path())
    }

    /// Moves each file into the folder, under a name of its own.
    fn publish(&self, selected: &mut [Selected]) -> Result<()> {
        let folder = self.folder;
        let mut taken = HashSet::new();
        // A folder may be both input and output, so never choose the name of an input file.
        let inputs: HashSet<_> = selected
            .iter()
            .filter_map(|selected| std::fs::canonicalize(&selected.extracted.path).ok())
            .collect();
        let is_input =
            |path: PathBuf| std::fs::canonicalize(path).is_ok_and(|path| inputs.contains(&path));
        for Selected {
            extracted,
            stem,
            extension,
            staged,
        } in selected
        {
            let Some(staged) = staged.take() else {
                continue;
            };
            let name = std::iter::once(format!("{stem}.{extension}"))
                .chain((taken.len()..).map(|number| format!("{stem}.{number}.{extension}")))
                .find(|name| !taken.contains(name) && !is_input(folder.join(name)))
                .unwrap_or_default();
            let output = folder.join(&name);
            taken.insert(name);
            std::fs::create_dir_all(folder).map_err(Error::at(folder))?;
            staged.persist(&output).map_err(Error::at(&output))?;
            extracted.output = Some(output);
        }
        Ok(())
    }
}

/// A stem and an extension. No name from inside a file can make it more than one path component.
fn file_name(found: &Found) -> (String, &'static str) {
    let input = Path::new(&found.site.path)
        .file_stem()
        .unwrap_or_default()
        .to_string_lossy();
    let input = input.trim_matches(['<', '>']);
    let input = &input[..input.floor_char_boundary(LONGEST_STEM)];
    let stem = if found.site.origin.is_whole_file() {
        format!("{input}.{}", found.elf.target.processor.name())
    } else {
        format!("{input}.{}", found.site.origin.file_name())
    };
    (stem, if found.elf.relocatable { "o" } else { "hsaco" })
}
