//! Output formats, all made from the result model.
//!
//! Text carries ANSI colours. Write it through `anstream`, which removes them where they do not
//! belong.

mod pressure;
mod symbols;
mod table;
mod text;

use std::io::{self, Write};

use serde::Serialize;

pub use pressure::*;
pub use symbols::*;
pub use text::{changes, diagnostics, extraction, findings, listing};

/// Writes any result as JSON.
pub fn json(result: &impl Serialize, out: &mut dyn Write) -> io::Result<()> {
    serde_json::to_writer_pretty(&mut *out, result)?;
    writeln!(out)
}
