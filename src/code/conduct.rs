//! What a function asks of its kernel besides registers and stack, and how it calls through pointers.

use super::frame::StackEvent;
use super::function::TracedBody;
use super::registers::{FRAME_POINTER, STACK_POINTER};
use super::walk::{CodeWalk, WalkStep};
use super::{BarrierUse, lds};
use crate::isa::{File, Flow, Instruction, Op, Register, Slot, Uses, Value};
use crate::program::modes::ScratchEvidence;
use crate::program::{HiddenReads, LdsTrap, Modes};

/// `MSG_INTERRUPT`, with which a hostcall wakes the host.
const INTERRUPT: Value = Value::Integer(1);
/// `hwreg(HW_REG_MODE, 4, 2)`: the field for 32-bit denormals.
const DENORMALS_32_FIELD: Value = Value::Integer(1 | 4 << 6 | 1 << 11);
/// The loop around a call through a pointer that differs between lanes is no longer than this.
const LONGEST_LANE_LOOP: usize = 512;

#[derive(Debug, Default)]
pub(crate) struct Conduct {
    /// The modes that its code shows it was compiled for.
    pub assumes: Modes,
    /// The modes on which its code depends, whichever way they were set when it was compiled.
    pub depends_on: Modes,
    pub hidden_reads: HiddenReads,
    /// Whether it has an `s_trap`.
    pub traps: bool,
    pub lds_trap: LdsTrap,
    /// Whether it calls without raising the stack pointer, which shows that its compiler knew of no call.
    pub calls_unawares: bool,
    pub indirect_sites: IndirectSites,
    pub barriers: BarrierUse,
}

/// How many of a function's instructions call through a pointer.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct IndirectSites {
    /// Those in the loop over lanes that a compiler puts around a divergent call.
    pub compiled: usize,
    /// The rest, which look the same whether a compiler or inline assembly made them.
    pub others: usize,
}

impl Conduct {
    /// `is_compiled_callee` says that it follows the calling convention.
    pub(super) fn of(body: &TracedBody, is_compiled_callee: bool) -> Self {
        let TracedBody { walk, trace, .. } = body;
        let mut conduct = Self {
            hidden_reads: trace.seen.hidden_reads,
            indirect_sites: indirect_sites(body),
            ..Self::default()
        };
        if walk.layout.image.has_link_time_variables {
            conduct.barriers = BarrierUse::of(walk);
        }
        if walk.extent.kernel.is_some() && trace.jumps.is_empty() {
            return conduct;
        }
        let mut restored_denormals = None;
        for instruction in walk.notable().map(|step| &step.instruction) {
            let mnemonic = instruction.mnemonic();
            conduct.traps |= instruction.op() == Op::Trap;
            conduct.hidden_reads.interrupts_host |=
                mnemonic == "s_sendmsg" && instruction.value(Slot::Imm) == Some(INTERRUPT);
            restored_denormals = denormals_set_by(instruction).or(restored_denormals);
        }
        if !is_compiled_callee {
            return conduct;
        }
        conduct.depends_on = Modes::bearing_on_code(body.scan.uses);
        let raises_stack = trace
            .stack_events()
            .any(|event| matches!(event, StackEvent::Set(_) | StackEvent::Grown));
        conduct.calls_unawares = trace.calls_by_convention && !raises_stack;
        conduct.lds_trap = lds::trap_for_variable(walk, conduct.traps);
        // A division turns denormals on for a moment, and then restores the mode that it was
        // compiled for. So if the last setting is "off", the function was compiled with them off.
        if restored_denormals == Some(0) {
            conduct.assumes = Modes::of_denormals_32(0);
        }
        if trace.seen.reads_stack_pointer {
            conduct.depends_on = conduct.depends_on | Modes::SCRATCH_ACCESS;
        }
        conduct.assumes = conduct.assumes | scratch_access(body);
        conduct
    }
}

/// Which way of reaching scratch the function was compiled for, if its code shows that.
fn scratch_access(TracedBody { walk, trace, scan }: &TracedBody) -> Modes {
    if walk.layout.image.target.architected_flat_scratch() {
        return Modes::NONE;
    }
    // These searches are slow, and tell nothing where an access shows the way.
    let is_open = trace.seen.reads_stack_pointer
        && !scan.uses.any(Uses::SCRATCH)
        && !trace.seen.uses_scratch_buffer;
    let instructions = || {
        walk.by_address()
            .take_while(|_| is_open)
            .map(|step| step.instruction)
    };
    let mut shifts = instructions()
        .filter(|instruction| {
            let mut values = instruction.operands().map(|operand| operand.value);
            instruction.mnemonic().contains("_lsh")
                && values.any(|value| matches!(value, Value::Integer(5 | 6)))
        })
        .peekable();
    let is_stack = |(register, _): (Register, _)| {
        register.file == File::Sgpr && [STACK_POINTER, FRAME_POINTER].contains(&register.first)
    };
    let mut events = trace.stack_events();
    let evidence = ScratchEvidence {
        has_scratch_instruction: scan.uses.any(Uses::SCRATCH),
        makes_flat_pointer: instructions().any(|instruction| {
            instruction
                .operands()
                .any(|operand| operand.value == Value::PRIVATE_BASE)
        }),
        has_buffer_access: scan.uses.any(Uses::BUFFER),
        uses_scratch_buffer: trace.seen.uses_scratch_buffer,
        uses_stack: trace.seen.reads_stack_pointer,
        has_alloca: events
            .any(|event| matches!(event, StackEvent::Grown | StackEvent::Overwritten)),
        shifts_by_wave_size: shifts.peek().is_some(),
        scales_stack_pointer: shifts
            .any(|shift| shift.mnemonic().contains("_lshr") && shift.registers().any(is_stack)),
    };
    evidence.assumes()
}

/// The setting for 32-bit denormals that an instruction makes.
fn denormals_set_by(instruction: &Instruction) -> Option<u32> {
    let value = match instruction.mnemonic() {
        "s_denorm_mode" => instruction.value(Slot::Imm)?,
        "s_setreg_imm32_b32" if instruction.value(Slot::Imm) == Some(DENORMALS_32_FIELD) => {
            instruction.value(Slot::Literal)?
        }
        _ => return None,
    };
    Some(value.as_u32()? & 3)
}

fn indirect_sites(TracedBody { walk, trace, .. }: &TracedBody) -> IndirectSites {
    let mut sites = IndirectSites::default();
    let open = trace
        .jumps
        .iter()
        .filter(|(_, jump)| jump.indirect || jump.through_entry.is_some());
    for index in open.filter_map(|(&address, _)| walk.index(address)) {
        if is_in_lane_loop(walk, index) {
            sites.compiled += 1;
        } else {
            sites.others += 1;
        }
    }
    sites
}

/// Whether step `call` is in the loop that a compiler puts around a divergent call. That loop takes
/// one lane's pointer, narrows EXEC to the lanes that have the same one, calls it, and branches
/// back while lanes are left.
fn is_in_lane_loop(walk: &CodeWalk, call: usize) -> bool {
    let goes_on = |step: &WalkStep| step.instruction.flow() == Flow::Next;
    let before = walk
        .backwards_from(walk.steps[call].address)
        .skip(1)
        .take(LONGEST_LANE_LOOP)
        .take_while(goes_on);
    let narrows = |step: &WalkStep| {
        step.instruction.op() == Op::SaveExec || step.instruction.mnemonic().starts_with("v_cmpx")
    };
    let after = walk.steps[call + 1..]
        .iter()
        .flat_map(|step| walk.unfold(step));
    let mut after = after.take(LONGEST_LANE_LOOP);
    let takes_a_lane = before
        .skip_while(|step| !narrows(step))
        .any(|step| step.instruction.op() == Op::ReadFirstLane);
    takes_a_lane
        && after.find(|step| !goes_on(step)).is_some_and(|step| {
            step.instruction.mnemonic() == "s_cbranch_execnz"
                && matches!(step.instruction.flow(), Flow::BranchIf(..0))
        })
}
