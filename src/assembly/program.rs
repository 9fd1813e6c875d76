//! Builds a [`Program`] from assembly: each function's own register counts and frame from its symbols, and its calls
//! from its symbols and its instructions.

use rustc_hash::{FxHashMap, FxHashSet};

use super::body::{self, BodyFacts};
use super::error::Result;
use super::given_values::GivenValues;
use super::listing::Statement;
use super::operands::NamedRegisters;
use super::scope::{Meaning, Scope};
use super::{Assembly, Links, kernel};
use crate::effects::{self, Signals, StackUse};
use crate::expression::{
    Evaluator, Join, Number, Operator, Quantity, Shape, SymbolId, Term, symbols,
};
use crate::image::{colliding_formats, is_linker_defined, may_name_a_function};
use crate::names::{printable, readable};
use crate::program::{
    Availability, CompilationId, Figure, Function, FunctionId, LdsTrap, Modes, Program, Source,
    TableId, Topic, Unit, UnitId, modes,
};
use crate::target::Target;

pub(super) fn read<'a>(assembly: &Assembly<'a>, target: Target) -> Result<(Program<'a>, Links)> {
    let scope = Scope::new(assembly)?;
    let mut reader = ProgramBuilder::new(assembly, &scope, target);
    for (file, listing) in assembly.files.iter().enumerate() {
        for descriptor in &listing.descriptors {
            if let Some(id) = scope.function(file, descriptor.kernel) {
                reader.program[id].is_kernel = true;
            }
        }
    }
    let (mut depends_on, mut has_plain_operands) = (Vec::new(), Vec::new());
    for id in (0..scope.functions.len() as u32).map(FunctionId) {
        let body = reader.add_calls(id);
        reader.add_figures(id, &body);
        depends_on.push(reader.add_effects(id, &body));
        has_plain_operands.push(reader.add_named_registers(id));
    }
    reader.add_pointers();
    let mut program = reader.program;
    let kernels = kernel::add_all(assembly, &scope, &mut program)?;
    for (function, _) in program
        .functions
        .iter_mut()
        .zip(has_plain_operands)
        .filter(|it| it.1)
    {
        // The function uses only the registers that it names, so its lower bounds are upper bounds too.
        for figure in [
            &mut function.vgprs,
            &mut function.agprs,
            &mut function.sgprs,
        ] {
            figure.ceiling = (!figure.exact).then_some(figure.value);
        }
    }
    spread_wave_sizes(&mut program);
    modes::infer_callee_modes(&mut program, depends_on.into_iter());
    add_printf_tables(assembly, &mut program);
    program.remarks.extend(assembly.remarks());
    if let Some(file) = assembly.files.iter().find(|file| file.unplaced_lds) {
        let message = format!(
            "{} has LDS variables that only a link places, and the LDS figures leave them out\n\
             help: assemble the files and use `kdlink link`",
            printable(&file.source.name)
        );
        program.remark(Topic::Undecoded, message);
    }

    let mut functions = scope.functions;
    for (defined, function) in functions.iter_mut().zip(&mut program.functions) {
        function.calls.sort_unstable();
        function.calls.dedup();
        defined.calls = function.calls.len();
    }
    Ok((program, Links { functions, kernels }))
}

fn add_printf_tables(assembly: &Assembly, program: &mut Program) {
    let mut tables = assembly
        .files
        .iter()
        .filter_map(|file| Some((file, file.printf.as_ref()?)));
    let formats = tables.clone().flat_map(|(_, table)| table);
    let collision = colliding_formats(formats.map(String::as_bytes));
    let Some((first, first_table)) = tables.next() else {
        return;
    };
    program.has_printf_table = true;
    if collision.is_some() {
        program.remarks.extend(collision);
    } else if let Some((second, _)) =
        tables.find(|(file, table)| !file.metadata.is_empty() || *table != first_table)
    {
        let message = format!(
            "{} and {} each have a printf table, so the runtime will drop a note unless they are merged\n\
             help: link the assembled files with `kdlink link`, or run `kdlink patch` on the result",
            printable(&first.source.name),
            printable(&second.source.name)
        );
        program.remark(Topic::NotesToMerge, message);
    }
}

/// A function whose code shows no wave size is assumed to have the one that the rest of its file agrees on.
fn spread_wave_sizes(program: &mut Program) {
    let mut of_unit = FxHashMap::default();
    for function in &program.functions {
        if let Some((unit, wave)) = function.unit.zip(function.wave) {
            let agreed = of_unit.entry(unit).or_insert(Some(wave));
            *agreed = agreed.filter(|&agreed| agreed == wave);
        }
    }
    for function in &mut program.functions {
        function.wave = function.wave.or_else(|| *of_unit.get(&function.unit?)?);
    }
}

struct ProgramBuilder<'r, 'a> {
    assembly: &'r Assembly<'a>,
    scope: &'r Scope<'a>,
    program: Program<'a>,
    evaluator: Evaluator,
    /// The function that each resource symbol is about.
    owners: Vec<Option<FunctionId>>,
    undefined: FxHashMap<&'a str, FunctionId>,
    /// The names whose addresses instructions take, each with its file.
    taken: Vec<(usize, &'a str)>,
    /// The tables of function pointers, keyed by the address of their first statement.
    tables: FxHashMap<*const Statement<'a>, TableId>,
}

impl<'r, 'a> ProgramBuilder<'r, 'a> {
    fn new(assembly: &'r Assembly<'a>, scope: &'r Scope<'a>, target: Target) -> Self {
        let mut program = Program::new(target);
        program.units.extend(assembly.files.iter().map(|file| Unit {
            name: file.source.name.clone(),
            object_linking: file.object_linking,
            ..Unit::default()
        }));
        let mut owners = vec![None; assembly.written.values.len()];
        for (defined, &name) in scope.functions.iter().zip(&scope.names) {
            let attributes = assembly.files[defined.file].attributes(name);
            let id = program.add(Function {
                name: name.into(),
                availability: if defined.symbols.iter().any(Option::is_some) {
                    Availability::Known
                } else {
                    Availability::Unknown
                },
                unit: Some(UnitId(defined.file as u32)),
                compilation: (!defined.items.is_empty())
                    .then_some(CompilationId(defined.file as u32)),
                exported: attributes.global && !attributes.hidden,
                ..Function::default()
            });
            for symbol in defined.symbols.iter().flatten() {
                owners[symbol.index()] = Some(id);
            }
        }
        for (id, alias) in scope.aliases() {
            let attributes = assembly.files[scope.functions[id.index()].file].attributes(alias);
            program[id].exported |= attributes.global && !attributes.hidden;
            program[id].aliases.push(alias.into());
        }
        Self {
            assembly,
            scope,
            program,
            evaluator: Evaluator::new(assembly.target),
            owners,
            undefined: FxHashMap::default(),
            taken: Vec::new(),
            tables: FxHashMap::default(),
        }
    }

    fn add_calls(&mut self, id: FunctionId) -> BodyFacts<'a> {
        let defined = &self.scope.functions[id.index()];
        let (file, listing) = (defined.file, self.assembly.files[defined.file]);
        let position = |label: &str| {
            let index = listing.labels.get(label)?;
            defined
                .items
                .contains(index)
                .then(|| index - defined.items.start)
        };
        let items = &listing.items[defined.items.clone()];
        let mut body = body::read(items, self.program[id].is_kernel, position);
        for &name in &body.called {
            let meanings = self.scope.resolve(file, name);
            if meanings.is_empty() && is_linker_defined(name) {
                body.calls_indirectly = true;
            } else if meanings.is_empty() {
                let callee = self.undefined_callee(name, listing.attributes(name).weak);
                self.program[id].calls.push(callee);
            }
            for meaning in meanings {
                match meaning {
                    Meaning::Inside(owner) if owner == id => {}
                    Meaning::Function(callee) | Meaning::Inside(callee) => {
                        self.program[id].calls.push(callee);
                    }
                    // The call's target was loaded from a variable and not from the GOT, so the call is indirect.
                    Meaning::Data(..) => {
                        body.calls_indirectly = true;
                        body.taken.push(name);
                    }
                }
            }
        }
        for meaning in body
            .taken
            .iter()
            .flat_map(|name| self.scope.resolve(file, name))
        {
            match meaning {
                Meaning::Function(taken) => {
                    self.program[taken].take_address(Some(UnitId(file as u32)))
                }
                Meaning::Data(file, items) if body.calls_indirectly => {
                    let table = items
                        .iter()
                        .skip(1)
                        .take_while(|it| matches!(it, Statement::Datum(_)));
                    let table = *self.tables.entry(items.as_ptr()).or_insert_with(|| {
                        self.program
                            .add_table(Vec::from_iter(functions_in(self.scope, file, table)))
                    });
                    self.program[id].tables.push(table);
                }
                _ => {}
            }
        }
        self.taken
            .extend(body.taken.iter().map(|&name| (file, name)));
        let untyped = body.calls_indirectly.then_some(None);
        self.program[id].indirect_calls.extend(untyped);
        body
    }

    /// Records a function's wave size and its use of LDS and hidden arguments. Returns the modes that it depends on.
    fn add_effects(&mut self, id: FunctionId, body: &BodyFacts) -> Modes {
        let listing = self.assembly.files[self.scope.functions[id.index()].file];
        let target = self.program.target;
        let function = &mut self.program[id];
        let operations = || body.instructions.iter().map(|step| step.operation);
        let (signals, given) = (
            Signals::of(operations()),
            GivenValues::follow(operations(), target.version),
        );
        let by_stack = effects::wave_by_stack(operations())
            .filter(|&wave| target.supports(wave) && !target.architected_flat_scratch());
        function.wave = body.wave.or(by_stack);
        function.addresses_lds = effects::has_own_lds_addresses(operations());
        function.hidden_reads.interrupts_host = signals.interrupts_host;
        let depends_on = Modes::bearing_on_code(given.uses);
        if function.is_kernel {
            return depends_on;
        }
        function.hidden_reads.may_read_any = listing.printf.is_some() || signals.interrupts_host;
        function.has_baked_lds = function.addresses_lds && !listing.object_linking;
        if function.availability != Availability::Known || !listing.has_metadata {
            return depends_on;
        }
        function.hidden_reads.evident = given.hidden;
        if signals.traps && !listing.object_linking {
            function.lds_trap = effects::trap_for_variable(&body.instructions);
            function.has_baked_lds |= function.lds_trap == LdsTrap::Evident;
        }
        let stack = StackUse {
            // Require a frame too, since unoptimised code sets a frame pointer even where it has no frame.
            uses_stack: given.stack.uses_stack && function.frame.value > 0,
            has_alloca: function.dynamic_alloca,
            ..given.stack
        };
        function.assumes = signals.assumes | stack.assumes(target, given.uses, operations());
        depends_on | stack.depends_on()
    }

    fn undefined_callee(&mut self, name: &'a str, weak: bool) -> FunctionId {
        let id = *self.undefined.entry(name).or_insert_with(|| {
            self.program.add(Function {
                name: name.into(),
                availability: Availability::Absent,
                ..Function::default()
            })
        });
        if !weak {
            self.program[id].availability = Availability::Unknown;
        }
        id
    }

    fn add_pointers(&mut self) {
        for (file, listing) in self.assembly.files.iter().enumerate() {
            for id in functions_in(self.scope, file, listing.items.iter()) {
                self.program[id].take_address(Some(UnitId(file as u32)));
            }
            let stored = listing.items.iter().filter_map(|item| match item {
                Statement::Datum(name) => name.map(|name| (file, name)),
                _ => None,
            });
            self.taken.extend(stored);
        }
        if self
            .program
            .functions
            .iter()
            .all(|function| function.indirect_calls.is_empty())
        {
            return;
        }
        // An address that no file defines may be a function's, so add it as an unknown target of indirect calls.
        let assigned: FxHashSet<_> = self
            .assembly
            .files
            .iter()
            .flat_map(|file| &file.assignments)
            .map(|it| it.name)
            .collect();
        for (file, name) in std::mem::take(&mut self.taken) {
            let attributes = self.assembly.files[file].attributes(name);
            let is_defined = !self.scope.resolve(file, name).is_empty()
                || assigned.contains(name)
                || self
                    .assembly
                    .files
                    .iter()
                    .any(|file| file.attributes(name).allocated);
            if !is_defined && !name.starts_with('.') && may_name_a_function(name) {
                let callee = self.undefined_callee(name, attributes.weak);
                self.program[callee].address_taken = true;
            }
        }
    }

    fn add_figures(&mut self, id: FunctionId, body: &BodyFacts) {
        use Quantity::*;
        let symbols = self.scope.functions[id.index()].symbols;
        let shows_calls = self.program[id].calls_anything();
        let mut own = Quantity::ALL.map(|quantity| {
            let symbol = symbols[quantity as usize]?;
            Some(self.split(id, symbol, quantity, shows_calls))
        });
        let is_set = |quantity: Quantity| own[quantity as usize].is_some_and(|flag| flag != 0);
        let [vcc, flat_scratch, alloca, recursion, calls_unseen] = [
            UsesVcc,
            UsesFlatScratch,
            DynamicAlloca,
            Recursion,
            IndirectCall,
        ]
        .map(is_set);
        for quantity in [Vgprs, Agprs, Sgprs, Stack] {
            let guessed = quantity == Stack && shows_calls && (recursion || calls_unseen);
            let stated = symbols[quantity as usize].and_then(|it| self.stated_part(it, guessed));
            own[quantity as usize] = stated.or(own[quantity as usize]);
        }

        let figure = |quantity: Quantity| {
            let is_marked = symbols[quantity as usize]
                .is_some_and(|symbol| self.assembly.is_marked_at_least(symbol));
            // If the function is marked recursive but shows no call, the solver cannot see the
            // cycle. Its stack then covers only one trip, and is a lower bound.
            let is_open =
                is_marked || quantity == Stack && recursion && !self.program[id].calls_anything();
            own[quantity as usize].map_or(Figure::default(), |value| Figure {
                exact: !is_open,
                ..Figure::exact(value.try_into().unwrap_or(u32::MAX), Source::Expression)
            })
        };
        let figures = [Vgprs, Agprs, Sgprs, Stack].map(figure);
        let function = &mut self.program[id];
        [
            function.vgprs,
            function.agprs,
            function.sgprs,
            function.frame,
        ] = figures;
        (function.uses_vcc, function.uses_flat_scratch) = (vcc, flat_scratch);
        // The compiler sets the `alloca` flag for a call that it cannot see, as well as for a real `alloca`. Clear the
        // flag if the function has such a call and moves the stack pointer at most once, by a constant, to make its
        // frame. A real `alloca` would move the stack pointer again.
        let frames = usize::from(function.is_kernel || function.frame.value > 0);
        let steady = !body.computes_stack_pointer && body.constant_stack_moves <= frames;
        function.dynamic_alloca = alloca && !(calls_unseen && shows_calls && steady);
    }

    /// Raises a function's register counts to those that its operands name, and warns where its symbols said less.
    /// Returns whether the operands show every register that it uses.
    fn add_named_registers(&mut self, id: FunctionId) -> bool {
        let defined = &self.scope.functions[id.index()];
        let named = NamedRegisters::of(self.assembly.files[defined.file], defined.items.clone());
        let function = &mut self.program[id];
        let name = || readable(self.scope.names[id.index()]);
        let mut remarks = Vec::new();
        if function.is_kernel && !function.vgprs.exact && !named.is_plain {
            let message = format!(
                "kernel `{}` has no resource symbols and its registers cannot all be read from its \
                 operands, so its descriptor may be too small\n\
                 help: assemble it and check the object",
                name()
            );
            remarks.push((Topic::Undecoded, message));
        }
        for (figure, count, what) in [
            (&mut function.vgprs, named.vgprs, "VGPRs"),
            (&mut function.agprs, named.agprs, "AGPRs"),
            (&mut function.sgprs, named.sgprs, "SGPRs"),
        ] {
            if count <= figure.value {
                continue;
            }
            if figure.exact {
                let message = format!(
                    "the operands of `{}` take {count} {what}, and its symbols say {}; the larger is used",
                    name(),
                    figure.value
                );
                remarks.push((Topic::SourcesDisagree, message));
            }
            (figure.value, figure.source) = (count, Some(Source::Code));
        }
        for (topic, message) in remarks {
            self.program.remark(topic, message);
        }
        named.is_plain
    }

    /// Adds the callees that a symbol's expression names, and returns the function's own part: 41 for
    /// `max(41, g.num_vgpr)`. For any other shape it returns the whole value, which errs on the high side.
    fn split(
        &mut self,
        id: FunctionId,
        symbol: SymbolId,
        quantity: Quantity,
        shows_calls: bool,
    ) -> i64 {
        let (assembly, system) = (self.assembly, &self.assembly.system);
        let value_of = |symbol: SymbolId| assembly.written.values[symbol.index()];
        let alike = |&used: &SymbolId| system.quantity(used) == Some(quantity);
        let callee = |used: SymbolId| self.owners[used.index()];
        let terms = system.terms(symbol);
        self.program[id]
            .calls
            .extend(symbols(terms).filter(alike).filter_map(callee));

        // The compiler writes a module maximum for calls that it cannot resolve. If the instructions show calls, the
        // solver follows those instead, so the maximum is left out of the function's own need.
        let is_maximum = |used| {
            assembly
                .assignment(used)
                .is_some_and(|(_, it)| Some(it.name) == quantity.module_maximum())
        };
        let is_open =
            |used| alike(&used) && (callee(used).is_some() || shows_calls && is_maximum(used));
        let shape = self
            .evaluator
            .shape(terms, |used| (!is_open(used)).then(|| value_of(used)));
        let whole = value_of(symbol).unwrap_or(0);
        match (shape, quantity) {
            (Ok(shape), Quantity::Stack) => shape
                .as_stack()
                .map_or(whole, |(frame, floor)| frame.saturating_add(floor)),
            (Ok(Shape::Joined { join, floor }), _)
                if quantity.is_flag() || matches!(join, Join::Any | Join::Max) =>
            {
                floor
            }
            _ => whole,
        }
    }

    /// The function's own part of a symbol's value, if the text states that part apart from the total. It is read from
    /// a comment that `flatten` wrote or, if the compiler `guessed` at the callees' stack, from the first operand of an
    /// expression such as `16+max(16384, ...)`.
    fn stated_part(&self, symbol: SymbolId, guessed: bool) -> Option<i64> {
        let (source, assignment) = self.assembly.assignment(symbol)?;
        match *self.assembly.system.terms(symbol) {
            [Term::Number(Number(total))] => {
                let (_, own) = source.own_comment(&source.span(assignment.expression))?;
                Some(total.min(own.into()))
            }
            [
                Term::Number(frame),
                ref below @ ..,
                Term::Apply(Operator::Max, count),
                Term::Apply(Operator::Add, _),
            ] if guessed && frame.0 >= 0 && below.len() == count as usize => Some(frame.0),
            _ => None,
        }
    }
}

/// The functions whose addresses are among some of a file's items.
fn functions_in<'a>(
    scope: &Scope<'a>,
    file: usize,
    items: impl Iterator<Item = &'a Statement<'a>>,
) -> Vec<FunctionId> {
    let names = items.filter_map(|item| match item {
        Statement::Datum(name) => *name,
        _ => None,
    });
    names
        .flat_map(|name| scope.resolve(file, name))
        .filter_map(|meaning| match meaning {
            Meaning::Function(id) => Some(id),
            _ => None,
        })
        .collect()
}
