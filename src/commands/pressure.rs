//! `pressure`: the live registers at each instruction of one function.

use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use crate::error::{Error, Result};
use crate::explain::lines;
use crate::names::{self, Fit, Pattern};
use crate::pipeline::{Context, Options};
use crate::pipeline::{Loaded, analyse};
use crate::pressure::Profiler;
use crate::program::FunctionId;
use crate::report::pressure::Pressure;
use crate::report::{CodeObject, Report, Rule, SCHEMA, Severity};

const LISTED: usize = 20;

struct Candidate {
    symbol: String,
    fit: Option<Fit>,
    place: String,
    target: String,
    id: FunctionId,
    pressure: Option<Result<Pressure>>,
}

/// Works out the live registers of one function. `function` is a symbol, a demangled name or a
/// glob. Of several functions that it means, `NAME@N` is the Nth.
///
/// # Errors
/// If the input cannot be read, or `function` does not mean exactly one function that has code.
pub fn pressure(
    inputs: &[impl AsRef<Path>],
    function: &str,
    options: &Options,
) -> Result<Pressure> {
    let (name, number) = function
        .rsplit_once('@')
        .and_then(|(name, number)| Some((name, Some(number.parse().ok()?))))
        .unwrap_or((function, None));
    let (pattern, context) = (Pattern::new(name), Context::new(options)?);
    // The first match is nearly always the only one, so it is profiled while its program is open.
    let any_found = AtomicBool::new(false);
    let mut gathered = analyse(&context.options.inputs(inputs), &context, |loaded| {
        let mut found = candidates(&loaded, &pattern);
        if let [only] = &mut found[..]
            && !any_found.swap(true, Relaxed)
        {
            only.pressure = Some(profile(&loaded, only.id, &context));
        }
        Ok(found)
    })?;
    let failures = gathered.unread_failures();
    let found: Vec<_> = gathered.results.into_iter().flatten().collect();
    if found.is_empty() {
        if !gathered.failures.is_empty() {
            return Err(gathered.failures.remove(0));
        }
        context.targets.require_a_match()?;
        return Err(no_match(inputs, name, &context));
    }
    let chosen = choose(found, name, number)?;
    let pressure = chosen.pressure.unwrap_or_else(|| {
        let again = analyse(&context.options.inputs(inputs), &context, |loaded| {
            let program = &loaded.analysis.program;
            let is_chosen = loaded.site.to_string() == chosen.place
                && program.target.to_string() == chosen.target
                && chosen.id.index() < program.functions.len();
            Ok(is_chosen.then(|| profile(&loaded, chosen.id, &context)))
        })?;
        let changed = || Err(Error::file(&chosen.place, "it changed while it was read"));
        again
            .results
            .into_iter()
            .flatten()
            .next()
            .unwrap_or_else(changed)
    })?;
    Ok(Pressure {
        doubts: context.with_unmatched_names(pressure.doubts),
        failures,
        ..pressure
    })
}

fn candidates(loaded: &Loaded, pattern: &Pattern) -> Vec<Candidate> {
    let program = &loaded.analysis.program;
    let candidates = program.iter().filter_map(|(id, function)| {
        let symbols = || std::iter::once(&function.name).chain(&function.aliases);
        let has_body = function.address.is_some() || function.is_kernel || loaded.binary.is_none();
        (has_body && symbols().any(|symbol| pattern.matches(symbol))).then(|| Candidate {
            symbol: function.name.to_string(),
            fit: symbols().filter_map(|symbol| pattern.fit(symbol)).max(),
            place: loaded.site.to_string(),
            target: program.target.to_string(),
            id,
            pressure: None,
        })
    });
    candidates.collect()
}

fn choose(mut found: Vec<Candidate>, name: &str, number: Option<usize>) -> Result<Candidate> {
    let closest = found.iter().filter_map(|candidate| candidate.fit).max();
    found.retain(|candidate| candidate.fit == closest);
    let number = number.or((found.len() == 1).then_some(1));
    if let Some(number) = number.filter(|number| (1..=found.len()).contains(number)) {
        return Ok(found.swap_remove(number - 1));
    }
    let name = names::printable(name);
    let plural = if found.len() == 1 { "" } else { "s" };
    let mut lines = vec![format!("`{name}` means {} function{plural}", found.len())];
    lines.extend((1..=LISTED).zip(&found).map(|(number, candidate)| {
        let symbol = names::readable(&candidate.symbol);
        let place = names::printable(&candidate.place);
        format!("  @{number}  {}  {symbol}  ({place})", candidate.target)
    }));
    if found.len() > LISTED {
        lines.push(format!("  and {} more", found.len() - LISTED));
    }
    let way = if found.iter().all(|other| other.target == found[0].target) {
        "a more exact name"
    } else {
        "--target"
    };
    lines.push(format!("  help: choose one with {way}, or as `{name}@1`"));
    Err(Error::Usage(lines.join("\n")))
}

fn no_match(inputs: &[impl AsRef<Path>], name: &str, context: &Context) -> Error {
    let of_each = analyse(&context.options.inputs(inputs), context, |loaded| {
        let defined = loaded
            .analysis
            .program
            .functions
            .iter()
            .filter(|f| f.address.is_some());
        let spellings = defined.flat_map(|function| names::spellings(&function.name));
        Ok(names::nearest(name, spellings).map(String::from))
    });
    let of_each = of_each.into_iter().flat_map(|gathered| gathered.results);
    let hint = names::nearest(name, of_each.flatten())
        .map(|nearest| format!("; the nearest is `{}`", names::printable(&nearest)));
    Error::Usage(format!(
        "no function that is defined there matches `{}`{}",
        names::printable(name),
        hint.unwrap_or_default()
    ))
}

/// The findings that make a profile unreliable. Under-allocation and budgets do not change what the code uses.
fn doubts(loaded: &Loaded, id: FunctionId, context: &Context) -> Report {
    let described = context.describe(loaded);
    let mut object = CodeObject {
        kernels: Vec::new(),
        cycles: Vec::new(),
        ..described
    };
    let name = &loaded.analysis.program[id].name;
    object.findings.retain(|finding| {
        finding.severity >= Severity::Warning
            && !matches!(finding.rule, Rule::UnderAllocated | Rule::OverBudget)
            && finding.kernel.as_ref().is_none_or(|kernel| kernel == name)
    });
    Report {
        code_objects: vec![object],
        ..Report::default()
    }
}

fn profile(loaded: &Loaded, id: FunctionId, context: &Context) -> Result<Pressure> {
    let program = &loaded.analysis.program;
    let target = program.target.processor.name();
    let fail = |cause: &str| Error::file(&loaded.site, cause);
    let binary = loaded
        .binary
        .ok_or_else(|| fail("`pressure` needs machine code; assemble or compile it first"))?;
    let mut profiler = Profiler::new(binary.image)
        .ok_or_else(|| fail(&format!("there is no decoder for {target}")))?;
    let profile = profiler
        .profile(&program[id])
        .ok_or_else(|| fail("the function has no code"))?;
    Ok(Pressure {
        schema: SCHEMA,
        function: program[id].name.to_string(),
        path: program
            .unit_of(id)
            .filter(|_| !binary.image.inputs.is_empty())
            .map_or_else(|| loaded.site.to_string(), |unit| unit.name.clone()),
        target: target.to_owned(),
        greedy_vgprs: profile.greedy.vgprs,
        lines: program[id].address.map_or_else(Vec::new, |start| {
            lines::of_instructions(binary, start, &profile.instructions)
        }),
        profile,
        doubts: doubts(loaded, id, context),
        failures: Vec::new(),
    })
}
