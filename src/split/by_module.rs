//! The link in which each module is compiled by itself, with the decisions that LTO would have taken.

use std::cell::{Cell, RefCell};
use std::path::Path;
use std::process::Output;

use rayon::prelude::*;
use rustc_hash::{FxHashMap, FxHashSet};

use super::account::{Route, WhyCompiled, WhyWhole};
use super::compiled::CompiledModules;
use super::decide::{Policy, decide};
use super::decisions::KernelLds;
use super::device_link::{DeviceLink, LinkResult};
use super::ir::symbol_of;
use super::modules::{Prepared, Rewriter};
use super::summary::{Summary, Symbol};
use super::{apart, frames, thin_lto};
use crate::error::{Error, Result};
use crate::input::ObjectMember;
use crate::link::steering::{LldRun, Steering};
use crate::lld::diagnostics::{self, DiagnosticKind};
use crate::lld::inputs::Inputs;
use crate::names::without_copy_mark;
use crate::program::{LdsTrap, Program};
use crate::report::{CodeObject, Finding, Rule, Severity};
use crate::target::Target;

/// The facts about a kernel that the summaries give and that its machine code does not show.
#[derive(Clone, Copy, Default)]
struct KernelFacts {
    most_waves: Option<u32>,
    lds: Option<KernelLds>,
}

struct ByModule<'b> {
    link: &'b DeviceLink<'b>,
    kernels: FxHashMap<&'b str, KernelFacts>,
    /// The functions whose LDS addresses are right only in their inlined copies.
    inlined_for_lds: FxHashSet<&'b str>,
    cache: Option<RefCell<CompiledModules>>,
    compiled: RefCell<Vec<usize>>,
    /// A kernel whose descriptor does not have the LDS that was decided.
    moved_lds: Cell<Option<String>>,
}

/// Links the modules file by file. The inner error says why they must be compiled with full LTO instead.
pub(super) fn link(
    link: &DeviceLink,
    inputs: &[ObjectMember],
    target: Target,
) -> Result<Result<LinkResult, WhyWhole>> {
    let scratch = link.scratch_folder()?;
    let prepared = match prepare(link, inputs, target, scratch.path()) {
        Ok(prepared) => prepared,
        Err(why) => return Ok(Err(why)),
    };
    let mut command_line = thin_lto::command_line(link, &prepared, scratch.path())?;
    let lend =
        |options| CompiledModules::lend(&link.cache, options, &prepared.modules, scratch.path());
    let cache = link.key_of_options(&command_line)?.map(lend).transpose()?;
    cache
        .iter()
        .for_each(|cache| command_line.extend(&cache.lld_options()));
    link.end_phase("cache");

    let steering = ByModule::new(link, &prepared, cache);
    match frames::link(link, &command_line, &steering, &scratch) {
        Ok((described, output)) => {
            Ok(steering
                .check_for_lto_fallback(&described)
                .map(|()| LinkResult {
                    route: steering.route(&prepared),
                    described,
                    output,
                }))
        }
        Err(error @ (Error::DoesNotLink(_) | Error::Linker(_) | Error::File { .. })) => {
            Ok(Err(WhyWhole::LldFailed(error.to_string())))
        }
        Err(other) => Err(other),
    }
}

fn prepare(
    link: &DeviceLink,
    inputs: &[ObjectMember],
    target: Target,
    scratch: &Path,
) -> Result<Prepared, WhyWhole> {
    let rewriter = Rewriter::new(link.settings.clang, &link.cache);
    let summarise = |(index, input)| rewriter.summarise(input, scratch.join(format!("{index}.ll")));
    let read = Vec::from_par_iter(inputs.par_iter().enumerate().map(summarise));
    let (modules, mut summaries): (Vec<_>, Vec<Summary>) =
        read.into_iter().collect::<Result<_, _>>()?;
    if link.has_option("-amdgpu-internalize-symbols") {
        summaries
            .iter_mut()
            .flat_map(|summary| &mut summary.symbols)
            .for_each(Symbol::hide);
    }
    link.end_phase("summaries");

    let policy = Policy {
        target,
        inline_budget: link.settings.inline_budget,
        places_all_lds_or_none: thin_lto::places_all_lds_or_none(link),
        passes_threads_down: thin_lto::passes_threads_down(link),
    };
    let decisions = decide(&summaries, policy)?;
    link.end_phase("decisions");

    let each = (&modules, &summaries, &decisions).into_par_iter();
    let rewritten = Vec::from_par_iter(
        each.map(|(module, summary, decisions)| rewriter.rewrite(module, summary, decisions)),
    );
    link.end_phase("rewriting");
    let modules = rewritten.into_iter().collect::<Result<_, _>>()?;
    Ok(Prepared {
        summaries,
        decisions,
        modules,
    })
}

impl<'b> ByModule<'b> {
    fn new(link: &'b DeviceLink, prepared: &'b Prepared, cache: Option<CompiledModules>) -> Self {
        let mut kernels = FxHashMap::<_, KernelFacts>::default();
        for (summary, decisions) in prepared.summaries.iter().zip(&prepared.decisions) {
            for symbol in &summary.symbols {
                if let Some(bounds) = symbol.function().and_then(|facts| facts.kernel) {
                    let facts = kernels.entry(symbol_of(&symbol.name)).or_default();
                    facts.most_waves = facts.most_waves.or(Some(bounds.most_waves));
                    facts.lds = facts
                        .lds
                        .or(decisions.get(&symbol.name).and_then(|it| it.lds));
                }
            }
        }
        let relying = prepared
            .decisions
            .iter()
            .flatten()
            .filter(|(_, it)| it.relies_on_inlining);
        Self {
            link,
            kernels,
            inlined_for_lds: relying
                .map(|(name, _)| without_copy_mark(symbol_of(name)))
                .collect(),
            cache: cache.map(RefCell::new),
            compiled: RefCell::default(),
            moved_lds: Cell::default(),
        }
    }

    fn check_for_lto_fallback(&self, described: &CodeObject) -> Result<(), WhyWhole> {
        let finding = described
            .findings
            .iter()
            .find(|finding| is_obstacle(finding));
        let finding = finding.map(|it| WhyWhole::Finding(it.message.lines().take(1).collect()));
        finding
            .or(self.moved_lds.take().map(WhyWhole::LdsMoved))
            .map_or(Ok(()), Err)
    }

    fn route(
        &self,
        Prepared {
            summaries, modules, ..
        }: &Prepared,
    ) -> Route {
        let stored = self.compiled.borrow();
        let compiled = modules.iter().enumerate().filter_map(|(index, module)| {
            let why = self
                .cache
                .as_ref()
                .map_or(WhyCompiled::Uncacheable, |_| module.why_compiled);
            let is_compiled =
                why == WhyCompiled::Uncacheable || stored.binary_search(&index).is_ok();
            is_compiled.then(|| (summaries[index].source_file.clone(), why))
        });
        Route::ByModule {
            modules: modules.len(),
            compiled: compiled.collect(),
        }
    }
}

/// Whether full LTO might avoid the finding. An LDS conflict counts at any severity.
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
        // A function that is inlined everywhere is still compiled standalone, with a trap for its LDS access. Drop that
        // warning: if a kernel does reach the standalone code, the audit reports it.
        diagnostics.retain(|diagnostic| !matches!(diagnostic.kind, DiagnosticKind::LdsTrap(_)));
        output.stderr =
            String::from_iter(diagnostics.iter().map(|diagnostic| diagnostic.text)).into();
        if let Some(cache) = &self.cache {
            // Store no objects after an error, since a later cache hit would not repeat the error. An undefined symbol
            // is the exception: lld finds it after code generation, so the objects are sound.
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
        // Mark as baked (right for only some kernels) just the LDS addresses of functions that had to be inlined.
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
            (split.guessed_registers, split.most_waves) = (true, facts.most_waves);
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
