//! The result: one function's registers. The JSON of `pressure` is these types, serialised.

use serde::Serialize;

/// Numbers of 32-bit registers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Counts {
    /// Architectural VGPRs.
    pub vgprs: u32,
    /// Accumulation registers.
    pub agprs: u32,
    /// Numbered SGPRs, without VCC and the like.
    pub sgprs: u32,
}

impl Counts {
    pub(crate) fn min(self, other: Self) -> Self {
        Self {
            vgprs: self.vgprs.min(other.vgprs),
            agprs: self.agprs.min(other.agprs),
            sgprs: self.sgprs.min(other.sgprs),
        }
    }

    pub(crate) fn max(self, other: Self) -> Self {
        Self {
            vgprs: self.vgprs.max(other.vgprs),
            agprs: self.agprs.max(other.agprs),
            sgprs: self.sgprs.max(other.sgprs),
        }
    }
}

/// Where one function's registers go.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Profile {
    /// What the function itself takes, without its callees or a descriptor's rounding.
    pub allocated: Counts,
    /// The most registers that are live at once. Each register file may peak at a different instruction.
    pub peak: Counts,
    /// The registers that a greedy allocator needs for the same values.
    pub greedy: Counts,
    /// Like `greedy`, but with each matrix chain hinted to stay in one register tuple.
    pub hinted: Counts,
    /// The VGPRs beyond `greedy` that a compiler is likely to need.
    #[serde(skip)]
    pub(crate) spare_vgprs: u32,
    /// For each register file in use, the first instruction at which it reaches its peak.
    pub maxima: Vec<Maximum>,
    /// The MFMA and WMMA chains that fit one register class.
    pub mfma_chains: Vec<Chain>,
    /// The chains whose tuples differ in register file or width, which get no hint.
    pub dropped_mfma_chains: Vec<Chain>,
    /// Reasons why the register counts in this profile may be too low.
    pub caveats: Vec<String>,
    /// The instructions that control flow can reach, by address.
    pub instructions: Vec<Point>,
}

/// The pressure at one instruction.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Point {
    /// A virtual address in a linked file, an offset into the section in a relocatable one.
    pub address: u64,
    /// The mnemonic and the operands, without modifiers.
    pub text: String,
    /// The registers that are live just before the instruction.
    pub before: Counts,
    /// The most registers that the instruction needs at once, its results included.
    pub peak: Counts,
}

/// The first instruction at which a register file is at its peak.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Maximum {
    /// `vgprs`, `agprs` or `sgprs`.
    pub file: &'static str,
    /// The instruction's address.
    pub address: u64,
    /// How many registers of that file are in use at the peak.
    pub count: u32,
    /// The registers of that file that are live there, such as `v[0:3]` and `v7`.
    pub live: Vec<String>,
}

/// Matrix instructions of which each accumulates onto another's result.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Chain {
    /// Whether the accumulator stays in one register tuple.
    pub state: ChainState,
    /// The addresses of the chain's matrix instructions.
    pub instructions: Vec<u64>,
    /// The number of registers in the chain's widest tuple.
    pub width: u32,
    /// The register tuples that the chain accumulates in, such as `a[0:15]`.
    pub tuples: Vec<String>,
    /// How many instructions do nothing but move the chain's accumulator.
    pub copies: u32,
    /// How many registers the accumulator passes through, beyond those of one tuple.
    pub extra_registers: u32,
}

/// Whether a chain stays in one place.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum ChainState {
    /// One tuple and no copies.
    Intact,
    /// The accumulator moves between tuples of the same register file and width.
    Broken,
    /// The chain's tuples differ in register file or width, so no one tuple could hold the accumulator.
    Incompatible,
}
