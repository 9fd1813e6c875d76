//! The constants that `flatten` found.

use std::io::{self, Write};

use crate::names::printable;
use crate::report::flattened::Flattened;

/// One line for each symbol, as `name = value`.
pub fn symbols(flattened: &Flattened, out: &mut dyn Write) -> io::Result<()> {
    flattened
        .symbols
        .iter()
        .try_for_each(|(name, value)| writeln!(out, "{} = {value}", printable(name)))
}
