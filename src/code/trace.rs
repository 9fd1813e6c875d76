//! A *trace* propagates register values over a function's control flow to a fixed point, to resolve indirect jumps.
//!
//! A return, a tail call and a long branch are all `s_setpc_b64`, and only the value tells them apart. A target found
//! inside the function extends the walk, so the graph grows as it is solved.

use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::{FxBuildHasher, FxHashMap};

use super::machine::{Machine, Observations};
use super::registers::{
    FIRST_SAVED_SGPR, HIDDEN_ARGUMENTS, RETURN_ADDRESS, SCRATCH_DESCRIPTOR_WORD, STACK_POINTER,
};
use super::stack_event::StackEvent;
use super::state::MachineState;
use super::value::{Atom, Word};
use super::walk::{CodeWalk, WalkStep};
use crate::isa::{File, Flow, Op, Slot};
use crate::target::Wave;

const CALLER_SAVED: u128 = (1 << FIRST_SAVED_SGPR) - 1;
/// How often an instruction is interpreted, on average, before the trace gives up.
const VISITS: usize = 64;
/// Keeps one function's states under about 300 MB.
const MAX_STORED_WEIGHT: usize = 1 << 18;

/// Where a call or a jump through a register goes.
#[derive(Default)]
pub(super) struct Jump {
    /// The addresses of the other functions, or imports, that the jump may go to.
    pub callees: BTreeSet<u64>,
    /// The addresses within the same function that the jump may go to.
    pub targets: BTreeSet<u64>,
    /// Whether the jump is *open*: its target is unresolved, and may be any of [`Trace::continuations`].
    pub open: bool,
    pub indirect: bool,
    /// Whether null is a possible target, which shows that the source called through a function pointer.
    pub may_be_null: bool,
    pub returns: bool,
    /// If the target is the entry value of an SGPR pair other than `s[30:31]`, the first SGPR of that pair. The jump is
    /// a return if callers put their return address in that pair.
    pub through_entry: Option<u16>,
}

#[derive(Default)]
pub(super) struct Trace {
    /// Where each call or jump through a register goes, keyed by the instruction's address.
    pub jumps: BTreeMap<u64, Jump>,
    /// The addresses within the function to which a jump with an unresolved target may go.
    pub continuations: BTreeSet<u64>,
    pub seen: Observations,
    /// What instructions do with the stack, by their addresses.
    pub stack: Vec<(u64, StackEvent)>,
    /// The work done, in instructions interpreted.
    pub work: usize,
    pub gave_up: bool,
    /// Whether the function makes a call with the return address in `s[30:31]`, as the calling convention requires.
    pub calls_by_convention: bool,
    /// Whether a call was assumed to preserve registers only because its callee had not been discovered yet.
    pub provisional: bool,
}

impl Trace {
    pub fn stack_events(&self) -> impl Iterator<Item = StackEvent> {
        self.stack.iter().map(|&(_, event)| event)
    }
}

struct Tracer<'w, 'l> {
    walk: &'w mut CodeWalk<'l>,
    machine: Machine<'l>,
    trace: Trace,
    /// The register values at the start of each basic block that the trace has entered.
    states: Vec<MachineState>,
    /// Maps the index of a block's first step in the walk to the block's index in `states`.
    state_of: FxHashMap<usize, usize>,
    stored_weight: usize,
    /// The steps to interpret again, sorted by address, which is close to the order in which values flow.
    queue: BTreeSet<(u64, usize)>,
    /// The merged register values at all jumps whose target is unresolved.
    open: Option<MachineState>,
    /// Whether data holds an address inside the function, as a jump table does.
    has_table: bool,
}

/// `stored` are the addresses within the function that are stored in data. For `hidden_start`, see [`Machine`].
pub(super) fn trace(
    walk: &mut CodeWalk,
    wave: Wave,
    stored: &[u64],
    hidden_start: Option<u32>,
) -> Trace {
    let mut machine = Machine::new(walk.layout, walk.extent, wave);
    machine.hidden_start = hidden_start;
    let links = walk
        .steps
        .iter()
        .filter(|step| step.instruction.op() == Op::SetPc)
        .filter_map(|step| step.instruction.register(Slot::Src0))
        .chain([RETURN_ADDRESS])
        .filter(|register| register.file == File::Sgpr);
    let entry = machine.entry_state(links.flat_map(|register| register.indices()));
    walk.split.clear();
    let targets = walk.target_count().min(MAX_STORED_WEIGHT);
    let mut tracer = Tracer {
        machine,
        trace: Trace::default(),
        states: Vec::with_capacity(targets),
        state_of: FxHashMap::with_capacity_and_hasher(targets, FxBuildHasher),
        stored_weight: 0,
        queue: BTreeSet::new(),
        open: None,
        has_table: !stored.is_empty(),
        walk,
    };
    tracer.trace.continuations.extend(stored);
    tracer.trace.work = stored.len();
    for address in tracer.walk.extent.entries() {
        tracer.flow(address, &entry);
    }
    tracer.solve();
    let Trace { seen, stack, .. } = tracer.machine.into();
    Trace {
        seen,
        stack,
        ..tracer.trace
    }
}

impl From<Machine<'_>> for Trace {
    fn from(
        Machine {
            words,
            mut seen,
            stack,
            ..
        }: Machine,
    ) -> Self {
        if seen.many_escaped {
            seen.escaped.extend(words.many);
        }
        let mut stack = Vec::from_iter(stack);
        stack.sort_unstable_by_key(|&(address, _)| address);
        Self {
            seen,
            stack,
            ..Self::default()
        }
    }
}

impl Tracer<'_, '_> {
    fn solve(&mut self) {
        loop {
            while let Some((_, index)) = self.queue.pop_first() {
                let allowed = VISITS * (self.walk.steps.len() + VISITS);
                if self.trace.work > allowed {
                    self.trace.gave_up = true;
                    return;
                }
                self.run(index);
            }
            if let Some(state) = self.open.clone() {
                self.find_continuations();
                for address in self.trace.continuations.clone() {
                    self.flow(address, &state);
                }
            }
            if self.queue.is_empty() {
                return;
            }
        }
    }

    /// Interprets from step `index` up to the next branch target, or to where control does not fall through.
    fn run(&mut self, mut index: usize) {
        let mut state = self.states[self.state_of[&index]].clone();
        self.machine.unread = 0;
        loop {
            let step = &self.walk.steps[index];
            let end = step.next();
            self.trace.work += 1;
            if matches!(step.instruction.flow(), Flow::Next | Flow::Trap) {
                self.machine.execute(step, &mut state);
                if step.plain_length > 0
                    && !self.machine.pass_over(&step.plain_footprint, &mut state)
                {
                    for plain in self.walk.unfold(step).skip(1) {
                        self.machine.execute(&plain, &mut state);
                    }
                }
            } else if !self.transfer(&{ *step }, &mut state) {
                return;
            }
            index += 1;
            if self.walk.steps.get(index).is_none_or(|next| next.is_target) {
                return self.flow(end, &state);
            }
        }
    }

    /// Applies one step to `state`, and returns whether control goes on to the next instruction.
    fn transfer(&mut self, step: &WalkStep, state: &mut MachineState) -> bool {
        let instruction = &step.instruction;
        match instruction.flow() {
            Flow::Next | Flow::Trap => {}
            Flow::Branch(by) => {
                self.flow(step.relative(by), state);
                return false;
            }
            Flow::BranchIf(by) => {
                let taken = match instruction.mnemonic() {
                    "s_cbranch_scc1" => self.machine.condition(state),
                    "s_cbranch_scc0" => self.machine.condition(state).map(|set| !set),
                    _ => None,
                };
                self.machine.unread = 0;
                if taken != Some(false) {
                    self.flow(step.relative(by), state);
                }
                return taken != Some(true);
            }
            Flow::Call(by) => {
                let target = self.machine.words.address(step.relative(by));
                return self.call(step, target, state);
            }
            Flow::SwapPc => {
                let target = self.machine.read(instruction, Slot::Src0, state);
                return self.call(step, target, state);
            }
            Flow::SetPc => {
                self.jump(step, state);
                return false;
            }
            Flow::AddPc | Flow::OtherJump => {
                self.machine.seen.table_bases.insert(step.end() as u32);
                self.trace.continuations.insert(step.end());
                self.jump_openly(step, state);
                return false;
            }
            Flow::EndProgram | Flow::CodeEnd => return false,
        }
        true
    }

    fn flow(&mut self, address: u64, state: &MachineState) {
        self.trace.work += state.weight();
        let index = self.walk.reach(address);
        // A new target may split a block that was already interpreted. The target then lacks the state that falls
        // through from the instructions before it, so the head of the split block is queued again to supply that state.
        while let Some(split) = self.walk.split.pop() {
            let steps = &self.walk.steps[..split];
            let head = steps.iter().rposition(|step| step.is_target).unwrap_or(0);
            self.trace.work += (split - head) / VISITS;
            if self.state_of.contains_key(&head) {
                self.queue.insert((steps[head].address, head));
            }
        }
        let Some(index) = index else { return };
        let changed = match self.state_of.get(&index) {
            Some(&known) => self.states[known].join(state, &mut self.machine.words),
            None if self.stored_weight > MAX_STORED_WEIGHT => {
                self.trace.gave_up = true;
                false
            }
            None => {
                self.stored_weight += state.weight();
                self.state_of.insert(index, self.states.len());
                self.states.push(state.clone());
                true
            }
        };
        if changed {
            self.queue.insert((address, index));
        }
    }

    fn record(&mut self, step: &WalkStep) -> &mut Jump {
        self.trace.jumps.entry(step.address).or_default()
    }

    /// Interprets a call. Returns whether it may go to another function, which then returns to the next instruction.
    fn call(&mut self, step: &WalkStep, target: [Word; 2], state: &mut MachineState) -> bool {
        let targets = self.machine.targets(target);
        let has_stack = self.walk.extent.kernel.is_none() || self.machine.seen.sets_stack_pointer;
        let conventional =
            has_stack && step.instruction.register(Slot::Dst) == Some(RETURN_ADDRESS);
        let (local, callees): (Vec<_>, Vec<_>) = targets
            .addresses
            .iter()
            .partition(|&&address| self.is_subroutine(address, conventional));
        let open = targets.inside && !conventional;
        let indirect = targets.unknown || targets.entry.is_some() || (targets.inside && !open);

        if open || !local.is_empty() {
            let mut linked = state.clone();
            let link = self.machine.words.address(step.end());
            self.machine.write(&step.instruction, &mut linked, link);
            self.trace.continuations.insert(step.end());
            for &address in &local {
                self.flow(address, &linked);
            }
            if open {
                self.jump_openly(step, &linked);
            }
        }
        let jump = self.record(step);
        jump.targets.extend(local);
        jump.callees.extend(&callees);
        jump.indirect |= indirect;
        jump.may_be_null |= targets.may_be_null;
        if callees.is_empty() && !indirect {
            return false;
        }
        self.trace.calls_by_convention |= conventional;
        self.pass_arguments(state);
        self.clobber((!indirect).then_some(&callees), state);
        self.machine
            .write(&step.instruction, state, [Word::UNKNOWN; 2]);
        true
    }

    fn is_subroutine(&self, address: u64, conventional: bool) -> bool {
        let CodeWalk { extent, layout, .. } = &*self.walk;
        if address == extent.start || !extent.territory().contains(&address) {
            return false;
        }
        match extent.declared_end {
            Some(_) => !(conventional && layout.is_start(address)),
            None => !conventional && !layout.is_start(address),
        }
    }

    fn pass_arguments(&mut self, state: &MachineState) {
        let unread = std::mem::take(&mut self.machine.unread);
        for sgpr in state.known_among(unread & CALLER_SAVED) {
            let word = state.get(sgpr);
            let atoms = self.machine.words.atoms(word);
            // Passing the hidden arguments on in their usual SGPRs is no escape, because the
            // callee's own code is read to see which of them it uses.
            let is_passed_on =
                sgpr == usize::from(HIDDEN_ARGUMENTS) && *atoms == [Atom::HiddenArguments];
            if !is_passed_on && !atoms.iter().any(|atom| atom.is_return_address()) {
                self.machine.escape(word);
            }
        }
    }

    /// Forgets the SGPRs that a call may overwrite with its results. `callees` is `None` for a call
    /// that may go anywhere.
    fn clobber(&mut self, callees: Option<&Vec<u64>>, state: &mut MachineState) {
        let layout = self.walk.layout;
        let of_callee = |&callee: &u64| {
            layout
                .clobbers(self.machine.wave, callee)
                .unwrap_or_else(|| {
                    let will_be_found = layout.is_instruction(callee);
                    self.trace.provisional |= will_be_found;
                    if will_be_found { 0 } else { u32::MAX }
                })
        };
        let written = callees.map_or(u32::MAX, |callees| {
            callees.iter().map(of_callee).fold(0, |all, one| all | one)
        });
        for sgpr in state.known_among(u128::from(written) & CALLER_SAVED) {
            // The scratch descriptor is reserved, so every callee leaves it alone.
            if self.machine.words.only(state.get(sgpr)) != Atom::Entry(SCRATCH_DESCRIPTOR_WORD) {
                state.set(sgpr, Word::UNKNOWN);
            }
        }
    }

    fn jump(&mut self, step: &WalkStep, state: &MachineState) {
        let target = self.machine.read(&step.instruction, Slot::Src0, state);
        let Observations {
            return_address_left,
            local_address_left,
            ..
        } = self.machine.seen;
        let targets = self.machine.targets(target);
        let (callees, local): (Vec<_>, Vec<_>) = targets
            .addresses
            .iter()
            .partition(|&&address| self.is_tail_call(address, state));

        // An unknown target may be an address that the trace lost when it was stored to memory. If the return address
        // was stored, a jump through `s[30:31]` is assumed to be a return, as after a spill and reload. Such a jump
        // cannot be a tail call, whose callee would need those registers for its own return address.
        let is_kernel = self.walk.extent.kernel.is_some();
        let by_convention = step.instruction.register(Slot::Src0) == Some(RETURN_ADDRESS);
        let lost_return = targets.unknown && by_convention && return_address_left;
        let is_table = self.has_table || (is_kernel && local_address_left);
        let lost_local = targets.unknown && is_table;
        let explained = lost_return || (lost_local && is_kernel);

        for &address in &local {
            self.flow(address, state);
        }
        if targets.inside || lost_local {
            self.jump_openly(step, state);
        }
        let jump = self.record(step);
        jump.targets.extend(local);
        jump.callees.extend(callees);
        jump.may_be_null |= targets.may_be_null;
        jump.indirect |= targets.unknown && !explained;
        jump.returns |= lost_return || targets.entry == Some(RETURN_ADDRESS.first);
        if let Some(sgpr) = targets.entry.filter(|&sgpr| sgpr != RETURN_ADDRESS.first) {
            jump.through_entry = Some(sgpr);
        }
        if jump.returns || jump.indirect || !jump.callees.is_empty() {
            self.pass_arguments(state);
        }
    }

    fn is_tail_call(&self, address: u64, state: &MachineState) -> bool {
        let CodeWalk {
            extent,
            layout,
            decoder,
            ..
        } = *self.walk;
        if !layout.is_instruction(address) {
            true
        } else if extent.kernel.is_some() {
            false
        } else if extent.territory().contains(&address) && address != extent.start {
            // In a stripped file the target may be an undiscovered function, so test for a prologue and a restored s32.
            extent.declared_end.is_none()
                && self.stack_pointer(state) == Atom::Stack(0)
                && layout.has_prologue(decoder, address)
        } else {
            layout.is_start(address) || !layout.is_inside_sized(address)
        }
    }

    fn stack_pointer(&self, state: &MachineState) -> Atom {
        self.machine.words.only(state.sgpr(STACK_POINTER))
    }

    fn jump_openly(&mut self, step: &WalkStep, state: &MachineState) {
        self.record(step).open = true;
        match &mut self.open {
            Some(open) => _ = open.join(state, &mut self.machine.words),
            None => self.open = Some(state.clone()),
        }
    }

    /// Adds the local addresses that were computed, and the entries of jump tables.
    fn find_continuations(&mut self) {
        let extent = self.walk.extent;
        let seen = &self.machine.seen;
        self.trace.work += seen.computed.len() + seen.table_bases.len() + self.trace.jumps.len();
        let is_label = |&&address: &&u64| {
            extent.territory().contains(&address)
                && !self.walk.layout.is_start(address)
                && !seen.table_bases.contains(&(address as u32))
        };
        self.trace
            .continuations
            .extend(seen.computed.iter().filter(is_label));
        if seen.table_bases.is_empty() {
            return;
        }

        // A jump table made of branch instructions starts at the indexed base address, or right after the jump.
        let bases = seen.table_bases.iter();
        let open = self.trace.jumps.iter().filter(|(_, jump)| jump.open);
        let tables: Vec<_> = bases
            .map(|&low| self.machine.local_address(low))
            .chain(open.map(|(&address, _)| address.wrapping_add(4)))
            .collect();
        for table in tables {
            let code = self.walk.layout.code(table..extent.territory().end);
            for (offset, entry) in self.walk.decoder.instructions(code) {
                let is_branch = entry.is_ok_and(|entry| matches!(entry.flow(), Flow::Branch(_)));
                if !is_branch || !self.trace.continuations.insert(table + offset as u64) {
                    break;
                }
            }
        }

        // In a function of known size, any code that is still unreached is assumed to be a target of the table.
        let mut address = extent.start;
        while extent.is_whole() && address < extent.limit {
            self.trace.work += 1;
            if self.walk.end_of_run(address).is_none() && self.walk.reach(address).is_some() {
                self.trace.continuations.insert(address);
            }
            address = self
                .walk
                .end_of_run(address)
                .unwrap_or(address.saturating_add(4));
        }
    }
}

pub(super) struct TracedBody<'l> {
    pub walk: CodeWalk<'l>,
    pub trace: Trace,
    pub scan: crate::isa::Scan,
}
