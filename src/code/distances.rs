//! Finds function pointers that are stored as distances, as in a relative vtable or `.long f - table`.
//!
//! The linker resolves these and leaves no relocation, so they look like any other number, and their base is unknown.
//! Several bases are therefore tried: the word's own address, and the nearest earlier addresses that the program refers
//! to, such as `table`. A chance match is safe: it only adds one possible target of indirect calls.

use crate::image::{Distance, Image, Pointer, covers};

/// How many of the referenced addresses before a word are tried as its base.
const BASES_TRIED: usize = 3;

/// Finds the words of data that are offsets to a function. `referenced` are the data addresses that code computes.
pub(super) fn find(
    image: &Image,
    referenced: impl Iterator<Item = u64>,
    is_function: impl Fn(u64) -> bool,
) -> Vec<Pointer> {
    let objects = image
        .tables
        .iter()
        .chain(&image.vtables)
        .map(|table| table.start);
    let stored = image.pointers.iter().map(|pointer| pointer.to);
    let mut bases: Vec<_> = referenced.chain(objects).chain(stored).collect();
    bases.sort_unstable();
    bases.dedup();

    let mut pointers = Vec::new();
    for Distance { at, value } in image.distances.iter().copied().chain(unmarked(image)) {
        let before = bases[..bases.partition_point(|&base| base <= at)]
            .iter()
            .rev();
        let targets = before
            .take(BASES_TRIED)
            .chain([&at])
            .map(|base| base.wrapping_add_signed(value));
        pointers.extend(
            targets
                .filter(|&to| is_function(to))
                .map(|to| Pointer { at, to }),
        );
    }
    pointers
}

/// Like [`find`], for a target that has no decoder. Only symbols show where its functions are.
pub(super) fn without_code(image: &Image) -> Vec<Pointer> {
    find(image, std::iter::empty(), |address| {
        let body = image.definition_at(address).and_then(|id| image[id].body);
        body.is_some_and(|body| body.is_function)
    })
}

/// Every word of a linked file's data that could be a distance to code. Reading 32 bits is enough, since a 64-bit
/// distance has the same low word.
fn unmarked(image: &Image) -> impl Iterator<Item = Distance> {
    let words = image.bare_data.iter().flat_map(|segment| {
        let (words, _) = segment.bytes.as_chunks();
        (segment.address..)
            .step_by(4)
            .zip(words)
            .map(|(at, &word)| Distance {
                at,
                value: i32::from_le_bytes(word).into(),
            })
    });
    words.filter(move |word| {
        word.value != 0 && word.value % 4 == 0 && !covers(&image.explained, word.at)
    })
}
