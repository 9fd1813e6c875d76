//! The target table. Each family is written as its differences from an earlier one.
//!
//! To add a GPU, add its row. The tests then hold every column of it against LLVM.

use super::processor::{Agprs, Family, Processor, Sgprs, VgprFile, Wave, WgpMode};
use crate::isa::Isa::{self, *};

const KIB: u32 = 1024;

/// The most that `COMPUTE_TMPRING_SIZE.WAVESIZE` holds, given its width and its unit in bytes.
const fn wave_scratch(bits: u32, unit: u32) -> u32 {
    ((1 << bits) - 1) * unit
}

const GFX8: Family = Family {
    waves: &[Wave::W64],
    max_waves: 10,
    simds_per_cu: 4,
    wgp_mode: WgpMode::Never,
    vgprs: VgprFile {
        size: 256,
        granule: 4,
        block: 4,
    },
    addressable_vgprs: 256,
    aligned_vgpr_tuples: false,
    shared_vgprs: false,
    agprs: Agprs::None,
    sgprs: Sgprs::Requested { step: 8 },
    user_sgpr_count_bits: 5,
    lds: 64 * KIB,
    lds_granule: 512,
    wave_scratch: wave_scratch(13, 1024),
    launchable_stack: 131_004,
    preload_prologue: true,
    architected_flat_scratch: false,
    aperture_registers: false,
    packed_work_item_ids: false,
    named_barriers: 0,
};

const GFX9: Family = Family {
    sgprs: Sgprs::Requested { step: 16 },
    aperture_registers: true,
    ..GFX8
};

const CDNA1: Family = Family {
    agprs: Agprs::Separate,
    ..GFX9
};

const CDNA2: Family = Family {
    max_waves: 8,
    vgprs: VgprFile {
        size: 512,
        granule: 8,
        block: 8,
    },
    aligned_vgpr_tuples: true,
    agprs: Agprs::Unified,
    packed_work_item_ids: true,
    ..CDNA1
};

const CDNA3: Family = Family {
    architected_flat_scratch: true,
    ..CDNA2
};

const CDNA4: Family = Family {
    lds: 160 * KIB,
    lds_granule: 1280,
    ..CDNA3
};

const GFX10_1: Family = Family {
    waves: &[Wave::W32, Wave::W64],
    max_waves: 20,
    simds_per_cu: 2,
    wgp_mode: WgpMode::Recorded,
    vgprs: VgprFile {
        size: 512,
        granule: 4,
        block: 4,
    },
    shared_vgprs: true,
    launchable_stack: 262_072,
    sgprs: Sgprs::Fixed,
    ..GFX9
};

const GFX10_3: Family = Family {
    max_waves: 16,
    vgprs: VgprFile {
        size: 512,
        granule: 8,
        block: 4,
    },
    ..GFX10_1
};

const GFX11: Family = Family {
    wave_scratch: wave_scratch(15, 256),
    architected_flat_scratch: true,
    packed_work_item_ids: true,
    ..GFX10_3
};

const GFX12: Family = Family {
    shared_vgprs: false,
    wave_scratch: wave_scratch(18, 256),
    launchable_stack: 2_097_080,
    ..GFX11
};

const GFX12_5: Family = Family {
    waves: &[Wave::W32],
    simds_per_cu: 4,
    wgp_mode: WgpMode::Never,
    vgprs: VgprFile {
        size: 512,
        granule: 8,
        block: 8,
    },
    addressable_vgprs: 1024,
    aligned_vgpr_tuples: true,
    user_sgpr_count_bits: 6,
    lds: 320 * KIB,
    lds_granule: 2048,
    preload_prologue: false,
    named_barriers: 16,
    ..GFX12
};

const GFX13: Family = Family {
    wgp_mode: WgpMode::Unrecorded,
    user_sgpr_count_bits: 6,
    named_barriers: 16,
    ..GFX12
};

const PLAIN: u8 = 0;
const XNACK: u8 = 1 << 0;
const SRAMECC: u8 = 1 << 1;
const SGPR_INIT_BUG: u8 = 1 << 2;
const LARGE_VGPR_FILE: u8 = 1 << 3;

const fn row(
    name: &'static str,
    mach: u32,
    family: &'static Family,
    isa: Option<Isa>,
    traits: u8,
) -> Processor {
    Processor {
        name,
        mach,
        family,
        isa,
        xnack: traits & XNACK != 0,
        sramecc: traits & SRAMECC != 0,
        sgpr_init_bug: traits & SGPR_INIT_BUG != 0,
        large_vgpr_file: traits & LARGE_VGPR_FILE != 0,
    }
}

#[rustfmt::skip]
static PROCESSORS: &[Processor] = &[
    row("gfx801",          0x28, &GFX8,    Some(Gfx801),         XNACK),
    row("gfx802",          0x29, &GFX8,    Some(Gfx801),         SGPR_INIT_BUG),
    row("gfx803",          0x2a, &GFX8,    Some(Gfx801),         PLAIN),
    row("gfx805",          0x3c, &GFX8,    Some(Gfx801),         SGPR_INIT_BUG),
    row("gfx810",          0x2b, &GFX8,    Some(Gfx810),         XNACK),
    row("gfx900",          0x2c, &GFX9,    Some(Gfx900),         XNACK),
    row("gfx902",          0x2d, &GFX9,    Some(Gfx900),         XNACK),
    row("gfx904",          0x2e, &GFX9,    Some(Gfx904),         XNACK),
    row("gfx906",          0x2f, &GFX9,    Some(Gfx906),         XNACK | SRAMECC),
    row("gfx909",          0x31, &GFX9,    Some(Gfx900),         XNACK),
    row("gfx90c",          0x32, &GFX9,    Some(Gfx900),         XNACK),
    row("gfx9-generic",    0x51, &GFX9,    Some(Gfx9Generic),    XNACK),
    row("gfx908",          0x30, &CDNA1,   Some(Gfx908),         XNACK | SRAMECC),
    row("gfx90a",          0x3f, &CDNA2,   Some(Gfx90a),         XNACK | SRAMECC),
    row("gfx940",          0x40, &CDNA3,   Some(Gfx942),         XNACK | SRAMECC),
    row("gfx941",          0x4b, &CDNA3,   Some(Gfx942),         XNACK | SRAMECC),
    row("gfx942",          0x4c, &CDNA3,   Some(Gfx942),         XNACK | SRAMECC),
    row("gfx9-4-generic",  0x5f, &CDNA3,   Some(Gfx9V4Generic),  XNACK | SRAMECC),
    row("gfx950",          0x4f, &CDNA4,   Some(Gfx950),         XNACK | SRAMECC),
    row("gfx1010",         0x33, &GFX10_1, Some(Gfx1010),        XNACK),
    row("gfx1011",         0x34, &GFX10_1, Some(Gfx1011),        XNACK),
    row("gfx1012",         0x35, &GFX10_1, Some(Gfx1011),        XNACK),
    row("gfx1013",         0x42, &GFX10_1, Some(Gfx1013),        XNACK),
    row("gfx10-1-generic", 0x52, &GFX10_1, Some(Gfx1010),        XNACK),
    row("gfx1030",         0x36, &GFX10_3, Some(Gfx1030),        PLAIN),
    row("gfx1031",         0x37, &GFX10_3, Some(Gfx1030),        PLAIN),
    row("gfx1032",         0x38, &GFX10_3, Some(Gfx1030),        PLAIN),
    row("gfx1033",         0x39, &GFX10_3, Some(Gfx1030),        PLAIN),
    row("gfx1034",         0x3e, &GFX10_3, Some(Gfx1030),        PLAIN),
    row("gfx1035",         0x3d, &GFX10_3, Some(Gfx1030),        PLAIN),
    row("gfx1036",         0x45, &GFX10_3, Some(Gfx1030),        PLAIN),
    row("gfx10-3-generic", 0x53, &GFX10_3, Some(Gfx1030),        PLAIN),
    row("gfx1100",         0x41, &GFX11,   Some(Gfx1100),        LARGE_VGPR_FILE),
    row("gfx1101",         0x46, &GFX11,   Some(Gfx1100),        LARGE_VGPR_FILE),
    row("gfx1102",         0x47, &GFX11,   Some(Gfx1100),        PLAIN),
    row("gfx1103",         0x44, &GFX11,   Some(Gfx1100),        PLAIN),
    row("gfx1150",         0x43, &GFX11,   Some(Gfx1150),        PLAIN),
    row("gfx1151",         0x4a, &GFX11,   Some(Gfx1150),        LARGE_VGPR_FILE),
    row("gfx1152",         0x55, &GFX11,   Some(Gfx1150),        PLAIN),
    row("gfx1153",         0x58, &GFX11,   Some(Gfx1150),        PLAIN),
    row("gfx1154",         0x57, &GFX11,   Some(Gfx1150),        PLAIN),
    row("gfx11-generic",   0x54, &GFX11,   Some(Gfx1100),        PLAIN),
    row("gfx1170",         0x5d, &GFX11,   Some(Gfx1170),        PLAIN),
    row("gfx1171",         0x5e, &GFX11,   Some(Gfx1170),        PLAIN),
    row("gfx1172",         0x5c, &GFX11,   Some(Gfx1170),        PLAIN),
    row("gfx11-7-generic", 0x62, &GFX11,   Some(Gfx1170),        PLAIN),
    row("gfx1200",         0x48, &GFX12,   Some(Gfx1200),        LARGE_VGPR_FILE),
    row("gfx1201",         0x4e, &GFX12,   Some(Gfx1200),        LARGE_VGPR_FILE),
    row("gfx12-generic",   0x59, &GFX12,   Some(Gfx1200),        LARGE_VGPR_FILE),
    row("gfx1250",         0x49, &GFX12_5, Some(Gfx1250),        XNACK | SRAMECC),
    row("gfx1250-strict",  0xeb, &GFX12_5, Some(Gfx1250),        XNACK | SRAMECC),
    row("gfx1251",         0x5a, &GFX12_5, Some(Gfx1251),        XNACK | SRAMECC),
    row("gfx12-5-generic", 0x5b, &GFX12_5, Some(Gfx12V5Generic), XNACK | SRAMECC),
    row("gfx1310",         0x50, &GFX13,   None,                 LARGE_VGPR_FILE),
    row("gfx13-generic",   0x63, &GFX13,   None,                 LARGE_VGPR_FILE),
];

/// The `EF_AMDGPU_MACH` values of the processors before gfx8, known only so that a refusal can name them.
pub(super) const TOO_OLD: &[(&str, u32)] = &[
    ("gfx600", 0x20),
    ("gfx601", 0x21),
    ("gfx602", 0x3a),
    ("gfx700", 0x22),
    ("gfx701", 0x23),
    ("gfx702", 0x24),
    ("gfx703", 0x25),
    ("gfx704", 0x26),
    ("gfx705", 0x3b),
];

impl Processor {
    pub(crate) fn all() -> &'static [Processor] {
        PROCESSORS
    }

    pub(crate) fn by_name(name: &str) -> Option<&'static Processor> {
        PROCESSORS.iter().find(|row| row.name == name)
    }

    pub(crate) fn by_mach(mach: u32) -> Option<&'static Processor> {
        PROCESSORS.iter().find(|row| row.mach == mach)
    }
}
