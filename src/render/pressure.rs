//! Register pressure listings. The code is printed first, so that the summary is what stays on the screen.

use std::io::{self, Write};

use anstyle::{AnsiColor, Style};

use super::table::Align::{Left, Right};
use super::table::{self, Cell, HEADING};
use crate::names::{printable, readable};
use crate::pressure::{Chain, ChainState, Counts, Profile};
use crate::report::pressure::{Pressure, SourceLine};

const MAXIMUM: Style = AnsiColor::Yellow.on_default().bold();
const SOURCE: Style = AnsiColor::Cyan.on_default();

/// A register file: its name in the JSON and in text, and how to get its count.
type RegisterFile = (&'static str, &'static str, fn(Counts) -> u32);

const FILES: [RegisterFile; 3] = [
    ("vgprs", "VGPRs", |counts| counts.vgprs),
    ("agprs", "AGPRs", |counts| counts.agprs),
    ("sgprs", "SGPRs", |counts| counts.sgprs),
];

/// Prints one function's instructions, live register counts and chains.
pub fn pressure(pressure: &Pressure, out: &mut dyn Write) -> io::Result<()> {
    let profile = &pressure.profile;
    if !profile.instructions.is_empty() {
        listing(profile, &pressure.lines, out)?;
        writeln!(out)?;
    }
    writeln!(
        out,
        "{HEADING}{}{HEADING:#}  {}  ({})",
        readable(&pressure.function),
        pressure.target,
        printable(&pressure.path)
    )?;
    figures(profile, out)?;
    peak_lines(pressure, out)?;
    chains(profile, out)?;
    profile
        .caveats
        .iter()
        .try_for_each(|caveat| writeln!(out, "note: the figures may be too low: {caveat}"))
}

fn files(profile: &Profile) -> Vec<RegisterFile> {
    let is_shown = |(key, _, count): &RegisterFile| *key != "agprs" || count(profile.allocated) > 0;
    FILES.into_iter().filter(is_shown).collect()
}

/// Prints the instructions with their live registers, line by line: a function can have a million of them.
fn listing(profile: &Profile, sources: &[SourceLine], out: &mut dyn Write) -> io::Result<()> {
    let files = files(profile);
    write!(out, "{HEADING}{:10}", "")?;
    files
        .iter()
        .try_for_each(|(_, name, _)| write!(out, "{name:>13}"))?;
    write!(out, "{HEADING:#}\n{HEADING}{:>10}", "address")?;
    files
        .iter()
        .try_for_each(|_| write!(out, "  before peak"))?;
    writeln!(out, "  instruction{HEADING:#}")?;
    let mut line = Vec::new();
    let mut sources = sources.iter().peekable();
    let indent = 10 + 13 * files.len();
    for point in &profile.instructions {
        if let Some(source) = sources.next_if(|source| source.address == point.address) {
            writeln!(out, "{:indent$}  {SOURCE}; {}{SOURCE:#}", "", place(source))?;
        }
        line.clear();
        push_number::<16>(&mut line, point.address, 10);
        for (_, _, count) in &files {
            push_number::<10>(&mut line, count(point.before).into(), 8);
            push_number::<10>(&mut line, count(point.peak).into(), 5);
        }
        line.extend(b"  ");
        line.extend(point.text.as_bytes());
        out.write_all(&line)?;
        for maximum in profile
            .maxima
            .iter()
            .filter(|most| most.address == point.address)
        {
            for (_, name, _) in files.iter().filter(|(key, ..)| *key == maximum.file) {
                let live = maximum.live.join(" ");
                write!(out, "  {MAXIMUM}<- peak of {name}: {live}{MAXIMUM:#}")?;
            }
        }
        writeln!(out)?;
    }
    Ok(())
}

fn place(source: &SourceLine) -> String {
    let text = match (&source.location, &source.inlined_at) {
        (Some(line), Some(caller)) => format!("{line}, inlined at {caller}"),
        (Some(line), None) | (None, Some(line)) => line.to_string(),
        (None, None) => "no source line".to_owned(),
    };
    printable(&text).into_owned()
}

fn peak_lines(pressure: &Pressure, out: &mut dyn Write) -> io::Result<()> {
    for (key, name, _) in files(&pressure.profile) {
        let peak = pressure.profile.maxima.iter().find(|peak| peak.file == key);
        if let Some(source) = peak.and_then(|peak| pressure.line_at(peak.address)) {
            writeln!(out, "  peak of {name}: {}", place(source))?;
        }
    }
    Ok(())
}

/// Appends a right-aligned number. Doing this with `write!` would take a fifth of the command's time.
fn push_number<const BASE: u64>(line: &mut Vec<u8>, number: u64, width: usize) {
    let digits = number.checked_ilog(BASE).unwrap_or(0) as usize + 1;
    line.resize(line.len() + width.max(digits), b' ');
    let mut rest = number;
    for place in line.iter_mut().rev().take(digits) {
        *place = b"0123456789abcdef"[(rest % BASE) as usize];
        rest /= BASE;
    }
}

fn figures(profile: &Profile, out: &mut dyn Write) -> io::Result<()> {
    let columns = [
        ("", Left),
        ("peak", Right),
        ("estimate", Right),
        ("allocated", Right),
        ("live at the peak", Left),
    ];
    let rows = files(profile).into_iter().map(|(key, name, count)| {
        let maximum = profile.maxima.iter().find(|maximum| maximum.file == key);
        let live = maximum.map(|most| format!("{:#x}: {}", most.address, most.live.join(" ")));
        [
            name.into(),
            count(profile.peak).into(),
            count(profile.greedy).into(),
            count(profile.allocated).into(),
            live.as_deref().unwrap_or("none").into(),
        ]
    });
    table::write(out, columns, rows)
}

fn chains(profile: &Profile, out: &mut dyn Write) -> io::Result<()> {
    let (kept, dropped) = (&profile.mfma_chains, &profile.dropped_mfma_chains);
    if kept.is_empty() && dropped.is_empty() {
        return Ok(());
    }
    let broken = kept.iter().filter(|c| c.state == ChainState::Broken);
    let count = broken.clone().count();
    writeln!(
        out,
        "\n{HEADING}Matrix chains{HEADING:#}: {} intact, {count} broken, {} incompatible",
        kept.len() - count,
        dropped.len()
    )?;
    if count + dropped.len() > 0 {
        let columns = [
            ("starts at", Right),
            ("state", Left),
            ("instructions", Right),
            ("copies", Right),
            ("extra registers", Right),
            ("tuples", Left),
        ];
        table::write(out, columns, broken.chain(dropped).map(chain))?;
    }
    let vector = files(profile).into_iter().filter(|file| file.0 != "sgprs");
    let hinted = vector.map(|(_, name, count)| format!("{} {name}", count(profile.hinted)));
    writeln!(
        out,
        "  estimate with each chain in one place: {}",
        hinted.collect::<Vec<_>>().join(", ")
    )
}

fn chain(chain: &Chain) -> [Cell; 6] {
    let state = match chain.state {
        ChainState::Intact => "intact",
        ChainState::Broken => "broken",
        ChainState::Incompatible => "incompatible",
    };
    [
        format!("{:#x}", chain.instructions.first().unwrap_or(&0)).into(),
        state.into(),
        chain.instructions.len().into(),
        chain.copies.into(),
        chain.extra_registers.into(),
        chain.tuples.join(" ").into(),
    ]
}
