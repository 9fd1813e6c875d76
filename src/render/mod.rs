//! Output formats, all made from the result model.
//!
//! Text carries ANSI colours. Write it through `anstream`, which removes them where they do not belong.

mod csv;
mod diff;
mod dot;
mod fit;
mod html;
mod listing;
mod markdown;
mod overview;
mod pressure;
mod row;
mod sarif;
mod symbols;
mod table;
mod text;
mod view;
mod why;

use std::borrow::Cow;
use std::io::{self, Write};

use serde::Serialize;

pub use self::csv::csv;
pub use diff::{diff, diff_markdown};
pub use dot::dot;
pub use html::html;
pub use listing::listing;
pub use markdown::markdown;
pub use pressure::pressure;
pub use sarif::sarif;
pub use symbols::symbols;
pub use text::{changes, diagnostics, extraction, findings};
pub use view::{Order, View};
pub use why::why;

/// Writes any result as JSON.
pub fn json(result: &impl Serialize, out: &mut dyn Write) -> io::Result<()> {
    serde_json::to_writer_pretty(&mut *out, result)?;
    writeln!(out)
}

fn abbreviated(text: &str, most: usize) -> Cow<'_, str> {
    match text.char_indices().nth(most) {
        Some((end, _)) => format!("{}…", &text[..end]).into(),
        None => text.into(),
    }
}
