//! Entry points for `scripts/fuzz`. None may panic, whatever the bytes.

use crate::{Options, bytes, container, isa};

/// The entry point of this name.
pub fn target(name: &str) -> Option<fn(&[u8])> {
    Some(match name {
        "container" => container::fuzz,
        #[cfg(all(feature = "cli", unix))]
        "bitcode" => crate::bitcode::fuzz,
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

/// What `report` and `patch --tighten` do to a file. `None` if the bytes are refused.
fn code_object(file: &[u8]) -> Option<()> {
    let _ = bytes::patch(
        file,
        &Options {
            tighten: true,
            ..Options::default()
        },
    );
    bytes::report(file, &Options::default()).ok().map(drop)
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
