//! Turns the paths on a command line into programs.
//!
//! Relocatable objects and archives that are named together are one program for each target, as
//! they would be to a linker, and so are assembly files. Everything else holds programs that stand alone: a linked file, each
//! entry of a bundle, each file in a folder.

pub(crate) mod entries;
mod objects;
pub(crate) mod text;

use std::path::{Path, PathBuf};

pub(crate) use objects::{ObjectFile, objects_of};
pub(crate) use text::read_manifest;

use super::context::Context;
use crate::assembly::is_assembly;
use crate::audit::Purpose;
use crate::container::{self, Kind};
use crate::elf::Elf;
use crate::error::{Error, Result};
use crate::image::{Binary, Files, Image, Object, resolve};
use crate::manifest::{Manifest, is_manifest};
use crate::plan::{Analysis, Policy};
use crate::target::Target;
use crate::{facts, file};
use entries::{Found, Gathered, Place};

/// One program of the input, solved.
pub(crate) struct Loaded<'l> {
    pub place: Place,
    pub analysis: &'l Analysis<'l>,
    /// `Check`, or `CheckPart` for an object that was met on its own.
    pub purpose: Purpose,
    /// `None` for a program that has no machine code.
    pub binary: Option<Binary<'l>>,
    /// The manifest that is the program, if it is one.
    pub manifest: Option<&'l Manifest>,
}

type Visit<'v, T> = &'v (dyn Fn(Loaded) -> Result<T> + Sync);

/// Calls `visit` on every program in `paths`, in parallel, and gathers the results in order.
pub(crate) fn each_program<T: Send>(
    paths: &[impl AsRef<Path>],
    context: &Context,
    visit: impl Fn(Loaded) -> Result<T> + Sync,
) -> Result<Gathered<T>> {
    let mut object_files = Vec::new();
    let (mut assembly, mut manifests) = (Vec::new(), Vec::new());
    let mut others: Vec<PathBuf> = Vec::new();
    for path in paths.iter().map(AsRef::as_ref) {
        match file::map(path) {
            Ok(bytes) if holds_only_objects(path, &bytes) => {
                object_files.push(ObjectFile::open(path, path.display().to_string())?);
            }
            Ok(bytes) if container::identify(&bytes).is_some() => others.push(path.to_owned()),
            Ok(bytes) if is_assembly(&bytes) => assembly.push(path),
            Ok(bytes) if is_manifest(&bytes) => manifests.push(path),
            // Whatever is wrong with it is reported in its turn.
            _ => others.push(path.to_owned()),
        }
    }
    let mut gathered = read_together(&object_files, context, &visit)?;
    gathered.extend(text::read_assembly(&assembly, context, &visit)?);
    for path in manifests {
        gathered.push(text::read_whole_program(path, context, &visit));
    }
    gathered.extend(entries::each_code_object(&others, context, |found| {
        read_alone(found, context, &visit)
    }));
    gathered.into_result()
}

fn holds_only_objects(path: &Path, bytes: &[u8]) -> bool {
    let is_object = |bytes: &[u8]| Elf::identify(bytes).is_ok_and(|(_, relocatable)| relocatable);
    match container::identify(bytes) {
        Some(Kind::Archive) => ObjectFile::open(path, String::new()).is_ok_and(|archive| {
            (archive.members())
                .is_ok_and(|all| !all.is_empty() && all.iter().all(|m| is_object(m.bytes)))
        }),
        _ => is_object(bytes),
    }
}

fn read_together<T>(
    files: &[ObjectFile],
    context: &Context,
    visit: Visit<T>,
) -> Result<Gathered<T>> {
    let mut programs: Vec<(Target, Vec<Object>)> = Vec::new();
    for object in objects_of(files)? {
        let target = object.elf.target;
        if !context.wants_target(target) {
            continue;
        }
        let joined = (programs.iter_mut())
            .find_map(|(so_far, objects)| Some((so_far.merge(target)?, so_far, objects)));
        match joined {
            Some((merged, so_far, objects)) => {
                *so_far = merged;
                objects.push(object);
            }
            None => programs.push((target, vec![object])),
        }
    }
    let mut gathered = Gathered::default();
    for (target, mut objects) in programs {
        // With nothing to pull members in, it is the whole library that is meant.
        let library = objects.iter().all(|object| object.lazy);
        objects
            .iter_mut()
            .for_each(|object| object.lazy &= !library);
        let place = |object: &Object| Place::file(&object.name);
        let purpose = if library {
            Purpose::CheckPart
        } else {
            Purpose::Check
        };
        match read_objects(
            place(&objects[0]),
            &objects,
            target,
            purpose,
            context,
            visit,
        ) {
            // They define the same names, so they are variants and not parts of one program.
            Err(Error::DoesNotLink(_)) if objects.len() > 1 => {
                for object in &mut objects {
                    object.lazy = false;
                    let (place, alone) = (place(object), std::slice::from_ref(&*object));
                    let result =
                        read_objects(place, alone, target, Purpose::CheckPart, context, visit);
                    gathered.push(result.map(Some));
                }
            }
            result => gathered.push(result.map(Some)),
        }
    }
    Ok(gathered)
}

fn read_alone<T>(found: Found, context: &Context, visit: Visit<T>) -> Result<T> {
    let Found { place, elf } = found;
    if elf.relocatable {
        let (name, target) = (place.to_string(), elf.target);
        let objects = [Object {
            name,
            elf,
            lazy: false,
        }];
        return read_objects(place, &objects, target, Purpose::CheckPart, context, visit);
    }
    let damaged = |cause| Error::file(&place, cause);
    let mut image = Image::of_linked(&elf, &elf.metadata().map_err(damaged)?).map_err(damaged)?;
    let program = facts::read_linked(&elf, &mut image).map_err(damaged)?;
    visit(Loaded {
        analysis: &context.analyse(program, Policy::Keep)?,
        place,
        purpose: Purpose::Check,
        binary: Some(Binary {
            image: &image,
            files: Files::Linked(&elf),
        }),
        manifest: None,
    })
}

/// Reads objects as the program that a linker would make of them.
pub(crate) fn read_objects<T>(
    place: Place,
    objects: &[Object],
    target: Target,
    purpose: Purpose,
    context: &Context,
    visit: Visit<T>,
) -> Result<T> {
    let damaged = |error| Error::in_objects(error, &place);
    let mut placement = (resolve(objects).map_err(damaged)?)
        .map_err(|duplicate| Error::DoesNotLink(duplicate.to_string()))?;
    let mut image = Image::of_objects(&mut placement, target).map_err(damaged)?;
    let program = facts::read_objects(&placement, &mut image).map_err(damaged)?;
    visit(Loaded {
        analysis: &context.analyse(program, Policy::Keep)?,
        place,
        purpose,
        binary: Some(Binary {
            image: &image,
            files: Files::Objects(&placement),
        }),
        manifest: None,
    })
}
