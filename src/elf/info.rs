//! The `.amdgpu.info` section, in which LLVM 23 describes each function's own needs.
//!
//! It is a list of `kind: u8, length: u8, payload` entries. A `Function` entry opens a record, and
//! the entries after it belong to that record.

use super::ElfError;

pub(crate) const SECTION: &str = ".amdgpu.info";
/// Holds the type ids, as C strings.
pub(crate) const STRING_SECTION: &str = ".amdgpu.strtab";

/// The section that `kdlink link` can add to its output: the same format, merged and with addresses resolved.
pub(crate) const KEPT_SECTION: &str = ".kdlink.info";
pub(crate) const KEPT_STRING_SECTION: &str = ".kdlink.strtab";
/// The format version of `.kdlink.info`. Version 1 has no version entry. Version 2 adds `Compilation` and `Marks`
/// entries, and may record only some of a function's register counts and frame size.
pub(crate) const KEPT_VERSION: u32 = 2;

/// Bits of `InfoEntry::Flags`. No higher bit is read, since unmerged LLVM branches give those conflicting meanings.
pub(crate) const USES_VCC: u32 = 1;
pub(crate) const USES_FLAT_SCRATCH: u32 = 2;
pub(crate) const DYNAMIC_STACK: u32 = 4;

/// Bits of `InfoEntry::Marks`.
pub(crate) const ADDRESS_TAKEN: u32 = 1;
pub(crate) const BAKED_LDS: u32 = 2;
pub(crate) const LDS_TRAP: u32 = 4;
/// Besides the indirect calls whose types are listed, the function makes one of unknown type.
pub(crate) const UNTYPED_CALL: u32 = 8;

/// `R` refers to a symbol: on reading, the payload's offset, where a relocation may apply; on writing, an address.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum InfoEntry<R> {
    Function(R),
    Flags(u32),
    Sgprs(u32),
    Vgprs(u32),
    /// The function's AGPR count. The entry is absent when that is zero.
    Agprs(u32),
    Frame(u32),
    /// The function uses this LDS variable or named barrier.
    Use(R),
    Call(R),
    /// A call through a pointer of the type at this offset of the string section.
    IndirectCall(u32),
    /// The function's address is taken, as this type.
    TypeId(u32),
    /// Only in `.kdlink.info`, and before any record: the version of kdlink's additions.
    KeptVersion(u32),
    /// Only in `.kdlink.info`: functions with the same number were compiled together.
    Compilation(u32),
    /// Only in `.kdlink.info`: `ADDRESS_TAKEN`, `BAKED_LDS`, `LDS_TRAP` and `UNTYPED_CALL`.
    Marks(u32),
}

/// The entries of a section. Those of unknown kinds are skipped.
pub(crate) fn read(section: &[u8]) -> Result<Vec<InfoEntry<usize>>, ElfError> {
    let mut entries = Vec::new();
    let mut rest = section;
    while !rest.is_empty() {
        let truncated = || ElfError::Info("the last entry is cut short");
        let (&[kind, length], tail) = rest.split_first_chunk().ok_or_else(truncated)?;
        let offset = section.len() - tail.len();
        let payload;
        (payload, rest) = tail.split_at_checked(length.into()).ok_or_else(truncated)?;

        let wrong_length = || ElfError::Info("an entry has the wrong length for its kind");
        let symbol = || (length == 8).then_some(offset).ok_or_else(wrong_length);
        let number = || {
            payload
                .try_into()
                .map(u32::from_le_bytes)
                .map_err(|_| wrong_length())
        };
        entries.push(match kind {
            1 => InfoEntry::Function(symbol()?),
            2 => InfoEntry::Flags(number()?),
            3 => InfoEntry::Sgprs(number()?),
            4 => InfoEntry::Vgprs(number()?),
            5 => InfoEntry::Agprs(number()?),
            6 => InfoEntry::Frame(number()?),
            7 => InfoEntry::Use(symbol()?),
            8 => InfoEntry::Call(symbol()?),
            9 => InfoEntry::IndirectCall(number()?),
            10 => InfoEntry::TypeId(number()?),
            0x80 => InfoEntry::KeptVersion(number()?),
            0x81 => InfoEntry::Compilation(number()?),
            0x82 => InfoEntry::Marks(number()?),
            _ => continue,
        });
    }
    Ok(entries)
}

impl InfoEntry<u64> {
    pub fn write(self, section: &mut Vec<u8>) {
        let (kind, length, payload) = match self {
            Self::Function(address) => (1, 8, address),
            Self::Flags(number) => (2, 4, number.into()),
            Self::Sgprs(number) => (3, 4, number.into()),
            Self::Vgprs(number) => (4, 4, number.into()),
            Self::Agprs(number) => (5, 4, number.into()),
            Self::Frame(number) => (6, 4, number.into()),
            Self::Use(address) => (7, 8, address),
            Self::Call(address) => (8, 8, address),
            Self::IndirectCall(number) => (9, 4, number.into()),
            Self::TypeId(number) => (10, 4, number.into()),
            Self::KeptVersion(number) => (0x80, 4, number.into()),
            Self::Compilation(number) => (0x81, 4, number.into()),
            Self::Marks(number) => (0x82, 4, number.into()),
        };
        section.extend([kind, length]);
        section.extend(&payload.to_le_bytes()[..length.into()]);
    }
}
