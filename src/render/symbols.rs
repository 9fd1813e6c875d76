//! The constants that `flatten` found.

use std::io::{self, Write};

use crate::Flattened;
use crate::names::printable;

/// One line for each symbol, as `name = value`.
pub fn symbols(flattened: &Flattened, out: &mut dyn Write) -> io::Result<()> {
    (flattened.symbols.iter())
        .try_for_each(|(name, value)| writeln!(out, "{} = {value}", printable(name)))
}
