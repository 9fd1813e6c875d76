//! Checks a relocatable link. `-r` merges objects and leaves the descriptors to the final link, which is sound only if
//! the merged object still shows all that the final link would have read about each function from the separate objects.

use std::path::{Path, PathBuf};

use rustc_hash::{FxHashMap, FxHashSet};

use super::job::Job;
use crate::container;
use crate::elf::descriptor::SYMBOL_SUFFIX;
use crate::elf::{Binding, SymbolHome, info};
use crate::error::{Error, Result};
use crate::image::Object;
use crate::input::file;
use crate::lld::inputs::Inputs;
use crate::names::readable;
use crate::program::Program;

/// Refuses a `-r` merge that would lose or falsify information that the final link needs to size descriptors.
pub(crate) fn vet(job: &Job) -> Result<()> {
    let files = job.open_inputs()?;
    let inputs = job.read_inputs(&files, Default::default())?;
    let mut loss = named_by_script(job)
        .or_else(|| inputs.objects.iter().find_map(damaged_by_lld))
        .or_else(|| mixed_modes(&inputs))
        .or_else(|| rival_definitions(&inputs.objects))
        .or_else(|| kernel_in_bitcode_too(&inputs));
    if let (None, Some(target)) = (&loss, inputs.target()?) {
        loss = job.inspect(&inputs, target, |loaded| {
            baked_lds(&loaded.analysis.program, !inputs.bitcode.is_empty())
        })?;
    }
    loss.map_or(Ok(()), |loss| {
        Err(Error::Usage(format!(
            "-r cannot merge these objects soundly: {loss}\n\
             help: put them in a static archive, and link that with --whole-archive"
        )))
    })
}

/// kdlink does not read objects that only a linker script names, so it cannot check them. Any unrecognised file that
/// contains `INPUT` or `GROUP`, as in `INPUT(a.o)`, is taken for such a script. A false match only refuses the merge.
fn named_by_script(job: &Job) -> Option<String> {
    let names_objects = |path: &&Path| {
        file::map(path).is_ok_and(|bytes| {
            container::identify(&bytes).is_none()
                && ["INPUT", "GROUP"]
                    .iter()
                    .any(|command| memchr::memmem::find(&bytes, command.as_bytes()).is_some())
        })
    };
    let scripts = job.command_line.scripts.iter().map(PathBuf::as_path);
    let script = job
        .command_line
        .inputs()
        .map(|(path, _)| path)
        .chain(scripts)
        .find(names_objects)?;
    Some(format!(
        "kdlink does not read the objects that {} names",
        script.display()
    ))
}

/// If an object and bitcode both define a kernel, lld may pair the code of one with the descriptor of the other.
fn kernel_in_bitcode_too(inputs: &Inputs) -> Option<String> {
    let modules = Vec::from_iter(inputs.read_bitcode().map(|(_, module)| module));
    let defined = FxHashSet::from_iter(
        modules
            .iter()
            .flat_map(|module| &module.defined_functions)
            .map(String::as_str),
    );
    inputs.objects.iter().find_map(|object| {
        let weak = object
            .elf
            .symbols
            .iter()
            .filter(|symbol| symbol.binding == Binding::Weak);
        let mut kernels = weak.filter_map(|symbol| symbol.name.strip_suffix(SYMBOL_SUFFIX));
        let kernel = kernels.find(|kernel| defined.contains(kernel))?;
        Some(format!(
            "both {} and the bitcode define the kernel `{}`",
            object.name,
            readable(kernel)
        ))
    })
}

fn has_info(object: &Object) -> bool {
    object.elf.section_named(info::SECTION).is_some()
}

fn damaged_by_lld(Object { name, elf, .. }: &Object) -> Option<String> {
    if let Some(variable) = elf
        .symbols
        .iter()
        .find(|symbol| symbol.place == SymbolHome::Lds)
    {
        let variable = readable(&variable.name);
        return Some(format!(
            "lld would take the alignment of the LDS variable `{variable}` in {name} for its address"
        ));
    }
    let (_, strings) = elf.section_named(info::STRING_SECTION)?;
    strings
        .data
        .iter()
        .any(|&byte| byte != 0)
        .then(|| format!("lld would drop the function types that {name} has for indirect calls"))
}

/// Finds inputs with and without `.amdgpu.info`. That section says that an object leaves LDS addresses to the linker,
/// and a merged object cannot say so for only part of its code.
fn mixed_modes(inputs: &Inputs) -> Option<String> {
    let with = &inputs.objects.iter().find(|object| has_info(object))?.name;
    let has_code = |object: &&Object| object.elf.symbols.iter().any(|symbol| symbol.is_function);
    let without = inputs
        .objects
        .iter()
        .filter(has_code)
        .find(|object| !has_info(object))
        .map(|object| &*object.name)
        .or((!inputs.bitcode.is_empty()).then_some("the bitcode"))?;
    Some(format!(
        "{with} was compiled for object linking, and {without} was not"
    ))
}

/// After a merge, the info record or note entry of a discarded definition would be read as the prevailing one's.
fn rival_definitions(objects: &[Object]) -> Option<String> {
    let mut seen = FxHashMap::default();
    for object in objects {
        for symbol in &object.elf.symbols {
            if symbol.binding == Binding::Local || !matches!(symbol.place, SymbolHome::Section(_)) {
                continue;
            }
            let Some((first, binding)) = seen.insert(&symbol.name, (&object.name, symbol.binding))
            else {
                continue;
            };
            // A kernel's first note entry is the one kept, so two definitions clash only if the later one prevails.
            let later_kernel = symbol.name.ends_with(SYMBOL_SUFFIX) && symbol.binding > binding;
            if later_kernel || symbol.is_function && has_info(object) {
                let (name, second) = (readable(&symbol.name), &object.name);
                return Some(format!(
                    "{first} and {second} both describe `{name}`, and only one definition is kept"
                ));
            }
        }
    }
    None
}

/// A function with hard-coded LDS addresses suits only its own object's kernels. A merge erases which those are.
fn baked_lds(program: &Program, has_bitcode: bool) -> Option<String> {
    if program.units.len() + usize::from(has_bitcode) < 2 {
        return None;
    }
    program.functions.iter().find_map(|function| {
        let unit = &program.units[function.unit?.index()];
        function.has_baked_lds.then(|| {
            let (name, object) = (readable(&function.name), &unit.name);
            format!("the LDS addresses in `{name}` hold only for the kernels of {object}")
        })
    })
}
