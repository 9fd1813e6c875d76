//! A report as one web page that needs no network.
//!
//! The page holds its data as JSON and builds only what is on the screen, always from text nodes,
//! so no name is ever read as markup.

mod data;

use std::io::{self, Write};

use super::text::summary;
use crate::names::printable;
use crate::report::Report;

const STYLE: &str = include_str!("page.css");
const SCRIPT: &str = concat!(
    include_str!("common.js"),
    include_str!("filters.js"),
    include_str!("charts.js"),
    include_str!("graph.js"),
    include_str!("detail.js"),
    include_str!("columns.js"),
    include_str!("table.js"),
    include_str!("address.js"),
    include_str!("controls.js"),
);

/// A report from [`explain`](crate::explain()) or [`why`](crate::why()) as a web page.
pub fn html(report: &Report, out: &mut dyn Write) -> io::Result<()> {
    let mut paths = Vec::from_iter(report.code_objects.iter().map(|object| &object.path));
    paths.dedup();
    let first = paths
        .first()
        .map_or("", |path| path.rsplit('/').next().unwrap_or(path));
    let title = match paths.len() {
        0 | 1 => printable(first).into_owned(),
        count => format!("{} and {} more", printable(first), count - 1),
    };
    write!(
        out,
        include_str!("page.html"),
        title = escaped(&title),
        summary = escaped(&summary(report)),
        style = STYLE,
        script = SCRIPT,
        // Escape `<`, which could end the script element that holds the data.
        data = data::json(report)?.replace('<', "\\u003c"),
    )
}

fn escaped(text: &str) -> String {
    // The ampersand is escaped first, since the other escapes contain one.
    ['&', '<', '>', '"', '\'']
        .into_iter()
        .fold(text.to_owned(), |text, c| {
            text.replace(c, &format!("&#{};", u32::from(c)))
        })
}
