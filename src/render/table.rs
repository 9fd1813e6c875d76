//! Aligned columns. Names go last, so that a long name does not push the numbers off the screen.

use std::io::{self, Write};
use std::ops::Range;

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

/// The least room for a name beside its row's numbers. With less, the name gets a line of its own.
const NARROWEST_NAME: usize = 36;
const GUTTER: usize = 2;

pub(super) struct Table<const N: usize> {
    aligns: [Align; N],
    widths: [usize; N],
    rows: Vec<[Cell; N]>,
}

pub(super) fn write<const N: usize>(
    out: &mut dyn Write,
    columns: [(&str, Align); N],
    rows: impl IntoIterator<Item = [Cell; N]>,
) -> io::Result<()> {
    let mut table = Table::new(columns, rows);
    table.widths[N - 1] = 0;
    let mut lines = table.rows.iter().map(|row| table.cells(row, 0..N));
    lines.try_for_each(|line| writeln!(out, "{line}"))
}

impl<const N: usize> Table<N> {
    pub fn new(columns: [(&str, Align); N], rows: impl IntoIterator<Item = [Cell; N]>) -> Self {
        let heading = columns.map(|(title, _)| Cell {
            text: title.to_owned(),
            style: HEADING,
        });
        let rows: Vec<_> = std::iter::once(heading).chain(rows).collect();
        let widths = std::array::from_fn(|column| {
            let lengths = rows.iter().map(|row| row[column].text.chars().count());
            // Cap the column width, because `format!` refuses a width beyond 16 bits.
            lengths.max().unwrap_or(0).min(200)
        });
        let aligns = columns.map(|(_, align)| align);
        Self {
            aligns,
            widths,
            rows,
        }
    }

    /// Writes the table plus a name column, whose lines `name` makes from a row's index and the width left. If too
    /// little width is left, each name is printed on the line before its row, and the row wraps.
    pub fn write_within(
        &self,
        width: usize,
        title: &str,
        name: impl Fn(usize, usize) -> Vec<String>,
        out: &mut dyn Write,
    ) -> io::Result<()> {
        let indent = self.span(0..N) + GUTTER;
        let room_beside = width
            .checked_sub(indent)
            .filter(|&room| room >= NARROWEST_NAME);
        for (index, row) in self.rows.iter().enumerate() {
            let lines = match index.checked_sub(1) {
                Some(index) => name(index, room_beside.unwrap_or(width - GUTTER)),
                None => vec![format!("{HEADING}{title}{HEADING:#}")],
            };
            if room_beside.is_some() {
                let lines = lines.join(&format!("\n{:indent$}", ""));
                writeln!(out, "{}  {lines}", self.cells(row, 0..N))?;
            } else {
                writeln!(out, "  {}", lines.join("\n  "))?;
                self.write_folded(row, width, out)?;
            }
        }
        Ok(())
    }

    fn write_folded(&self, row: &[Cell; N], width: usize, out: &mut dyn Write) -> io::Result<()> {
        let mut start = 0;
        while start < N {
            let fits = |&end: &usize| GUTTER + self.span(start..end) <= width;
            let end = (start + 1..=N).rfind(fits).unwrap_or(start + 1);
            writeln!(out, "  {}", self.cells(row, start..end))?;
            start = end;
        }
        Ok(())
    }

    fn span(&self, columns: Range<usize>) -> usize {
        self.widths[columns]
            .iter()
            .map(|width| GUTTER + width)
            .sum()
    }

    fn cells(&self, row: &[Cell; N], columns: Range<usize>) -> String {
        let cell = |column: usize| {
            let (Cell { text, style }, width) = (&row[column], self.widths[column]);
            match self.aligns[column] {
                Align::Left => format!("  {style}{text:<width$}{style:#}"),
                Align::Right => format!("  {style}{text:>width$}{style:#}"),
            }
        };
        columns.map(cell).collect()
    }
}
