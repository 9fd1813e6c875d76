//! Aligned columns. Names go last, so that a long one does not push the figures off the screen.

use std::io::{self, Write};

use anstyle::Style;

pub(super) const HEADING: Style = Style::new().bold();

#[derive(Clone, Copy)]
pub(super) enum Align {
    Left,
    Right,
}

pub(super) struct Cell {
    pub text: String,
    pub style: Style,
}

impl<T: ToString> From<T> for Cell {
    fn from(value: T) -> Self {
        Self {
            text: value.to_string(),
            style: Style::new(),
        }
    }
}

pub(super) fn write<const N: usize>(
    out: &mut dyn Write,
    columns: [(&str, Align); N],
    rows: impl IntoIterator<Item = [Cell; N]>,
) -> io::Result<()> {
    let heading = columns.map(|(title, _)| Cell {
        text: title.to_owned(),
        style: HEADING,
    });
    let rows: Vec<_> = std::iter::once(heading).chain(rows).collect();
    let widths: [usize; N] = std::array::from_fn(|column| {
        let lengths = rows.iter().map(|row| row[column].text.chars().count());
        // The last column needs no padding, and `format!` refuses a width beyond 16 bits.
        if column + 1 == N {
            0
        } else {
            lengths.max().unwrap_or(0).min(200)
        }
    });
    for row in &rows {
        for ((Cell { text, style }, (_, align)), width) in row.iter().zip(columns).zip(widths) {
            match align {
                Align::Left => write!(out, "  {style}{text:<width$}{style:#}")?,
                Align::Right => write!(out, "  {style}{text:>width$}{style:#}")?,
            }
        }
        writeln!(out)?;
    }
    Ok(())
}
