//! Hidden kernel arguments: what the runtime passes after a kernel's own, such as the printf buffer.
//!
//! Their offsets are fixed for each code object version ("Code Object V5 Metadata" in LLVM's AMDGPUUsage), but HIP
//! fills in only the arguments that the kernel's note declares.

use std::ops::{BitOr, Range};

use crate::target::CodeObjectVersion;

/// No version has hidden arguments beyond this many bytes.
const BLOCK_SIZE: u32 = 256;

pub(crate) struct HiddenArgument {
    /// The argument's `.value_kind` in the metadata note.
    pub kind: &'static str,
    pub size: u32,
    offset_in_v4: Option<u32>,
    offset: u32,
}

const fn argument(
    kind: &'static str,
    size: u32,
    offset_in_v4: Option<u32>,
    offset: u32,
) -> HiddenArgument {
    HiddenArgument {
        kind,
        size,
        offset_in_v4,
        offset,
    }
}

#[rustfmt::skip]
const ARGUMENTS: [HiddenArgument; 23] = [
    argument("hidden_printf_buffer",      8, Some(24), 72),
    argument("hidden_hostcall_buffer",    8, Some(24), 80),
    argument("hidden_dynamic_lds_size",   4, None,     120),
    argument("hidden_block_count_x",      4, None,     0),
    argument("hidden_block_count_y",      4, None,     4),
    argument("hidden_block_count_z",      4, None,     8),
    argument("hidden_group_size_x",       2, None,     12),
    argument("hidden_group_size_y",       2, None,     14),
    argument("hidden_group_size_z",       2, None,     16),
    argument("hidden_remainder_x",        2, None,     18),
    argument("hidden_remainder_y",        2, None,     20),
    argument("hidden_remainder_z",        2, None,     22),
    argument("hidden_global_offset_x",    8, Some(0),  40),
    argument("hidden_global_offset_y",    8, Some(8),  48),
    argument("hidden_global_offset_z",    8, Some(16), 56),
    argument("hidden_grid_dims",          2, None,     64),
    argument("hidden_multigrid_sync_arg", 8, Some(48), 88),
    argument("hidden_heap_v1",            8, None,     96),
    argument("hidden_default_queue",      8, Some(32), 104),
    argument("hidden_completion_action",  8, Some(40), 112),
    argument("hidden_private_base",       4, None,     192),
    argument("hidden_shared_base",        4, None,     196),
    argument("hidden_queue_ptr",          8, None,     200),
];

impl HiddenArgument {
    /// The argument's offset from the first hidden argument. `None` if this code object version lacks the argument.
    pub fn offset(&self, version: CodeObjectVersion) -> Option<u32> {
        if version == CodeObjectVersion::V4 {
            self.offset_in_v4
        } else {
            Some(self.offset)
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct HiddenSet(u32);

impl HiddenSet {
    pub const NONE: Self = Self(0);
    pub const PRINTF: Self = Self(1 << 0);
    pub const HOSTCALL: Self = Self(1 << 1);
    pub const DYNAMIC_LDS_SIZE: Self = Self(1 << 2);
    /// The pointers that a compiler omits if unused: printf, hostcall, multigrid, heap, default queue and completion.
    pub const OPTIONAL_POINTERS: Self = Self(0b11 | 0b1111 << 16);

    fn matching(test: impl Fn(&HiddenArgument) -> bool) -> Self {
        let indices = (0..ARGUMENTS.len()).filter(|&index| test(&ARGUMENTS[index]));
        Self(indices.fold(0, |set, index| set | 1 << index))
    }

    /// The arguments that overlap `bytes`, which counts from the start of the hidden block.
    pub fn within(bytes: Range<u32>, version: CodeObjectVersion) -> Self {
        Self::matching(|argument| {
            argument
                .offset(version)
                .is_some_and(|offset| offset < bytes.end && bytes.start < offset + argument.size)
        })
    }

    pub fn named(kind: &[u8]) -> Self {
        Self::matching(|argument| argument.kind.as_bytes() == kind)
    }

    pub fn iter(self) -> impl Iterator<Item = &'static HiddenArgument> {
        (0..ARGUMENTS.len())
            .filter(move |index| self.0 >> index & 1 != 0)
            .map(|index| &ARGUMENTS[index])
    }

    pub fn is_empty(self) -> bool {
        self == Self::NONE
    }

    pub fn len(self) -> u32 {
        self.0.count_ones()
    }

    pub fn meets(self, other: Self) -> bool {
        self.0 & other.0 != 0
    }

    pub fn among(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }

    pub fn without(self, other: Self) -> Self {
        Self(self.0 & !other.0)
    }

    pub fn when(self, condition: bool) -> Self {
        if condition { self } else { Self::NONE }
    }
}

impl BitOr for HiddenSet {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

/// What a kernel's note says of its hidden arguments.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct HiddenBlock {
    pub declared: HiddenSet,
    /// The block's offset in the kernel's argument segment. `None` if the note declares no hidden argument.
    pub start: Option<u32>,
    /// The hidden arguments that fit in the kernel's argument segment.
    pub room_for: HiddenSet,
}

impl HiddenBlock {
    /// Finds the hidden arguments among `arguments`, which gives the kind and offset of each of a kernel's arguments.
    pub fn of<'k>(
        arguments: impl IntoIterator<Item = (&'k [u8], u32)>,
        segment_size: u32,
        version: CodeObjectVersion,
    ) -> Self {
        let mut block = Self::default();
        for (kind, offset) in arguments {
            let named = HiddenSet::named(kind);
            block.declared = block.declared | named;
            let start = || offset.checked_sub(named.iter().next()?.offset(version)?);
            block.start = block.start.or_else(start);
        }
        if let Some(start) = block.start {
            let end = segment_size.saturating_sub(start).min(BLOCK_SIZE);
            block.room_for = HiddenSet::within(0..end, version)
                .without(HiddenSet::within(end..BLOCK_SIZE, version));
        }
        block
    }
}
