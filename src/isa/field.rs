//! From the bits of a field to the operand that they name.
//!
//! A table spells a field `slot:access:kind:code:width[:half]`. The code `17.8*2+1` is the 8 bits
//! from bit 17, doubled, plus one; `+106` alone is a fixed operand. The width is a count, `m` for
//! a lane mask, or a lookup such as `8,9=-124`, whose digits are indexed by the listed bits.

use super::operand::{Access, File, Half, Register, Slot, Value};

/// The first bytes of an instruction. The longest, with its literal, has 24.
pub(super) type Window = [u8; 32];

/// `count` bits, at most 24, from bit `shift` on.
#[inline(always)]
pub(super) fn bits(window: &Window, shift: u8, count: u8) -> u32 {
    let word = window[usize::from(shift / 8)..]
        .first_chunk()
        .map_or(0, |bytes| u32::from_le_bytes(*bytes));
    word >> (shift % 8) & ((1 << count) - 1)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum FieldKind {
    Vgpr,
    Agpr,
    /// A scalar register or constant, or from 256 up a VGPR.
    Source,
    SourceOrAgpr,
    /// As `Source`, but the VGPR has 7 bits and the eighth picks its half.
    SourceOrHalf,
    Signed,
    Unsigned,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Width {
    Fixed(u8),
    Lookup {
        bits: &'static [u8],
        digits: &'static str,
    },
}

#[derive(Clone, Copy, Debug)]
pub(super) struct OperandField {
    pub(super) slot: Slot,
    pub(super) access: Access,
    pub(super) takes_literal: bool,
    pub(super) early_clobber: bool,
    pub(super) kind: FieldKind,
    pub(super) shift: u8,
    pub(super) bits: u8,
    pub(super) scale: u8,
    pub(super) base: u8,
    pub(super) width: Width,
    half: Option<u8>,
}

/// What one of the 256 scalar operand codes stands for.
#[derive(Clone, Copy, Debug)]
pub(super) enum ScalarCode {
    Invalid,
    Register { file: File, index: u8, size: u8 },
    Constant(Value),
}

/// What a generation's operand codes can name.
pub(super) struct Codes {
    pub(super) scalars: [ScalarCode; 256],
    /// The number of vector registers that can be named. No tuple may extend past it.
    pub(super) vgprs: u16,
}

// The operand codes of the two hardware-supplied values that cannot be read as 64 bits.
const LDS_DIRECT: u8 = 254;
const FLAT_SCRATCH_BASE_HI: u8 = 231;

/// The codes that all generations share. A literal's bits are filled in when it is decoded.
pub(super) fn constant_codes() -> [ScalarCode; 256] {
    const FLOATS: [f32; 9] = [0.5, -0.5, 1.0, -1.0, 2.0, -2.0, 4.0, -4.0, 0.159_154_94];
    std::array::from_fn(|code| {
        ScalarCode::Constant(match code {
            128..=192 => Value::Integer(code as i64 - 128),
            193..=208 => Value::Integer(192 - code as i64),
            240..=248 => Value::Float(FLOATS[code - 240]),
            255 => Value::Literal32(0),
            _ => return ScalarCode::Invalid,
        })
    })
}

impl OperandField {
    pub(super) fn parse(text: &'static str, mask_width: u8) -> Option<Self> {
        // A one-character array pattern is matched byte by byte, which is faster on words this short.
        let mut parts = text.split([':']);
        let (slot, access, kind) = (parts.next()?, parts.next()?, parts.next()?);
        let (code, width, half) = (parts.next()?, parts.next()?, parts.next());
        let (code, base) = code.split_once(['+']).unwrap_or((code, "0"));
        let (code, scale) = code.split_once(['*']).unwrap_or((code, "1"));
        let (shift, bits) = code.split_once(['.']).unwrap_or(("0", "0"));
        Some(Self {
            slot: parse_slot(slot)?,
            access: match access.trim_end_matches('!') {
                "r" | "l" => Access::Read,
                "w" => Access::Write,
                "x" => Access::ReadWrite,
                "p" => Access::PartialWrite,
                _ => return None,
            },
            takes_literal: access == "l",
            early_clobber: access.ends_with('!'),
            kind: match kind {
                "v" => FieldKind::Vgpr,
                "a" => FieldKind::Agpr,
                "s" => FieldKind::Source,
                "sa" => FieldKind::SourceOrAgpr,
                "sh" => FieldKind::SourceOrHalf,
                "i" => FieldKind::Signed,
                "u" => FieldKind::Unsigned,
                _ => return None,
            },
            shift: shift.parse().ok()?,
            bits: bits.parse().ok()?,
            scale: scale.parse().ok()?,
            base: base.parse().ok()?,
            width: match width.split_once(['=']) {
                Some((bits, digits)) => {
                    let bits: Result<Vec<u8>, _> = bits.rsplit([',']).map(str::parse).collect();
                    // Leaking is harmless: a table is parsed once, and lives as long as the program.
                    Width::Lookup {
                        bits: bits.ok()?.leak(),
                        digits,
                    }
                }
                None if width == "m" => Width::Fixed(mask_width),
                None => Width::Fixed(width.parse().ok()?),
            },
            half: half.map(str::parse).transpose().ok()?,
        })
    }

    #[inline(always)]
    pub(super) fn raw(&self, window: &Window) -> u32 {
        bits(window, self.shift, self.bits)
    }

    /// How many registers the operand has: 0 if it is switched off, `None` if that is undefined.
    #[inline(always)]
    pub(super) fn count(&self, window: &Window) -> Option<u8> {
        match self.width {
            Width::Fixed(count) => Some(count),
            Width::Lookup { bits: from, digits } => {
                let index = from
                    .iter()
                    .fold(0, |index, &bit| index << 1 | bits(window, bit, 1) as usize);
                let digit = char::from(*digits.as_bytes().get(index)?);
                digit.to_digit(36).map(|count| count as u8)
            }
        }
    }

    pub(super) fn half(&self, window: &Window) -> Option<Half> {
        let is_high = bits(window, self.half?, 1) == 1;
        Some(if is_high { Half::High } else { Half::Low })
    }

    /// The number that `raw` stands for, if the field holds one.
    #[inline(always)]
    pub(super) fn immediate(&self, raw: u32) -> Option<i64> {
        match self.kind {
            FieldKind::Unsigned => Some(raw.into()),
            FieldKind::Signed => {
                let unused = 64 - self.bits;
                Some(i64::from(raw) << unused >> unused)
            }
            _ => None,
        }
    }

    /// What the field names when it holds `raw`, unless that is no valid operand.
    #[inline(always)]
    pub(super) fn value(&self, raw: u32, count: u8, codes: &Codes) -> Option<Value> {
        let code = raw * u32::from(self.scale) + u32::from(self.base);
        let (file, first) = match (self.kind, code.checked_sub(256)) {
            (FieldKind::Unsigned | FieldKind::Signed, _) => {
                return self.immediate(raw).map(Value::Integer);
            }
            (FieldKind::Vgpr, _) => (File::Vgpr, code),
            (FieldKind::Agpr, _) => (File::Agpr, code),
            (FieldKind::Source, Some(index)) => (File::Vgpr, index),
            (FieldKind::SourceOrAgpr, Some(index)) => (File::Agpr, index),
            (FieldKind::SourceOrHalf, Some(index)) => (File::Vgpr, index % 128),
            // Only vector registers come in widths that other fields decide, so a scalar code is invalid here.
            (_, None) if matches!(self.width, Width::Lookup { .. }) => return None,
            (_, None) => return self.scalar(codes.scalars[code as usize], count),
        };
        let register = Register {
            file,
            first: first as u16,
            count: count.into(),
        };
        (register.end() <= codes.vgprs).then_some(Value::Register(register))
    }

    #[inline(always)]
    fn scalar(&self, code: ScalarCode, count: u8) -> Option<Value> {
        match code {
            ScalarCode::Invalid => None,
            ScalarCode::Constant(value) => match value {
                Value::Status(LDS_DIRECT | FLAT_SCRATCH_BASE_HI) if count > 1 => None,
                Value::Status(_) => (count <= 2).then_some(value),
                Value::Null => Some(value),
                Value::Literal32(_) | Value::Literal64(_) => self.takes_literal.then_some(value),
                _ => (!self.access.writes()).then_some(value),
            },
            ScalarCode::Register { file, index, size } => {
                // SCC can stand for a 64-bit source.
                let count = if file == File::Scc && count == 2 {
                    1
                } else {
                    count
                };
                // A misaligned tuple of numbered registers is read as if its start were rounded down to the alignment.
                let first = index
                    & match count {
                        0 | 1 => !0,
                        2 => !1,
                        _ => !3,
                    };
                let is_numbered = file == File::Sgpr || file == File::Ttmp && count != 3;
                let register = Register {
                    file,
                    first: first.into(),
                    count: count.into(),
                };
                ((is_numbered || first == index && count <= 2) && first + count <= size)
                    .then_some(Value::Register(register))
            }
        }
    }
}

fn parse_slot(name: &str) -> Option<Slot> {
    Some(match name {
        "dst" => Slot::Dst,
        "dst2" => Slot::Dst2,
        "src0" => Slot::Src0,
        "src1" => Slot::Src1,
        "src2" => Slot::Src2,
        "ydst" => Slot::YDst,
        "ysrc0" => Slot::YSrc0,
        "ysrc1" => Slot::YSrc1,
        "ysrc2" => Slot::YSrc2,
        "scale0" => Slot::Scale0,
        "scale1" => Slot::Scale1,
        "addr" => Slot::Addr,
        "addr1" => Slot::Addr1,
        "addr2" => Slot::Addr2,
        "addrn" => Slot::ExtraAddr,
        "saddr" => Slot::SAddr,
        "soffset" => Slot::SOffset,
        "offset" => Slot::Offset,
        "rsrc" => Slot::Rsrc,
        "sampler" => Slot::Sampler,
        "data" => Slot::Data,
        "data0" => Slot::Data0,
        "data1" => Slot::Data1,
        "imm" => Slot::Imm,
        "literal" => Slot::Literal,
        "implicit" => Slot::Implicit,
        _ => return None,
    })
}
