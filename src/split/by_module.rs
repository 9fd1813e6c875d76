//! The link in which each module is compiled by itself, with the decisions that LTO would have taken.
//!
//! clang's own ThinLTO has nobody to correct descriptors. So it copies all that a kernel reaches into the
//! kernel's module, and an edit compiles it all again. kdlink leaves out the options that do so.

use std::cell::{Cell, RefCell};
use std::path::Path;
use std::process::Output;

use rayon::prelude::*;
use rustc_hash::{FxHashMap, FxHashSet};

use super::account::{Route, WhyCompiled, WhyWhole};
use super::compiled::CompiledModules;
use super::decide::{Decisions, KernelLds, LARGEST_IMPORT, Policy, decide};
use super::ir::symbol_of;
use super::modules::{Rewriter, Rewritten};
use super::summary::{Summary, Symbol};
use super::{DeviceLink, Made, apart, frames, options_of};
use crate::error::{Error, Result};
use crate::input::ObjectMember;
use crate::link::job::OUTPUT_FOLDER;
use crate::link::steering::{LldRun, Steering};
use crate::lld::command_line::{Argument, CommandLine};
use crate::lld::diagnostics::{self, DiagnosticKind};
use crate::lld::inputs::Inputs;
use crate::lld::syntax;
use crate::names::without_copy_mark;
use crate::program::{LdsTrap, Program};
use crate::report::{Finding, Rule, Severity};
use crate::target::Target;

const INTERNALISE: &str = "-amdgpu-internalize-symbols";
/// The options of the compiler's own ThinLTO, and those that are right only for a whole program.
const LEFT_OUT: [&str; 4] = [
    "-plugin-opt=-force-import-all",
    "-plugin-opt=-avail-extern-",
    "-plugin-opt=-amdgpu-internalize-symbols",
    "--lto-partitions=",
];
/// The inliner takes far larger functions for a GPU than ThinLTO imports by default: 100 instructions, and fewer
/// at each level. What is imported and not inlined stays as a private copy, so that its caller knows which
/// registers it spares.
fn import_options() -> [String; 3] {
    [
        format!("-plugin-opt=-import-instr-limit={LARGEST_IMPORT}"),
        "-plugin-opt=-import-instr-evolution-factor=1".to_owned(),
        "-plugin-opt=-avail-extern-to-local".to_owned(),
    ]
}

/// An older LLVM stops at an LDS variable that has an address, unless its own layout is turned off.
const OLDEST_THAT_NOTICES_ADDRESSES: u32 = 19;
const NO_LDS_LAYOUT: &str = "-plugin-opt=-amdgpu-enable-lower-module-lds=false";

/// What the summaries say of a kernel, and its machine code does not.
#[derive(Clone, Copy, Default)]
struct KernelFacts {
    /// Its compiler pads its registers so that no more waves run.
    caps_waves: bool,
    lds: Option<KernelLds>,
}

struct ByModule<'b> {
    link: &'b DeviceLink<'b>,
    kernels: FxHashMap<&'b str, KernelFacts>,
    /// The symbols of the functions whose LDS is right only where they are inlined.
    inlined_for_lds: FxHashSet<&'b str>,
    cache: Option<RefCell<CompiledModules>>,
    compiled: RefCell<Vec<usize>>,
    /// A kernel whose descriptor does not have the LDS that was decided.
    moved_lds: Cell<Option<String>>,
}

/// The inner error says why the modules must be compiled as a whole instead.
pub(super) fn link(
    link: &DeviceLink,
    inputs: &[ObjectMember],
    target: Target,
) -> Result<Result<Made, WhyWhole>> {
    let scratch =
        tempfile::tempdir_in(link.settings.scratch).map_err(Error::at(link.settings.scratch))?;
    let policy = Policy {
        target,
        inline_budget: link.settings.inline_budget,
        places_all_lds_or_none: link.settings.version < OLDEST_THAT_NOTICES_ADDRESSES,
    };
    let (summaries, decisions, modules) = match prepare(link, inputs, policy, scratch.path()) {
        Ok(prepared) => prepared,
        Err(why) => return Ok(Err(why)),
    };
    let mut command_line = command_line(link, &summaries, &modules, scratch.path())?;
    let has_addresses = decisions
        .iter()
        .flat_map(Decisions::values)
        .any(|it| !it.lds_addresses.is_empty());
    if policy.places_all_lds_or_none && has_addresses {
        command_line.extend(&[NO_LDS_LAYOUT.into()]);
    }
    let cache = link
        .key_of_options(&command_line)?
        .map(|options| CompiledModules::lend(&link.cache, options, &modules, scratch.path()));
    let cache = cache.transpose()?;
    if let Some(cache) = &cache {
        command_line.extend(&[
            ["--thinlto-cache-dir=".as_ref(), cache.folder.as_os_str()]
                .into_iter()
                .collect(),
            "--thinlto-cache-policy=prune_after=0s:cache_size=0%:cache_size_files=0".into(),
        ]);
    }
    link.end_phase("cache");
    let relying = decisions
        .iter()
        .flatten()
        .filter(|(_, it)| it.relies_on_inlining);
    let steering = ByModule {
        link,
        kernels: kernel_facts(&summaries, &decisions, target),
        inlined_for_lds: relying
            .map(|(name, _)| without_copy_mark(symbol_of(name)))
            .collect(),
        cache: cache.map(RefCell::new),
        compiled: RefCell::default(),
        moved_lds: Cell::default(),
    };
    let (described, output) = match frames::link(link, &command_line, &steering, &scratch) {
        Ok(made) => made,
        Err(error @ (Error::DoesNotLink(_) | Error::Linker(_) | Error::File { .. })) => {
            return Ok(Err(WhyWhole::LldFailed(error.to_string())));
        }
        Err(other) => return Err(other),
    };
    if let Some(finding) = described
        .findings
        .iter()
        .find(|finding| is_obstacle(finding))
    {
        return Ok(Err(WhyWhole::Finding(
            finding.message.lines().take(1).collect(),
        )));
    }
    if let Some(kernel) = steering.moved_lds.take() {
        return Ok(Err(WhyWhole::LdsMoved(kernel)));
    }
    let stored = steering.compiled.borrow();
    let compiled =
        summaries
            .iter()
            .zip(&modules)
            .enumerate()
            .filter_map(|(index, (summary, module))| {
                let why = if steering.cache.is_some() {
                    module.why_compiled
                } else {
                    WhyCompiled::Uncacheable
                };
                let is_compiled =
                    why == WhyCompiled::Uncacheable || stored.binary_search(&index).is_ok();
                is_compiled.then(|| (summary.source_file.clone(), why))
            });
    let route = Route::ByModule {
        modules: modules.len(),
        compiled: compiled.collect(),
    };
    Ok(Ok(Made {
        route,
        described,
        output,
    }))
}

/// Each module's summary, its decisions, and its bitcode with those.
type Prepared = (Vec<Summary>, Vec<Decisions>, Vec<Rewritten>);

fn prepare(
    link: &DeviceLink,
    inputs: &[ObjectMember],
    policy: Policy,
    scratch: &Path,
) -> Result<Prepared, WhyWhole> {
    let rewriter = Rewriter::new(link.settings.clang, &link.cache);
    let summarise = |(index, input)| rewriter.summarise(input, scratch.join(format!("{index}.ll")));
    let read = Vec::from_par_iter(inputs.par_iter().enumerate().map(summarise));
    let (modules, mut summaries): (Vec<_>, Vec<Summary>) =
        read.into_iter().collect::<Result<_, _>>()?;
    if link.has_option(INTERNALISE) {
        summaries
            .iter_mut()
            .flat_map(|summary| &mut summary.symbols)
            .for_each(Symbol::hide);
    }
    link.end_phase("summaries");
    let decisions = decide(&summaries, policy)?;
    link.end_phase("decisions");
    let each = (&modules, &summaries, &decisions).into_par_iter();
    let rewritten = Vec::from_par_iter(
        each.map(|(module, summary, decisions)| rewriter.rewrite(module, summary, decisions)),
    );
    link.end_phase("rewriting");
    Ok((
        summaries,
        decisions,
        rewritten.into_iter().collect::<Result<_, _>>()?,
    ))
}

/// The compiler's, with the rewritten modules in place of its inputs.
fn command_line(
    link: &DeviceLink,
    summaries: &[Summary],
    modules: &[Rewritten],
    scratch: &Path,
) -> Result<CommandLine> {
    // lld saves a module's temporaries beside it, and those in the output's folder are delivered.
    let saves_temporaries = link.has_option("save-temps");
    let folder = scratch.join(if saves_temporaries {
        OUTPUT_FOLDER
    } else {
        "modules"
    });
    std::fs::create_dir(&folder).map_err(Error::at(&folder))?;
    let output = link.output().file_name().filter(|_| saves_temporaries);
    let prefix = output.map_or(String::new(), |name| format!("{}.", name.display()));
    let mut command_line = link.command_line.clone();
    command_line.has_partitions = false;
    command_line.arguments.retain(|argument| match argument {
        Argument::Input { .. } => false,
        Argument::Option(word) | Argument::FinalOnly(word) => !LEFT_OUT
            .iter()
            .any(|start| word.as_encoded_bytes().starts_with(start.as_bytes())),
    });
    // These come first, so that the user's own options win.
    let own = import_options().into_iter().chain([lto_pipeline(link)]);
    command_line
        .arguments
        .splice(..0, own.map(|option| Argument::Option(option.into())));
    for (index, (summary, module)) in summaries.iter().zip(modules).enumerate() {
        // lld names what it compiles after this file, and findings show that name.
        let name = summary.source_file.rsplit('/').next().unwrap_or_default();
        let path = folder.join(format!(
            "{prefix}{index}-{}",
            String::from_iter(name.chars().take(50))
        ));
        std::fs::write(&path, &module.bitcode).map_err(Error::at(&path))?;
        let label = summary.source_file.clone();
        command_line.arguments.push(Argument::Input { path, label });
    }
    apart::drop_and_fold(&mut command_line);
    Ok(command_line)
}

/// Each module goes through the passes of full LTO, and not those of ThinLTO. The modules were optimised
/// for those, and a kernel that has all its callees inlined then comes out as in the compiler's own link.
fn lto_pipeline(link: &DeviceLink) -> String {
    let options = options_of(&link.command_line);
    let levels = syntax::items(&options).filter_map(|item| match &*item.name {
        "plugin-opt" => item.text().strip_prefix('O')?.parse::<u8>().ok(),
        name => name.strip_prefix("lto-O")?.parse().ok(),
    });
    format!("--lto-newpm-passes=lto<O{}>", levels.last().unwrap_or(2))
}

fn kernel_facts<'s>(
    summaries: &'s [Summary],
    decisions: &[Decisions],
    target: Target,
) -> FxHashMap<&'s str, KernelFacts> {
    let mut kernels = FxHashMap::<_, KernelFacts>::default();
    for (summary, decisions) in summaries.iter().zip(decisions) {
        for symbol in &summary.symbols {
            if let Some(bounds) = symbol.function().and_then(|facts| facts.kernel) {
                let facts = kernels.entry(symbol_of(&symbol.name)).or_default();
                facts.caps_waves |= bounds.most_waves < target.max_waves();
                facts.lds = facts
                    .lds
                    .or(decisions.get(&symbol.name).and_then(|it| it.lds));
            }
        }
    }
    kernels
}

/// Whether compiling the modules as a whole may remove the finding. A doubt about LDS is one too.
fn is_obstacle(finding: &Finding) -> bool {
    match finding.rule {
        Rule::LdsConflict => true,
        Rule::OverBudget => false,
        rule => rule.severity() == Severity::Error && finding.severity == Severity::Error,
    }
}

impl Steering for ByModule<'_> {
    fn run_lld(&self, run: &LldRun) -> Result<Output> {
        let mut output = run.start()?;
        let stderr = String::from_utf8_lossy(&output.stderr).into_owned();
        let mut diagnostics = diagnostics::parse(&stderr);
        // A function that is inlined everywhere is still compiled by itself, with a trap for its LDS. If a kernel
        // does reach that code, the audit says so.
        diagnostics.retain(|diagnostic| !matches!(diagnostic.kind, DiagnosticKind::LdsTrap(_)));
        output.stderr =
            String::from_iter(diagnostics.iter().map(|diagnostic| diagnostic.text)).into();
        if let Some(cache) = &self.cache {
            // A cached module says nothing, so one that has an error must be compiled again. An undefined symbol is
            // found after the modules are compiled, and is no fault of theirs.
            let are_sound = diagnostics
                .iter()
                .all(|diagnostic| diagnostic.kind != DiagnosticKind::OtherError);
            self.compiled
                .replace(cache.borrow_mut().take_back(are_sound));
        }
        self.link.end_phase("lld");
        Ok(output)
    }

    fn amend(&self, _: &Inputs, program: &mut Program) {
        // An LDS address suits every kernel that reaches it, unless a function was to be inlined and is called.
        for function in program
            .functions
            .iter_mut()
            .filter(|it| it.lds_trap != LdsTrap::Evident)
        {
            let mut names = std::iter::once(&function.name).chain(&function.aliases);
            function.has_baked_lds =
                names.any(|name| self.inlined_for_lds.contains(without_copy_mark(name)));
            function.lds_trap = LdsTrap::None;
        }
        apart::mark_guesses(self.link, program);
        for kernel in &program.kernels {
            let facts = self.kernels.get(&*kernel.name).copied().unwrap_or_default();
            let split = &mut program.functions[kernel.function.index()].split;
            split.guessed_registers = !facts.caps_waves;
            if let Some((decided, granted)) = facts.lds.zip(kernel.granted) {
                split.has_dynamic_lds = decided.has_dynamic;
                let granted = u64::from(granted.lds);
                if granted < decided.size || decided.has_dynamic && granted != decided.size {
                    self.moved_lds.set(Some(kernel.name.to_string()));
                }
            }
        }
    }
}
