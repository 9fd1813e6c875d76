//! `why`, for one kernel or for all of them.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::Mutex;

use super::inspect::describe;
use crate::error::{Error, Result};
use crate::explain::{self, Depth};
use crate::image::Files;
use crate::input::{Gathered, Input, Site};
use crate::names::{self, Fit, Pattern};
use crate::pipeline::{Context, Loaded, Options, analyse};
use crate::render::Order;
use crate::report::{Kernel, Report};

const LISTED_CANDIDATES: usize = 40;

/// An overview computes register pressure for this many kernels that spill, and this many that do not.
const PLOTTED: usize = 64;

/// Explains one kernel, named by symbol, demangled name or glob, in each code object that has it.
///
/// The reasons are in the report's JSON, and [`render::why`](crate::render::why) puts them in words.
///
/// # Errors
/// If nothing could be read, or `kernel` matches no symbol or several.
pub fn why(inputs: &[impl AsRef<Path>], kernel: &str, options: &Options) -> Result<Report> {
    let options = Options {
        kernels: vec![kernel.to_owned()],
        ..options.for_reading()
    };
    let context = Context::with_callee_spills(&options)?;
    let pattern = Pattern::new(kernel);
    let matched = Mutex::new(BTreeSet::new());
    let gathered = analyse(&options.inputs(inputs), &context, |loaded| {
        let mut object = describe(&context, &loaded);
        let symbols = || object.kernels.iter().map(|found| found.name.clone());
        // Once several kernels match, only an exact match can win, so do not explain mere glob matches.
        let ambiguous = matched.lock().is_ok_and(|mut matched| {
            matched.extend(symbols());
            matched.len() > 1
        });
        if symbols().any(|symbol| !ambiguous || pattern.fit(&symbol) > Some(Fit::Glob)) {
            explain::explain(&mut object, loaded.analysis, loaded.binary, Depth::Full);
        }
        Ok(object)
    })?;
    let mut report = context.finish(gathered.into())?;

    let mut matched = matched.into_inner().unwrap_or_default();
    let closest = matched
        .iter()
        .filter_map(|symbol| pattern.fit(symbol))
        .max();
    matched.retain(|symbol| pattern.fit(symbol) == closest);
    if matched.len() > 1 {
        return Err(ambiguous(kernel, &matched));
    }
    for object in &mut report.code_objects {
        object.kernels.retain(|found| matched.contains(&found.name));
        object
            .findings
            .retain(|finding| finding.kernel.iter().all(|name| matched.contains(name)));
    }
    report
        .code_objects
        .retain(|object| !object.kernels.is_empty());
    Ok(report)
}

/// The same as [`check`](crate::check) with the call graph and a short explanation of every kernel,
/// which [`render::html`](crate::render::html) and [`render::dot`](crate::render::dot) draw.
///
/// # Errors
/// As for [`check`](crate::check).
pub fn explain(inputs: &[impl AsRef<Path>], options: &Options) -> Result<Report> {
    let options = options.for_reading();
    let mut context = Context::with_callee_spills(&options)?;
    let inputs = options.inputs(inputs);
    let gathered = analyse(&inputs, &context, |loaded| {
        let mut object = describe(&context, &loaded);
        explain::explain(&mut object, loaded.analysis, loaded.binary, Depth::Overview);
        Ok((object, Place::of(loaded)))
    })?;
    let (objects, sites): (Vec<_>, Vec<_>) = gathered.results.into_iter().unzip();
    let gathered = Gathered {
        results: objects,
        failures: gathered.failures,
        skipped: gathered.skipped,
    };
    let mut report = context.finish(gathered.into())?;
    plot_the_worst(&mut report, &sites, &inputs, &mut context)?;
    Ok(report)
}

/// Where a program with machine code is.
struct Place {
    site: Site,
    /// Whether the program is a linked file, and so can be read again without the other inputs.
    stands_alone: bool,
}

impl Place {
    fn of(loaded: Loaded) -> Option<Self> {
        Some(Self {
            stands_alone: matches!(loaded.binary?.files, Files::Linked(_)),
            site: loaded.site,
        })
    }
}

/// Adds register pressure to the worst kernels. Liveness analysis is by far the slowest part of an explanation, and the
/// worst kernels are known only after all have been seen, so their programs are read a second time.
fn plot_the_worst(
    report: &mut Report,
    sites: &[Option<Place>],
    inputs: &[Input],
    context: &mut Context,
) -> Result<()> {
    let ranked = Order::Worst
        .rank(report)
        .into_iter()
        .filter_map(|(object, kernel)| {
            let index = report.code_objects.element_offset(object)?;
            sites[index].as_ref()?;
            Some((index, object.kernels.element_offset(kernel)?, kernel))
        });
    let (mut spilling, others): (Vec<_>, Vec<_>) =
        ranked.partition(|(.., kernel)| kernel.spilled() > 0);
    let spilled_vgprs = |kernel: &Kernel| kernel.spills.map(|spills| spills.vgprs);
    spilling.sort_by_key(|(.., kernel)| Reverse((spilled_vgprs(kernel), kernel.spilled())));
    let held_back = others
        .into_iter()
        .filter(|(.., kernel)| kernel.why.as_ref().is_some_and(|why| why.cuts_vgprs()));
    let mut chosen = BTreeMap::<_, Vec<_>>::new();
    for (object, kernel, _) in spilling
        .into_iter()
        .take(PLOTTED)
        .chain(held_back.take(PLOTTED))
    {
        chosen.entry(object).or_default().push(kernel);
    }
    if chosen.is_empty() {
        return Ok(());
    }
    let wanted = chosen.keys().filter_map(|&index| sites[index].as_ref());
    let places = wanted.map(|place| place.stands_alone.then(|| place.site.clone()));
    context.targets.places = places.collect();
    let objects = report.code_objects.iter_mut().zip(sites).enumerate();
    let pending = Vec::from_iter(objects.filter_map(|(index, (object, site))| {
        Some((
            &site.as_ref()?.site,
            chosen.get(&index)?,
            Mutex::new(Some(object)),
        ))
    }));
    analyse(inputs, context, |loaded| {
        for (_, kernels, slot) in pending.iter().filter(|(site, ..)| **site == loaded.site) {
            if let Some(object) = slot.lock().ok().and_then(|mut slot| slot.take()) {
                explain::add_pressure(
                    object,
                    kernels,
                    loaded.analysis,
                    loaded.binary,
                    Depth::Overview,
                );
            }
        }
        Ok(())
    })
    .map(drop)
}

fn ambiguous(name: &str, symbols: &BTreeSet<String>) -> Error {
    let mut message = format!(
        "`{}` matches {} kernels; name one of them:",
        names::printable(name),
        symbols.len()
    );
    for symbol in symbols.iter().take(LISTED_CANDIDATES) {
        message += &format!("\n  {}", names::printable(symbol));
        if names::demangled(symbol) != *symbol {
            message += &format!("\n      {}", names::readable(symbol));
        }
    }
    if symbols.len() > LISTED_CANDIDATES {
        message += &format!("\n  and {} more", symbols.len() - LISTED_CANDIDATES);
    }
    Error::Usage(message)
}
