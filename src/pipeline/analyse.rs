//! Turns inputs into programs, and solves them.
//!
//! Relocatable objects and archives that are named together are one program for each target, as they
//! would be to a linker, whether or not they are bundled. So are assembly files. Everything else holds
//! programs that stand alone: a linked file, each linked entry of a bundle, each file in a folder.

use rayon::iter::Either;

use super::loaded::Visit;
use super::objects::{self, Bundled};
use super::{Context, Loaded, MachineCode, analyse_machine_code};
use crate::assembly::{Assembly, Listing, is_assembly};
use crate::audit::Purpose;
use crate::error::{Error, Result};
use crate::image::Object;
use crate::input::walk::{self, Found};
use crate::input::{Gathered, Input, ObjectFile, Site, text};
use crate::manifest::is_manifest;
use crate::plan::{Analysis, Policy};
use crate::program::Program;
use crate::{code, container, names};

#[derive(Default)]
struct Sorted<'i> {
    object_files: Vec<ObjectFile<'i>>,
    assembly: Vec<Input<'i>>,
    manifests: Vec<Input<'i>>,
    others: Vec<Input<'i>>,
}

/// Calls `visit` on every program in `inputs`, in parallel, and gathers the results in order.
pub(crate) fn analyse<T: Send>(
    inputs: &[Input],
    context: &Context,
    visit: impl Fn(Loaded) -> Result<T> + Sync,
) -> Result<Gathered<T>> {
    let sorted = Sorted::new(inputs);
    let walked = walk::each_code_object(
        &sorted.others,
        &context.targets,
        context.progress(),
        |found| match Bundled::of(&found) {
            Some(object) => Ok(Either::Left(object)),
            None => code_object_alone(found, context, &visit).map(Either::Right),
        },
    );
    let (mut bundled, mut alone) = (Vec::new(), Vec::new());
    for result in walked.results {
        result.either(|object| bundled.push(object), |result| alone.push(result));
    }
    let is_whole = walked.failures.is_empty() && walked.skipped.is_empty();
    let named = objects::Named {
        inputs,
        files: &sorted.object_files,
        bundled: &bundled,
        is_whole: is_whole || bundled.is_empty(),
    };
    let mut gathered = named.analyse(context, &visit)?;
    gathered.extend(assembly_together(&sorted.assembly, context, &visit)?);
    for manifest in sorted.manifests {
        gathered.push(manifest_alone(manifest, context, &visit));
    }
    gathered.extend(Gathered {
        results: alone,
        failures: walked.failures,
        skipped: walked.skipped,
    });
    gathered.into_result()
}

/// Solves a program read from assembly. A callee that is defined but has no resource symbols is reported as unreadable
/// input, not as a fault of the program.
pub(crate) fn analyse_assembly<'a>(
    program: Program<'a>,
    context: &Context,
    unselected: Policy,
) -> Result<Analysis<'a>> {
    let analysis = context.solve(program, unselected)?;
    for (kernel, plan) in analysis.kernels() {
        if plan.policy != Policy::Keep
            && let Some(callee) = analysis.solution.usage(kernel.function).unknown
            && let Some(unit) = analysis.program.unit_of(callee)
        {
            let cause = format!(
                "`{}` has no resource symbols, which clang writes from version 20; assemble the \
                 file and give kdlink the object, or describe the function in a manifest",
                names::readable(&analysis.program[callee].name)
            );
            return Err(Error::file(&unit.name, cause));
        }
    }
    Ok(analysis)
}

impl<'i> Sorted<'i> {
    fn new(inputs: &[Input<'i>]) -> Self {
        let mut sorted = Self::default();
        for &input in inputs {
            match input.read() {
                Ok(bytes) if container::identify(&bytes).is_some() => {
                    match ObjectFile::if_only_objects(input, bytes) {
                        Some(file) => sorted.object_files.push(file),
                        None => sorted.others.push(input),
                    }
                }
                Ok(bytes) if is_assembly(&bytes) => sorted.assembly.push(input),
                Ok(bytes) if is_manifest(&bytes) => sorted.manifests.push(input),
                // A read error or an unknown format is reported later, when `others` are walked.
                _ => sorted.others.push(input),
            }
        }
        sorted
    }
}

fn code_object_alone<T>(
    Found { site, elf, .. }: Found,
    context: &Context,
    visit: Visit<T>,
) -> Result<T> {
    if !elf.relocatable {
        let linked = MachineCode::Linked(&elf);
        return code::while_warming_up(std::iter::once(&elf), || {
            analyse_machine_code(site, linked, Purpose::Check, context, visit)
        });
    }
    let (name, target) = (site.to_string(), elf.target);
    let objects = [Object {
        name,
        elf,
        lazy: false,
    }];
    analyse_machine_code(
        site,
        MachineCode::Objects(&objects, target),
        Purpose::CheckPart,
        context,
        visit,
    )
}

/// Visits a manifest as the program that it describes, unless `--target` excludes it.
fn manifest_alone<T>(input: Input, context: &Context, visit: Visit<T>) -> Result<Option<T>> {
    let manifest = text::read_manifest(input)?;
    let program = manifest
        .to_program()
        .map_err(Error::in_manifest(&manifest.path))?;
    if !context.targets.wants(program.target) {
        return Ok(None);
    }
    let analysis = context.solve(program, Policy::Keep)?;
    let loaded = Loaded::new(Site::file(&manifest.path), &analysis, Purpose::Check);
    visit(Loaded {
        manifest: Some(&manifest),
        ..loaded
    })
    .map(Some)
}

fn assembly_together<T>(
    inputs: &[Input],
    context: &Context,
    visit: Visit<T>,
) -> Result<Gathered<T>> {
    let mut gathered = Gathered::default();
    let sources = inputs.iter().map(|&input| text::read_source(input));
    let sources: Vec<_> = sources
        .filter_map(|source| source.map_err(|error| gathered.failures.push(error)).ok())
        .collect();
    let listings = sources.iter().map(Listing::read);
    let listings: Vec<_> = listings
        .filter_map(|listing| {
            listing
                .map_err(|error| gathered.failures.push(error.into()))
                .ok()
        })
        .collect();
    // An unreadable file may define callees of the other files, so treat those as a partial program.
    let purpose = if gathered.failures.is_empty() {
        Purpose::Check
    } else {
        Purpose::CheckPart
    };
    for (target, files) in text::group_assembly(&listings, &context.targets, &context.manifest)? {
        let path = &files[0].source.name;
        let read = || {
            let cause = "it has no `.amdgcn_target`; name its GPU with --target";
            let target = target.ok_or_else(|| Error::file(path, cause))?;
            let (program, _) = Assembly::new(files, Some(target))?.to_program(target)?;
            let analysis = analyse_assembly(program, context, Policy::Keep)?;
            visit(Loaded::new(Site::file(path), &analysis, purpose))
        };
        gathered.push(read().map(Some));
    }
    Ok(gathered)
}
