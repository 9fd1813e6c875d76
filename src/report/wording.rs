//! The words for every fault of a kernel: a headline, the chains of calls, and the way out.

use super::chain;
use crate::audit::fault::{
    Blame, Breach, CallChain, Counting, Disagreement, HiddenTrouble, Members, Part, Problem,
    RuntimeStack,
};
use crate::audit::{Fault, Rule, Severity};
use crate::elf::hidden::HiddenSet;
use crate::names::{printable, readable};
use crate::plan::{ASSUMED_STACK, CLAMPED_STACK};
use crate::program::{Excess, FunctionId, LdsTrap, Modes, Program, Resource, Source};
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
        fault,
        is_proven: fault.severity == Severity::Error,
        text: kernel.map_or_else(String::new, |kernel| {
            format!("kernel `{}` ", readable(&kernel.name))
        }),
    };
    message.problem(&fault.problem);
    message.text
}

struct Message<'w> {
    program: &'w Program<'w>,
    kernel: Option<FunctionId>,
    fault: &'w Fault,
    is_proven: bool,
    text: String,
}

impl Message<'_> {
    fn problem(&mut self, problem: &Problem) -> &mut Self {
        match problem {
            Problem::UnderAllocated(hidden) => self.under_allocated(*hidden),
            Problem::NotTightened(open) => self.not_tightened(*open),
            &Problem::OverLimit {
                counting,
                own_lds,
                unlisted_variables,
            } => self.over_limit(counting, own_lds, unlisted_variables),
            &Problem::LaunchBound {
                is_padded,
                threads,
                fitting_threads,
            } => self.launch_bound(is_padded, threads, fitting_threads),
            Problem::LaunchNotAllowed { is_size_fixed } => self.launch_not_allowed(*is_size_fixed),
            Problem::UndefinedCallee(callee) => self.undefined(*callee),
            Problem::UnknownRegisters(callee) => self.unknown_registers(*callee),
            Problem::UnknownFrame(callee) => self.unknown_frame(*callee),
            Problem::Recursion {
                cycle,
                is_bounded,
                stack,
            } => {
                let extent = if *is_bounded {
                    "its declared depth"
                } else {
                    "one trip"
                };
                self.say("reaches recursion among ").members(cycle).blames();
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
            Problem::StackLimit(given) => self.stack_limit(given),
            &Problem::NoRoomToGrow {
                growth,
                function,
                covered,
            } => self.no_room_to_grow(growth, function, covered),
            Problem::StackCapped => {
                self.say(&format!(
                    "has its fixed stack capped at {} bytes, the most that launches on {}",
                    self.excess().available,
                    self.processor()
                ));
                self.blames()
                    .help("declare the depth of its recursion in a manifest")
            }
            Problem::AssumedStack => {
                self.say("has a stack of unknown size, for which code object v4 has no flag; ");
                self.say(&format!("{ASSUMED_STACK} more bytes are allowed for it"));
                self.help("compile with -mcode-object-version=5, or bound the stack in a manifest")
            }
            &Problem::ForeignLds(callee) => self.foreign_lds(callee),
            &Problem::LdsOfUnknownOrigin(callee) => {
                self.calls(
                    callee,
                    "whose LDS addresses may have been chosen without it",
                );
                self.help("`kdlink link` on the separate objects can tell")
            }
            &Problem::LdsMissed(callee) => {
                self.calls(callee, "which uses LDS that the kernel was not given");
                self.help("clang 19 misses LDS below a call through a pointer or an alias; use a later one")
            }
            &Problem::PossibleLdsTrap(callee) => {
                self.calls(
                    callee,
                    "which has a trap that may stand for an LDS variable",
                );
                self.line("if so, its compiler warned of a `local memory global used by non-kernel function`");
                self.help(USE_OBJECT_LINKING)
            }
            Problem::DynamicLdsInTheWay { unlisted_variables } => {
                self.say(if self.is_proven { "has" } else { "may have" });
                self.say(
                    " its dynamic LDS at a fixed address, where its callees' variables would go",
                );
                self.blames()
                    .and_more(*unlisted_variables)
                    .help(USE_OBJECT_LINKING)
            }
            Problem::WaveMismatch(callee, own) => self.wave_mismatch(*own, *callee),
            Problem::LacksMode(callee, mode) => self.lacks_mode(*mode, *callee),
            Problem::HiddenArgument(callee, trouble) => self.hidden_argument(trouble, *callee),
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
            Problem::OverBudget { origin, breach } => self.over_budget(origin, breach),
            Problem::Waived {
                rule,
                reason,
                origin,
            } => {
                self.say(&format!(
                    "breaks `{}`, which is waived: {}",
                    rule.name(),
                    printable(reason)
                ));
                self.line("the waiver is from ").say(origin)
            }
            Problem::Remark(remark) => self.say(&remark.message),
        }
    }

    fn under_allocated(&mut self, hidden: HiddenSet) -> &mut Self {
        let (verb, help) = if self.is_proven {
            ("is", "`kdlink link` or `kdlink patch` corrects this")
        } else {
            (
                "may be",
                "`kdlink patch` allocates for this; a manifest can rule it out",
            )
        };
        self.say(verb).say(" under-allocated");
        let fault = self.fault;
        for &Excess {
            field,
            needed,
            available,
        } in &fault.figures
        {
            self.line(&match field {
                Resource::ScratchEnabled => "it uses scratch, which is not enabled".to_owned(),
                Resource::DynamicStack => {
                    "its stack has no known bound, and it lacks the dynamic-stack flag".to_owned()
                }
                Resource::HiddenArguments => format!("it does not declare {}", kinds(hidden)),
                _ => format!("it has {available} {} and needs {needed}", field.units()),
            });
            let causes = fault
                .blames
                .iter()
                .filter(|blame| blame.resource == Some(field));
            causes.fold(&mut *self, Self::blame);
        }
        self.help(help)
    }

    fn not_tightened(&mut self, open: Option<FunctionId>) -> &mut Self {
        self.say("was not tightened: not every fact below it is exact");
        let Some(open) = open else {
            return self.help("`kdlink why` shows which figures are only lower bounds");
        };
        self.line("the frame of ")
            .function(open)
            .say(" is only a lower bound");
        self.blames().help(SUPPLY_FRAME)
    }

    fn over_limit(
        &mut self,
        counting: Counting,
        own_lds: u32,
        unlisted_variables: usize,
    ) -> &mut Self {
        let Excess {
            field,
            needed,
            available,
        } = self.excess();
        let what = match (field, counting) {
            (_, Counting::WithAgprs) => "registers per lane",
            (_, Counting::Numbered) => "numbered SGPRs",
            (_, Counting::BesideDynamicStack) => "bytes of scratch per lane beside a dynamic stack",
            (Resource::Scratch, _) => "bytes of scratch per lane",
            _ => field.units(),
        };
        self.say(&format!(
            "needs {needed} {what}, and {} has {available}",
            self.processor()
        ));
        if own_lds > 0 {
            self.line(&format!(
                "{own_lds:>7} bytes  placed by the kernel's compiler"
            ));
        }
        self.blames().and_more(unlisted_variables).help(match field {
            Resource::Sgprs => "make that function use fewer",
            Resource::Scratch => "move large locals to global memory, or declare a smaller recursion depth",
            Resource::Lds => "shrink these variables, or keep the kernel from reaching some of them",
            Resource::NamedBarriers => "share barriers between functions, or keep the kernel from reaching some of them",
            _ => "make that function use fewer, or build for a GPU that has more",
        })
    }

    fn launch_bound(&mut self, is_padded: bool, threads: u32, fitting_threads: u32) -> &mut Self {
        let Excess {
            needed, available, ..
        } = self.excess();
        self.say(&format!(
            "cannot launch with {threads} threads on {}",
            self.processor()
        ));
        let subject = if is_padded {
            "its descriptor asks for"
        } else {
            "it needs"
        };
        self.line(&format!(
            "{subject} {needed} registers per lane, and {threads} threads leave {available}"
        ));
        self.blames().help(&format!(
            "{fitting_threads} threads would fit; declare __launch_bounds__({fitting_threads})"
        ))
    }

    fn launch_not_allowed(&mut self, is_size_fixed: bool) -> &mut Self {
        let Excess {
            needed, available, ..
        } = self.excess();
        let allowed = if is_size_fixed {
            "requires"
        } else {
            "allows at most"
        };
        self.say(&format!(
            "{allowed} {available} threads, and the manifest launches it with {needed}"
        ));
        self.help("such a launch fails; correct the manifest's `workgroup_size`, or the kernel's own bound")
    }

    fn undefined(&mut self, callee: FunctionId) -> &mut Self {
        let function = &self.program[callee];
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
        if self.kernel == Some(callee) {
            self.say(state)
                .say(", so what it calls is not known")
                .blames();
        } else {
            self.calls(callee, &format!("which {state}"));
        }
        let chain = self.fault.blames.first().map(|blame| &blame.chain);
        let whole = chain.filter(|chain| matches!(chain, CallChain::Whole(_)));
        let caller = whole.and_then(|chain| chain.functions().into_iter().nth_back(1));
        if let Some(unit) = caller.and_then(|id| self.program.unit_of(id)) {
            self.line("the call is in ").say(&printable(&unit.name));
        }
        self.help(help).say(", or describe it in a manifest")
    }

    fn unknown_registers(&mut self, callee: FunctionId) -> &mut Self {
        self.say("reaches ")
            .function(callee)
            .say(", which may use more registers than are known of");
        self.blames().help("compile it with -mllvm -amdgpu-enable-object-linking, or give its `vgprs`, `agprs` and `sgprs` in a manifest")
    }

    fn unknown_frame(&mut self, callee: FunctionId) -> &mut Self {
        let frame = self.program[callee].frame;
        self.say("reaches ").function(callee);
        self.say(&format!(
            ", whose frame is only known to be at least {} bytes",
            frame.value
        ));
        self.blames().help(match frame.source {
            Some(Source::StackSizes) => "it shares its code with another function; use `kdlink link` on objects that all have -fstack-size-section, or give its `frame` in a manifest",
            _ => SUPPLY_FRAME,
        })
    }

    fn stack_limit(&mut self, given: &RuntimeStack) -> &mut Self {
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
            self.excess().needed
        ))
        .blames()
        .help(help)
    }

    fn no_room_to_grow(
        &mut self,
        growth: Growth,
        function: FunctionId,
        covered: Option<FunctionId>,
    ) -> &mut Self {
        let Excess {
            needed, available, ..
        } = self.excess();
        self.say(&format!(
            "gets {available} bytes of stack from the runtime, "
        ));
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
                let amount =
                    covered.map_or(format!("takes {needed}"), |_| "may take more".to_owned());
                self.say(&format!("and {amount} once "))
                    .function(function)
                    .say(" recurses");
                "`kdlink link` makes room for one recursion; for more, declare the depth in a manifest"
            }
        };
        self.blames();
        if let Some(covered) = covered {
            self.line("the frame of ")
                .function(covered)
                .say(" is only a lower bound, and may take the rest");
        }
        self.help(&format!(
            "{bound}, or raise the limit with hipDeviceSetLimit and give it as --stack-limit"
        ))
    }

    fn foreign_lds(&mut self, callee: FunctionId) -> &mut Self {
        let clause = match self.program[callee].lds_trap {
            LdsTrap::Evident => {
                "whose use of LDS its compiler turned into a trap, since no kernel in its module calls it"
            }
            _ => "whose LDS addresses were chosen without it",
        };
        self.calls(callee, clause).help(USE_OBJECT_LINKING)
    }

    fn wave_mismatch(&mut self, own: Wave, callee: FunctionId) -> &mut Self {
        let other = if own == Wave::W32 {
            Wave::W64
        } else {
            Wave::W32
        };
        self.say(&format!("is {own}, and "))
            .calls(callee, &format!("which is {other}"));
        self.help("compile both with the same -mwavefrontsize64 setting")
    }

    fn lacks_mode(&mut self, mode: Modes, callee: FunctionId) -> &mut Self {
        for (_, description, option) in mode.described() {
            self.calls(
                callee,
                &format!("which counts on {description}, and its descriptor says otherwise"),
            );
            self.help(&format!("compile both with the same {option} setting"));
        }
        self
    }

    fn hidden_argument(&mut self, trouble: &HiddenTrouble, callee: FunctionId) -> &mut Self {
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
            let what = resource.title();
            self.line(&format!(
                "{what}: {in_note} in the note, {in_descriptor} in the descriptor"
            ));
        }
        self.line("the hardware takes registers from the descriptor; HIP takes sizes from the note")
    }

    fn over_budget(&mut self, origin: &str, breach: &Breach) -> &mut Self {
        let Excess {
            field,
            needed,
            available,
        } = self.excess();
        match *breach {
            Breach::Over => self.say(&format!("takes {needed} {}, over its budget of {available}", field.units())),
            Breach::DynamicStack { budget } => {
                self.say(&format!("has a dynamic stack, which may outgrow its budget of {budget} bytes"))
            }
            Breach::Spills { spills, callee } => {
                if let Some(callee) = callee {
                    self.say("calls ").function(callee).say(", which ");
                }
                let spilled = match field {
                    Resource::SpilledVgprs => format!("{needed} VGPRs"),
                    Resource::SpilledSgprs => format!("{needed} SGPRs"),
                    _ => format!("{} VGPRs and {} SGPRs", spills.vgprs, spills.sgprs),
                };
                let frame_use = callee.and_then(|id| self.program[id].frame_use.as_ref());
                let doubt = if frame_use.is_some_and(|it| it.is_estimate) { "an estimated " } else { "" };
                self.say(&format!("spills {doubt}{spilled}, over its budget of {available}"))
            }
            Breach::TooFewWaves(limiter) => self.say(&format!(
                "has an occupancy of {available}, under its budget of {needed}; it is limited by {limiter}"
            )),
        }
        .blames();
        if field == Resource::Occupancy {
            self.line("`kdlink why` shows what must shrink");
        }
        self.line("the budget is from ").say(origin)
    }
}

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

    fn calls(&mut self, callee: FunctionId, clause: &str) -> &mut Self {
        self.say("calls ")
            .function(callee)
            .say(", ")
            .say(clause)
            .blames()
    }

    /// The fault's first pair of needed and available amounts, or zeros if it has none.
    fn excess(&self) -> Excess {
        let first = self.fault.figures.first().copied();
        first.unwrap_or(Excess::new(Resource::Scratch, false, false))
    }

    fn blame(&mut self, blame: &Blame) -> &mut Self {
        let part = match blame.part {
            Part::Reached => "  ".to_owned(),
            Part::Amount(amount, counting) => {
                let unit = match (blame.resource, counting) {
                    (_, Counting::Indexed) => "VGPRs at most, by indexing",
                    (_, Counting::Numbered) => "numbered",
                    (_, Counting::Preloaded) => "filled by the hardware at launch",
                    (Some(Resource::Scratch) | None, _) => "bytes",
                    (Some(resource), _) => resource.title(),
                };
                format!("{amount:>5} {unit}  ")
            }
            Part::Variable(id, address) => {
                let variable = &self.program.variables[id.index()];
                format!(
                    "{:>7} bytes  `{}` at {address}: ",
                    variable.size,
                    readable(&variable.name)
                )
            }
        };
        self.line(&(part + &chain::in_words(self.program, &blame.chain)))
    }

    fn blames(&mut self) -> &mut Self {
        self.fault.blames.iter().fold(self, Self::blame)
    }

    fn and_more(&mut self, unlisted: usize) -> &mut Self {
        if unlisted > 0 {
            self.line(&format!("and {unlisted} more"));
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

fn kinds(arguments: HiddenSet) -> String {
    Vec::from_iter(arguments.iter().map(|argument| argument.kind)).join(", ")
}
