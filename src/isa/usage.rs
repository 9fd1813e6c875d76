//! What a scan finds in a function.

use super::op::Op;

/// What a function's code uses. No count exceeds what its instructions name.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Scan {
    /// One more than the highest VGPR; 0 if there is none.
    pub(crate) vgprs: u32,
    pub(crate) agprs: u32,
    /// One more than the highest numbered SGPR. That leaves out VCC, flat scratch and the XNACK mask.
    pub(crate) sgprs: u32,
    pub(crate) uses: Uses,
    /// A bit for each of `s0` to `s31` that the code writes.
    pub(crate) low_sgprs_written: u32,
    /// The bytes of code, without the padding after it.
    pub(crate) code_size: usize,
    /// Where the scan had to stop, at an unknown or cut-off encoding.
    pub(crate) unknown_at: Option<usize>,
}

impl Scan {
    /// Whether the code may reach more VGPRs or AGPRs than the counts say.
    pub(crate) fn vgprs_are_lower_bound(&self) -> bool {
        self.unknown_at.is_some() || self.uses.any(Uses::RELATIVE_VGPR | Uses::UNTOLD_VGPRS)
    }

    pub(crate) fn sgprs_are_lower_bound(&self) -> bool {
        self.unknown_at.is_some() || self.uses.any(Uses::RELATIVE_SGPR)
    }

    /// The wave size that the code's changes to EXEC show; `None` if they show neither or both.
    pub(crate) fn wave64(&self) -> Option<bool> {
        // Wave64 code may set EXEC's halves in turn, so setting `exec_lo` means wave32 only without `exec_hi`.
        let low_half_alone = self.uses.any(Uses::SETS_EXEC_LO) && !self.uses.any(Uses::EXEC_HI);
        let wave32 = low_half_alone || self.uses.any(Uses::WAVE32);
        let wave64 = self.uses.any(Uses::WAVE64);
        (wave32 != wave64).then_some(wave64)
    }
}

/// A set of things that code does.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Uses(pub(super) u32);

impl Uses {
    // What follows from an operand.
    pub(crate) const VCC: Self = Self(1 << 0);
    /// Names the `flat_scratch` register. `SCRATCH` and `FLAT` use it without naming it.
    pub(crate) const FLAT_SCRATCH: Self = Self(1 << 1);
    /// The instruction has one word more than is usual for its format, such as a literal.
    pub(super) const LONGER: Self = Self(1 << 2);
    /// A buffer access through `s[0:3]`, where a callee is given its scratch descriptor.
    pub(crate) const BUFFER_S0: Self = Self(1 << 3);
    /// Names `s32`, which in a callee is the stack pointer.
    pub(crate) const S32: Self = Self(1 << 4);
    pub(super) const SETS_EXEC_LO: Self = Self(1 << 5);
    pub(super) const EXEC_HI: Self = Self(1 << 6);
    pub(super) const WAVE64: Self = Self(1 << 7);
    pub(super) const WAVE32: Self = Self(1 << 8);
    pub(crate) const XNACK_MASK: Self = Self(1 << 9);
    /// Must go through the ordinary decoder.
    pub(super) const UNUSUAL: Self = Self(1 << 10);
    /// Reads `src_shared_base`, which turns an LDS address into a flat pointer.
    pub(crate) const SHARED_BASE: Self = Self(1 << 11);
    /// A field's bits are no valid operand in this form. The instruction may match a later form.
    pub(super) const INVALID: Self = Self(1 << 12);
    /// Marks two scalar results, an opcode past bit 64, or a length that neither the format nor `LONGER` gives.
    pub(super) const IRREGULAR: Self = Self(1 << 13);
    /// A branch, or the end of the program.
    pub(super) const BRANCH_OR_END: Self = Self(1 << 14);
    /// The instruction is not [plain](super::Plain).
    pub(super) const NOTABLE: Self = Self(1 << 15);
    /// The flags that take a scan off its fast path. Like `BRANCH_OR_END` and `NOTABLE`, they are left out of its result.
    pub(super) const SIGNALS: Self =
        Self(Self::LONGER.0 | Self::UNUSUAL.0 | Self::INVALID.0 | Self::IRREGULAR.0);

    // What follows from an opcode.
    pub(crate) const GET_PC: Self = Self(1 << 16);
    pub(crate) const SWAP_PC: Self = Self(1 << 17);
    pub(crate) const SET_PC: Self = Self(1 << 18);
    pub(crate) const CALL: Self = Self(1 << 19);
    /// `s_add_pc_i64`, or an [`Op::OtherJump`].
    pub(crate) const OTHER_JUMP: Self = Self(1 << 20);
    /// A `scratch_*` instruction.
    pub(crate) const SCRATCH: Self = Self(1 << 21);
    /// Any buffer access. Only its descriptor tells whether it goes to scratch.
    pub(crate) const BUFFER: Self = Self(1 << 22);
    /// A `flat_*` access.
    pub(crate) const FLAT: Self = Self(1 << 23);
    /// Reads or writes LDS by an LDS address. A flat access may reach LDS too.
    pub(crate) const LDS: Self = Self(1 << 24);
    pub(crate) const RELATIVE_VGPR: Self = Self(1 << 25);
    pub(crate) const RELATIVE_SGPR: Self = Self(1 << 26);
    /// An open-ended image address, or a jump that carries an `s_set_vgpr_msb` state along.
    pub(super) const UNTOLD_VGPRS: Self = Self(1 << 27);
    pub(crate) const MATRIX: Self = Self(1 << 28);
    pub(crate) const FLOAT_32: Self = Self(1 << 29);
    pub(crate) const FLOAT_16_OR_64: Self = Self(1 << 30);
    /// `s_sendmsg`
    pub(crate) const MESSAGE: Self = Self(1 << 31);

    /// The floating-point types that a mnemonic names.
    pub(crate) fn of_float_types(mnemonic: &str) -> Self {
        let words = mnemonic
            .as_bytes()
            .split(|byte| matches!(byte, b'_' | b':'));
        words.fold(Self(0), |all, word| {
            all | Self::FLOAT_32.when(word == b"f32")
                | Self::FLOAT_16_OR_64.when(word == b"f16" || word == b"f64")
        })
    }

    /// Whether the two sets have a member in common.
    pub(crate) fn any(self, of: Self) -> bool {
        self.0 & of.0 != 0
    }

    pub(crate) fn when(self, condition: bool) -> Self {
        if condition { self } else { Self(0) }
    }

    pub(super) fn of_opcode(op: Op, mnemonic: &str) -> Self {
        Self::of_float_types(mnemonic)
            | Self::MESSAGE.when(mnemonic == "s_sendmsg")
            | Self::NOTABLE.when(!is_plain(op, mnemonic))
    }
}

impl std::ops::BitOr for Uses {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl std::ops::BitOrAssign for Uses {
    fn bitor_assign(&mut self, other: Self) {
        self.0 |= other.0;
    }
}

/// Whether an opcode may be part of a [`Plain`](super::Plain) run.
fn is_plain(op: Op, mnemonic: &str) -> bool {
    use Op::*;
    match op {
        Other => {
            let tests_sign = matches!(mnemonic, "s_cmp_ge_i32" | "s_abs_i32");
            let talks_to_hardware = matches!(
                mnemonic,
                "s_sendmsg" | "s_denorm_mode" | "s_setreg_imm32_b32"
            );
            !tests_sign && !talks_to_hardware
        }
        Nop | SOr | SaveExec | ReadFirstLane | VMov | AccMov | Flat | Matrix | Dual => true,
        _ => false,
    }
}
