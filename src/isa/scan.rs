//! Sums up a function without building its instructions.

use std::hint::cold_path;
use std::ops::Range;

use super::effect::{Effect, Total};
use super::field::Window;
use super::instruction::{self, Instruction, VgprMsb};
use super::landings::Landings;
use super::op::{Flow, Op};
use super::recipe::Places;
use super::scanner::{Scanner, starting_before};
use super::usage::{Scan, Uses};

/// The most bytes in an instruction that the scan's inner loop handles: three words, and a literal.
const LONGEST_REGULAR: usize = 16;

/// A scan, with the extra results that let a kernel be analysed without following its control flow.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct KernelScan {
    pub(crate) scan: Scan,
    /// Whether every branch lands on an instruction of the code, and no path runs off its end.
    pub(crate) is_closed: bool,
    /// The offsets of the instructions whose opcode has one of the `Uses` flags that the caller asked to find.
    pub(crate) found: Vec<usize>,
}

#[derive(Default)]
struct Sum {
    total: Total,
    low_sgprs_written: u32,
    /// Where instructions start and where branches go. Empty unless a kernel is being scanned.
    landings: Landings,
    /// The offset just past the last unconditional branch or `s_endpgm`.
    last_stop: usize,
    /// The flags to look for: the offset of each instruction whose opcode has one of them is added to `found`.
    sought: Uses,
    found: Vec<usize>,
}

impl Sum {
    /// Records a branch or `s_endpgm`. `end` is the offset after it, from which a branch's `displacement` counts.
    fn turn(&mut self, op: Op, end: usize, displacement: i64) {
        if op != Op::EndProgram {
            let target = end.wrapping_add_signed(displacement as isize);
            self.landings.marker().target(target);
        }
        if op != Op::BranchIf {
            self.last_stop = end;
        }
    }

    fn meet(&mut self, uses: Uses, offset: usize) {
        if uses.any(self.sought) {
            self.found.push(offset);
        }
    }

    fn add(&mut self, instruction: &Instruction, offset: usize) {
        let uses = instruction.row().uses;
        self.meet(uses, offset);
        self.total.add(Total::of(uses.into()));
        self.low_sgprs_written |= instruction.footprint().writes as u32;
        for field in &instruction.row().form.fields {
            if let Some(operand) = instruction.resolve(field) {
                self.total
                    .add_effect(Effect::of(field, Some(operand.value)));
            }
        }
        if uses.any(Uses::BRANCH_OR_END) {
            let displacement = match instruction.flow() {
                Flow::Branch(by) | Flow::BranchIf(by) => by,
                _ => 0,
            };
            self.turn(instruction.op(), offset + instruction.len(), displacement);
        }
    }
}

impl Scanner {
    pub(super) fn scan(&self, code: &[u8]) -> Scan {
        self.sum_up::<true, false>(code, &mut Sum::default())
    }

    /// Scans a kernel. With `FAST` off, only the ordinary decoder is used, which gives tests a reference.
    pub(super) fn scan_kernel<const FAST: bool>(&self, code: &[u8], sought: Uses) -> KernelScan {
        let mut sum = Sum {
            landings: Landings::new(code),
            sought,
            ..Sum::default()
        };
        let scan = self.sum_up::<FAST, true>(code, &mut sum);
        KernelScan {
            scan,
            is_closed: sum.last_stop == scan.code_size && sum.landings.are_within(scan.code_size),
            found: sum.found,
        }
    }

    fn sum_up<const FAST: bool, const KERNEL: bool>(&self, code: &[u8], sum: &mut Sum) -> Scan {
        let end = without_padding(code);
        let mut msb = VgprMsb::default();
        let mut offset = 0;
        let mut unknown_at = None;
        while offset < end {
            sum.landings.marker().start(offset);
            let may_look_up = FAST && msb == VgprMsb::default();
            if may_look_up {
                // Keep the last instruction out of the hot loop, which does not update `last_stop`.
                let end = end.saturating_sub(LONGEST_REGULAR);
                offset = self.add_regular::<KERNEL>(code, offset..end, sum);
            }
            let rest = &code[offset..];
            // Skip zero words, which fill gaps. As an instruction they are illegal on every processor.
            if rest.starts_with(&[0; 4]) {
                offset += 4 * rest
                    .as_chunks()
                    .0
                    .iter()
                    .take_while(|&&word| word == [0; 4])
                    .count();
                continue;
            }
            if may_look_up && let Some(length) = self.add_usual(rest, offset, sum) {
                offset += length;
                continue;
            }
            let Ok(instruction) = Instruction::decode(self.table, rest) else {
                unknown_at = Some(offset);
                break;
            };
            let instruction = instruction.with_vgpr_msb(msb);
            sum.add(&instruction, offset);
            let stays = matches!(
                instruction.flow(),
                Flow::Next | Flow::Trap | Flow::EndProgram
            );
            let untold = Uses::UNTOLD_VGPRS.when(!stays && msb != VgprMsb::default());
            sum.total.add(Total::of(untold.into()));
            msb = instruction.next_vgpr_msb();
            offset += instruction.len();
        }
        let [vgprs, agprs, sgprs] = sum.total.counts();
        Scan {
            vgprs,
            agprs,
            sgprs,
            uses: Uses(
                sum.total.uses().0 & !(Uses::SIGNALS | Uses::BRANCH_OR_END | Uses::NOTABLE).0,
            ),
            low_sgprs_written: sum.low_sgprs_written,
            code_size: offset.max(end),
            unknown_at,
        }
    }

    /// Adds one instruction that the lookups can decode, and returns its length.
    fn add_usual(&self, code: &[u8], offset: usize, sum: &mut Sum) -> Option<usize> {
        let window = &instruction::window(code);
        let usual = self.usual(window)?;
        let length = Some(usual.length).filter(|&length| length <= code.len())?;
        sum.total.add(usual.total);
        sum.meet(usual.recipe.uses, offset);
        sum.low_sgprs_written |= usual.recipe.low_sgprs_in(usual.places);
        if usual.recipe.uses.any(Uses::BRANCH_OR_END) {
            sum.turn(
                usual.recipe.row?.opcode.op,
                offset + length,
                displacement(window),
            );
        }
        Some(length)
    }

    /// The hot loop. Returns the offset of the first instruction that it does not deal with.
    #[inline(never)]
    fn add_regular<const KERNEL: bool>(
        &self,
        code: &[u8],
        starts: Range<usize>,
        sum: &mut Sum,
    ) -> usize {
        let code = starting_before(code, starts.end);
        let Some(mut rest) = code.get(starts.start..) else {
            return starts.start;
        };
        let (made, sought, mut landings) = (self.made_so_far(), sum.sought, sum.landings.marker());
        let (mut all, mut low_sgprs_written) = (sum.total, sum.low_sgprs_written);
        // Fetch the next recipe before this instruction's lookups, so that the CPU can overlap the two.
        let mut next = made.likely_at(rest);
        while let Some(likely) = next
            && let Some(window) = rest.first_chunk()
            && !(KERNEL && likely.recipe.uses.any(sought))
        {
            let mut after = &rest[likely.usual_length % size_of::<Window>()..];
            next = made.likely_at(after);
            let mut places = Places::default();
            let total = likely.recipe.total(window, &mut places);
            if total.signals() != Uses::default() {
                cold_path();
                if total.signals() != Uses::LONGER {
                    break;
                }
                after = &after[4..];
                next = made.likely_at(after);
            }
            all.add(total);
            low_sgprs_written |= likely.recipe.low_sgprs_written(places[0]);
            rest = after;
            if KERNEL {
                let end = code.len() - rest.len();
                let target = end.wrapping_add_signed(displacement(window) as isize);
                landings.start(end);
                landings.target(likely.recipe.if_branch(target));
            }
        }
        (sum.total, sum.low_sgprs_written) = (all, low_sgprs_written);
        code.len() - rest.len()
    }
}

/// A branch's displacement in bytes. Every branch holds it, as a count of words, in its first 16 bits.
fn displacement(window: &Window) -> i64 {
    4 * i64::from(i16::from_le_bytes([window[0], window[1]]))
}

/// Where the last word that is not padding ends. The last instruction may reach further.
fn without_padding(code: &[u8]) -> usize {
    const S_NOP: u32 = 0xbf80_0000;
    const S_CODE_END: u32 = 0xbf9f_0000;
    let (words, rest) = code.as_chunks();
    if rest.iter().any(|&byte| byte != 0) {
        return code.len();
    }
    let is_code = |word: &[u8; 4]| !matches!(u32::from_le_bytes(*word), 0 | S_NOP | S_CODE_END);
    words
        .iter()
        .rposition(is_code)
        .map_or(0, |last| 4 * last + 4)
}
