//! One decoded instruction: its bytes and its table row. Operands are worked out when asked for.

use std::fmt;
use std::ops::Range;

use super::DecodeError;
use super::field::{OperandField, Window};
use super::footprint::{Footprint, Marks, scalar_indices};
use super::op::{Flow, Op};
use super::operand::{Access, File, Operand, Register, Slot, Value};
use super::recipe::{Places, Recipe};
use super::table::{Form, Row, Table};
use super::usage::Uses;

/// The state that gfx1250's `s_set_vgpr_msb` sets: bits 8 and 9 of the VGPR numbers in each of
/// four groups of operands. It is zero at a function's entry.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct VgprMsb(u8);

impl VgprMsb {
    fn base(self, slot: Slot) -> u16 {
        use Slot::*;
        let group = match slot {
            Src0 | YSrc0 | Addr => 0,
            Src1 | YSrc1 | Data0 | Addr1 => 1,
            Src2 | YSrc2 | Data1 | Addr2 => 2,
            Dst | YDst | Data => 3,
            _ => return 0,
        };
        u16::from(self.0 >> (2 * group) & 3) << 8
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Instruction {
    row: &'static Row,
    /// Set if the instruction was decoded by a recipe, which then computes the footprint from `places`.
    recipe: Option<&'static Recipe>,
    places: Places,
    window: Window,
    length: u8,
    msb: VgprMsb,
}

/// The first bytes of `code`, filled up with zeros.
pub(super) fn window(code: &[u8]) -> Window {
    code.first_chunk().copied().unwrap_or_else(|| {
        let mut window = Window::default();
        window[..code.len()].copy_from_slice(code);
        window
    })
}

pub(super) fn leading_bits(window: &Window) -> u128 {
    window
        .first_chunk()
        .map_or(0, |bytes| u128::from_le_bytes(*bytes))
}

/// The length of the instruction in `window`, if all its operands are valid in this form.
fn length(table: &Table, form: &Form, window: &Window) -> Option<u8> {
    let mut literal = 0;
    for field in &form.fields {
        let count = field.count(window)?;
        if count > 0 {
            literal |= match field.value(field.raw(window), count, &table.codes)? {
                Value::Literal32(_) => 4,
                Value::Literal64(_) => 8,
                _ => 0,
            };
        }
    }
    // Operands share the one literal, so they must agree on its size.
    (literal <= 8).then_some(form.length + literal)
}

impl Instruction {
    pub(super) fn decode(table: &'static Table, code: &[u8]) -> Result<Self, DecodeError> {
        let window = window(code);
        let bits = leading_bits(&window);
        let group = table.group(bits as u32);
        let found = table.rows(group.key(bits as u32)).find_map(|row| {
            let matches = bits & row.form.mask == row.value;
            Some((row, matches.then(|| length(table, row.form, &window))??))
        });
        let usual_length = group.usual_length.max(4);
        if code.len() < found.map_or(usual_length, |(_, length)| length).into() {
            return Err(DecodeError::Truncated);
        }
        let (row, length) = found.ok_or(DecodeError::Unknown)?;
        Ok(Self {
            row,
            recipe: None,
            places: Places::default(),
            window,
            length,
            msb: VgprMsb::default(),
        })
    }

    /// Builds an instruction without checking it. The caller must have shown all operands valid in the recipe's row.
    #[inline(always)]
    pub(super) fn by_recipe(
        recipe: &'static Recipe,
        places: Places,
        window: &Window,
        length: u8,
    ) -> Option<Self> {
        Some(Self {
            row: recipe.row?,
            recipe: Some(recipe),
            places,
            window: *window,
            length,
            msb: VgprMsb::default(),
        })
    }

    /// Whether the instruction could be part of a [`Plain`](super::Plain) run.
    #[inline(always)]
    pub(crate) fn is_plain(&self) -> bool {
        !self.row.uses.any(Uses::NOTABLE)
    }

    #[inline(always)]
    pub(crate) fn footprint(&self) -> Footprint {
        match self.recipe {
            Some(recipe) => recipe.marks(self.places).footprint(),
            None => self.footprint_of_operands(),
        }
    }

    pub(super) fn footprint_of_operands(&self) -> Footprint {
        let mut marks = Marks::default();
        for (register, operand) in self.registers() {
            marks.add(register, operand.access);
        }
        marks.footprint()
    }

    /// The [`scalar_indices`] of the register in `slot`. `None` if that is no register or has none.
    #[inline(always)]
    pub(crate) fn scalars(&self, slot: Slot) -> Option<Range<usize>> {
        self.probed_scalars(slot).or_else(|| {
            Some(scalar_indices(self.register(slot)?)).filter(|indices| !indices.is_empty())
        })
    }

    /// Like `scalars`, but only from what the probes found. That covers nearly all operands, and needs no decoding.
    #[inline(always)]
    pub(crate) fn probed_scalars(&self, slot: Slot) -> Option<Range<usize>> {
        self.recipe?.scalars(&self.places, slot)
    }

    /// The length in bytes, with any literal.
    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.length.into()
    }

    /// LLVM's name, without `_e32`, `_e64`, `_sdwa` or `_dpp`. A VOPD pair is `x::y`.
    #[inline]
    pub(crate) fn mnemonic(&self) -> &'static str {
        self.row.opcode.mnemonic
    }

    #[inline]
    pub(crate) fn op(&self) -> Op {
        self.row.opcode.op
    }

    /// The operands, implicit ones included. A tied operand appears once.
    pub(crate) fn operands(&self) -> impl Iterator<Item = Operand> {
        self.row
            .form
            .fields
            .iter()
            .filter_map(|field| self.resolve(field))
    }

    pub(crate) fn registers(&self) -> impl Iterator<Item = (Register, Operand)> {
        self.operands()
            .filter_map(|operand| Some((operand.register()?, operand)))
    }

    pub(crate) fn operand(&self, slot: Slot) -> Option<Operand> {
        self.resolve(self.row.form.field(slot)?)
    }

    #[inline(always)]
    pub(crate) fn value(&self, slot: Slot) -> Option<Value> {
        Some(self.resolve(self.row.form.field(slot)?)?.value)
    }

    #[inline(always)]
    pub(crate) fn has(&self, slot: Slot) -> bool {
        let field = self.row.form.field(slot);
        field.is_some_and(|field| field.count(&self.window) > Some(0))
    }

    #[inline(always)]
    pub(crate) fn register(&self, slot: Slot) -> Option<Register> {
        self.value(slot)?.register()
    }

    /// The operand that a store takes its value from, or that a load fills.
    pub(crate) fn data(&self) -> Option<Operand> {
        let slots = [Slot::Data, Slot::Data0, Slot::Dst];
        slots.into_iter().find_map(|slot| self.operand(slot))
    }

    /// The immediate offset of a scalar, flat, scratch, global or buffer access; else 0.
    pub(crate) fn offset(&self) -> i64 {
        self.integer(Slot::Offset)
    }

    /// The bytes that a `ScalarLoad`, `Scratch`, `Buffer` or `Flat` moves, for each lane.
    /// `None` where a descriptor's format decides, and for other instructions.
    pub(crate) fn access_size(&self) -> Option<u32> {
        Some(self.row.opcode.access_size.into()).filter(|&size| size > 0)
    }

    /// Whether the address may have more registers than `Addr` shows: before gfx10, the descriptor decides how many
    /// address registers an image instruction reads.
    pub(crate) fn has_open_ended_address(&self) -> bool {
        self.row.form.open_ended
    }

    /// Whether the instruction reads or writes LDS by an LDS address.
    pub(crate) fn addresses_lds(&self) -> bool {
        self.row().form.addresses_lds
    }

    /// For a `VMov`: whether DPP, SDWA or a source modifier makes it more than a copy.
    pub(crate) fn has_modifiers(&self) -> bool {
        leading_bits(&self.window) & self.row.form.modifiers != 0
    }

    /// What a matrix instruction adds its product to: `Src2`, or for a sparse one its tied `Dst`.
    pub(crate) fn accumulator(&self) -> Option<Operand> {
        if self.op() != Op::Matrix {
            return None;
        }
        self.operand(Slot::Dst)
            .filter(|dst| dst.access == Access::ReadWrite)
            .or_else(|| self.operand(Slot::Src2))
    }

    #[inline(always)]
    pub(crate) fn flow(&self) -> Flow {
        if self.op().may_transfer_control() {
            self.transfer()
        } else {
            Flow::Next
        }
    }

    fn transfer(&self) -> Flow {
        let displacement = || self.integer(Slot::Imm) * 4;
        match self.op() {
            Op::Branch => Flow::Branch(displacement()),
            Op::BranchIf => Flow::BranchIf(displacement()),
            Op::Call => Flow::Call(displacement()),
            Op::SwapPc => Flow::SwapPc,
            Op::SetPc => Flow::SetPc,
            Op::AddPc => match self.value(Slot::Src0) {
                Some(Value::Literal32(bits)) => Flow::Branch(bits.cast_signed().into()),
                other => other
                    .and_then(Value::as_u64)
                    .map_or(Flow::AddPc, |bits| Flow::Branch(bits.cast_signed())),
            },
            Op::OtherJump => Flow::OtherJump,
            Op::EndProgram => Flow::EndProgram,
            Op::Trap => Flow::Trap,
            Op::CodeEnd => Flow::CodeEnd,
            _ => Flow::Next,
        }
    }

    /// The same instruction, with its VGPRs numbered as they are under `msb`.
    #[inline]
    pub(crate) fn with_vgpr_msb(self, msb: VgprMsb) -> Self {
        Self { msb, ..self }
    }

    /// The `s_set_vgpr_msb` state for the instruction at the next address. Where this instruction does not fall
    /// through, the state is zero, as compilers leave it at every jump.
    #[inline]
    pub(crate) fn next_vgpr_msb(&self) -> VgprMsb {
        if self.op() == Op::SetVgprMsb {
            VgprMsb(self.integer(Slot::Imm) as u8)
        } else if self.flow().falls_through() {
            self.msb
        } else {
            VgprMsb::default()
        }
    }

    pub(super) fn row(&self) -> &'static Row {
        self.row
    }

    /// The immediate field in `slot`, or 0 if there is none.
    #[inline]
    fn integer(&self, slot: Slot) -> i64 {
        let field = self.row.form.field(slot);
        field
            .and_then(|field| field.immediate(field.raw(&self.window)))
            .unwrap_or(0)
    }

    fn literal(&self) -> u64 {
        self.window[self.row.form.length.into()..]
            .first_chunk()
            .map_or(0, |bytes| u64::from_le_bytes(*bytes))
    }

    #[inline(always)]
    pub(super) fn resolve(&self, field: &OperandField) -> Option<Operand> {
        let count = field.count(&self.window).filter(|&count| count > 0)?;
        let mut value = field.value(field.raw(&self.window), count, self.row.codes)?;
        let mut half = None;
        match &mut value {
            Value::Literal32(bits) => *bits = self.literal() as u32,
            Value::Literal64(bits) => *bits = self.literal(),
            Value::Register(register) if register.file == File::Vgpr => {
                register.first += self.msb.base(field.slot);
                half = field.half(&self.window);
            }
            _ => {}
        }
        Some(Operand {
            slot: field.slot,
            value,
            access: field.access,
            early_clobber: field.early_clobber,
            half,
        })
    }
}

/// The mnemonic and the explicit operands, in the table's order and without modifiers.
impl fmt::Display for Instruction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.mnemonic())?;
        let explicit = self.operands().filter(|o| o.slot != Slot::Implicit);
        for (index, operand) in explicit.enumerate() {
            write!(f, "{} {operand}", if index == 0 { "" } else { "," })?;
        }
        Ok(())
    }
}

impl fmt::Debug for Instruction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
