//! The first screen of a large report: what each GPU's kernels suffer from, and the worst of them.

use std::collections::BTreeMap;
use std::io::{self, Write};

use rustc_hash::{FxHashMap, FxHashSet};

use super::fit::Fitter;
use super::table::Align::{Left, Right};
use super::table::{self, Cell, HEADING, Table};
use super::text::{counted, summary};
use super::{Order, row};
use crate::names::printable;
use crate::report::{CodeObject, Kernel, Report};

const WORST_GROUPS: usize = 20;

pub(super) fn write(
    report: &Report,
    order: Order,
    fitter: &Fitter,
    out: &mut dyn Write,
) -> io::Result<()> {
    let paragraph = |text: &str| fitter.wrap(text).join("\n");
    writeln!(out, "{HEADING}{}{HEADING:#}\n", paragraph(&summary(report)))?;
    tallies(report, out)?;

    let ranked = order.rank(report);
    let mut groups = group(&ranked, |symbol| fitter.template(symbol));
    let mut what = "template";
    if groups.len() == 1 {
        (groups, what) = (group(&ranked, |symbol| symbol), "instance");
    }
    let shown = &groups[..groups.len().min(WORST_GROUPS)];
    let introduction = format!(
        "The first {} of {} by {}, each by the first of its kernels in that order. \
         --sort changes the order, and --all lists every kernel.",
        shown.len(),
        counted(groups.len(), what),
        order.title()
    );
    writeln!(out, "\n{}", paragraph(&introduction))?;
    let [a, b, c, d, e, f, g, h] = row::COLUMNS;
    let columns = [a, b, c, d, e, f, g, h, ("GPU", Left), ("instances", Right)];
    let name = |index: usize, room| vec![fitter.name(&shown[index].first.name, room)];
    Table::new(columns, shown.iter().map(Group::cells)).write_within(
        fitter.width(),
        row::NAME_TITLE,
        name,
        out,
    )?;
    writeln!(out)
}

#[derive(Default)]
struct Tally {
    kernels: usize,
    spill: usize,
    use_scratch: usize,
    recurse: usize,
    have_few_waves: usize,
    /// The highest occupancy, in waves per SIMD, that the summary counts as low.
    few: u32,
}

fn tallies(report: &Report, out: &mut dyn Write) -> io::Result<()> {
    let mut by_gpu = BTreeMap::<_, Tally>::new();
    for object in &report.code_objects {
        // The key starts with the name's length, so that gfx90a sorts before gfx1030.
        let gpu = &*object.target_id;
        let tally = by_gpu.entry((object.target.len(), gpu)).or_default();
        tally.few = object.gpu().map_or(0, |gpu| gpu.max_waves() / 3);
        for kernel in &object.kernels {
            let has_stack = kernel.required.dynamic_stack || kernel.allocated.dynamic_stack;
            tally.kernels += 1;
            tally.spill += usize::from(kernel.spilled() > 0);
            tally.use_scratch += usize::from(kernel.scratch() > 0 || has_stack);
            tally.recurse += usize::from(kernel.recurses);
            tally.have_few_waves += usize::from(kernel.occupancy <= tally.few);
        }
    }
    let rows = by_gpu.into_iter().map(|((_, gpu), tally)| {
        [
            printable(gpu).into(),
            tally.kernels.into(),
            tally.spill.into(),
            tally.use_scratch.into(),
            tally.recurse.into(),
            format!("{} (<={})", tally.have_few_waves, tally.few).into(),
        ]
    });
    let [a, b, c, d, e] =
        ["kernels", "spill", "scratch", "recurse", "few waves"].map(|title| (title, Right));
    table::write(out, [("GPU", Left), a, b, c, d, e], rows)
}

/// The instances of one template, on all GPUs.
struct Group<'r> {
    first: &'r Kernel,
    home_of_first: &'r CodeObject,
    symbols: FxHashSet<&'r str>,
    gpus: FxHashSet<&'r str>,
}

fn group<'r: 'k, 'k>(
    ranked: &[(&'r CodeObject, &'r Kernel)],
    key: impl Fn(&'k str) -> &'k str,
) -> Vec<Group<'r>> {
    let mut groups = Vec::new();
    let mut index_of = FxHashMap::default();
    for &(object, kernel) in ranked {
        let index = *index_of.entry(key(&kernel.name)).or_insert(groups.len());
        if index == groups.len() {
            groups.push(Group {
                first: kernel,
                home_of_first: object,
                symbols: FxHashSet::default(),
                gpus: FxHashSet::default(),
            });
        }
        groups[index].symbols.insert(&kernel.name);
        groups[index].gpus.insert(&*object.target_id);
    }
    groups
}

impl Group<'_> {
    fn cells(&self) -> [Cell; 10] {
        let [a, b, c, d, e, f, g, h] = row::figures(self.first);
        let gpu = printable(&self.home_of_first.target_id);
        let gpus = match self.gpus.len() - 1 {
            0 => gpu.into(),
            others => format!("{gpu} +{others}").into(),
        };
        [a, b, c, d, e, f, g, h, gpus, self.symbols.len().into()]
    }
}
