//! Sums up a function without building its instructions.
//!
//! What one operand adds to the sum depends only on its field's bits, so it is worked out ahead
//! for every value of every kind of field. An instruction then costs a few table lookups and no
//! branch on what they hold. Whatever is unusual goes through the ordinary decoder.

use rustc_hash::FxHashMap;

use super::field::{Field, Kind, Width, Window};
use super::instruction::{self, Instruction, VgprMsb};
use super::op::{Flow, Op};
use super::operand::{File, Slot, Value};
use super::table::{Form, Table};

/// What a function's code uses. No count exceeds what its instructions name.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Scan {
    /// One more than the highest VGPR; 0 if there is none.
    pub(crate) vgprs: u32,
    pub(crate) agprs: u32,
    /// Likewise for the numbered SGPRs, which leave out VCC, flat scratch and the XNACK mask.
    pub(crate) sgprs: u32,
    pub(crate) uses: Uses,
    /// The bytes of code, without the padding after it.
    pub(crate) code_size: usize,
    /// Where the scan had to stop, at an unknown or cut-off encoding.
    pub(crate) unknown_at: Option<usize>,
}

impl Scan {
    /// Whether the code may reach VGPRs or AGPRs above the counts.
    pub(crate) fn vgprs_are_lower_bound(&self) -> bool {
        self.unknown_at.is_some() || self.uses.any(Uses::RELATIVE_VGPR | Uses::UNTOLD_VGPRS)
    }

    pub(crate) fn sgprs_are_lower_bound(&self) -> bool {
        self.unknown_at.is_some() || self.uses.any(Uses::RELATIVE_SGPR)
    }

    /// The wave size that the code's changes to EXEC show; `None` if they show neither or both.
    pub(crate) fn wave64(&self) -> Option<bool> {
        // Wave64 code may set the two halves one after the other.
        let low_half_alone = self.uses.any(Uses::SETS_EXEC_LO) && !self.uses.any(Uses::EXEC_HI);
        let wave32 = low_half_alone || self.uses.any(Uses::WAVE32);
        let wave64 = self.uses.any(Uses::WAVE64);
        (wave32 != wave64).then_some(wave64)
    }
}

/// A set of things that code does.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Uses(u32);

impl Uses {
    // The first 16 can follow from an operand, and fit an `Effect`.
    pub(crate) const VCC: Self = Self(1 << 0);
    /// Names the `flat_scratch` register. `SCRATCH` and `FLAT` use it without naming it.
    pub(crate) const FLAT_SCRATCH: Self = Self(1 << 1);
    pub(crate) const XNACK_MASK: Self = Self(1 << 2);
    /// A buffer access through `s[0:3]`, where a callee is given its scratch descriptor.
    pub(crate) const BUFFER_S0: Self = Self(1 << 3);
    /// Names `s32`, which in a callee is the stack pointer.
    pub(crate) const S32: Self = Self(1 << 4);
    const SETS_EXEC_LO: Self = Self(1 << 5);
    const EXEC_HI: Self = Self(1 << 6);
    const WAVE64: Self = Self(1 << 7);
    const WAVE32: Self = Self(1 << 8);
    const LITERAL: Self = Self(1 << 9);
    /// Must go through the ordinary decoder.
    const UNUSUAL: Self = Self(1 << 10);

    pub(crate) const GET_PC: Self = Self(1 << 16);
    pub(crate) const SWAP_PC: Self = Self(1 << 17);
    pub(crate) const SET_PC: Self = Self(1 << 18);
    /// `s_call_b64`
    pub(crate) const CALL: Self = Self(1 << 19);
    /// `s_add_pc_i64`, or an [`Op::OtherJump`].
    pub(crate) const OTHER_JUMP: Self = Self(1 << 20);
    /// A `scratch_*` instruction.
    pub(crate) const SCRATCH: Self = Self(1 << 21);
    /// Any buffer access. Only its descriptor tells whether it goes to scratch.
    pub(crate) const BUFFER: Self = Self(1 << 22);
    /// A `flat_*` access.
    pub(crate) const FLAT: Self = Self(1 << 23);
    /// See [`Instruction::addresses_lds`].
    pub(crate) const LDS: Self = Self(1 << 24);
    pub(crate) const RELATIVE_VGPR: Self = Self(1 << 25);
    pub(crate) const RELATIVE_SGPR: Self = Self(1 << 26);
    /// An open-ended image address, or a jump that carries an `s_set_vgpr_msb` state along.
    const UNTOLD_VGPRS: Self = Self(1 << 27);
    pub(crate) const MATRIX: Self = Self(1 << 28);

    /// Whether the two sets have a member in common.
    pub(crate) fn any(self, of: Self) -> bool {
        self.0 & of.0 != 0
    }

    fn when(self, condition: bool) -> Self {
        if condition { self } else { Self(0) }
    }

    fn of_opcode(op: Op, form: &Form, fields: &[Field]) -> Self {
        let is_64_bit = || matches!(fields.first().map(|dst| dst.width), Some(Width::Fixed(2)));
        let own = match op {
            Op::GetPc => Self::GET_PC,
            Op::SwapPc => Self::SWAP_PC,
            Op::SetPc => Self::SET_PC,
            Op::Call => Self::CALL,
            Op::AddPc | Op::OtherJump => Self::OTHER_JUMP,
            Op::Scratch => Self::SCRATCH,
            Op::Buffer => Self::BUFFER,
            Op::Flat => Self::FLAT,
            Op::RelativeVgpr => Self::RELATIVE_VGPR,
            Op::RelativeSgpr => Self::RELATIVE_SGPR,
            Op::Matrix => Self::MATRIX,
            Op::SaveExec if is_64_bit() => Self::WAVE64,
            Op::SaveExec | Op::Dual => Self::WAVE32,
            Op::SetVgprMsb => Self::UNUSUAL,
            _ => Self(0),
        };
        own | Self::LDS.when(form.addresses_lds) | Self::UNTOLD_VGPRS.when(form.open_ended)
    }
}

impl std::ops::BitOr for Uses {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

/// What one operand adds: the ends of its VGPRs, AGPRs and SGPRs, then its `Uses`.
/// The lanes are signed because that is the maximum which every x86-64 has an instruction for.
#[derive(Clone, Copy, Default)]
#[repr(align(8))]
struct Effect([i16; 4]);

impl Effect {
    fn of(slot: Slot, writes: bool, value: Option<Value>) -> Self {
        let only = |uses: Uses| Self([0, 0, 0, uses.0 as i16]);
        let register = match value {
            Some(Value::Register(register)) => register,
            Some(Value::Literal32(_)) => return only(Uses::LITERAL),
            Some(Value::Literal64(_)) | None => return only(Uses::UNUSUAL),
            Some(_) => return Self::default(),
        };
        let end = register.end().cast_signed();
        match (register.file, register.first, register.count) {
            (File::Vgpr, ..) => Self([end, 0, 0, 0]),
            (File::Agpr, ..) => Self([0, end, 0, 0]),
            (File::Sgpr, first, _) => {
                let uses = Uses::BUFFER_S0.when(slot == Slot::Rsrc && end == 4 && first == 0)
                    | Uses::S32.when(register.indices().contains(&32));
                Self([0, 0, end, uses.0 as i16])
            }
            (File::Vcc, ..) => only(Uses::VCC),
            _ if slot == Slot::Implicit => Self::default(),
            (File::FlatScratch, ..) => only(Uses::FLAT_SCRATCH),
            (File::XnackMask, ..) => only(Uses::XNACK_MASK),
            (File::Exec, 0, 1) => only(Uses::SETS_EXEC_LO.when(writes)),
            (File::Exec, 0, _) => only(Uses::WAVE64.when(writes)),
            (File::Exec, ..) => only(Uses::EXEC_HI),
            _ => Self::default(),
        }
    }

    fn uses(self) -> Uses {
        Uses(self.0[3].cast_unsigned().into())
    }

    fn max(self, other: Self) -> Self {
        Self(std::array::from_fn(|lane| self.0[lane].max(other.0[lane])))
    }
}

/// Whether writing EXEC through this field shows the wave size. A vector instruction's mask is
/// as wide as the decoder was told, so it shows nothing.
fn sets_mask(field: &Field) -> bool {
    field.access.writes() && field.shift == 16
}

/// Where a field is, and where the effects of its values start. The default has no effect.
#[derive(Clone, Copy, Default)]
struct Probe {
    byte: u8,
    shift: u8,
    mask: u16,
    effects: u16,
}

const PROBES: usize = 4;

/// A table row, laid out for scanning.
#[derive(Clone, Copy, Default)]
struct Recipe {
    mask: u128,
    value: u128,
    probes: [Probe; PROBES],
    uses: Uses,
    length: u8,
    /// For the few forms with more fields: an index into `Scanner::more_probes`, or 0.
    more: u16,
}

pub(super) struct Scanner {
    table: &'static Table,
    recipes: Vec<Recipe>,
    more_probes: Vec<[Probe; PROBES]>,
    effects: Vec<Effect>,
}

#[derive(Default)]
struct Sum {
    ends: Effect,
    uses: Uses,
}

impl Scanner {
    pub(super) fn new(table: &'static Table) -> Self {
        let mut scanner = Self {
            table,
            recipes: Vec::new(),
            more_probes: vec![Default::default()],
            effects: vec![Effect::default()],
        };
        let mut known = FxHashMap::default();
        let forms = table.forms.iter();
        let by_form: Vec<_> = forms.map(|form| scanner.recipe(form, &mut known)).collect();
        let recipes = table.rows.iter().map(|row| {
            let (form, recipe) = (table.form(row), by_form[usize::from(row.form)]);
            let own = Uses::of_opcode(table.opcode(row).op, form, table.fields(form));
            Recipe {
                value: row.value,
                uses: recipe.uses | own,
                ..recipe
            }
        });
        scanner.recipes = recipes.collect();
        scanner
    }

    fn recipe(&mut self, form: &Form, known: &mut FxHashMap<(Kind, [u8; 8]), u16>) -> Recipe {
        let table = self.table;
        let mut uses = Uses::default();
        let mut probes = [[Probe::default(); PROBES]; 2];
        let mut free = probes.as_flattened_mut().iter_mut();
        for field in table.fields(form) {
            let Width::Fixed(count) = field.width else {
                uses = uses | Uses::UNUSUAL;
                continue;
            };
            let effect = |raw| {
                let value = field.value(raw, count, &table.codes);
                Effect::of(field.slot, sets_mask(field), value)
            };
            if field.bits == 0 {
                uses = uses | effect(0).uses();
            } else if !matches!(field.kind, Kind::Signed | Kind::Unsigned) {
                let Some(probe) = free.next() else {
                    uses = uses | Uses::UNUSUAL;
                    continue;
                };
                let [writes, literal, mask, rsrc] = [
                    field.access.writes(),
                    field.takes_literal,
                    sets_mask(field),
                    field.slot == Slot::Rsrc,
                ]
                .map(u8::from);
                let key = [
                    field.bits,
                    field.scale,
                    field.base,
                    count,
                    writes,
                    literal,
                    mask,
                    rsrc,
                ];
                let effects = *known.entry((field.kind, key)).or_insert_with(|| {
                    let start = self.effects.len() as u16;
                    self.effects.extend((0..1 << field.bits).map(effect));
                    start
                });
                *probe = Probe {
                    byte: field.shift / 8,
                    shift: field.shift % 8,
                    mask: (1 << field.bits) - 1,
                    effects,
                };
            }
        }
        let mut more = 0;
        if probes[1][0].mask != 0 {
            more = self.more_probes.len() as u16;
            self.more_probes.push(probes[1]);
        }
        Recipe {
            mask: form.mask,
            value: 0,
            probes: probes[0],
            uses,
            length: form.length,
            more,
        }
    }

    pub(super) fn scan(&self, code: &[u8]) -> Scan {
        self.sum_up::<true>(code)
    }

    /// The same through the ordinary decoder alone.
    #[cfg(any(test, fuzzing))]
    pub(super) fn scan_slowly(&self, code: &[u8]) -> Scan {
        self.sum_up::<false>(code)
    }

    fn sum_up<const FAST: bool>(&self, code: &[u8]) -> Scan {
        let end = without_padding(code);
        let mut sum = Sum::default();
        let mut msb = VgprMsb::default();
        let mut offset = 0;
        let mut unknown_at = None;
        while offset < end {
            if FAST && msb == VgprMsb::default() {
                offset = self.add_usual(code, offset, end, &mut sum);
                if offset >= end {
                    break;
                }
            }
            if code[offset..].starts_with(&[0; 4]) {
                offset += 4;
                continue;
            }
            let Ok(instruction) = Instruction::decode(self.table, &code[offset..]) else {
                unknown_at = Some(offset);
                break;
            };
            let instruction = instruction.with_vgpr_msb(msb);
            self.add(&instruction, &mut sum);
            let jumps = !matches!(
                instruction.flow(),
                Flow::Next | Flow::Trap | Flow::EndProgram
            );
            sum.uses = sum.uses | Uses::UNTOLD_VGPRS.when(jumps && msb != VgprMsb::default());
            msb = instruction.next_vgpr_msb();
            offset += instruction.len();
        }
        let [vgprs, agprs, sgprs, _] = sum.ends.0.map(|end| end.cast_unsigned().into());
        Scan {
            vgprs,
            agprs,
            sgprs,
            uses: Uses(sum.uses.0 & !(Uses::LITERAL | Uses::UNUSUAL).0),
            code_size: offset.max(end),
            unknown_at,
        }
    }

    fn add(&self, instruction: &Instruction, sum: &mut Sum) {
        let form = instruction.form();
        let fields = self.table.fields(form);
        sum.uses = sum.uses | Uses::of_opcode(instruction.op(), form, fields);
        for field in fields {
            if let Some(operand) = instruction.resolve(field) {
                let effect = Effect::of(field.slot, sets_mask(field), Some(operand.value));
                sum.ends = sum.ends.max(effect);
                sum.uses = sum.uses | effect.uses();
            }
        }
    }

    /// The hot loop. Returns the offset of the first instruction that it leaves to the decoder.
    fn add_usual(&self, code: &[u8], mut offset: usize, end: usize, sum: &mut Sum) -> usize {
        let Sum { mut ends, mut uses } = *sum;
        'code: while offset < end {
            let Some(window) = code[offset..].first_chunk() else {
                break;
            };
            let bits = instruction::leading_bits(window);
            let word = bits as u32;
            if word == 0 {
                break;
            }
            let group = self.table.group(word);
            let key = group.key(word);
            let rows = self.table.starts[key].into()..self.table.starts[key + 1].into();
            for recipe in &self.recipes[rows] {
                if bits & recipe.mask != recipe.value {
                    continue;
                }
                let (mut new_ends, mut new_uses) = (ends, recipe.uses);
                let mut look = |probes: &[Probe; PROBES]| {
                    for probe in probes {
                        let effect = self.effect(window, *probe);
                        new_ends = new_ends.max(effect);
                        new_uses = new_uses | effect.uses();
                    }
                };
                look(&recipe.probes);
                if recipe.more != 0 {
                    look(&self.more_probes[usize::from(recipe.more)]);
                }
                if new_uses.any(Uses::UNUSUAL) {
                    break 'code;
                }
                (ends, uses) = (new_ends, uses | new_uses);
                offset += usize::from(recipe.length) + 4 * usize::from(new_uses.any(Uses::LITERAL));
                continue 'code;
            }
            break;
        }
        *sum = Sum { ends, uses };
        offset
    }

    fn effect(&self, window: &Window, probe: Probe) -> Effect {
        let byte = usize::from(probe.byte % 16);
        let bits = u16::from_le_bytes([window[byte], window[byte + 1]]);
        self.effects[usize::from(probe.effects + (bits >> (probe.shift % 8) & probe.mask))]
    }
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
