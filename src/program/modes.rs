//! Execution modes: what a kernel's descriptor sets for the whole wave, and a callee takes for granted.
//!
//! A kernel *provides* some modes and a callee *assumes* some. Where code for one setting also works
//! under the other, only the demanding setting is a mode: WGP-mode code runs well in CU mode.

use std::ops::{BitAnd, BitOr};

use rustc_hash::FxHashMap;

use super::{CompilationId, Program};
use crate::isa::Uses;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Modes(u16);

/// The settings of a descriptor that bear on its callees.
pub(crate) struct Settings {
    pub has_scratch_buffer: bool,
    pub wgp_mode: bool,
    pub splits_workgroups: bool,
    /// The descriptor's two-bit denormal modes, here and in the next field. 0 flushes denormals.
    pub denormals_32: u32,
    pub denormals_16_64: u32,
    pub ieee_mode: bool,
    pub dx10_clamp: bool,
}

/// Each mode in words, with the compiler option that chooses it.
#[rustfmt::skip]
const DESCRIPTIONS: [(Modes, &str, &str); 12] = [
    (Modes::BUFFER_SCRATCH,  "a stack reached through the buffer in s[0:3]", "+enable-flat-scratch"),
    (Modes::FLAT_SCRATCH,    "a stack reached by scratch_* instructions",    "+enable-flat-scratch"),
    (Modes::CU_MODE,         "CU mode",                                      "-mcumode"),
    (Modes::WHOLE_WORKGROUP, "a work-group that stays on one CU",            "-mtgsplit"),
    (Modes::FLUSH_32,        "flushed 32-bit denormals",                     "-fgpu-flush-denormals-to-zero"),
    (Modes::KEEP_32,         "32-bit denormals",                             "-fgpu-flush-denormals-to-zero"),
    (Modes::FLUSH_16_64,     "flushed 16-bit and 64-bit denormals",          "-fdenormal-fp-math"),
    (Modes::KEEP_16_64,      "16-bit and 64-bit denormals",                  "-fdenormal-fp-math"),
    (Modes::IEEE_ON,         "IEEE mode",                                    "-mamdgpu-ieee"),
    (Modes::IEEE_OFF,        "IEEE mode to be off",                          "-mamdgpu-ieee"),
    (Modes::CLAMP_ON,        "DX10 clamping",                                "amdgpu-dx10-clamp"),
    (Modes::CLAMP_OFF,       "DX10 clamping to be off",                      "amdgpu-dx10-clamp"),
];

impl Modes {
    pub const NONE: Self = Self(0);
    pub const BUFFER_SCRATCH: Self = Self(1 << 0);
    pub const FLAT_SCRATCH: Self = Self(1 << 1);
    const CU_MODE: Self = Self(1 << 2);
    const WHOLE_WORKGROUP: Self = Self(1 << 3);
    const FLUSH_32: Self = Self(1 << 4);
    const KEEP_32: Self = Self(1 << 5);
    const FLUSH_16_64: Self = Self(1 << 6);
    const KEEP_16_64: Self = Self(1 << 7);
    const IEEE_ON: Self = Self(1 << 8);
    const IEEE_OFF: Self = Self(1 << 9);
    const CLAMP_ON: Self = Self(1 << 10);
    const CLAMP_OFF: Self = Self(1 << 11);

    /// What a kernel without a descriptor provides.
    pub const ALL: Self = Self(u16::MAX);
    pub const SCRATCH_ACCESS: Self = Self(Self::BUFFER_SCRATCH.0 | Self::FLAT_SCRATCH.0);
    /// The modes that decide what a fence must do. A fence may compile to no instruction at all,
    /// so any code may depend on them.
    pub const MEMORY_MODEL: Self = Self(Self::CU_MODE.0 | Self::WHOLE_WORKGROUP.0);

    pub fn provided_by(settings: &Settings) -> Self {
        let either = |set, yes, no| if set { yes } else { no };
        either(
            settings.has_scratch_buffer,
            Self::BUFFER_SCRATCH,
            Self::FLAT_SCRATCH,
        ) | either(settings.wgp_mode, Self::NONE, Self::CU_MODE)
            | either(
                settings.splits_workgroups,
                Self::NONE,
                Self::WHOLE_WORKGROUP,
            )
            | Self::of_denormals_32(settings.denormals_32)
            | either(
                settings.denormals_16_64 == 0,
                Self::FLUSH_16_64,
                Self::KEEP_16_64,
            )
            | either(settings.ieee_mode, Self::IEEE_ON, Self::IEEE_OFF)
            | either(settings.dx10_clamp, Self::CLAMP_ON, Self::CLAMP_OFF)
    }

    pub fn of_denormals_32(field: u32) -> Self {
        if field == 0 {
            Self::FLUSH_32
        } else {
            Self::KEEP_32
        }
    }

    /// The modes that change what some code computes.
    pub fn bearing_on_code(uses: Uses) -> Self {
        let any_float = Self::IEEE_ON | Self::IEEE_OFF | Self::CLAMP_ON | Self::CLAMP_OFF;
        let of_types = [
            (Uses::FLOAT_32, Self::FLUSH_32 | Self::KEEP_32),
            (Uses::FLOAT_16_OR_64, Self::FLUSH_16_64 | Self::KEEP_16_64),
        ];
        let used = of_types.into_iter().filter(|&(types, _)| uses.any(types));
        used.fold(Self::NONE, |all, (_, denormals)| {
            all | any_float | denormals
        })
    }

    pub fn without(self, other: Self) -> Self {
        Self(self.0 & !other.0)
    }

    pub fn meets(self, other: Self) -> bool {
        self & other != Self::NONE
    }

    pub fn described(self) -> impl Iterator<Item = (Self, &'static str, &'static str)> {
        DESCRIPTIONS
            .into_iter()
            .filter(move |&(mode, ..)| self.meets(mode))
    }
}

impl BitOr for Modes {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl BitAnd for Modes {
    type Output = Self;

    fn bitand(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }
}

/// Infers each callee's modes, which no file records, from the kernels compiled with it. One compilation normally has
/// one set of options, so a mode that all its kernels share is assumed: if they all use `-mcumode`, so does the callee.
/// A wrong guess changes no descriptor. `matter` gives, for each function, the modes that its code can depend on.
pub(crate) fn infer_callee_modes(program: &mut Program, matter: impl Iterator<Item = Modes>) {
    let mut agreed = FxHashMap::<CompilationId, Modes>::default();
    for kernel in &program.kernels {
        if let Some(compilation) = program[kernel.function].compilation {
            let modes = agreed.entry(compilation).or_insert(Modes::ALL);
            *modes = *modes & kernel.modes;
        }
    }
    for (function, matter) in program.functions.iter_mut().zip(matter) {
        let modes = function.compilation.and_then(|id| agreed.get(&id));
        if let Some(&modes) = modes.filter(|_| !function.is_kernel) {
            function.assumes = function.assumes | modes & (matter | Modes::MEMORY_MODEL);
        }
    }
}
