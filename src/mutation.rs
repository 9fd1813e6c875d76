//! Damage for the tests of the readers of text.

/// `text` with a few pieces replaced by other pieces of it, or by what parsers trip over.
pub(crate) fn mutate(text: &[u8], rng: &mut fastrand::Rng) -> Vec<u8> {
    let awkward = [
        "\"",
        "(",
        "-",
        "/0",
        "\n",
        "é",
        "/*",
        "4294967295",
        "<<62",
        "*",
    ];
    let mut mutant = text.to_vec();
    for _ in 0..rng.u8(1..4) {
        let [from, to] = [text.len(), mutant.len()].map(|length| {
            let start = rng.usize(..length);
            start..length.min(start + rng.usize(..12))
        });
        let piece = match rng.bool() {
            true => &text[from],
            false => awkward[rng.usize(..awkward.len())].as_bytes(),
        };
        mutant.splice(to, piece.iter().copied());
    }
    mutant
}
