//! The words for every fault of a kernel: a headline, the chains of calls, and the way out.

use super::{Field, chain};
use crate::audit::fault::{
    Blame, Breach, CallChain, Cause, Counted, Culprit, Disagreement, HiddenTrouble, Lack,
    LaunchBound, Limit, Members, Overrun, PlacedVariables, Problem, RuntimeStack,
};
use crate::audit::{Fault, Rule, Severity};
use crate::elf::hidden::HiddenSet;
use crate::names::{printable, readable};
use crate::plan::{ASSUMED_STACK, CLAMPED_STACK, Resource};
use crate::program::{FunctionId, LdsTrap, Modes, Program, Source};
use crate::solve::Growth;
use crate::target::Wave;

pub(super) const UNLOADED_NOTE: &str = "the metadata note has outgrown its place, and there was no room to keep it loaded\n\
    ROCr, HIP and OpenMP find it at the end of the file; the loader of ROCm/hrx-system does not";
const SUPPLY_FRAME: &str =
    "compile it with -fstack-size-section, or give its `frame` in a manifest";
const USE_OBJECT_LINKING: &str = "compile both for object linking (clang 23, -mllvm -amdgpu-enable-object-linking), or use full LTO";
const DECLARE_HIDDEN: &str = "declare the hidden arguments in the kernel's metadata, or compile kernel and callee together; \
    for assembly, assemble it and use `kdlink link`";

pub(super) fn way_past(rule: Rule) -> String {
    format!(
        "\nto write it all the same: --allow {rule}, or for `kdlink ld`, --kdlink-allow={rule}",
        rule = rule.name()
    )
}

pub(super) fn message(fault: &Fault, program: &Program) -> String {
    let kernel = fault.kernel.map(|index| &program.kernels[index]);
    let mut message = Message {
        program,
        kernel: kernel.map(|kernel| kernel.function),
        is_proven: fault.severity == Severity::Error,
        text: kernel.map_or_else(String::new, |kernel| {
            format!("kernel `{}` ", readable(&kernel.name))
        }),
    };
    message.problem(&fault.problem);
    message.text
}

/// A message as it is built.
struct Message<'w> {
    program: &'w Program<'w>,
    kernel: Option<FunctionId>,
    is_proven: bool,
    text: String,
}

impl Message<'_> {
    fn problem(&mut self, problem: &Problem) -> &mut Self {
        match problem {
            Problem::UnderAllocated(lacks) => self.under_allocated(lacks),
            Problem::NotTightened(open) => self.not_tightened(open.as_ref()),
            Problem::OverLimit(overrun) => self.over_limit(overrun),
            Problem::LaunchBound(bound) => self.launch_bound(bound),
            Problem::UndefinedCallee { callee, caller } => self.undefined(callee, *caller),
            Problem::UnknownRegisters(callee) => self.unknown_registers(callee),
            Problem::UnknownFrame(callee) => self.unknown_frame(callee),
            Problem::Recursion {
                member,
                cycle,
                is_bounded,
                stack,
            } => {
                let extent = if *is_bounded {
                    "its declared depth"
                } else {
                    "one trip"
                };
                self.say("reaches recursion among ")
                    .members(cycle)
                    .chain(&member.chain);
                self.line(&format!(
                    "{extent} takes {stack} bytes of stack, with the deepest way out"
                ))
            }
            Problem::PartialDepth { cycle, declared } => {
                self.say("keeps a dynamic stack: not every cycle among ")
                    .members(cycle);
                self.say(" passes through ").function(*declared);
                self.help("declare a depth for the other cycles too, or list the targets of the pointers that join them")
            }
            Problem::StackLimit { path, given } => self.stack_limit(path, given),
            Problem::NoRoomToGrow {
                path,
                given,
                growth,
                function,
                covered,
            } => {
                self.say(&format!("gets {given} bytes of stack from the runtime, "));
                self.no_room_to_grow(path, *growth, *function, *covered)
            }
            Problem::StackCapped { cap, deepest } => {
                self.say(&format!(
                    "has its fixed stack capped at {cap} bytes, the most that launches on {}",
                    self.processor()
                ));
                self.blame(deepest)
                    .help("declare the depth of its recursion in a manifest")
            }
            Problem::AssumedStack => {
                self.say("has a stack of unknown size, for which code object v4 has no flag; ");
                self.say(&format!("{ASSUMED_STACK} more bytes are allowed for it"));
                self.help("compile with -mcode-object-version=5, or bound the stack in a manifest")
            }
            Problem::ForeignLds(callee) => self.foreign_lds(callee),
            Problem::LdsOfUnknownOrigin(callee) => {
                self.calls(
                    callee,
                    "whose LDS addresses may have been chosen without it",
                );
                self.help("`kdlink link` on the separate objects can tell")
            }
            Problem::LdsMissed(callee) => {
                self.calls(callee, "which uses LDS that the kernel was not given");
                self.help("clang 19 misses LDS below a call through a pointer or an alias; use a later one")
            }
            Problem::PossibleLdsTrap(callee) => {
                self.calls(
                    callee,
                    "which has a trap that may stand for an LDS variable",
                );
                self.line("if so, its compiler warned of a `local memory global used by non-kernel function`");
                self.help(USE_OBJECT_LINKING)
            }
            Problem::DynamicLdsInTheWay(variables) => {
                self.say(if self.is_proven { "has" } else { "may have" });
                self.say(
                    " its dynamic LDS at a fixed address, where its callees' variables would go",
                );
                self.variables(variables).help(USE_OBJECT_LINKING)
            }
            Problem::WaveMismatch {
                kernel_wave,
                callee,
            } => self.wave_mismatch(*kernel_wave, callee),
            Problem::LacksMode { mode, callee } => self.lacks_mode(*mode, callee),
            Problem::HiddenArgument { trouble, callee } => self.hidden_argument(trouble, callee),
            Problem::NoteMismatch(disagreements) => self.note_mismatch(disagreements),
            Problem::DuplicateNotes(count) => {
                self.say(&format!("has {count} metadata entries that differ"));
                self.line("lld keeps the first definition's code, and HIP reads the last entry");
                self.help("`kdlink link` keeps only the entry that belongs to the code")
            }
            Problem::NotExported => {
                self.say("has a descriptor that is not exported");
                self.line(
                    "the runtime cannot find it, and HIP may refuse the whole code object for that",
                );
                self.help("compile it with -fvisibility=protected, and keep its `.kd` symbol global in any version script")
            }
            Problem::OverBudget {
                origin,
                breach,
                chains,
            } => self.over_budget(origin, breach, chains),
            Problem::Remark(remark) => self.say(&remark.message),
        }
    }

    fn under_allocated(&mut self, lacks: &[Lack]) -> &mut Self {
        let (verb, help) = if self.is_proven {
            ("is", "`kdlink link` or `kdlink patch` corrects this")
        } else {
            (
                "may be",
                "`kdlink patch` allocates for this; a manifest can rule it out",
            )
        };
        self.say(verb).say(" under-allocated");
        for Lack {
            shortfall,
            hidden,
            cause,
        } in lacks
        {
            self.line(&match shortfall.resource {
                Resource::ScratchEnabled => "it uses scratch, which is not enabled".to_owned(),
                Resource::DynamicStack => {
                    "its stack has no known bound, and it lacks the dynamic-stack flag".to_owned()
                }
                Resource::HiddenArguments => format!("it does not declare {}", kinds(*hidden)),
                resource => format!(
                    "it has {} {} and needs {}",
                    shortfall.allocated,
                    units(resource),
                    shortfall.required
                ),
            });
            match cause {
                Some(Cause::Figure(blame)) => self.blame(blame),
                Some(Cause::Calls(chain)) => self.chain(chain),
                None => self,
            };
        }
        self.help(help)
    }

    fn not_tightened(&mut self, open: Option<&Culprit>) -> &mut Self {
        self.say("was not tightened: not every fact below it is exact");
        let Some(open) = open else {
            return self.help("`kdlink why` shows which figures are only lower bounds");
        };
        self.line("the frame of ")
            .function(open.function)
            .say(" is only a lower bound: ");
        self.links(&open.chain).help(SUPPLY_FRAME)
    }

    fn over_limit(&mut self, overrun: &Overrun) -> &mut Self {
        let vector = "make that function use fewer, or build for a GPU that has more";
        let scalar = "make that function use fewer";
        let stack = "move large locals to global memory, or declare a smaller recursion depth";
        let (what, help) = match overrun.limit {
            Limit::Vgprs => ("VGPRs", vector),
            Limit::Agprs => ("AGPRs", vector),
            Limit::VectorRegisters => ("registers per lane", vector),
            Limit::NumberedSgprs => ("numbered SGPRs", scalar),
            Limit::Sgprs => ("SGPRs", scalar),
            Limit::Scratch => ("bytes of scratch per lane", stack),
            Limit::ScratchBesideDynamicStack => {
                ("bytes of scratch per lane beside a dynamic stack", stack)
            }
            Limit::Lds => (
                "bytes of LDS",
                "shrink these variables, or keep the kernel from reaching some of them",
            ),
            Limit::NamedBarriers => (
                "named barriers",
                "share barriers between functions, or keep the kernel from reaching some of them",
            ),
        };
        let Overrun {
            needed,
            available,
            own_lds,
            ..
        } = overrun;
        self.say(&format!(
            "needs {needed} {what}, and {} has {available}",
            self.processor()
        ));
        if *own_lds > 0 {
            self.line(&format!(
                "{own_lds:>7} bytes  placed by the kernel's compiler"
            ));
        }
        self.blames(&overrun.blames)
            .variables(&overrun.variables)
            .help(help)
    }

    fn launch_bound(&mut self, bound: &LaunchBound) -> &mut Self {
        let LaunchBound {
            needed,
            allocated,
            available,
            threads,
            fitting_threads,
            blames,
        } = bound;
        self.say(&format!(
            "cannot launch with {threads} threads on {}",
            self.processor()
        ));
        let (subject, count) = if needed > available {
            ("it needs", needed)
        } else {
            ("its descriptor asks for", allocated)
        };
        self.line(&format!(
            "{subject} {count} registers per lane, and {threads} threads leave {available}"
        ));
        self.blames(blames).help(&format!(
            "{fitting_threads} threads would fit; declare __launch_bounds__({fitting_threads})"
        ))
    }

    fn undefined(&mut self, callee: &Culprit, caller: Option<FunctionId>) -> &mut Self {
        let function = &self.program[callee.function];
        let (state, help) = match function.address {
            Some(_) => (
                "could not be read",
                "compile it with -mllvm -amdgpu-enable-object-linking",
            ),
            None if function.address_taken => (
                "is not defined",
                "add the object or library that defines it, or list the pointer's targets",
            ),
            None => (
                "is not defined",
                "add the object or library that defines it",
            ),
        };
        if self.kernel == Some(callee.function) {
            self.say(state)
                .say(", so what it calls is not known")
                .chain(&callee.chain);
        } else {
            self.calls(callee, &format!("which {state}"));
        }
        if let Some(unit) = caller.and_then(|id| self.program.unit_of(id)) {
            self.line("the call is in ").say(&printable(&unit.name));
        }
        self.help(help).say(", or describe it in a manifest")
    }

    fn unknown_registers(&mut self, callee: &Culprit) -> &mut Self {
        self.say("reaches ")
            .function(callee.function)
            .say(", which may use more registers than are known of");
        self.chain(&callee.chain).help("compile it with -mllvm -amdgpu-enable-object-linking, or give its `vgprs`, `agprs` and `sgprs` in a manifest")
    }

    fn unknown_frame(&mut self, callee: &Culprit) -> &mut Self {
        let frame = self.program[callee.function].frame;
        self.say("reaches ").function(callee.function);
        self.say(&format!(
            ", whose frame is only known to be at least {} bytes",
            frame.value
        ));
        self.chain(&callee.chain).help(match frame.source {
            Some(Source::StackSizes) => "it shares its code with another function; use `kdlink link` on objects that all have -fstack-size-section, or give its `frame` in a manifest",
            _ => SUPPLY_FRAME,
        })
    }

    fn stack_limit(&mut self, path: &Blame, given: &RuntimeStack) -> &mut Self {
        let (excess, help) = match given {
            RuntimeStack::LargerOf { fixed, limit } => (
                format!("more than its fixed {fixed} and the runtime's limit of {limit}"),
                "`kdlink patch` raises the fixed size, and hipDeviceSetLimit the limit",
            ),
            RuntimeStack::Clamped => (
                format!("and with the dynamic-stack flag HIP 5.6 to 6.2 give it {CLAMPED_STACK}"),
                "`kdlink patch` clears the flag once every frame is exact and every recursion has a declared depth",
            ),
        };
        self.say(&format!(
            "has a call path that takes {} bytes of stack, {excess}",
            path.amount
        ))
        .blame(path)
        .help(help)
    }

    fn no_room_to_grow(
        &mut self,
        path: &Blame,
        growth: Growth,
        function: FunctionId,
        covered: Option<FunctionId>,
    ) -> &mut Self {
        let bound = match growth {
            Growth::Alloca => {
                let verb = if covered.is_some() {
                    "may leave"
                } else {
                    "leaves"
                };
                self.say(&format!("which {verb} none for the `alloca` in "))
                    .function(function);
                "give the function's whole `frame` and `dynamic_stack: false` in a manifest"
            }
            Growth::Recursion => {
                let amount = covered.map_or(format!("takes {}", path.amount), |_| {
                    "may take more".to_owned()
                });
                self.say(&format!("and {amount} once "))
                    .function(function)
                    .say(" recurses");
                "`kdlink link` makes room for one recursion; for more, declare the depth in a manifest"
            }
        };
        self.blame(path);
        if let Some(covered) = covered {
            self.line("the frame of ")
                .function(covered)
                .say(" is only a lower bound, and may take the rest");
        }
        self.help(&format!(
            "{bound}, or raise the limit with hipDeviceSetLimit and give it as --stack-limit"
        ))
    }

    fn foreign_lds(&mut self, callee: &Culprit) -> &mut Self {
        let clause = match self.program[callee.function].lds_trap {
            LdsTrap::Evident => {
                "whose use of LDS its compiler turned into a trap, since no kernel in its module calls it"
            }
            _ => "whose LDS addresses were chosen without it",
        };
        self.calls(callee, clause).help(USE_OBJECT_LINKING)
    }

    fn wave_mismatch(&mut self, own: Wave, callee: &Culprit) -> &mut Self {
        let other = if own == Wave::W32 {
            Wave::W64
        } else {
            Wave::W32
        };
        self.say(&format!("is {own}, and "))
            .calls(callee, &format!("which is {other}"));
        self.help("compile both with the same -mwavefrontsize64 setting")
    }

    fn lacks_mode(&mut self, mode: Modes, callee: &Culprit) -> &mut Self {
        for (_, description, option) in mode.described() {
            self.calls(
                callee,
                &format!("which counts on {description}, and its descriptor says otherwise"),
            );
            self.help(&format!("compile both with the same {option} setting"));
        }
        self
    }

    fn hidden_argument(&mut self, trouble: &HiddenTrouble, callee: &Culprit) -> &mut Self {
        let no_room = |verb, set| {
            format!(
                "which {verb} {}, which kdlink cannot add to the kernel's arguments",
                kinds(set)
            )
        };
        let (clause, help) = match *trouble {
            HiddenTrouble::ContestedSlot => (
                "which may need both the printf buffer and the hostcall buffer, which share one argument in code object v4".to_owned(),
                "compile with -mcode-object-version=5, or with one -mprintf-kind",
            ),
            HiddenTrouble::Reads(set) => (no_room("reads", set), DECLARE_HIDDEN),
            HiddenTrouble::MayRead(set) => (no_room("may read", set), DECLARE_HIDDEN),
            HiddenTrouble::NoneDeclared => ("which may read hidden arguments, and the kernel declares none".to_owned(), DECLARE_HIDDEN),
        };
        self.calls(callee, &clause).help(help)
    }

    fn note_mismatch(&mut self, disagreements: &[Disagreement]) -> &mut Self {
        self.say("has a note that disagrees with its descriptor");
        for &Disagreement {
            resource,
            in_note,
            in_descriptor,
        } in disagreements
        {
            let what = Field::from(resource).title();
            self.line(&format!(
                "{what}: {in_note} in the note, {in_descriptor} in the descriptor"
            ));
        }
        self.line("the hardware takes registers from the descriptor; HIP takes sizes from the note")
    }

    fn over_budget(&mut self, origin: &str, breach: &Breach, chains: &[CallChain]) -> &mut Self {
        self.say(&match *breach {
            Breach::Over {
                resource,
                taken,
                budget,
            } => format!(
                "takes {taken} {}, over its budget of {budget}",
                units(resource)
            ),
            Breach::DynamicStack { budget } => {
                format!("has a dynamic stack, which may outgrow its budget of {budget} bytes")
            }
            Breach::Spills { spills, budget } => format!(
                "spills {} VGPRs and {} SGPRs, over its budget of {budget}",
                spills.vgprs, spills.sgprs
            ),
            Breach::TooFewWaves { occupancy, budget } => {
                format!(
                    "has an occupancy of {}, under its budget of {budget}; it is limited by {}",
                    occupancy.waves, occupancy.limiter
                )
            }
        });
        for chain in chains {
            self.chain(chain);
        }
        if matches!(breach, Breach::TooFewWaves { .. }) {
            self.line("`kdlink why` shows what must shrink");
        }
        self.line("the budget is from ").say(origin)
    }
}

/// The pieces that messages are made of.
impl Message<'_> {
    fn say(&mut self, text: &str) -> &mut Self {
        self.text.push_str(text);
        self
    }

    fn line(&mut self, text: &str) -> &mut Self {
        self.say("\n").say(text)
    }

    fn help(&mut self, text: &str) -> &mut Self {
        self.line("help: ").say(text)
    }

    fn function(&mut self, id: FunctionId) -> &mut Self {
        self.say(&format!("`{}`", readable(&self.program[id].name)))
    }

    fn links(&mut self, chain: &CallChain) -> &mut Self {
        self.say(&chain::in_words(self.program, chain))
    }

    fn chain(&mut self, chain: &CallChain) -> &mut Self {
        self.line("  ").links(chain)
    }

    fn calls(&mut self, callee: &Culprit, clause: &str) -> &mut Self {
        self.say("calls ")
            .function(callee.function)
            .say(", ")
            .say(clause)
            .chain(&callee.chain)
    }

    fn blame(&mut self, Blame { amount, of, chain }: &Blame) -> &mut Self {
        let unit = match of {
            Counted::Vgprs => "VGPRs",
            Counted::IndexedVgprs => "VGPRs at most, by indexing",
            Counted::Agprs => "AGPRs",
            Counted::Sgprs => "SGPRs",
            Counted::NumberedSgprs => "numbered",
            Counted::PreloadedSgprs => "filled by the hardware at launch",
            Counted::StackBytes => "bytes",
        };
        self.line(&format!("{amount:>5} {unit}  ")).links(chain)
    }

    fn blames(&mut self, blames: &[Blame]) -> &mut Self {
        blames.iter().fold(self, Self::blame)
    }

    fn variables(&mut self, variables: &PlacedVariables) -> &mut Self {
        for (id, address, chain) in &variables.listed {
            let variable = &self.program.variables[id.index()];
            self.line(&format!(
                "{:>7} bytes  `{}` at {address}: ",
                variable.size,
                readable(&variable.name)
            ))
            .links(chain);
        }
        if variables.unlisted > 0 {
            self.line(&format!("and {} more", variables.unlisted));
        }
        self
    }

    fn members(&mut self, cycle: &Members) -> &mut Self {
        let mut names: Vec<_> = cycle
            .listed
            .iter()
            .map(|&id| format!("`{}`", readable(&self.program[id].name)))
            .collect();
        names.sort();
        names.extend(cycle.has_more.then(|| "and more".to_owned()));
        self.say(&names.join(", "))
    }

    fn processor(&self) -> &'static str {
        self.program.target.processor.name()
    }
}

fn units(resource: Resource) -> &'static str {
    match resource {
        Resource::Scratch => "bytes of scratch",
        Resource::Lds => "bytes of LDS",
        counted => Field::from(counted).title(),
    }
}

fn kinds(arguments: HiddenSet) -> String {
    Vec::from_iter(arguments.iter().map(|argument| argument.kind)).join(", ")
}
