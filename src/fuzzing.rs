//! Entry points for `scripts/fuzz`. None may panic, whatever the bytes.

use crate::audit::{Purpose, audit, clear};
use crate::elf::Elf;
use crate::image::{Image, Object, resolve};
use crate::plan::{Analysis, Policy};
use crate::report::CodeObject;
use crate::{container, facts, isa, write};

/// The entry point of this name.
pub fn target(name: &str) -> Option<fn(&[u8])> {
    Some(match name {
        "container" => container::fuzz,
        "decoder" => isa::fuzz,
        "code" => crate::code::fuzz,
        #[cfg(fuzzing)]
        "assembly" => crate::assembly::fuzz,
        #[cfg(fuzzing)]
        "manifest" => crate::manifest::fuzz,
        "code-object" => |bytes| _ = code_object(bytes),
        _ => return None,
    })
}

/// The whole pipeline: headers, notes, `.amdgpu.info`, machine code, the solver and the writer.
/// `None` if the bytes are refused.
fn code_object(bytes: &[u8]) -> Option<()> {
    let elf = Elf::parse(bytes).ok()?;
    if elf.relocatable {
        let target = elf.target;
        let (name, lazy) = (String::new(), false);
        let objects = [Object { name, elf, lazy }];
        let mut placement = resolve(&objects).ok()?.ok()?;
        let mut image = Image::of_objects(&mut placement, target).ok()?;
        analyse(facts::read_objects(&placement, &mut image).ok()?);
        return Some(());
    }
    let notes = elf.metadata().ok()?;
    let mut image = Image::of_linked(&elf, &notes).ok()?;
    let analysis = analyse(facts::read_linked(&elf, &mut image).ok()?);
    if let (_, Some(cleared)) = clear(&analysis, 0) {
        let growth = if bytes.len().is_multiple_of(2) {
            write::Growth::Loaded
        } else {
            write::Growth::Compact
        };
        let extras = write::Extras {
            keep_facts: true,
            growth,
            ..Default::default()
        };
        write::correct(&elf, &notes, cleared, &extras).ok()?;
    }
    Some(())
}

fn analyse(program: crate::program::Program) -> Analysis {
    let analysis = Analysis::new(program, |_| Policy::Tighten);
    audit(&analysis, Purpose::Check, 0);
    CodeObject::new(String::new(), None, &analysis, true).list_functions(&analysis);
    analysis
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use crate::{LinkOptions, Options};

    #[test]
    fn damaged_code_objects_are_read_or_refused() {
        let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("samples/objects");
        let objects = ["kernels.o", "filters.o", "tree.o"].map(|name| folder.join(name));
        let linked = tempfile::NamedTempFile::new().unwrap();
        crate::link(
            &objects,
            linked.path(),
            &LinkOptions::default(),
            &Options::default(),
        )
        .unwrap();

        let mut rng = fastrand::Rng::with_seed(1);
        for path in [&objects[0], &objects[2], linked.path()] {
            let original = std::fs::read(path).unwrap();
            let mut read = 0;
            for _ in 0..300 {
                let mut bytes = original.clone();
                for _ in 0..rng.usize(1..12) {
                    bytes[rng.usize(..original.len())] = [0, 0xff, rng.u8(..)][rng.usize(..3)];
                }
                read += usize::from(super::code_object(&bytes).is_some());
            }
            assert!((30..290).contains(&read), "{read} of 300 were read");
        }
    }
}
