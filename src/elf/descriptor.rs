//! The 64-byte kernel descriptor, from "Kernel Descriptor" in LLVM's AMDGPUUsage.
//!
//! Which fields a GPU has is the target table's business; where they lie is defined here.

pub(crate) const SIZE: usize = 64;
/// A descriptor's symbol is its kernel's name followed by this.
pub(crate) const SYMBOL_SUFFIX: &str = ".kd";
pub(crate) const SHARED_VGPR_GRANULE: u32 = 8;

pub(crate) const ENTRY_OFFSET: usize = 16;
const RSRC3: usize = 44;
const RSRC1: usize = 48;
const RSRC2: usize = 52;
const PROPERTIES: usize = 56;

/// Some bits of one little-endian 32-bit word.
#[derive(Clone, Copy)]
pub(crate) struct Field {
    word: usize,
    shift: u32,
    bits: u32,
}

impl Field {
    pub const GROUP_SEGMENT_SIZE: Self = Self::new(0, 0, 32);
    pub const PRIVATE_SEGMENT_SIZE: Self = Self::new(4, 0, 32);
    pub const ACCUM_OFFSET: Self = Self::new(RSRC3, 0, 6);
    pub const SHARED_VGPR_BLOCKS: Self = Self::new(RSRC3, 0, 4);
    pub const NAMED_BARRIER_BLOCKS: Self = Self::new(RSRC3, 14, 3);
    pub const VGPR_BLOCKS: Self = Self::new(RSRC1, 0, 6);
    pub const SGPR_BLOCKS: Self = Self::new(RSRC1, 6, 4);
    pub const SPLIT_WORKGROUPS: Self = Self::new(RSRC3, 16, 1);
    pub const DENORMALS_32: Self = Self::new(RSRC1, 16, 2);
    pub const DENORMALS_16_64: Self = Self::new(RSRC1, 18, 2);
    pub const DX10_CLAMP: Self = Self::new(RSRC1, 21, 1);
    pub const IEEE_MODE: Self = Self::new(RSRC1, 23, 1);
    pub const WGP_MODE: Self = Self::new(RSRC1, 29, 1);
    pub const ENABLE_PRIVATE_SEGMENT: Self = Self::new(RSRC2, 0, 1);
    /// One bit for each SGPR: the work-group's x, y and z, and its info word.
    pub const ENABLE_WORKGROUP_SGPRS: Self = Self::new(RSRC2, 7, 4);
    /// How many work-item ids follow x.
    pub const ENABLE_WORK_ITEM_IDS: Self = Self::new(RSRC2, 11, 2);
    pub const ENABLE_PRIVATE_SEGMENT_BUFFER: Self = Self::new(PROPERTIES, 0, 1);
    /// One bit for each pair of SGPRs: the dispatch packet's address, and the queue's.
    pub const ENABLE_DISPATCH_AND_QUEUE: Self = Self::new(PROPERTIES, 1, 2);
    pub const ENABLE_ARGUMENTS: Self = Self::new(PROPERTIES, 3, 1);
    pub const WAVE32: Self = Self::new(PROPERTIES, 10, 1);
    pub const USES_DYNAMIC_STACK: Self = Self::new(PROPERTIES, 11, 1);
    pub const KERNARG_PRELOAD_LENGTH: Self = Self::new(PROPERTIES, 16, 7);

    pub const fn user_sgpr_count(bits: u32) -> Self {
        Self::new(RSRC2, 1, bits)
    }

    const fn new(word: usize, shift: u32, bits: u32) -> Self {
        Self { word, shift, bits }
    }

    fn max(self) -> u32 {
        u32::MAX >> (32 - self.bits)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Descriptor(pub [u8; SIZE]);

#[derive(Debug, thiserror::Error)]
#[error("{0} does not fit its descriptor field")]
pub(crate) struct FieldOverflow(u32);

impl Descriptor {
    pub fn read(bytes: &[u8], offset: usize) -> Option<Self> {
        bytes.get(offset..)?.first_chunk().copied().map(Self)
    }

    /// The distance from the descriptor to the kernel's first instruction.
    pub fn entry_offset(&self) -> i64 {
        i64::from_le_bytes(std::array::from_fn(|at| self.0[ENTRY_OFFSET + at]))
    }

    /// The first of the SGPRs that the hardware fills with the address of the kernel's arguments.
    pub fn arguments_sgpr(&self) -> Option<u16> {
        let before = 4 * self.get(Field::ENABLE_PRIVATE_SEGMENT_BUFFER)
            + 2 * self.get(Field::ENABLE_DISPATCH_AND_QUEUE).count_ones();
        self.is_set(Field::ENABLE_ARGUMENTS)
            .then_some(before as u16)
    }

    pub fn get(&self, field: Field) -> u32 {
        self.word(field) >> field.shift & field.max()
    }

    pub fn is_set(&self, field: Field) -> bool {
        self.get(field) != 0
    }

    pub fn set(&mut self, field: Field, value: u32) -> Result<(), FieldOverflow> {
        if value > field.max() {
            return Err(FieldOverflow(value));
        }
        let word = self.word(field) & !(field.max() << field.shift) | value << field.shift;
        self.0[field.word..][..4].copy_from_slice(&word.to_le_bytes());
        Ok(())
    }

    fn word(&self, field: Field) -> u32 {
        u32::from_le_bytes(std::array::from_fn(|at| self.0[field.word + at]))
    }
}
