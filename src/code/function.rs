//! Reads one function, by the cheapest means that is sure to be right.
//!
//! 1. A scan alone suffices for a kernel if no branch leaves it, it fits its descriptor, and it neither jumps through
//!    a register nor computes a stack address. That is nearly all shipped code.
//! 2. Any other function is walked, so that only reachable code is counted. Where possible, the walk summarises runs of
//!    plain instructions instead of decoding each.
//! 3. If the function jumps through a register or touches the stack, values are traced over that walk.

use std::collections::BTreeMap;
use std::sync::OnceLock;

use super::frame::{Frame, FrameContext, INDIRECT};
use super::layout::{CodeLayout, Extent};
use super::registers::{self, RETURN_ADDRESS};
use super::stack_event::Addressing;
use super::trace::{self, Trace, TracedBody};
use super::walk::{Bounds, CodeWalk, Detail};
use super::{CodeFunction, Obstacle, Requirements, ceiling, skim, spills, wave};
use crate::effects::{self, Operation};
use crate::elf::hidden::HiddenSet;
use crate::image::KernelSite;
use crate::isa::{Decoder, File, Flow, Instruction, KernelScan, Op, Scan, Slot, Uses};
use crate::program::{Figure, Source};
use crate::target::Wave;

#[derive(Clone, Copy)]
pub(super) struct ReadingPlan {
    pub bounds: Bounds,
    /// The function's wave size, if known before its code is decoded.
    pub wave: Option<Wave>,
}

pub(super) struct FunctionReader<'i> {
    pub layout: CodeLayout<'i>,
    /// The code addresses that are stored in data, in order.
    pub stored: Vec<u64>,
    /// The kind of instruction, buffer or `scratch_*`, by which all the image's kernels access scratch, if they agree.
    pub addressing: Option<Addressing>,
    /// Whether the image may have functions other than kernels. If not, no address is worth tracing.
    pub may_have_callees: OnceLock<bool>,
    /// The level of detail that a walk tries first. Tests compare the results of the two levels.
    pub detail: Detail,
}

/// The result of analysing one function, with what the analysis of other functions needs to know of it.
pub(super) struct FunctionReading {
    pub function: CodeFunction,
    /// The bounds and wave size with which the function was decoded. A wave size that its code proves is filled in.
    pub plan: ReadingPlan,
    /// The function's `Extent::limit` at the time of decoding. A function discovered later may lower that limit.
    pub limit: u64,
    /// The address just past the last of the function's own instructions that control flow can reach from its entry.
    pub end: u64,
    /// The addresses in other functions that this function falls through or branches to.
    pub leaks: Vec<u64>,
    pub runs_on: bool,
    /// Each callee whose return address is not passed in `s[30:31]`, with the first SGPR of the pair used instead.
    pub links: Vec<(u64, u16)>,
    /// The first SGPR of each pair whose entry value the function jumps to. See [`trace::Jump::through_entry`].
    pub through_entry: Vec<u16>,
    pub arguments: BTreeMap<u64, u32>,
    pub provisional: bool,
    pub work: usize,
}

impl FunctionReading {
    fn set_end(&mut self, extent: Extent, end: u64) {
        self.end = end;
        self.function.size = extent.declared_end.unwrap_or(end) - extent.start;
    }

    /// Records the calls and jumps that keep a return address in other registers than the usual `s[30:31]`.
    fn add_links(&mut self, walk: &CodeWalk, trace: &Trace) {
        for (&address, jump) in &trace.jumps {
            let call = walk.index(address).map(|at| walk.steps[at].instruction);
            let link = call.and_then(|call| call.register(Slot::Dst));
            if let Some(link) = link.filter(|&at| at != RETURN_ADDRESS && at.file == File::Sgpr) {
                self.links
                    .extend(jump.callees.iter().map(|&callee| (callee, link.first)));
            }
            self.through_entry.extend(jump.through_entry);
        }
    }
}

/// Scanning this many bytes costs about as much as interpreting one instruction, the unit of the work budget.
const SCANNED_BYTES_PER_WORK: usize = 32;

fn jumps() -> Uses {
    Uses::SWAP_PC | Uses::SET_PC | Uses::CALL | Uses::OTHER_JUMP
}

impl<'i> FunctionReader<'i> {
    pub fn read(&self, extent: Extent, mut plan: ReadingPlan) -> FunctionReading {
        if let Some(kernel) = extent.kernel {
            plan.wave = Some(kernel.launch.wave);
            // A kernel that may use named barriers is walked, since a scan does not show how it uses their addresses.
            let may_scan = !self.layout.image.has_link_time_variables
                || self.layout.image.target.max_named_barriers() == 0;
            let decoder = self.layout.decoder(kernel.launch.wave);
            let code = self.layout.code(extent.start..extent.limit);
            let scanned = may_scan
                .then(|| decoder.scan_kernel(code, spills::stack_accesses(kernel) | Uses::MESSAGE));
            let whole = scanned.as_ref().map(|scanned| scanned.scan);
            return scanned
                .and_then(|scanned| self.only_scan(extent, kernel, plan, scanned))
                .unwrap_or_else(|| self.summarise(self.quick_body(whole, extent, plan), plan));
        }
        let mut body = self.quick_body(None, extent, plan);
        let proven = self.proven_wave(&body);
        if proven.is_some() {
            let assumed = self.wave_to_decode(plan);
            plan.wave = proven;
            if proven != Some(assumed) {
                body = self.quick_body(None, extent, plan);
            }
        }
        let mut reading = self.summarise(body, plan);
        reading.function.wave = proven;
        reading
    }

    /// The wave size at which to decode. If it is unknown, the target's default is assumed, which
    /// is wave32 wherever there is a choice. That is safe for the trace: a wave64 lane mask is then
    /// read as one SGPR instead of two, so no write to it erases an address in the next SGPR.
    pub fn wave_to_decode(&self, plan: ReadingPlan) -> Wave {
        plan.wave
            .unwrap_or_else(|| self.layout.image.target.default_wave())
    }

    fn proven_wave(&self, body: &TracedBody) -> Option<Wave> {
        let target = self.layout.image.target;
        if !target.supports(Wave::W32) || !target.supports(Wave::W64) {
            return None;
        }
        let by_exec = body
            .scan
            .wave64()
            .map(|wave64| if wave64 { Wave::W64 } else { Wave::W32 });
        by_exec.or_else(|| wave::shown_by(&body.walk))
    }

    fn only_scan(
        &self,
        extent: Extent,
        kernel: &KernelSite,
        plan: ReadingPlan,
        scanned: KernelScan,
    ) -> Option<FunctionReading> {
        let (scan, accesses) = (scanned.scan, &scanned.found);
        let decoder = self.layout.decoder(kernel.launch.wave);
        let code = self.layout.code(extent.start..extent.limit);
        let target = self.layout.image.target;
        // A scan also decodes data after the last instruction, so counts larger than the descriptor's need a walk.
        let fits = target.total_vgprs(scan.vgprs, scan.agprs) <= kernel.granted.total_vgprs
            && kernel.granted.sgprs.is_none_or(|sgprs| scan.sgprs <= sgprs);
        // An entry is on an instruction boundary if a scan of the code before it ends with no truncated instruction.
        let is_start = |offset| offset == 0 || decoder.scan(&code[..offset]).unknown_at.is_none();
        let mut entries = extent
            .entries()
            .map(|entry| (entry - extent.start) as usize);
        let has_entries = entries.all(|offset| offset < scan.code_size && is_start(offset));
        // A kernel that does not fit is walked for a second reason: raising its descriptor's register counts requires
        // the reach of its indexed accesses, which only a walk finds.
        if !fits || !has_entries || scan.unknown_at.is_some() || self.may_call(scan.uses) {
            return None;
        }
        let found = accesses
            .iter()
            .filter_map(|&at| decoder.decode(&code[at..]).ok());
        if self.undeclared_hostcall(kernel, scan.uses, found).is_some() {
            return None;
        }
        let is_all_reachable = || {
            code.get(..scan.code_size)
                .is_some_and(|code| skim::is_all_reachable(decoder, code))
        };
        if !scanned.is_closed || !(extent.is_whole() || is_all_reachable()) {
            return None;
        }
        let trace = if self.needs_trace(extent, scan.uses) {
            // Fall back to a walk if indexed accesses make the counts lower bounds: only a walk finds upper bounds.
            let is_exact = !scan.vgprs_are_lower_bound() && !scan.sgprs_are_lower_bound();
            is_exact.then(|| {
                spills::at_constant_addresses(&self.layout, extent, kernel, &scan, accesses)
            })??
        } else {
            Trace::default()
        };
        let mut reading = self.report(extent, plan, &scan, &trace, true);
        // Fall back to a full trace if the frame is larger than the descriptor's scratch size. The scan also counts
        // accesses that a constant condition keeps from ever running, and a trace leaves those out.
        if reading.function.frame.value > kernel.granted.scratch && !accesses.is_empty() {
            return None;
        }
        reading.set_end(extent, extent.start + scan.code_size as u64);
        reading.work = code.len() / SCANNED_BYTES_PER_WORK;
        Some(reading)
    }

    /// The offset of the hidden arguments, if a kernel interrupts the host and declares no hostcall buffer. Only such a
    /// kernel is traced to find which hidden arguments it loads, since tracing every kernel would be slow.
    fn undeclared_hostcall(
        &self,
        kernel: &KernelSite,
        uses: Uses,
        mut code: impl Iterator<Item = Instruction>,
    ) -> Option<u32> {
        (uses.any(Uses::MESSAGE) && code.any(|it| it.interrupts_host())).then_some(())?;
        let version = self.layout.image.target.version;
        let block = kernel.notes.last()?.arguments.hidden_block(version).ok()?;
        block
            .start
            .filter(|_| !block.declared.meets(HiddenSet::HOSTCALL))
    }

    /// Whether a kernel jumps through a register, or may take a function's address.
    fn may_call(&self, uses: Uses) -> bool {
        let may_have_callees = || {
            *self
                .may_have_callees
                .get_or_init(|| self.layout.may_have_callees())
        };
        uses.any(jumps()) || (uses.any(Uses::GET_PC) && may_have_callees())
    }

    fn needs_trace(&self, extent: Extent, uses: Uses) -> bool {
        let Some(kernel) = extent.kernel else {
            return uses.any(jumps() | Uses::GET_PC | Uses::S32 | Uses::SCRATCH | Uses::BUFFER_S0);
        };
        self.may_call(uses) || uses.any(spills::stack_accesses(kernel))
    }

    pub fn body<'l>(&'l self, extent: Extent<'l>, plan: ReadingPlan) -> TracedBody<'l> {
        self.body_after(None, extent, plan, Detail::Every)
    }

    /// Walks with plain instructions summarised, and falls back to decoding every instruction if that fails.
    fn quick_body<'l>(
        &'l self,
        whole: Option<Scan>,
        extent: Extent<'l>,
        plan: ReadingPlan,
    ) -> TracedBody<'l> {
        if self.detail == Detail::Notable
            && extent.is_whole()
            && matches!(plan.bounds, Bounds::Extent)
        {
            let whole =
                whole.unwrap_or_else(|| self.layout.scan(self.wave_to_decode(plan), extent));
            let body = self.body_after(Some(whole), extent, plan, Detail::Notable);
            if body.walk.unknown.is_none() && !body.trace.gave_up {
                return body;
            }
        }
        self.body_after(whole, extent, plan, Detail::Every)
    }

    /// Walks and traces a function. `whole`, a scan of all of `extent`, is reused if the walk covers the same code.
    fn body_after<'l>(
        &'l self,
        whole: Option<Scan>,
        extent: Extent<'l>,
        plan: ReadingPlan,
        detail: Detail,
    ) -> TracedBody<'l> {
        let wave = self.wave_to_decode(plan);
        let decoder = self.layout.decoder(wave);
        let mut walk = CodeWalk::new(&self.layout, decoder, extent, plan.bounds, detail);
        let is_reached = |scan: &Scan| {
            let code = extent.start..extent.start + scan.code_size as u64;
            scan.unknown_at.is_none() && matches!(&walk.ranges()[..], [only] if *only == code)
        };
        let mut scan = match whole.filter(is_reached) {
            Some(whole) => registers::combine(Scan::default(), whole),
            None => self.scan(&walk, decoder),
        };
        let mut trace = Trace::default();
        let notable = walk.notable().map(|step| step.instruction);
        let hidden_start =
            (extent.kernel).and_then(|it| self.undeclared_hostcall(it, scan.uses, notable));
        if self.needs_trace(extent, scan.uses) || hidden_start.is_some() {
            let steps = walk.steps.len();
            let position = |end| self.stored.partition_point(|&address| address < end);
            let stored = position(extent.start.saturating_add(1))..position(extent.limit);
            trace = trace::trace(
                &mut walk,
                wave,
                self.stored.get(stored).unwrap_or_default(),
                hidden_start,
            );
            if walk.steps.len() > steps {
                scan = self.scan(&walk, decoder);
            }
        }
        TracedBody { walk, trace, scan }
    }

    fn scan(&self, walk: &CodeWalk, decoder: Decoder) -> Scan {
        let scans = walk
            .ranges()
            .into_iter()
            .map(|range| decoder.scan(self.layout.code(range)));
        scans.fold(Scan::default(), registers::combine)
    }

    pub fn summarise(&self, body: TracedBody, plan: ReadingPlan) -> FunctionReading {
        let TracedBody { walk, trace, scan } = &body;
        let extent = walk.extent;
        let runs_on = !walk.exits.is_empty() && self.runs_on(&body);
        let mut exits = walk.exits.clone();
        exits.retain(|&exit| exit != extent.limit || runs_on);
        let (tails, leaks): (Vec<_>, _) = exits.iter().partition(|&&to| walk.is_tail_branch(to));
        let complete = walk.unknown.is_none()
            && !walk.has_msb_conflict
            && !trace.gave_up
            && leaks.is_empty()
            && self.covers_tables(&body);

        let mut reading = self.report(extent, plan, scan, trace, complete);
        let function = &mut reading.function;
        function.obstacle = walk
            .unknown
            .map(Obstacle::UnknownEncoding)
            .or(trace.gave_up.then_some(Obstacle::Unsettled))
            .or(walk.has_msb_conflict.then_some(Obstacle::VgprBankConflict));
        let is_callee = extent.kernel.is_none();
        let is_compiled_callee = is_callee && self.layout.has_prologue(walk.decoder, extent.start);
        function.requirements = Requirements::of(&body, is_compiled_callee);
        if function.addresses_lds && is_callee {
            function.addresses_lds = effects::has_own_lds_addresses(walk.instructions());
        }
        if complete && (scan.vgprs_are_lower_bound() || scan.sgprs_are_lower_bound()) {
            self.add_ceilings(walk, function);
        }
        function.calls.extend(tails);
        function.calls_indirectly |= trace.gave_up && scan.uses.any(jumps());
        if plan.wave.is_none() {
            self.allow_for_either_wave(&body, function);
        }
        let own = walk.ranges().into_iter().map(|range| range.end);
        let own = own.filter(|&end| end <= extent.territory().end).max();
        reading.set_end(extent, own.unwrap_or(0).max(extent.start));
        reading.add_links(walk, trace);
        let plain: usize = walk
            .steps
            .iter()
            .map(|step| usize::from(step.plain_length))
            .sum();
        let rescanned = if trace.seen.table_bases.is_empty() {
            0
        } else {
            (extent.limit - extent.start) as usize
        };
        FunctionReading {
            leaks,
            runs_on,
            work: walk.steps.len() + trace.work + (plain + rescanned) / SCANNED_BYTES_PER_WORK,
            ..reading
        }
    }

    fn report(
        &self,
        of: Extent,
        plan: ReadingPlan,
        scan: &Scan,
        trace: &Trace,
        complete: bool,
    ) -> FunctionReading {
        let image = self.layout.image;
        let decoder = self.layout.decoder(self.wave_to_decode(plan));
        let context = FrameContext {
            kernel: of.kernel,
            uses: scan.uses,
            wave: plan.wave,
            addressing: match of.kernel {
                Some(kernel) => Some(Addressing::of_kernel(kernel)),
                None => Addressing::of_callee(image.target, scan.uses).or(self.addressing),
            },
            has_prologue: of.kernel.is_none() && self.layout.has_prologue(decoder, of.start),
            complete,
            recorded: of.definition.and_then(|id| image[id].frame),
            is_partly_recorded: of.definition.is_some_and(|id| image[id].may_hide_a_frame),
        };
        let frame = Frame::of(trace, &context);
        let [vgprs, agprs, sgprs] = registers::figures(scan, complete);
        let jumps = trace.jumps.values();
        let function = CodeFunction {
            definition: of.definition,
            address: of.start,
            size: of.limit - of.start,
            decoded: true,
            obstacle: None,
            requirements: Requirements::default(),
            wave: None,
            vgprs,
            agprs,
            sgprs,
            frame: frame.size,
            pointer_arguments: frame.arguments.get(&INDIRECT).copied().unwrap_or(0),
            uses_vcc: scan.uses.any(Uses::VCC),
            uses_flat_scratch: scan.uses.any(Uses::FLAT_SCRATCH),
            dynamic_alloca: frame.dynamic_alloca,
            addresses_lds: scan.uses.any(Uses::LDS | Uses::SHARED_BASE),
            calls: jumps
                .clone()
                .flat_map(|jump| &jump.callees)
                .copied()
                .collect(),
            chosen_calls: jumps
                .clone()
                .filter(|jump| jump.callees.len() > 1 || jump.indirect || jump.may_be_null)
                .flat_map(|jump| &jump.callees)
                .copied()
                .collect(),
            calls_indirectly: jumps.clone().any(|jump| jump.indirect),
            takes_addresses: self.taken(of, trace),
            data_references: trace.seen.data.iter().copied().collect(),
        };
        FunctionReading {
            function,
            plan,
            limit: of.limit,
            end: of.limit,
            leaks: Vec::new(),
            runs_on: false,
            links: Vec::new(),
            through_entry: Vec::new(),
            arguments: frame.arguments,
            provisional: trace.provisional,
            work: 0,
        }
    }

    fn add_ceilings(&self, walk: &CodeWalk, function: &mut CodeFunction) {
        let target = self.layout.image.target;
        let [vgprs, agprs, sgprs] = ceiling::of(walk);
        for (figure, ceiling, addressable) in [
            (
                &mut function.vgprs,
                vgprs,
                target.addressable_vgprs(target.default_wave()),
            ),
            (&mut function.agprs, agprs, target.addressable_agprs()),
            (&mut function.sgprs, sgprs, target.addressable_sgprs()),
        ] {
            // An index moves an operand only within its own register file. So if the code names no
            // register of a file, its count of zero is exact.
            figure.exact |= ceiling == 0;
            figure.ceiling = (!figure.exact).then(|| ceiling.min(addressable).max(figure.value));
        }
    }

    /// The code addresses that the function takes: those that escape, and those that it computes
    /// but is not seen to call, jump to or load from. Its own labels are left out.
    fn taken(&self, extent: Extent, trace: &Trace) -> Vec<u64> {
        let seen = &trace.seen;
        let slots = &self.layout.image.slots;
        let escaped = seen.escaped.iter().filter_map(|address| {
            let is_meant = seen.computed.contains(address) || self.layout.is_start(*address);
            slots.get(address).or(is_meant.then_some(address))
        });
        let is_label = |address: &u64| {
            trace.continuations.contains(address) && extent.territory().contains(address)
        };
        escaped
            .chain(seen.computed.difference(&seen.consumed))
            .filter(|address| self.layout.is_start(**address) || !is_label(address))
            .copied()
            .collect()
    }

    /// Whether a path that reaches the extent's limit really falls through into the code after it.
    ///
    /// Compiled code is assumed not to, since a compiler never falls through from one function into the next. Such a
    /// path has called a `noreturn` function such as `abort`, or can never be taken.
    fn runs_on(&self, body: &TracedBody) -> bool {
        let CodeWalk {
            extent, decoder, ..
        } = body.walk;
        if !self.layout.is_instruction(extent.limit) {
            return false;
        }
        if extent.declared_end.is_some_and(|end| extent.limit < end) {
            return true;
        }
        let steps = || body.walk.steps.iter().map(|step| &step.instruction);
        let last = body
            .walk
            .backwards_from(extent.limit.wrapping_sub(4))
            .find(|step| step.is_target || step.instruction.op() != Op::Nop);
        let may_stop = |flow| matches!(flow, Flow::Call(_) | Flow::SwapPc | Flow::Trap);
        if last.is_some_and(|last| may_stop(last.instruction.flow())) {
            return false;
        }
        let is_compiled =
            extent.kernel.is_none() && self.layout.has_prologue(decoder, extent.start);
        let is_boundary = self.layout.is_boundary(decoder, extent.limit);
        let has_other_end = || {
            let ends = |flow| may_stop(flow) || matches!(flow, Flow::SetPc | Flow::EndProgram);
            steps().any(|instruction| ends(instruction.flow()))
        };
        match extent.declared_end {
            Some(_) => !(is_compiled || (is_boundary && has_other_end())),
            None => !(is_compiled && is_boundary),
        }
    }

    /// Whether the code that a jump table may lead to needs no more than the instructions that were already decoded.
    fn covers_tables(&self, TracedBody { walk, trace, scan }: &TracedBody) -> bool {
        let extent = walk.extent;
        let has_table = !trace.seen.table_bases.is_empty() && trace.jumps.values().any(|j| j.open);
        if !has_table || extent.is_whole() {
            return true;
        }
        let all = walk
            .decoder
            .scan(self.layout.code(extent.start..extent.limit));
        extent.territory().end == extent.limit
            && registers::combine(*scan, all) == *scan
            && !all.uses.any(Uses::SWAP_PC | Uses::CALL)
    }

    /// For a function of unknown wave size, counts its registers in wave64 too. Lane masks are wider in wave64, and
    /// matrix operands are wider in wave32, so either count may be the larger. Where they differ, the smaller count
    /// becomes the figure's lower bound and the larger its ceiling.
    fn allow_for_either_wave(&self, body: &TracedBody, function: &mut CodeFunction) {
        let other = self.scan(&body.walk, self.layout.decoder(Wave::W64));
        if other.unknown_at.is_some() {
            return;
        }
        let figures = [
            &mut function.vgprs,
            &mut function.agprs,
            &mut function.sgprs,
        ];
        for (figure, count) in figures.into_iter().zip(registers::counts(&other)) {
            if figure.value != count {
                let most = if figure.exact {
                    Some(figure.value)
                } else {
                    figure.ceiling
                };
                *figure = Figure {
                    ceiling: most.map(|most| most.max(count)),
                    ..Figure::at_least(figure.value.min(count), Source::Code)
                };
            }
        }
    }
}
