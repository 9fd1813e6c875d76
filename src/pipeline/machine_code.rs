//! Reads and solves one program that has machine code.

use super::{Context, Loaded};
use crate::audit::Purpose;
use crate::elf::Elf;
use crate::error::{Error, Result};
use crate::image::{Binary, Files, Image, Object, Placement, resolve};
use crate::input::Site;
use crate::plan::Policy;
use crate::program::Program;
use crate::target::Target;
use crate::{facts, frames};

pub(crate) enum MachineCode<'m> {
    Linked(&'m Elf<'m>),
    /// Objects, to be read as the program that a linker would make of them.
    Objects(&'m [Object<'m>], Target),
    /// What lld has just made.
    Link {
        output: &'m Elf<'m>,
        placement: Placement<'m>,
        /// Adds to the program what lld's output file does not show, such as the content of its warnings.
        amend: &'m dyn Fn(&mut Program),
    },
}

pub(crate) fn analyse_machine_code<T>(
    site: Site,
    code: MachineCode,
    purpose: Purpose,
    context: &Context,
    visit: impl FnOnce(Loaded) -> Result<T>,
) -> Result<T> {
    let damaged = |cause| Error::file(&site, cause);
    let in_objects = |error| Error::in_objects(error, &site);
    let mut notes = Vec::new();
    // A link overrides this with `Raise`, so that kernels outside `--kernel` are not left under-allocated.
    let mut unselected = Policy::Keep;
    let (image, mut placed);
    let (mut program, files) = match code {
        MachineCode::Linked(elf) => {
            notes = elf.metadata().map_err(damaged)?;
            image = Image::of_linked(elf, &notes).map_err(damaged)?;
            (
                facts::read_linked(&image).map_err(damaged)?,
                Files::Linked(elf),
            )
        }
        MachineCode::Objects(objects, target) => {
            let resolved = resolve(objects).map_err(in_objects)?;
            placed = resolved.map_err(|duplicate| Error::DoesNotLink(duplicate.to_string()))?;
            image = Image::of_objects(&mut placed, target).map_err(in_objects)?;
            (
                facts::read_objects(&placed, &image).map_err(in_objects)?,
                Files::Objects(&placed),
            )
        }
        MachineCode::Link {
            output,
            placement,
            amend,
        } => {
            (placed, unselected) = (placement, Policy::Raise);
            notes = output.metadata().map_err(damaged)?;
            image = Image::of_link(output, &notes, &mut placed).map_err(in_objects)?;
            let mut program = facts::read_objects(&placed, &image).map_err(in_objects)?;
            amend(&mut program);
            (program, Files::Objects(&placed))
        }
    };
    if context.counts_callee_spills
        && program
            .kernels
            .iter()
            .any(|it| program[it.function].calls_anything() && context.wants_kernel(&it.name))
    {
        frames::examine_callees(&mut program, &image);
    }
    program.has_frame_uses = context.counts_callee_spills;
    let analysis = context.solve(program, unselected)?;
    visit(Loaded {
        binary: Some(Binary {
            image: &image,
            files,
        }),
        notes: &notes,
        ..Loaded::new(site, &analysis, purpose)
    })
}
