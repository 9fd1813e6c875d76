//! Finds a function's callees in its instructions, since its resource symbols do not name them all.
//!
//! An operand such as `f@rel32@lo` puts an address into a register, and a call some way further on
//! jumps through a register. Searching backwards from the calls, along branches, copies and spills,
//! finds the operands that they use; if a search ends anywhere else, the call is indirect. The same
//! search from every other use of a register finds the addresses that are taken.

use rustc_hash::{FxHashMap, FxHashSet};

use super::listing::Statement;
use super::operation::{TextOperation, register, results, split_operands};
use super::operation::{is_call, is_jump};
use super::text::split_word;
use crate::effects::FlowStep;
use crate::expression::split_name;
use crate::isa::{File, scalar_bits};
use crate::target::Wave;

/// A bit set of SGPRs. A 64-bit address is tracked by the register that holds its low half.
type SgprSet = u128;
const RETURN_ADDRESS: SgprSet = 1 << 30;
const STACK_POINTER: &str = "s32";
const FRAME_POINTER: &str = "s33";

#[derive(Default)]
pub(super) struct BodyFacts<'a> {
    pub called: Vec<&'a str>,
    /// The functions and data whose address is used for something other than a call.
    pub taken: Vec<&'a str>,
    pub calls_indirectly: bool,
    pub instructions: Vec<FlowStep<TextOperation<'a>>>,
    pub wave: Option<Wave>,
    /// How often the stack pointer is set or advanced by a constant.
    pub constant_stack_moves: usize,
    /// Whether the stack pointer is set in any other way, except by restoring it from the frame pointer.
    pub computes_stack_pointer: bool,
}

/// One lane of a VGPR, to which an SGPR is spilled.
type SpillLane = (u32, u32);

#[derive(Clone, Copy)]
enum AddressHolder {
    Sgprs(SgprSet),
    Lane(SpillLane),
}

#[derive(Clone, Copy)]
enum AddressStep<'a> {
    Label,
    Address(SgprSet, &'a str),
    /// A copy to a set of SGPRs from the SGPRs that start at this index. A load from the GOT counts as a copy.
    Copy(SgprSet, u32),
    Spill(SpillLane, SgprSet),
    Reload(SgprSet, SpillLane),
    /// Any other instruction, with the SGPRs that it writes and the first and last VGPR that it writes.
    Other(SgprSet, Option<(u32, u32)>),
}

/// What a backward search found to be the sources of some values.
#[derive(Default)]
struct Origins {
    /// The indices of the `AddressStep::Address` steps from which a value came.
    addresses: FxHashSet<usize>,
    /// Whether any value is a function argument or is computed.
    others: bool,
    /// Whether the search lost a value, because it was spilled to a VGPR that was itself copied or reloaded.
    lost_spill: bool,
}

struct AddressFlow<'a> {
    steps: Vec<AddressStep<'a>>,
    /// Whether each step can fall through to the next.
    continues: Vec<bool>,
    /// The steps that jump to each label.
    jumps: FxHashMap<usize, Vec<usize>>,
}

/// Analyses one function's statements, `items`, which start with its label. `position` finds a label among them.
pub(super) fn read<'a>(
    items: &[Statement<'a>],
    is_kernel: bool,
    position: impl Fn(&str) -> Option<usize>,
) -> BodyFacts<'a> {
    let mut body = BodyFacts::default();
    let mut flow = AddressFlow {
        steps: Vec::with_capacity(items.len()),
        continues: vec![true; items.len()],
        jumps: FxHashMap::default(),
    };
    let (mut calls, mut uses, mut operands) = (Vec::new(), Vec::new(), Vec::new());
    for (index, item) in items.iter().enumerate() {
        let Statement::Instruction(instruction) = *item else {
            flow.steps.push(AddressStep::Label);
            continue;
        };
        let (mnemonic, rest) = split_word(instruction);
        operands.clear();
        operands.extend(split_operands(rest));
        body.observe(mnemonic, &operands, is_kernel);

        let last = operands.last().copied().unwrap_or_default();
        let named = split_name(last.trim_start_matches('(')).map(|(name, _)| name);
        let inside = named
            .filter(|_| mnemonic.starts_with("s_"))
            .and_then(&position);
        let inside = inside.filter(|_| !last.contains('@'));
        if let Some(label) = inside {
            flow.jumps.entry(label).or_default().push(index);
        }
        let ends = is_jump(mnemonic) || matches!(mnemonic, "s_branch" | "s_endpgm");
        flow.continues[index] = !ends;

        let step = step(mnemonic, &operands, inside.and(named));
        flow.steps.push(step);
        if is_jump(mnemonic) || is_call(mnemonic) && mnemonic.starts_with("s_swap") {
            match lowest(sgprs(last)) {
                0 => body.calls_indirectly = true,
                RETURN_ADDRESS if is_jump(mnemonic) => {}
                through => calls.push((index, AddressHolder::Sgprs(through))),
            }
        } else if is_call(mnemonic) || mnemonic.contains("branch") {
            let recurses = is_call(mnemonic) && inside == Some(0);
            body.called
                .extend(named.filter(|_| inside.is_none() || recurses));
        } else if let AddressStep::Other(..) = step {
            // Comparing a weak function's address with null does not count as taking the address.
            let compares = mnemonic.starts_with("s_cmp") || mnemonic.starts_with("s_bitcmp");
            let sources = operands
                .iter()
                .skip(results(mnemonic) + usize::from(compares));
            let read = sources.fold(0, |all, operand| all | sgprs(operand));
            uses.push((index, AddressHolder::Sgprs(read)));
            body.taken
                .extend(operands.iter().filter_map(|it| address(it)));
        }
    }

    body.instructions = flow_steps(items, &flow.jumps);
    body.sort_addresses(&flow, calls, uses);
    body
}

/// `jumps` maps the index of each label in `items` to the indices of the branches to it.
fn flow_steps<'a>(
    items: &[Statement<'a>],
    jumps: &FxHashMap<usize, Vec<usize>>,
) -> Vec<FlowStep<TextOperation<'a>>> {
    let (mut steps, mut step_of) = (Vec::new(), Vec::new());
    for item in items {
        step_of.push(steps.len());
        if let Statement::Instruction(text) = *item {
            steps.push(FlowStep {
                operation: TextOperation::parse(text),
                is_target: false,
                target: None,
            });
        }
    }
    for (&label, branches) in jumps {
        if let Some(target) = steps.get_mut(step_of[label]) {
            target.is_target = true;
        }
        for &branch in branches {
            steps[step_of[branch]].target = Some(step_of[label]);
        }
    }
    steps
}

impl<'a> BodyFacts<'a> {
    /// Files each address operand under `called`, `taken` or both. `calls` are the registers that
    /// calls jump through, and `uses` those that other instructions read, each with its step.
    fn sort_addresses(
        &mut self,
        flow: &AddressFlow<'a>,
        calls: Vec<(usize, AddressHolder)>,
        uses: Vec<(usize, AddressHolder)>,
    ) {
        let called = flow.search(calls);
        self.calls_indirectly |= called.others || called.lost_spill;
        let used = if called.addresses.is_empty() {
            FxHashSet::default()
        } else {
            flow.search(uses).addresses
        };
        for (index, step) in flow.steps.iter().enumerate() {
            if let AddressStep::Address(_, symbol) = *step {
                let is_called = called.addresses.contains(&index);
                self.called.extend(is_called.then_some(symbol));
                // If the search lost a spilled call target, that target may be any address in the function.
                let is_taken = !is_called || called.lost_spill || used.contains(&index);
                self.taken.extend(is_taken.then_some(symbol));
            }
        }
        for list in [&mut self.called, &mut self.taken] {
            list.sort_unstable();
            list.dedup();
        }
    }

    fn observe(&mut self, mnemonic: &str, operands: &[&str], is_kernel: bool) {
        self.wave = self.wave.or_else(|| wave_of(mnemonic, operands));
        let is_number = |operand: &str| operand.starts_with(|c: char| c.is_ascii_digit());
        let adds = mnemonic.starts_with("s_add");
        match *operands {
            [STACK_POINTER, FRAME_POINTER] if mnemonic == "s_mov_b32" && !is_kernel => {}
            // Adding a negative constant is an epilogue freeing the frame, and is not counted.
            [STACK_POINTER, by] | [STACK_POINTER, STACK_POINTER, by]
                if adds && is_negative(by, mnemonic) => {}
            [STACK_POINTER, by] | [STACK_POINTER, STACK_POINTER, by] if is_number(by) => {
                self.constant_stack_moves += 1;
            }
            [STACK_POINTER, ..] => self.computes_stack_pointer = true,
            _ => {}
        }
    }
}

/// Infers the wave size from one instruction. A lane mask has a bit for each lane, so its width gives the size:
/// `v_cmp_eq_u32 vcc_lo, ...` is wave32. An instruction that suits both sizes gives `None`.
fn wave_of(mnemonic: &str, operands: &[&str]) -> Option<Wave> {
    let mask = match *operands {
        [mask, _, _] if mnemonic.starts_with("v_cmp_") => mask,
        [_, _, _, mask] if mnemonic.starts_with("v_cndmask_") => mask,
        [_, carry, _, _, ..] if results(mnemonic) == 2 => carry,
        // Arithmetic on `exec_lo` means wave32. A move does not: wave64 code may set each half of EXEC to a constant.
        ["exec_lo", _, _] if mnemonic.starts_with("s_") => return Some(Wave::W32),
        ["exec", ..] if mnemonic.starts_with("s_") => return Some(Wave::W64),
        _ if mnemonic.starts_with("v_dual_") => return Some(Wave::W32),
        _ if mnemonic.ends_with("saveexec_b32") => return Some(Wave::W32),
        _ if mnemonic.ends_with("saveexec_b64") => return Some(Wave::W64),
        _ => return None,
    };
    let mask = register(mask).filter(|it| it.file != File::Vgpr)?;
    Some(if mask.count == 1 {
        Wave::W32
    } else {
        Wave::W64
    })
}

/// LLVM prints a negative constant as unsigned hex, so test the sign bit of the instruction's immediate field.
fn is_negative(number: &str, mnemonic: &str) -> bool {
    let sign_bit = if mnemonic.starts_with("s_addk") {
        15
    } else {
        31
    };
    let bits = number
        .strip_prefix("0x")
        .and_then(|hex| u32::from_str_radix(hex, 16).ok());
    number.starts_with('-') || bits.is_some_and(|bits| bits >> sign_bit != 0)
}

/// How one instruction moves addresses. `label` is the local label whose address it computes, as in a long branch.
fn step<'a>(mnemonic: &str, operands: &[&'a str], label: Option<&'a str>) -> AddressStep<'a> {
    let first = operands.first().copied().unwrap_or_default();
    if results(mnemonic) == 0 || is_jump(mnemonic) {
        return AddressStep::Other(0, None);
    }
    let results = operands.iter().take(results(mnemonic));
    let written = results.fold(0, |all, operand| all | sgprs(operand));
    let symbol = operands.last().and_then(|last| address(last)).or(label);
    if let Some(symbol) = symbol.filter(|_| written != 0) {
        return AddressStep::Address(written, symbol);
    }
    let lane = |vgpr, lane: &str| Some((vgprs(vgpr)?.0, lane.parse().ok()?));
    let from = |operand| Some(sgprs(operand).trailing_zeros()).filter(|&it| it < SgprSet::BITS);
    let known = match (mnemonic, operands) {
        ("s_mov_b32" | "s_mov_b64", &[_, source]) => {
            from(source).map(|it| AddressStep::Copy(written, it))
        }
        ("s_load_dwordx2" | "s_load_b64", &[_, base, offset])
            if matches!(split_word(offset).0, "0" | "0x0") =>
        {
            from(base).map(|it| AddressStep::Copy(written, it))
        }
        ("v_writelane_b32", &[vgpr, source, index]) => {
            lane(vgpr, index).map(|lane| AddressStep::Spill(lane, sgprs(source)))
        }
        ("v_readlane_b32", &[_, vgpr, index]) => {
            lane(vgpr, index).map(|lane| AddressStep::Reload(written, lane))
        }
        _ => None,
    };
    known.unwrap_or(AddressStep::Other(written, vgprs(first)))
}

/// The symbol of an operand that gives an address, or its low half.
fn address(operand: &str) -> Option<&str> {
    let (name, rest) = split_name(operand.trim_start_matches('('))?;
    (rest.starts_with('@') && !rest.contains("@hi")).then_some(name)
}

/// The first and last register of `v4` or `v[4:5]`.
fn vgprs(operand: &str) -> Option<(u32, u32)> {
    let named = register(operand).filter(|it| it.file == File::Vgpr)?;
    Some((named.first.into(), u32::from(named.end()) - 1))
}

fn sgprs(operand: &str) -> SgprSet {
    scalar_bits(register(operand))
}

fn lowest(set: SgprSet) -> SgprSet {
    set & set.wrapping_neg()
}

impl AddressFlow<'_> {
    /// Searches backwards for the origins of some values. Each of `pending` is a step's index, and
    /// where a value is held just before that step.
    fn search(&self, mut pending: Vec<(usize, AddressHolder)>) -> Origins {
        let mut origins = Origins::default();
        let mut seen_sgprs = vec![
            0;
            if pending.is_empty() {
                0
            } else {
                self.steps.len()
            }
        ];
        let mut seen_lanes = FxHashSet::default();
        while let Some((index, mut place)) = pending.pop() {
            let is_new = match &mut place {
                AddressHolder::Lane(lane) => seen_lanes.insert((index, *lane)),
                AddressHolder::Sgprs(set) => {
                    *set &= !seen_sgprs[index];
                    seen_sgprs[index] |= *set;
                    *set != 0
                }
            };
            if !is_new {
                continue;
            }
            origins.others |= index == 0;
            let previous = index.checked_sub(1).filter(|&it| self.continues[it]);
            let jumps = self.jumps.get(&index).into_iter().flatten().copied();
            for at in previous.into_iter().chain(jumps) {
                let mut follow = |place| pending.push((at, place));
                match (self.steps[at], place) {
                    (AddressStep::Address(to, _), AddressHolder::Sgprs(set)) if set & to != 0 => {
                        origins.addresses.insert(at);
                        follow(AddressHolder::Sgprs(set & !to));
                    }
                    (AddressStep::Copy(to, from), AddressHolder::Sgprs(set)) if set & to != 0 => {
                        follow(AddressHolder::Sgprs(
                            set & !to | (set & to) >> to.trailing_zeros() << from,
                        ));
                    }
                    (AddressStep::Reload(to, lane), AddressHolder::Sgprs(set)) if set & to != 0 => {
                        follow(AddressHolder::Sgprs(set & !to));
                        follow(AddressHolder::Lane(lane));
                    }
                    (AddressStep::Spill(to, from), AddressHolder::Lane(lane)) if to == lane => {
                        origins.others |= from == 0;
                        follow(AddressHolder::Sgprs(from));
                    }
                    (AddressStep::Other(to, _), AddressHolder::Sgprs(set)) => {
                        origins.others |= set & to != 0;
                        follow(AddressHolder::Sgprs(set & !to));
                    }
                    (
                        AddressStep::Other(_, Some((first, last))),
                        AddressHolder::Lane((vgpr, _)),
                    ) if (first..=last).contains(&vgpr) => {
                        origins.lost_spill = true;
                    }
                    _ => follow(place),
                }
            }
        }
        origins
    }
}
