//! What an instruction reads and writes.

use std::fmt;
use std::ops::Range;

/// A register file. Special registers are small files of their own: `exec_hi` is `Exec` 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum File {
    Vgpr,
    Agpr,
    /// The numbered SGPRs.
    Sgpr,
    Vcc,
    Exec,
    M0,
    Scc,
    FlatScratch,
    XnackMask,
    Ttmp,
    /// gfx8's `tba` and `tma`.
    Trap,
}

/// A run of 32-bit registers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Register {
    pub(crate) file: File,
    pub(crate) first: u16,
    pub(crate) count: u16,
}

impl Register {
    /// One past the last register.
    pub(crate) fn end(self) -> u16 {
        self.first + self.count
    }

    pub(crate) fn indices(self) -> Range<u16> {
        self.first..self.end()
    }
}

/// The half of a VGPR that a 16-bit operand names, from gfx11 on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Half {
    Low,
    High,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Access {
    Read,
    /// Replaces the whole register, in the active lanes if it is a vector register.
    Write,
    /// Tied: the old value is an input, as in `v_fmac` or a buffer atomic that returns.
    ReadWrite,
    /// Some bits or lanes keep their old value: `v_writelane`, a d16 load, `s_cmov`, masked DPP.
    PartialWrite,
}

impl Access {
    /// Whether the old value flows into the result, rather than just staying where it is.
    pub(crate) fn flows_in(self) -> bool {
        matches!(self, Self::Read | Self::ReadWrite)
    }

    pub(crate) fn writes(self) -> bool {
        self != Self::Read
    }
}

/// An operand's role. Only `Implicit` and `ExtraAddr` occur twice in one instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Slot {
    Dst,
    /// A second, scalar result, such as a carry.
    Dst2,
    Src0,
    Src1,
    Src2,
    /// The second operation of a VOPD pair.
    YDst,
    YSrc0,
    YSrc1,
    YSrc2,
    /// The scales of a scaled matrix instruction.
    Scale0,
    Scale1,
    /// A vector address.
    Addr,
    /// The further addresses of an image instruction.
    Addr1,
    Addr2,
    ExtraAddr,
    /// A scalar base address.
    SAddr,
    SOffset,
    /// The immediate offset of a scalar, flat, scratch, global or buffer access, in bytes.
    Offset,
    /// A buffer or image descriptor.
    Rsrc,
    Sampler,
    /// What a buffer or image instruction loads or stores, or a scalar store stores; also the
    /// LDS address of an asynchronous load.
    Data,
    /// What a DS, flat, scratch or global instruction stores.
    Data0,
    Data1,
    /// `simm16`, sign-extended.
    Imm,
    /// The literal that an opcode such as `v_fmaak_f32` always has.
    Literal,
    /// A register that the opcode implies.
    Implicit,
}

impl Slot {
    pub(super) const COUNT: usize = Self::Implicit as usize + 1;
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Value {
    Register(Register),
    /// An inline integer or an immediate field.
    Integer(i64),
    /// An inline floating-point constant, whose bits depend on the operand's type.
    Float(f32),
    Literal32(u32),
    Literal64(u64),
    /// Reads as zero and drops what is written.
    Null,
    /// A value that the hardware supplies, such as `src_shared_base`, by its operand code.
    Status(u8),
}

impl Value {
    pub(crate) fn register(self) -> Option<Register> {
        match self {
            Self::Register(register) => Some(register),
            _ => None,
        }
    }

    /// `src_shared_base`, the start of the flat addresses that lead to LDS.
    pub(crate) const SHARED_BASE: Self = Self::Status(235);
    /// `src_private_base`, the start of the flat addresses that lead to scratch.
    pub(crate) const PRIVATE_BASE: Self = Self::Status(237);

    /// A constant's bits, as a 32-bit operand sees them.
    pub(crate) fn as_u32(self) -> Option<u32> {
        match self {
            Self::Float(value) => Some(value.to_bits()),
            _ => self.as_u64().map(|bits| bits as u32),
        }
    }

    /// An integer constant's bits, as an unsigned 64-bit operand sees them: an inline integer is
    /// sign-extended, a 32-bit literal is not.
    pub(crate) fn as_u64(self) -> Option<u64> {
        match self {
            Self::Integer(value) => Some(value.cast_unsigned()),
            Self::Literal32(bits) => Some(bits.into()),
            Self::Literal64(bits) => Some(bits),
            Self::Null => Some(0),
            Self::Register(_) | Self::Float(_) | Self::Status(_) => None,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Operand {
    pub(crate) slot: Slot,
    pub(crate) value: Value,
    pub(crate) access: Access,
    /// Whether the operand is written before the sources are read, so that it cannot share a register with one. A
    /// matrix instruction's result may still be exactly its accumulator input.
    pub(crate) early_clobber: bool,
    pub(crate) half: Option<Half>,
}

impl Operand {
    pub(crate) fn register(&self) -> Option<Register> {
        self.value.register()
    }
}

/// As an assembler spells it.
impl fmt::Display for Register {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (name, is_numbered) = match self.file {
            File::Vgpr => ("v", true),
            File::Agpr => ("a", true),
            File::Sgpr => ("s", true),
            File::Ttmp => ("ttmp", true),
            File::M0 => return f.write_str("m0"),
            File::Scc => return f.write_str("src_scc"),
            File::Vcc => ("vcc", false),
            File::Exec => ("exec", false),
            File::FlatScratch => ("flat_scratch", false),
            File::XnackMask => ("xnack_mask", false),
            File::Trap => (if self.first < 2 { "tba" } else { "tma" }, false),
        };
        match (is_numbered, self.count) {
            (true, 1) => write!(f, "{name}{}", self.first),
            (true, _) => write!(f, "{name}[{}:{}]", self.first, self.end() - 1),
            (false, 1) => write!(f, "{name}_{}", ["lo", "hi"][usize::from(self.first % 2)]),
            (false, _) => f.write_str(name),
        }
    }
}

impl fmt::Display for Operand {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.value, self.half) {
            (Value::Register(register), None) => register.fmt(f),
            (Value::Register(register), Some(Half::Low)) => write!(f, "{register}.l"),
            (Value::Register(register), Some(Half::High)) => write!(f, "{register}.h"),
            (Value::Integer(value), _) if self.slot == Slot::Offset => write!(f, "offset:{value}"),
            (Value::Integer(value), _) => value.fmt(f),
            (Value::Float(value), _) => write!(f, "{value:?}"),
            (Value::Literal32(bits), _) => write!(f, "{bits:#x}"),
            (Value::Literal64(bits), _) => write!(f, "{bits:#x}"),
            (Value::Null, _) => f.write_str("null"),
            (Value::Status(code), _) => write!(f, "src_{code}"),
        }
    }
}
