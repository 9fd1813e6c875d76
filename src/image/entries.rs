//! Picks each kernel's own note entry, since lld also copies the entries of the definitions that it discards.

use rustc_hash::FxHashMap;

use super::{Image, ObjectError, Placement};
use crate::elf::descriptor::SYMBOL_SUFFIX;
use crate::program::{UnitId, launch_of};

/// Keeps for each kernel only the note entry of the object that defines it. The rest go in `Image::dropped_entries`.
pub(super) fn with_own_entries<'a>(
    mut image: Image<'a>,
    placement: &Placement,
) -> Result<Image<'a>, ObjectError> {
    if image.kernels.iter().all(|kernel| kernel.notes.len() < 2) {
        return Ok(image);
    }
    // By kernel name: the index of each object that has a note entry for the kernel, and that entry's bytes.
    let mut written = FxHashMap::<String, Vec<(usize, &[u8])>>::default();
    for (index, placed) in placement.objects.iter().enumerate() {
        for note in placed
            .object
            .elf
            .metadata()
            .map_err(placed.object.blame())?
        {
            for entry in note.kernels {
                let name = entry.symbol.strip_suffix(SYMBOL_SUFFIX).unwrap_or_default();
                written
                    .entry(name.to_owned())
                    .or_default()
                    .push((index, entry.bytes));
            }
        }
    }
    let mut kept = FxHashMap::default();
    let definitions = image.definitions.iter();
    for (index, unit) in definitions.flat_map(|it| it.kernels.clone().map(|index| (index, it.unit)))
    {
        let unit = unit
            .map(UnitId::index)
            .filter(|&unit| unit < placement.objects.len());
        let kernel = &mut image.kernels[index];
        let authors = written.get(kernel.name).map_or(&[][..], Vec::as_slice);
        let own = kernel.notes.iter().find(|site| match unit {
            Some(unit) => authors.contains(&(unit, site.bytes)),
            // The kernel was compiled by LTO, so its entry is the one that no input object contains.
            None => authors.iter().all(|(_, bytes)| *bytes != site.bytes),
        });
        let Some(&own) = own.or(kernel.notes.first()) else {
            continue;
        };
        for site in std::mem::replace(&mut kernel.notes, vec![own]) {
            *kept.entry(site.offset).or_default() |= site.offset == own.offset;
        }
        kernel.launch = launch_of(&kernel.descriptor, &kernel.notes, image.target);
    }
    let dropped = kept.into_iter().filter(|&(_, kept): &(_, bool)| !kept);
    image.dropped_entries = dropped.map(|(offset, _)| offset).collect();
    Ok(image)
}
