//! The kinds of instruction that an analysis tells apart.

use std::sync::LazyLock;

use rustc_hash::FxHashMap;

use super::tables::SOURCES;

macro_rules! ops {
    ($($(#[$doc:meta])* $name:ident,)*) => {
        /// What an instruction does, under one name for every generation's spelling.
        /// Where there are 32-bit and 64-bit opcodes, the operands' widths tell which it is.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub(crate) enum Op {
            $($(#[$doc])* $name,)*
        }

        impl Op {
            pub(super) fn parse(name: &str) -> Option<Self> {
                match name {
                    $(stringify!($name) => Some(Self::$name),)*
                    _ => None,
                }
            }
        }
    };
}

ops! {
    Other,
    Branch,
    BranchIf,
    /// `s_call_b64`
    Call,
    SwapPc,
    SetPc,
    /// `s_add_pc_i64`
    AddPc,
    /// A return from a trap handler, or a jump through gfx9's branch stack.
    OtherJump,
    EndProgram,
    Trap,
    CodeEnd,
    Nop,
    /// `Dst` = the address of the next instruction.
    GetPc,
    /// `Dst` = `Src0`
    SMov,
    /// `Dst` = `Imm`
    SMovK,
    /// 32-bit `Src0 + Src1`. SCC is the carry for `_u32`, but the overflow for `_i32`.
    SAdd,
    /// `Src0 + Src1 + SCC`
    SAddCarry,
    SSub,
    SSubBorrow,
    /// `Dst += Imm`
    SAddK,
    SAdd64,
    SSub64,
    /// `s_sext_i32_i16`
    SSext16,
    SAnd,
    SOr,
    /// `Dst` = `Src0` if SCC is set, else `Src1`.
    SSelect,
    /// `s_and_saveexec`, `s_andn2_wrexec` and their like.
    SaveExec,
    /// `s_load_*`: `Dst` = memory at `SAddr + SOffset + Offset`.
    ScalarLoad,
    /// Lane `Src1` of `Dst` = `Src0`.
    WriteLane,
    /// `Dst` = lane `Src1` of `Src0`.
    ReadLane,
    ReadFirstLane,
    /// `v_mov_b32` or `v_mov_b64`; a plain copy only without [`super::Instruction::has_modifiers`].
    VMov,
    /// `v_accvgpr_read`, `_write` or `_mov`.
    AccMov,
    /// `scratch_*`: at `Addr + SAddr + Offset`; a load fills `Dst`, a store reads `Data0`.
    Scratch,
    /// A MUBUF or MTBUF access of `Data`, through `Rsrc`, at `Addr + SOffset + Offset`.
    Buffer,
    /// `flat_*`, whose address may lie in global memory, scratch or LDS.
    Flat,
    /// An indexed access, or a switch to indexing: the operands name only the first of the VGPRs that may be accessed.
    RelativeVgpr,
    /// An indexed access, whose operand names only the first of the SGPRs that may be accessed.
    RelativeSgpr,
    SetVgprMsb,
    /// MFMA, SMFMAC, WMMA or SWMMAC.
    Matrix,
    /// VOPD: two operations, the second in the `Y` slots. Exists only in wave32.
    Dual,
}

impl Op {
    /// The kind that the instruction tables, of any processor, give to `mnemonic`.
    pub(crate) fn of_mnemonic(mnemonic: &str) -> Self {
        static OPS: LazyLock<FxHashMap<&str, Op>> = LazyLock::new(|| {
            let mut files = Vec::from_iter(SOURCES.iter().map(|&(_, text, _)| text));
            files.dedup_by_key(|text| text.as_ptr());
            let lines = files.into_iter().flat_map(str::lines);
            let entries = lines.filter_map(|line| {
                let mut words = line.strip_prefix("op ")?.split(' ').skip(2);
                Some((words.next()?, Op::parse(words.next()?)?))
            });
            entries.filter(|&(_, op)| op != Op::Other).collect()
        });
        OPS.get(mnemonic).copied().unwrap_or(Self::Other)
    }

    #[inline(always)]
    pub(crate) fn may_transfer_control(self) -> bool {
        use Op::*;
        matches!(
            self,
            Branch
                | BranchIf
                | Call
                | SwapPc
                | SetPc
                | AddPc
                | OtherJump
                | EndProgram
                | Trap
                | CodeEnd
        )
    }
}

/// Where execution goes after an instruction. A displacement is in bytes from the instruction's end.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Flow {
    Next,
    /// `s_branch`, or `s_add_pc_i64` with a constant.
    Branch(i64),
    BranchIf(i64),
    /// `s_call_b64`; the return address goes to `Dst`.
    Call(i64),
    /// A call to the address in `Src0`; the return address goes to `Dst`.
    SwapPc,
    /// A jump to the address in `Src0`: a return, a tail call or a long branch.
    SetPc,
    /// A jump by the displacement in the register `Src0`.
    AddPc,
    /// A jump to somewhere that the code does not tell.
    OtherJump,
    EndProgram,
    /// `s_trap`. The handler may resume after it, as it does for a debugger's breakpoint.
    Trap,
    /// `s_code_end`: padding, never executed.
    CodeEnd,
}

impl Flow {
    /// Whether the next instruction can run after this one.
    pub(crate) fn falls_through(self) -> bool {
        use Flow::*;
        matches!(self, Next | BranchIf(_) | Call(_) | SwapPc | Trap)
    }
}
