//! `flatten`: resource symbol expressions to constants, over all files of a program.

use std::path::{Path, PathBuf};

use rustc_hash::FxHashMap;

use crate::assembly::{Assembly, Links, Listing, Values};
use crate::audit::Cleared;
use crate::error::{Error, Result};
use crate::input::file;
use crate::input::{Input, Site, text};
use crate::names;
use crate::pipeline::analyse_assembly;
use crate::pipeline::{Context, Options};
use crate::plan::{Analysis, Policy};
use crate::report::flattened::Flattened;
use crate::report::{CodeObject, Finding, Report, SCHEMA};
use crate::target::{Processor, Target};
use crate::write::assembly::rewrite;

/// Where [`flatten`] writes the corrected assembly.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub enum Destination<'p> {
    /// Nowhere: only the constants are wanted.
    #[default]
    Nowhere,
    /// This file, which may be the one input.
    File(&'p Path),
    /// This folder, under each input's own file name.
    Folder(&'p Path),
}

/// Works out every symbol of some assembly files, taken as one program, and writes them back with
/// symbols, descriptors and metadata corrected.
///
/// # Errors
/// If a file cannot be read, a symbol is undefined, or a kernel cannot be made right. Then nothing is written.
pub fn flatten(
    inputs: &[impl AsRef<Path>],
    destination: Destination,
    options: &Options,
) -> Result<Flattened> {
    let options = Options {
        tighten: false,
        ..options.clone()
    };
    let context = Context::new(&options)?;
    let paths: Vec<_> = inputs.iter().map(AsRef::as_ref).collect();
    let outputs = output_paths(&paths, destination)?;
    outputs
        .iter()
        .try_for_each(|output| context.protect_manifest(output))?;
    let sources = paths
        .iter()
        .map(|path| text::read_source(Input::Path(path)))
        .collect::<Result<Vec<_>>>()?;
    let listings = sources
        .iter()
        .map(Listing::read)
        .collect::<Result<Vec<_>, _>>()?;
    let assembly = as_one_program(&listings, &context)?;
    let solved = solve(&assembly, &context)?;
    let (described, cleared) = describe(&assembly, solved.as_ref().map(|it| &it.1), &context);
    let report = Report {
        code_objects: vec![described],
        ..Report::default()
    };
    let report = match destination {
        Destination::Nowhere => context.accept(report)?,
        _ => context.approve(report)?,
    };

    let parts = solved
        .as_ref()
        .map(|(links, it)| (links, &it.program, &it.solution));
    let (mut values, mut constants) = (Values::default(), Vec::new());
    constants.resize_with(assembly.files.len(), Vec::new);
    assembly.for_each_constant(parts, |file, constant| {
        values.push(file, constant.name, constant.value);
        if !outputs.is_empty() {
            constants[file].push(constant);
        }
    })?;
    if !outputs.is_empty() {
        let texts = rewrite(
            &assembly,
            &constants,
            solved.as_ref().map(|it| &it.0).zip(cleared),
        );
        save(
            assembly.files.iter().copied().zip(texts),
            listings.iter().zip(&outputs),
            destination,
        )?;
    }
    // Free the symbol system first: on a large input, the list of values takes as much memory again.
    let files = assembly.into_files();
    Ok(Flattened {
        schema: SCHEMA,
        symbols: values.list(&files),
        report,
    })
}

fn as_one_program<'a>(listings: &'a [Listing<'a>], context: &Context) -> Result<Assembly<'a>> {
    let mut programs =
        text::group_assembly(listings, &context.targets, &context.manifest)?.into_iter();
    context.targets.require_a_match()?;
    let (target, files) = programs
        .next()
        .ok_or(Error::Usage("there is no input".into()))?;
    if let Some((_, others)) = programs.next() {
        let [first, second] = [files[0], others[0]].map(|file| &file.source.name);
        let message = format!(
            "{first} and {second} are for different targets or code object versions; flatten them apart"
        );
        return Err(Error::DoesNotLink(names::printable(&message).into_owned()));
    }
    Ok(Assembly::new(files, target)?)
}

/// Writes each text to its file's output. `--target` may have left some files without a text.
fn save<'a>(
    texts: impl Iterator<Item = (&'a Listing<'a>, Vec<u8>)>,
    outputs: impl Iterator<Item = (&'a Listing<'a>, &'a PathBuf)>,
    destination: Destination,
) -> Result<()> {
    if let Destination::Folder(folder) = destination {
        std::fs::create_dir_all(folder).map_err(Error::at(folder))?;
    }
    let mut texts = texts.peekable();
    for (listing, output) in outputs {
        if let Some((_, text)) = texts.next_if(|(file, _)| std::ptr::eq(*file, listing)) {
            file::replace(output, [&text[..]], None)?;
        }
    }
    Ok(())
}

/// The output path of each input, or none. Foreseeable errors are raised here, before any file is written.
fn output_paths(inputs: &[&Path], destination: Destination) -> Result<Vec<PathBuf>> {
    let folder = match (destination, inputs) {
        (Destination::Nowhere, _) => return Ok(Vec::new()),
        (Destination::File(output), [_]) => return Ok(vec![output.to_owned()]),
        (Destination::File(_), _) => {
            let advice = "-o takes one input; for several, give --out-dir";
            return Err(Error::Usage(advice.into()));
        }
        (Destination::Folder(folder), _) => folder,
    };
    let mut input_for = FxHashMap::default();
    let output = |input: &&Path| {
        let output = folder.join(input.file_name().unwrap_or_default());
        if input.is_file() && output.is_dir() {
            return Err(Error::file(
                output.display(),
                "cannot write it: it is a folder",
            ));
        }
        match input_for.insert(output.clone(), input.display().to_string()) {
            Some(other) => Err(Error::file(
                output.display(),
                format!("both {other} and {} would be written here", input.display()),
            )),
            None => Ok(output),
        }
    };
    inputs.iter().map(output).collect()
}

/// Solves the call graph. `None` if the assembly has no calls and there is no manifest.
fn solve<'a>(assembly: &Assembly<'a>, context: &Context) -> Result<Option<(Links, Analysis<'a>)>> {
    if !assembly.has_calls() && context.options.manifest.is_none() {
        return Ok(None);
    }
    // With no target there are no kernels, and nothing else depends on the GPU.
    let target = assembly
        .target
        .unwrap_or_else(|| Target::new(&Processor::all()[0]));
    let (program, links) = assembly.to_program(target)?;
    // As in a link, kernels that `--kernel` does not select are still raised to what they need.
    Ok(Some((
        links,
        analyse_assembly(program, context, Policy::Raise)?,
    )))
}

fn describe<'c, 'a>(
    assembly: &Assembly,
    analysis: Option<&'c Analysis<'a>>,
    context: &Context,
) -> (CodeObject, Option<Cleared<'c, 'a>>) {
    let path = assembly.files[0].source.name.clone();
    let (object, cleared) = match analysis {
        Some(analysis) => context.clear(&Site::file(&path), analysis),
        None => {
            let findings = assembly.remarks().iter().map(Finding::from).collect();
            (
                CodeObject {
                    path,
                    findings,
                    ..CodeObject::default()
                },
                None,
            )
        }
    };
    let target = assembly.target;
    let object = CodeObject {
        target: target.map_or(String::new(), |it| it.processor.name().to_owned()),
        target_id: target.map_or("no target".to_owned(), |it| it.to_string()),
        ..object
    };
    (object, cleared)
}
